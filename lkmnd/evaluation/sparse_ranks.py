"""
Ranking in a time that does not grow with the catalogue, with the results of ``ranks.py``.

The shared scores are sorted once. A query sets aside the few items that are special to it, counts
among those one by one, and reads the count of all others from the sorted order.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lkmnd.evaluation.adapters.base import SparseRanker
from lkmnd.evaluation.candidates import Candidates, Changes
from lkmnd.evaluation.keys import (
    ABOVE_UNSCORED,
    LEFT_OUT,
    count_above,
    is_lost_in_ties,
    key_of,
    level_of,
    list_best,
    place_among_ties,
)
from lkmnd.evaluation.ranks import FIRST_PLACES, ItemRanges, RankingInputs, Ranks
from lkmnd.evaluation.shared_order import (
    Presence,
    SharedOrder,
    advance,
    count_present,
    groups_above,
)
from lkmnd.kernels import Codes, Floats, Longs, frozen, inline, kernel
from lkmnd.kernels.random import random_bits
from lkmnd.kernels.threads import run_ranges, thread_count, use_threads
from lkmnd.models.scoring.sparse import OwnScores

_BATCH = 256
"""The queries whose own scores a thread holds at once."""


class Aside(NamedTuple):
    """The present items that a query has set aside: hidden, then rated, then with own scores."""

    items: Codes
    shared_levels: Codes
    levels: Codes


def rank_sparsely(
    ranker: SparseRanker, candidates: Candidates, inputs: RankingInputs, out: Ranks
) -> None:
    """Fill ``out`` for all queries."""
    scores = ranker.scores
    queries = frozen(ranker.queries, np.int64)
    absent, retired = candidates.changes

    def rank_part(order: SharedOrder, first: int, last: int) -> None:
        now = Presence.of(order)
        aside = Aside(*np.empty((3, len(order.items) + 1), np.int32))
        with use_threads(1):
            for start in range(first, last, _BATCH):
                end = min(start + _BATCH, last)
                own = scores.own(start, end)
                batch = queries[start:end]
                _rank_queries(batch, own, inputs, absent, retired, order, now, aside, out)

    def rank_run(first: int, last: int) -> None:
        order = SharedOrder.of(scores.shared[scores.rows[first]], inputs.popularity)
        n_parts = min(thread_count(), (last - first) // _BATCH + 1)
        cuts = [first + (last - first) * part // n_parts for part in range(n_parts + 1)]
        run_ranges(lambda start, end: rank_part(order, start, end), cuts)

    # A run of queries shares one row of scores.
    run_starts = np.flatnonzero(np.diff(scores.rows, prepend=-1)).tolist()
    for first, last in pairwise([*run_starts, len(queries)]):
        rank_run(first, last)


@kernel
def _rank_queries(
    queries: Longs,
    own: OwnScores,
    inputs: RankingInputs,
    absent: Changes,
    retired: Changes,
    order: SharedOrder,
    now: Presence,
    aside: Aside,
    out: Ranks,
) -> None:
    """Fill ``out`` for some queries, which follow those that ``now`` has seen in time."""
    popularity = inputs.popularity
    owned = ItemRanges(own.items, own.starts[:-1], own.starts[1:])
    for number, query in enumerate(queries):
        advance(now, order.groups, absent, retired, inputs.moments[query])
        salt = np.uint32(random_bits(inputs.seed, query))
        for at in range(own.starts[number], own.starts[number + 1]):
            now.scores[np.uint32(own.items[at])] = own.scores[at]

        # Note the keys of the targets that are candidates.
        first_target = inputs.targets.starts[query]
        targets = inputs.targets.items[first_target : inputs.targets.ends[query]]
        target_keys = np.full(len(targets), LEFT_OUT, np.int64)
        for n, item in enumerate(targets):
            if item >= 0 and now.blocks[item] == 0:
                target_keys[n] = key_of(level_of(now.scores[item], popularity[item]), item, salt)

        # Set aside what the list may not have, and then the other special items.
        first_rated = _set_aside(inputs.hidden, query, now.blocks, aside.items, 0)
        for n, item in enumerate(targets):
            out.ranks[first_target + n] = item >= 0 and now.blocks[item] == 0
        first_own = _set_aside(inputs.rated, query, now.blocks, aside.items, first_rated)
        n_aside = _set_aside(owned, number, now.blocks, aside.items, first_own)
        _note_levels(aside, n_aside, order.scores, now.scores, popularity)

        # Describe the list.
        n_present = count_present(now.tree, len(order.levels))
        out.unrated[query] = n_present - first_own
        length = min(inputs.length, n_present - first_rated)
        if length:
            n_scored = _count_levels(order, now.tree, aside, first_rated, n_aside, ABOVE_UNSCORED)
            out.filled[query] = max(length - n_scored, 0) / length
        if length and (out.lists.shape[1] or len(retired.items)):
            _make_list(query, length, salt, order, now, aside, first_rated, n_aside, out)

        # Count the items that beat each target: first those never rated, then the others.
        for n, key in enumerate(target_keys):
            target = first_target + n
            rivals = -1
            if key != LEFT_OUT:
                rivals = _count_rivals(key, length, salt, order, now, aside, first_own, n_aside)
            out.rivals[target] = rivals
            if out.ranks[target]:
                rank = 1 + rivals
                if rank <= length:
                    rank += _count_keys(aside, first_rated, first_own, key, salt)
                out.ranks[target] = rank if rank <= length else 0

        # Put everything back.
        for at in range(n_aside):
            now.blocks[np.uint32(aside.items[at])] = 0
        for at in range(own.starts[number], own.starts[number + 1]):
            item = np.uint32(own.items[at])
            now.scores[item] = order.scores[item]


@inline
def _set_aside(ranges: ItemRanges, query: int, blocks: Codes, aside: Codes, count: int) -> int:
    """Append those of a query's items that are not blocked yet, and return the new count."""
    for at in range(ranges.starts[query], ranges.ends[query]):
        item = ranges.items[np.uintp(at)]
        if item >= 0:
            is_free = blocks[np.uint32(item)] == 0
            blocks[np.uint32(item)] += is_free
            aside[np.uintp(count)] = item
            count += is_free
    return count


@inline
def _note_levels(
    aside: Aside, count: int, shared: Floats, scores: Floats, popularity: Codes
) -> None:
    for at in range(count):
        item = np.uint32(aside.items[at])
        aside.shared_levels[at] = level_of(shared[item], popularity[item])
        aside.levels[at] = level_of(scores[item], popularity[item])


@inline
def _count_levels(
    order: SharedOrder, tree: Codes, aside: Aside, first: int, last: int, level: int
) -> int:
    """How many present items are above a level, without those set aside before ``first``."""
    count = count_present(tree, groups_above(order.levels, level))
    count -= count_above(aside.shared_levels[:last], np.int32(level))
    return count + count_above(aside.levels[first:last], np.int32(level))


@inline
def _count_keys(aside: Aside, first: int, last: int, key: np.int64, salt: np.uint32) -> int:
    """How many of some items that are set aside beat a key."""
    count = 0
    for at in range(np.uintp(first), np.uintp(last)):
        count += bool(key_of(aside.levels[at], aside.items[at], salt) > key)
    return count


@inline
def _count_rivals(
    key: np.int64,
    length: int,
    salt: np.uint32,
    order: SharedOrder,
    now: Presence,
    aside: Aside,
    first: int,
    last: int,
) -> int:
    """How many present items beat a key, without those set aside before ``first``."""
    level = int(key >> 32)
    n_above = _count_levels(order, now.tree, aside, first, last, level)
    n_tied = _count_levels(order, now.tree, aside, first, last, level - 1) - n_above
    if n_tied == 0:
        return n_above
    if is_lost_in_ties(n_above, n_tied, length):
        return n_above + place_among_ties(key, n_tied)

    # Break the ties one by one: with the items set aside, and with the shared order's group.
    count = n_above - count_above(aside.levels[first:last], np.int32(level))
    count += _count_keys(aside, first, last, key, salt)
    group = groups_above(order.levels, level)
    if group < len(order.levels) and order.levels[group] == level:
        for at in range(np.uintp(order.starts[group]), np.uintp(order.starts[group + 1])):
            item = np.uint32(order.items[at])
            count += (now.blocks[item] == 0) & (key_of(level, item, salt) > key)
    return count


@kernel
def _make_list(
    query: int,
    length: int,
    salt: np.uint32,
    order: SharedOrder,
    now: Presence,
    aside: Aside,
    first: int,
    last: int,
    out: Ranks,
) -> None:
    """Write the list if it is wanted, and the share of its first places that are retired."""
    n_places = min(FIRST_PLACES, length)
    n_wanted = length if out.lists.shape[1] else n_places

    # The list is among the items set aside and the leading groups, which are appended to them.
    end = last
    group = 0
    while end - last < n_wanted and group < len(order.levels):
        for item in order.items[order.starts[group] : order.starts[group + 1]]:
            aside.items[end] = item
            aside.levels[end] = order.levels[group]
            end += now.blocks[item] == 0
        group += 1
    items = aside.items[first:end]
    keys = np.empty(len(items), np.int64)
    scores = np.empty(len(items), np.float32)
    for n, item in enumerate(items):
        keys[n] = key_of(aside.levels[first + n], item, salt)
        scores[n] = now.scores[item]

    places = np.empty(n_wanted, np.int32)
    listed = np.empty(n_wanted, np.float32)
    list_best(keys, scores, n_wanted, places, listed)
    n_retired = 0
    for rank in range(n_wanted):
        item = items[places[rank]]
        if rank < n_places:
            n_retired += now.retirements[item]
        if out.lists.shape[1]:
            out.lists[query, rank] = item
            out.scores[query, rank] = listed[rank]
    out.retired[query] = n_retired / n_places
