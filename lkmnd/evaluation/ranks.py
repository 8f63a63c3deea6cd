"""Where a query's relevant items stand among all others, found by counting instead of sorting."""

from typing import Any, NamedTuple

import numpy as np

from lkmnd.evaluation.candidates import Absences
from lkmnd.evaluation.keys import (
    ABOVE_UNSCORED,
    LEFT_OUT,
    Scores,
    count_above,
    double_precision_keys,
    is_lost_in_ties,
    list_best,
    place_among_ties,
    single_precision_keys,
)
from lkmnd.kernels import Codes, Floats, Longs, frozen, inline, kernel
from lkmnd.kernels.random import random_bits

FIRST_PLACES = 10
"""The places of a list in which retired items are counted."""
_SCORED = ABOVE_UNSCORED << 32
"""Every scored item has a key above this."""
_STRETCH = 512
"""How many keys are counted between two looks at the count."""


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
    levels = np.empty(n_items, np.int32)
    for number, query in enumerate(queries):
        row = scores[number]
        moment = inputs.moments[query]
        salt = np.uint32(random_bits(inputs.seed, query))
        if scores.itemsize == 4:
            single_precision_keys(row, inputs.popularity, salt, keys)
        else:
            double_precision_keys(row, inputs.popularity, salt, keys)

        # Take out what is no candidate, and note the targets' keys.
        n_allowed = n_items - _leave_out_absent(inputs.absent, moment, keys)
        first_target = inputs.targets.starts[query]
        targets = inputs.targets.items[first_target : inputs.targets.ends[query]]
        target_keys = np.empty(len(targets), np.int64)
        for n, item in enumerate(targets):
            target_keys[n] = keys[item] if item >= 0 else LEFT_OUT

        # Take out what the list may not have. What remains is ranked.
        n_allowed -= _leave_out(inputs.hidden, query, keys, rated_keys)
        if inputs.drops_rejected:
            n_allowed -= _leave_out_rejected(row, keys)
        for n, item in enumerate(targets):
            out.ranks[first_target + n] = item >= 0 and keys[item] != LEFT_OUT

        # Describe the list.
        length = min(inputs.length, n_allowed)
        bar = max(_best_retired(keys, inputs.retired, moment), _SCORED)
        if not _has_enough(keys, bar, length):  # otherwise all of it is scored, and none is retired
            out.filled[query] = max(length - count_above(keys, _SCORED), 0) / length
            n_places = min(FIRST_PLACES, length)
            out.retired[query] = _count_retired(keys, n_places, inputs.retired, moment) / n_places
        if length and out.lists.shape[1]:
            list_best(keys, row, length, out.lists[query], out.scores[query])

        # Count the items that beat each target: first those never rated, then the others.
        n_rated = _leave_out(inputs.rated, query, keys, rated_keys)
        out.unrated[query] = n_allowed - n_rated
        for item in range(n_items):
            levels[item] = keys[item] >> 32
        for n, key in enumerate(target_keys):
            target = first_target + n
            rivals = -1
            if key != LEFT_OUT:
                rivals = _count_rivals(keys, levels, key, length, scores.itemsize)
            out.rivals[target] = rivals
            if out.ranks[target]:
                rank = 1 + rivals
                if rank <= length:
                    rank += count_above(rated_keys[:n_rated], key)
                out.ranks[target] = rank if rank <= length else 0


@inline
def _has_enough(keys: Longs, bar: int, wanted: int) -> bool:
    """Whether so many keys are above a bar. The first few mostly tell."""
    count = 0
    for first in range(0, len(keys), _STRETCH):
        count += count_above(keys[first : first + _STRETCH], bar)
        if count >= wanted:
            break
    return count >= wanted


@inline
def _count_rivals(keys: Longs, levels: Codes, key: np.int64, length: int, score_size: int) -> int:
    """How many keys beat one. Among many ties it draws a place, as the sparse ranking must."""
    n_above, n_tied = _compare_levels(levels, np.int32(key >> 32))
    if n_tied == 0:
        return n_above
    if score_size == 4 and is_lost_in_ties(n_above, n_tied, length):
        return n_above + place_among_ties(key, n_tied)
    return count_above(keys, key)


@inline
def _compare_levels(levels: Codes, level: np.int32) -> tuple[int, int]:
    """How many levels are above one, and how many equal it."""
    # With counts of 32 bits too, a vector compares twice as many levels as it would keys.
    n_above = np.int32(0)
    n_tied = np.int32(0)
    for item in range(len(levels)):
        n_above = np.int32(n_above + (levels[item] > level))
        n_tied = np.int32(n_tied + (levels[item] == level))
    return int(n_above), int(n_tied)


@inline
def _leave_out(ranges: ItemRanges, query: int, keys: Longs, removed: Longs) -> int:
    """Move the keys of a query's items to ``removed``, and count them."""
    count = 0
    for at in range(ranges.starts[query], ranges.ends[query]):
        item = ranges.items[at]
        if item >= 0 and keys[item] != LEFT_OUT:
            removed[count] = keys[item]
            keys[item] = LEFT_OUT
            count += 1
    return count


@inline
def _leave_out_absent(absent: Absences, moment: int, keys: Longs) -> int:
    count = 0
    for n in range(len(absent.items)):
        if absent.starts[n] <= moment < absent.ends[n]:
            count += keys[absent.items[n]] != LEFT_OUT
            keys[absent.items[n]] = LEFT_OUT
    return count


@inline
def _leave_out_rejected(scores: Scores, keys: Longs) -> int:
    count = 0
    for item in range(len(keys)):
        if scores[item] == -np.inf and keys[item] != LEFT_OUT:
            keys[item] = LEFT_OUT
            count += 1
    return count


@inline
def _best_retired(keys: Longs, retired: Absences, moment: int) -> int:
    best = LEFT_OUT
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
    best = np.full(n_places, LEFT_OUT, np.int64)
    least = LEFT_OUT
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
