"""
Which events co-occur: those that stand near each other in a user's sequence.

A pair has a kind, by its order and distance, and the age of the event that it is seen from.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Codes, Floats, Longs, inline, kernel
from lkmnd.kernels.simd import prefetch
from lkmnd.kernels.threads import run_ranges, weighted_cuts
from lkmnd.models.temporal.config import TimeKNNConfig
from lkmnd.models.temporal.decay import Doubles, days_between, weight_of
from lkmnd.models.temporal.events import ByItem, TrainingEvents

EARLIER, TOGETHER, NEXT, LATER = range(4)
"""The kinds of pair: the neighbour is earlier, at the same time, just after, or later still."""
N_KINDS = 4
NEXT_STEPS = 2
"""How many steps are just after."""

N_PAIR_HALF_LIVES = 4
_PAIR_HALF_LIVES = np.array([4096.0, 512.0, 64.0, 8.0])
_TICKS_PER_HALF_LIFE = 8
"""Ages are rounded down to ticks, which are this fraction of the shortest half-life."""
_MAX_TICKS = 900 * _TICKS_PER_HALF_LIFE
"""Older events count as this old, since a double could not hold their decay."""

_LOOKAHEAD = 12
"""How many events ahead a sweep asks for memory, since an item's events lie far apart."""

type Spans = NDArray[np.uint8]


class PairDecay(NamedTuple):
    """How pairs decay with their age at the window's ``end``."""

    table: Doubles
    """A row for each age in ticks, and a column for each half-life."""
    ticks_per_day: float
    end: int


class Pairing(NamedTuple):
    """What it takes to find and weigh pairs. The first five are in the order of ``ByUser``."""

    items: Codes
    times: Longs
    votes: Floats
    """Empty if each event counts once."""
    ticks: NDArray[np.uint16]
    """Each event's age."""
    spans: Spans
    """How many of its neighbours are before it, tied before it, tied after it, and after it."""
    by_item: ByItem
    places: Codes
    """Where each event of ``by_item`` stands in that order."""
    decay: PairDecay


def pair_decay(events: TrainingEvents, config: TimeKNNConfig) -> PairDecay:
    ladder = _PAIR_HALF_LIVES
    if config.pair_half_life != "auto":
        ladder = np.full(N_PAIR_HALF_LIVES, config.pair_half_life)
    ticks_per_day = float(_TICKS_PER_HALF_LIFE / ladder[-1])
    ages = np.arange(_MAX_TICKS + 1) / ticks_per_day
    return PairDecay(np.exp2(-ages[:, None] / ladder), ticks_per_day, events.end)


def make_pairing(events: TrainingEvents, decay: PairDecay, max_distance: int) -> Pairing:
    by_user = events.by_user
    ticks = np.empty(len(events), np.uint16)
    spans = np.zeros((len(events), 4), np.uint8)

    def describe(first: int, last: int) -> None:
        starts = by_user.starts[first : last + 1]
        _measure_spans(starts, by_user.times, max_distance, spans)
        rows = slice(starts[0], starts[-1])
        _count_ticks(by_user.times[rows], decay, ticks[rows])

    run_ranges(describe, weighted_cuts(by_user.starts, 20_000))
    return Pairing(
        items=by_user.items,
        times=by_user.times,
        votes=events.user_groups.arranged(events.votes),
        ticks=ticks,
        spans=spans,
        by_item=events.by_item,
        places=events.item_groups.arranged(events.user_groups.places),
        decay=decay,
    )


@inline
def age_in_ticks(time: int, decay: PairDecay) -> np.uint32:
    """The row of the decay's table for an event at this time."""
    return np.uint32(min(days_between(time, decay.end) * decay.ticks_per_day, _MAX_TICKS))


@inline
def neighbourhood(spans: Spans, place: int) -> tuple[Any, Any, Any, Any]:
    """Where an event's neighbours begin, those at its time begin and end, and the last ones end."""
    row = np.uintp(place)
    return (
        place - np.int64(spans[row, 0]),
        place - np.int64(spans[row, 1]),
        place + np.int64(spans[row, 2]) + 1,
        place + np.int64(spans[row, 3]) + 1,
    )


@inline
def place_ahead(pairing: Pairing, event: int) -> int:
    """The place of the event that a sweep through ``by_item`` will soon come to."""
    return int(pairing.places[np.uintp(min(event + _LOOKAHEAD, len(pairing.places) - 1))])


@inline
def prefetch_around(values: NDArray[np.generic], place: int) -> None:
    """Ask for the values of an event and of its nearest neighbours."""
    prefetch(values, place - 10)
    prefetch(values, place)
    prefetch(values, place + 10)


@kernel
def count_kinds(spans: Spans, items: Codes, votes: Floats, stride: int) -> Doubles:
    """The mean number of pairs of each kind, over every ``stride``-th event, by their votes."""
    counts = np.zeros(N_KINDS)
    total = 1e-20
    for place in range(0, len(items), stride):
        vote = weight_of(votes, place)
        total += vote
        first, first_tied, last_tied, last = neighbourhood(spans, place)
        for other in range(first, last):
            if items[other] != items[place]:
                counts[pair_kind(place, other, first_tied, last_tied)] += vote
    return counts / total


@inline
def pair_kind(source: int, neighbour: int, first_tied: int, last_tied: int) -> int:
    """The kind of a pair, given the range of the events at the time of ``source``."""
    last_next = max(last_tied, source + NEXT_STEPS + 1)
    return int(neighbour >= first_tied) + int(neighbour >= last_tied) + int(neighbour >= last_next)


@inline
def reverse_kind(neighbour: int, source: int, first_tied: int, last_tied: int) -> int:
    """The same kind, given the range of the events at the time of ``neighbour``."""
    first_next = min(first_tied, neighbour - NEXT_STEPS)
    return int(source < last_tied) + int(source < first_tied) + int(source < first_next)


@kernel
def _measure_spans(starts: Longs, times: Longs, max_distance: int, spans: Spans) -> None:
    """Fill in some users' spans, which are 0. No loop is over one user, since most are short."""
    first = starts[0]
    last = starts[-1]
    follows = np.ones(last - first + 1, np.uint8)  # whether the event before is the same user's
    for start in starts:
        follows[start - first] = 0

    n_near = 0
    n_tied = 0
    for place in range(first + 1, last):
        is_near = follows[np.uintp(place - first)]
        is_tied = is_near & (times[np.uintp(place)] == times[np.uintp(place - 1)])
        n_near = (n_near + 1) * is_near
        n_tied = (n_tied + 1) * is_tied
        spans[np.uintp(place), 0] = min(n_near, max_distance)
        spans[np.uintp(place), 1] = min(n_tied, max_distance)

    # An event has neighbours after it, if the next one has any before it.
    n_near = 0
    n_tied = 0
    for place in range(last - 2, first - 1, -1):
        n_near = (n_near + 1) * (spans[np.uintp(place + 1), 0] > 0)
        n_tied = (n_tied + 1) * (spans[np.uintp(place + 1), 1] > 0)
        spans[np.uintp(place), 2] = min(n_tied, max_distance)
        spans[np.uintp(place), 3] = min(n_near, max_distance)


@kernel
def _count_ticks(times: Longs, decay: PairDecay, ticks: NDArray[np.uint16]) -> None:
    for event in range(len(times)):
        ticks[event] = age_in_ticks(times[event], decay)
