"""
Which events co-occur: those that stand near each other in a user's sequence.

A pair has a kind, by its order and distance, and the age of the event that it is seen from.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Codes, Floats, Longs, frozen, inline, kernel
from lkmnd.kernels.simd import peek, prefetch
from lkmnd.kernels.threads import run_ranges, weighted_cuts
from lkmnd.models.temporal.config import TimeKNNConfig
from lkmnd.models.temporal.decay import Doubles, days_between, weight_of
from lkmnd.models.temporal.events import ByItem, TrainingEvents
from lkmnd.models.temporal.quads import Quad, load_quad, quad_of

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

_BEFORE, _TIED_BEFORE, _TIED_AFTER, _AFTER = range(4)
"""The columns of ``Pairing.spans``."""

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
    kinds: Spans
    """The table that :func:`kinds_from` and :func:`kinds_to` point into."""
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
        kinds=_kind_table(max_distance),
        by_item=events.by_item,
        places=events.user_places,
        decay=decay,
    )


@inline
def age_in_ticks(time: int, decay: PairDecay) -> np.uint32:
    """The row of the decay's table for an event at this time."""
    return np.uint32(min(days_between(time, decay.end) * decay.ticks_per_day, _MAX_TICKS))


@inline
def weighted_decays(decay: PairDecay, tick: int | np.uint32, vote: np.float32) -> Quad:
    """What an event of this age counts under each half-life."""
    return quad_of(vote) * load_quad(decay.table, tick)


@inline
def neighbourhood(pairing: Pairing, place: int) -> tuple[int, int]:
    """Where an event's neighbours begin and end."""
    first = place - np.int64(peek(pairing.spans, 4 * place + _BEFORE))
    last = place + np.int64(peek(pairing.spans, 4 * place + _AFTER)) + 1
    return int(first), int(last)


@inline
def kinds_from(pairing: Pairing, source: int) -> int:
    """The ``k`` for which ``kinds.flat[k + neighbour]`` is the kind of each pair of a source."""
    n_before = peek(pairing.spans, 4 * source + _TIED_BEFORE)
    n_after = peek(pairing.spans, 4 * source + _TIED_AFTER)
    return _own_kind_index(pairing.kinds, n_before, n_after) - source


@inline
def kinds_to(pairing: Pairing, neighbour: int) -> int:
    """The ``k`` for which ``kinds.flat[k - source]`` is the kind of each pair of a neighbour."""
    n_before = peek(pairing.spans, 4 * neighbour + _TIED_BEFORE)
    n_after = peek(pairing.spans, 4 * neighbour + _TIED_AFTER)
    return _own_kind_index(pairing.kinds, n_after, n_before) + neighbour


@inline
def _own_kind_index(kinds: Spans, n_tied_behind: int, n_tied_ahead: int) -> int:
    """Where an event itself stands in the flat table of kinds."""
    behind = int(np.intp(n_tied_behind))
    ahead = int(np.intp(n_tied_ahead))
    row = (behind + ahead) * (NEXT_STEPS + 1) + max(NEXT_STEPS - ahead, 0)
    return int(row * kinds.shape[2] + len(kinds) // 2 + behind)


@inline
def place_ahead(pairing: Pairing, event: int) -> int:
    """The place of the event that a sweep through ``by_item`` will soon come to."""
    prefetch(pairing.places, event + 8 * _LOOKAHEAD)  # the processor is too busy to foresee it
    return int(pairing.places[np.uintp(min(event + _LOOKAHEAD, len(pairing.places) - 1))])


@inline
def prefetch_around(values: NDArray[np.generic], place: int) -> None:
    """Ask for the values of an event and of its nearest neighbours."""
    prefetch(values, place - 10)
    prefetch(values, place)
    prefetch(values, place + 10)


@kernel
def count_kinds(pairing: Pairing, stride: int) -> Doubles:
    """The mean number of pairs of each kind, over every ``stride``-th event, by their votes."""
    counts = np.zeros(N_KINDS)
    total = 1e-20
    for place in range(0, len(pairing.items), stride):
        vote = float(weight_of(pairing.votes, place))
        total += vote
        first, last = neighbourhood(pairing, place)
        kinds = kinds_from(pairing, place)
        for other in range(first, last):
            if pairing.items[other] != pairing.items[place]:
                counts[peek(pairing.kinds, kinds + other)] += vote
    return counts / total


def _kind_table(max_distance: int) -> Spans:
    """
    The kinds of an event's neighbours, from ``max_distance`` steps before the first at its time.

    The first axis is how many others are at its time, and the second how many are ``NEXT``.
    """
    n_tied = np.arange(2 * max_distance + 1)[:, None, None]
    n_next = np.arange(NEXT_STEPS + 1)[:, None]
    steps = np.arange(-max_distance, 2 * max_distance + 1)
    is_up_to = [steps < 0, steps <= n_tied, steps <= n_tied + n_next]
    return frozen(np.select(is_up_to, [EARLIER, TOGETHER, NEXT], LATER), np.uint8)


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
        spans[np.uintp(place), _BEFORE] = min(n_near, max_distance)
        spans[np.uintp(place), _TIED_BEFORE] = min(n_tied, max_distance)

    # An event has neighbours after it, if the next one has any before it.
    n_near = 0
    n_tied = 0
    for place in range(last - 2, first - 1, -1):
        n_near = (n_near + 1) * (spans[np.uintp(place + 1), _BEFORE] > 0)
        n_tied = (n_tied + 1) * (spans[np.uintp(place + 1), _TIED_BEFORE] > 0)
        spans[np.uintp(place), _TIED_AFTER] = min(n_tied, max_distance)
        spans[np.uintp(place), _AFTER] = min(n_near, max_distance)


@kernel
def _count_ticks(times: Longs, decay: PairDecay, ticks: NDArray[np.uint16]) -> None:
    for event in range(len(times)):
        ticks[event] = age_in_ticks(times[event], decay)
