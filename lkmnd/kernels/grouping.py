"""Grouping rows by a small integer key, in linear time."""

import numpy as np

from lkmnd.kernels import Codes, Longs, frozen, kernel


def group_rows(keys: Codes, n_keys: int) -> tuple[Longs, Codes]:
    """
    A stable counting sort: ``order[starts[k] : starts[k + 1]]`` are the rows with key ``k``.

    Returns ``starts`` and ``order``.
    """
    starts = np.zeros(n_keys + 1, np.int64)
    order = np.empty(len(keys), np.int32)
    _counting_sort(frozen(keys, np.int32), starts, order)
    return frozen(starts, np.int64), frozen(order, np.int32)


def count_keys(keys: Codes, n_keys: int) -> Longs:
    """How often each key occurs: ``np.bincount`` without its 64-bit copy of the keys."""
    counts = np.zeros(n_keys, np.int64)
    _count(frozen(keys, np.int32), counts)
    return counts


def concatenate_ranges(starts: Longs, ends: Longs) -> Longs:
    """The numbers of ``range(starts[0], ends[0])``, then those of the next range, and so on."""
    sizes = ends - starts
    offsets = np.cumsum(sizes) - sizes
    return np.arange(sizes.sum()) + np.repeat(starts - offsets, sizes)


def number_pairs(keys: Codes, n_keys: int, values: Codes) -> tuple[Longs, Codes, Codes]:
    """
    Number the distinct (key, value) pairs in ascending order, for small values from 0 up.

    Returns where each key's pairs start, each pair's value, and each row's pair.
    """
    keys = frozen(keys, np.int32)
    values = frozen(values, np.int32)
    value_starts, order = group_rows(values, int(values.max()) + 1)
    starts = np.zeros(n_keys + 1, np.int64)
    codes = np.empty(len(keys), np.int32)
    distinct = _number_pairs(keys, values, value_starts, order, starts, codes)
    return frozen(starts, np.int64), frozen(distinct, np.int32), frozen(codes, np.int32)


@kernel
def _number_pairs(
    keys: Codes, values: Codes, value_starts: Longs, order: Codes, starts: Longs, codes: Codes
) -> Codes:
    # Visit the rows by value, and number each key's distinct values from 0.
    latest = np.full(len(starts), -1, np.int32)
    for value in range(len(value_starts) - 1):
        for row in order[value_starts[value] : value_starts[value + 1]]:
            key = keys[row]
            starts[key + 1] += latest[key] != value
            latest[key] = value
            codes[row] = starts[key + 1] - 1

    # Turn the counts into offsets, and the numbers within a key into numbers among all pairs.
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    distinct = np.empty(starts[-1], np.int32)
    for row in range(len(keys)):
        codes[row] += starts[keys[row]]
        distinct[codes[row]] = values[row]
    return distinct


def count_later(keys: Codes, n_keys: int) -> Codes:
    """For each row, how many later rows have the same key."""
    later = np.empty(len(keys), np.int32)
    _count_later(frozen(keys, np.int32), np.zeros(n_keys, np.int32), later)
    return later


@kernel
def _count_later(keys: Codes, counts: Codes, later: Codes) -> None:
    for row in range(len(keys) - 1, -1, -1):
        later[row] = counts[keys[row]]
        counts[keys[row]] += 1


@kernel
def _count(keys: Codes, counts: Longs) -> None:
    for key in keys:
        counts[key] += 1


@kernel
def _counting_sort(keys: Codes, starts: Longs, order: Codes) -> None:
    _count(keys, starts)
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    for row in range(len(keys) - 1, -1, -1):
        starts[keys[row]] -= 1
        order[starts[keys[row]]] = row
