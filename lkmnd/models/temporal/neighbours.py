"""
Item-to-item scores, from the events that stand near each other in a user's sequence.

A pair of events has a kind, by their order and distance, and the age of the event that it is seen
from. Its weight is a blend of half-lives for each kind. One item's row is summed at a time, so no
item-by-item matrix is ever held.
"""

from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, frozen, inline, kernel
from lkmnd.kernels.grouping import concatenate_ranges
from lkmnd.kernels.selection import move_largest_first
from lkmnd.kernels.threads import run_ranges, weighted_cuts
from lkmnd.models.temporal.config import TimeKNNConfig
from lkmnd.models.temporal.decay import Doubles, days_between
from lkmnd.models.temporal.events import ByItem, TrainingEvents

NEXT, LATER, EARLIER, TOGETHER = range(4)
"""The kinds of pair: the neighbour is one or two steps later, later still, earlier, or tied."""
N_KINDS = 4

_PAIR_HALF_LIVES = np.array([4096.0, 512.0, 64.0, 8.0])
_TICKS_PER_HALF_LIFE = 8
_MAX_TICKS = 900 * _TICKS_PER_HALF_LIFE
"""Older events count as this old, since a double could not hold their decay."""


class Pairing(NamedTuple):
    """What it takes to find and weigh the pairs that an event is in."""

    items: Codes
    """Each event's item, in the order of :class:`ByUser`, as are the next three."""
    times: Longs
    users: Codes
    votes: Floats
    places: Codes
    """Where each event of :class:`ByItem` stands in that order."""
    user_starts: Longs
    max_distance: int
    end: int
    ticks_per_day: float
    decays: Doubles
    """A row for each age in ticks, and a column for each half-life."""


class Neighbours(NamedTuple):
    """Item ``i`` has the neighbours from ``starts[i]`` up to ``starts[i + 1]``."""

    starts: Longs
    items: Codes
    scores: Floats


def make_pairing(events: TrainingEvents, config: TimeKNNConfig) -> Pairing:
    ladder = _PAIR_HALF_LIVES
    if config.pair_half_life != "auto":
        ladder = np.array([config.pair_half_life])
    ticks_per_day = _TICKS_PER_HALF_LIFE / ladder[-1]
    ages = np.arange(_MAX_TICKS + 1) / ticks_per_day
    by_user = events.by_user
    users = np.repeat(np.arange(events.n_users, dtype=np.int32), np.diff(by_user.starts))
    return Pairing(
        items=by_user.items,
        times=by_user.times,
        users=frozen(users, np.int32),
        votes=events.votes_by_user(),
        places=frozen(events.places.take(events.by_item.rows), np.int32),
        user_starts=by_user.starts,
        max_distance=config.max_distance,
        end=events.end,
        ticks_per_day=ticks_per_day,
        decays=frozen(np.exp2(-ages[:, None] / ladder), np.float64),
    )


@inline
def age_in_ticks(pairing: Pairing, time: int) -> int:
    """The row of ``pairing.decays`` for an event at this time."""
    return int(min(days_between(time, pairing.end) * pairing.ticks_per_day, _MAX_TICKS))


@inline
def nearby(pairing: Pairing, place: int) -> tuple[int, int]:
    """The range of the events that co-occur with the one at ``place``, itself included."""
    user = pairing.users[place]
    first = max(place - pairing.max_distance, pairing.user_starts[user])
    last = min(place + pairing.max_distance + 1, pairing.user_starts[user + 1])
    return first, last


@inline
def pair_kind(pairing: Pairing, source: int, neighbour: int) -> int:
    """The kind of the pair of two events, as seen from ``source``."""
    if pairing.times[neighbour] == pairing.times[source]:
        return TOGETHER
    if neighbour < source:
        return EARLIER
    return NEXT if neighbour - source <= 2 else LATER


def find_neighbours(
    events: TrainingEvents, pairing: Pairing, weights: Doubles, config: TimeKNNConfig
) -> Neighbours:
    """Each item's best neighbours, given a weight for each half-life (row) and kind (column)."""
    by_item = events.by_item
    room = np.minimum(np.diff(by_item.starts) * 2 * config.max_distance, config.save_nbrs)
    starts = np.append(0, np.cumsum(room))
    found = Neighbours(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32))
    sizes = np.zeros(events.n_items, np.int64)
    weights = frozen(weights, np.float64)
    run_ranges(
        lambda first, last: _find_neighbours(
            by_item, pairing, weights, config.shrinkage, first, last, found, sizes
        ),
        weighted_cuts(by_item.starts, 50_000),
    )
    used = concatenate_ranges(starts[:-1], starts[:-1] + sizes)
    return Neighbours(
        starts=frozen(np.append(0, np.cumsum(sizes)), np.int64),
        items=frozen(found.items[used], np.int32),
        scores=frozen(found.scores[used], np.float32),
    )


@kernel
def _find_neighbours(
    by_item: ByItem,
    pairing: Pairing,
    weights: Doubles,
    shrinkage: float,
    first_item: int,
    last_item: int,
    found: Neighbours,
    sizes: Longs,
) -> None:
    """
    ``score(i, j) = Σ_h Σ_pairs weights[h, kind] * vote * decay_h / (count_h(i) + shrinkage)``.

    Writes the largest of each item's scores into its part of ``found``, and their number.
    """
    n_rungs = len(weights)
    sums = np.zeros(len(sizes), np.float32)
    bits = sums.view(np.int32)
    touched = np.empty(len(sizes) + 1, np.int64)
    counts = np.empty(n_rungs)
    by_kind = np.empty(N_KINDS, np.float32)
    for item in range(first_item, last_item):
        own_events = range(by_item.starts[item], by_item.starts[item + 1])

        # The item's decayed count, for each half-life.
        counts[:] = shrinkage
        for event in own_events:
            tick = age_in_ticks(pairing, by_item.times[event])
            for rung in range(n_rungs):
                counts[rung] += by_item.votes[event] * pairing.decays[tick, rung]

        # Add up its pairs. A sum above 0 marks an item as met, and so the item is no neighbour.
        sums[item] = 1
        n_touched = 0
        previous_tick = -1
        for event in own_events:
            tick = age_in_ticks(pairing, by_item.times[event])
            if tick != previous_tick:
                _weigh_kinds(weights, pairing.decays, tick, counts, by_kind)
                previous_tick = tick
            place = pairing.places[event]
            vote = max(by_item.votes[event], np.float32(1e-10))
            first, last = nearby(pairing, place)
            for other in range(first, last):
                neighbour = np.uint32(pairing.items[other])
                touched[n_touched] = neighbour
                n_touched += sums[neighbour] == 0
                sums[neighbour] += vote * by_kind[pair_kind(pairing, place, other)]

        # Keep the largest. The bits of positive floats are in the order of their values.
        for slot in range(n_touched):
            touched[slot] |= np.int64(bits[touched[slot]]) << 32
        sizes[item] = min(n_touched, found.starts[item + 1] - found.starts[item])
        if sizes[item] < n_touched:
            move_largest_first(touched[:n_touched], sizes[item])
        for slot in range(n_touched):
            neighbour = np.uint32(touched[slot])
            if slot < sizes[item]:
                found.items[found.starts[item] + slot] = neighbour
                found.scores[found.starts[item] + slot] = sums[neighbour]
            sums[neighbour] = 0
        sums[item] = 0


@inline
def _weigh_kinds(
    weights: Doubles, decays: Doubles, tick: int, counts: Doubles, by_kind: Floats
) -> None:
    """Write what a pair of each kind weighs at this age, which is never quite nothing."""
    for kind in range(N_KINDS):
        total = 1e-20
        for rung in range(len(weights)):
            total += weights[rung, kind] * decays[tick, rung] / counts[rung]
        by_kind[kind] = total
