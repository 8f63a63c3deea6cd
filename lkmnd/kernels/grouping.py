"""Grouping rows by a small integer key, in linear time."""

import numpy as np

from lkmnd.kernels import Codes, Longs, frozen, kernel


def group_rows(keys: Codes, n_keys: int) -> tuple[Longs, Codes]:
    """
    A stable counting sort: ``order[starts[k] : starts[k + 1]]`` are the rows with key ``k``.

    Returns ``starts`` and ``order``.
    """
    starts, order = np.zeros(n_keys + 1, np.int64), np.empty(len(keys), np.int32)
    _counting_sort(frozen(keys, np.int32), starts, order)
    return frozen(starts, np.int64), frozen(order, np.int32)


def count_keys(keys: Codes, n_keys: int) -> Longs:
    """How often each key occurs: ``np.bincount`` without its 64-bit copy of the keys."""
    counts = np.zeros(n_keys, np.int64)
    _count(frozen(keys, np.int32), counts)
    return counts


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
