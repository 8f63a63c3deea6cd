"""
Where a query's relevant items stand among all others, found by counting instead of sorting.

Each item gets one integer key: the bits of its score, then a hash that breaks ties differently for
each query. An item without a score gets a key below all scores, in the order of its popularity.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.evaluation.candidates import Absences
from lkmnd.kernels import Codes, Floats, Longs, frozen, inline, kernel
from lkmnd.kernels.random import random_bits
from lkmnd.kernels.selection import move_largest_first

FIRST_PLACES = 10
"""The places of a list in which retired items are counted."""

_LEFT_OUT = np.iinfo(np.int64).min
_UNSCORED = -(2**31) + 1
_ABOVE_UNSCORED = (_UNSCORED + 2**17) << 32
"""A key between the unscored items and the others: 2³¹ rows give under 2¹⁷ distinct counts."""

type Scores = NDArray[np.floating]


class ItemRanges(NamedTuple):
    """Query ``n`` has ``items[starts[n] : ends[n]]``. An item of -1 is not in the catalogue."""

    items: Codes
    starts: Longs
    ends: Longs

    @classmethod
    def of(cls, items: Any, starts: Any, ends: Any) -> "ItemRanges":
        """The one form that kernels are compiled for."""
        return cls(frozen(items, np.int32), frozen(starts, np.int64), frozen(ends, np.int64))


class RankingInputs(NamedTuple):
    """What is known of each query, in the catalogue's numbers."""

    targets: ItemRanges
    hidden: ItemRanges
    """The items that may not be recommended, with repeats."""
    rated: ItemRanges
    """The user's items from before or in the test period, with repeats."""
    moments: Codes
    absent: Absences
    retired: Absences
    popularity: Codes
    """For each item, how many distinct counts of rows are less than its own."""
    length: int
    seed: int
    drops_rejected: bool
    """Whether a score of minus infinity keeps an item off the list."""


class Ranks(NamedTuple):
    """What ranking finds out."""

    ranks: Codes
    """Of each target in its query's list, from 1; 0 if it is not listed."""
    rivals: Codes
    """How many never-rated candidates beat each target; -1 if it is no candidate."""
    unrated: Codes
    """How many of each query's candidates its user never rated."""
    filled: Floats
    """The share of each query's list that has no score."""
    retired: Floats
    """The share of each query's first places that retired items took."""
    lists: Codes
    """Each query's list, padded with -1. It has no columns if the lists are not wanted."""
    scores: Floats

    @classmethod
    def empty(cls, n_queries: int, n_targets: int, n_listed: int) -> "Ranks":
        """Room for the results."""
        return cls(
            ranks=np.empty(n_targets, np.int32),
            rivals=np.empty(n_targets, np.int32),
            unrated=np.empty(n_queries, np.int32),
            filled=np.zeros(n_queries, np.float32),
            retired=np.zeros(n_queries, np.float32),
            lists=np.full((n_queries, n_listed), -1, np.int32),
            scores=np.empty((n_queries, n_listed), np.float32),
        )


@kernel
def rank_queries(queries: Longs, scores: Scores, inputs: RankingInputs, out: Ranks) -> None:
    """Fill ``out`` for some queries, which have the rows of ``scores``."""
    n_items = len(inputs.popularity)
    keys = np.empty(n_items, np.int64)
    rated_keys = np.empty(n_items, np.int64)
    for number, query in enumerate(queries):
        row = scores[number]
        moment = inputs.moments[query]
        salt = np.uint32(random_bits(inputs.seed, query))
        if scores.itemsize == 4:
            _single_precision_keys(row, inputs.popularity, salt, keys)
        else:
            _double_precision_keys(row, inputs.popularity, salt, keys)

        # Take out what is no candidate, and note the targets' keys.
        n_allowed = n_items - _leave_out_absent(inputs.absent, moment, keys)
        first_target = inputs.targets.starts[query]
        targets = inputs.targets.items[first_target : inputs.targets.ends[query]]
        target_keys = np.empty(len(targets), np.int64)
        for n, item in enumerate(targets):
            target_keys[n] = keys[item] if item >= 0 else _LEFT_OUT

        # Take out what the list may not have. What remains is ranked.
        n_allowed -= _leave_out(inputs.hidden, query, keys, rated_keys)
        if inputs.drops_rejected:
            n_allowed -= _leave_out_rejected(row, keys)
        for n, item in enumerate(targets):
            out.ranks[first_target + n] = item >= 0 and keys[item] != _LEFT_OUT

        # Describe the list.
        length = min(inputs.length, n_allowed)
        bar = max(_best_retired(keys, inputs.retired, moment), _ABOVE_UNSCORED)
        if _count_above(keys, bar) < length:  # otherwise all of it is scored, and none is retired
            out.filled[query] = max(length - _count_above(keys, _ABOVE_UNSCORED), 0) / length
            n_places = min(FIRST_PLACES, length)
            out.retired[query] = _count_retired(keys, n_places, inputs.retired, moment) / n_places
        if length and out.lists.shape[1]:
            _list_best(keys, row, length, out.lists[query], out.scores[query])

        # Count the items that beat each target: first those never rated, then the others.
        n_rated = _leave_out(inputs.rated, query, keys, rated_keys)
        out.unrated[query] = n_allowed - n_rated
        for n, key in enumerate(target_keys):
            target = first_target + n
            rivals = -1 if key == _LEFT_OUT else _count_above(keys, key)
            out.rivals[target] = rivals
            if out.ranks[target]:
                rank = 1 + rivals
                if rank <= length:
                    rank += _count_above(rated_keys[:n_rated], key)
                out.ranks[target] = rank if rank <= length else 0


@kernel
def _single_precision_keys(scores: Scores, popularity: Codes, salt: np.uint32, keys: Longs) -> None:
    """The score's 32 bits, then the hash's."""
    bits = scores.view(np.int32)
    for item in range(len(keys)):
        size = np.int32(bits[item] & 0x7FFFFFFF)
        ordered = np.int32(-size) if bits[item] < 0 else size
        high = ordered if scores[item] > -np.inf else np.int32(_UNSCORED + popularity[item])
        keys[item] = np.int64(high) << 32 | np.int64(_hash(item, salt))


@kernel
def _double_precision_keys(scores: Scores, popularity: Codes, salt: np.uint32, keys: Longs) -> None:
    """The score's 64 bits, with as few of the last ones given up as tell the items apart."""
    bits = scores.view(np.int64)
    width = 1
    while 1 << width < len(keys):
        width += 1
    mask = (1 << width) - 1
    shift = (width + 1) // 2
    for item in range(len(keys)):
        if scores[item] > -np.inf:
            size = bits[item] & 0x7FFFFFFFFFFFFFFF & ~mask
            tie = (item + np.int64(salt)) * 0x9E3779B1 & mask  # each step is one-to-one
            tie = (tie ^ tie >> shift ^ np.int64(salt) >> 16) * 0x45D9F3B & mask
            keys[item] = (-size if bits[item] < 0 else size) | tie ^ tie >> shift
        else:
            keys[item] = np.int64(_UNSCORED + popularity[item]) << 32 | np.int64(_hash(item, salt))


@inline
def _hash(item: int, salt: np.uint32) -> np.uint32:
    """Each step is one-to-one, so no two items tie."""
    bits = np.uint32(np.uint32(np.uint32(item) + salt) * np.uint32(0x9E3779B1))
    bits = np.uint32(np.uint32(bits ^ bits >> np.uint32(15)) * np.uint32(0x85EBCA6B))
    return np.uint32(np.uint32(bits ^ bits >> np.uint32(13)) * np.uint32(0xC2B2AE35))


@inline
def _leave_out(ranges: ItemRanges, query: int, keys: Longs, removed: Longs) -> int:
    """Move the keys of a query's items to ``removed``, and count them."""
    count = 0
    for at in range(ranges.starts[query], ranges.ends[query]):
        item = ranges.items[at]
        if item >= 0 and keys[item] != _LEFT_OUT:
            removed[count] = keys[item]
            keys[item] = _LEFT_OUT
            count += 1
    return count


@inline
def _leave_out_absent(absent: Absences, moment: int, keys: Longs) -> int:
    count = 0
    for n in range(len(absent.items)):
        if absent.starts[n] <= moment < absent.ends[n]:
            count += keys[absent.items[n]] != _LEFT_OUT
            keys[absent.items[n]] = _LEFT_OUT
    return count


@inline
def _leave_out_rejected(scores: Scores, keys: Longs) -> int:
    count = 0
    for item in range(len(keys)):
        if scores[item] == -np.inf and keys[item] != _LEFT_OUT:
            keys[item] = _LEFT_OUT
            count += 1
    return count


@inline
def _count_above(keys: Longs, bar: int | np.int64) -> int:
    count = 0
    for n in range(len(keys)):
        count += keys[n] > bar
    return count


@inline
def _best_retired(keys: Longs, retired: Absences, moment: int) -> int:
    best = _LEFT_OUT
    for n in range(len(retired.items)):
        if retired.starts[n] <= moment < retired.ends[n]:
            best = max(best, keys[retired.items[n]])
    return best


@kernel
def _count_retired(keys: Longs, n_places: int, retired: Absences, moment: int) -> int:
    """How many of the first places retired items take."""
    if not len(retired.items):
        return 0

    # Keep the largest keys so far, in descending order. Few keys get past the first test.
    best = np.full(n_places, _LEFT_OUT, np.int64)
    least = _LEFT_OUT
    for key in keys:
        if key > least:
            place = n_places - 1
            while place > 0 and best[place - 1] < key:
                best[place] = best[place - 1]
                place -= 1
            best[place] = key
            least = best[-1]

    count = 0
    for n in range(len(retired.items)):
        if keys[retired.items[n]] >= least:
            count += retired.starts[n] <= moment < retired.ends[n]
    return count


@kernel
def _list_best(keys: Longs, scores: Scores, length: int, items: Codes, listed: Floats) -> None:
    """Write the items with the largest keys, in order, and their scores."""
    least = move_largest_first(keys.copy(), length)
    best_items = np.empty(length, np.int32)
    best_keys = np.empty(length, np.int64)
    count = 0
    for item in range(len(keys)):
        if keys[item] >= least:
            best_items[count] = item
            best_keys[count] = keys[item]
            count += 1

    # Counting sorts too, and compiles faster than a sort.
    for n in range(length):
        place = _count_above(best_keys, best_keys[n])
        items[place] = best_items[n]
        listed[place] = scores[best_items[n]]
