"""What the item-to-item term would have said of each target, for all its weights at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Codes, Floats, Longs, inline, kernel
from lkmnd.kernels.grouping import group_rows
from lkmnd.kernels.simd import LANES, aligned_zeros, load, peek, prefetch, splat, store
from lkmnd.kernels.threads import run_ranges, weighted_cuts
from lkmnd.models.temporal.decay import NEGLIGIBLE, Doubles, first_from
from lkmnd.models.temporal.fitting import Features
from lkmnd.models.temporal.histories import RecentEvents, read_recent, room_for_history
from lkmnd.models.temporal.pairing import (
    N_KINDS,
    N_PAIR_HALF_LIVES,
    PairDecay,
    Pairing,
    age_in_ticks,
    count_kinds,
    kinds_to,
    neighbourhood,
    place_ahead,
    prefetch_around,
)
from lkmnd.models.temporal.quads import load_quad, quad_of, store_quad, zero_below
from lkmnd.models.temporal.recency import N_RECENCIES, count_steps, recencies_at
from lkmnd.models.temporal.sources import Replay, count_sources

type _Slots = NDArray[np.uint32]

_N_PAIR_WEIGHTS = N_KINDS * N_PAIR_HALF_LIVES
_SAMPLED_EVENTS = 5000
_TINY = 1e-12
"""Smaller factors count as 0, so that no product is a subnormal number, which would be slow."""
_N_SPARE = 16
"""
The items that do not matter share the first slots, whose sums are never read. Adding their pairs
there is faster than a branch that cannot be foreseen.
"""


class PairFeatures(NamedTuple):
    """The features of the item-to-item term. The last axis is the recency, padded to ``LANES``."""

    hits: Floats
    """By target, and by the pairs' kind and half-life."""
    totals: Floats
    """By target and by the pairs' half-life, if each event were in one pair."""
    kind_counts: Doubles
    """How many pairs of each kind an event is in, on average."""

    def even_weights(self) -> Doubles:
        """The same weight for every pair."""
        return self.normalized(np.ones(_N_PAIR_WEIGHTS))

    def normalized(self, weights: Doubles) -> Doubles:
        """Weights by kind (row) and half-life (column), under which an item's scores sum to 1."""
        table = weights.reshape(N_KINDS, -1) * (self.kind_counts > 0)[:, None]
        return table / max(float(self.kind_counts @ table.sum(axis=1)), NEGLIGIBLE)

    def by_recency(self, pair_weights: Doubles) -> Features:
        """A feature for each recency, given the pairs' weights."""
        hits = pair_weights.ravel().astype(np.float32) @ self.hits
        totals = (self.kind_counts @ pair_weights).astype(np.float32) @ self.totals
        return Features(*(part[:, :N_RECENCIES].astype(np.float64) for part in (hits, totals)))

    def by_pair(self, recencies: Doubles) -> Features:
        """A feature for each kind and half-life of pair, given the recencies' weights."""
        shares = np.zeros(LANES, np.float32)
        shares[:N_RECENCIES] = recencies / recencies.sum()
        hits = (self.hits @ shares).astype(np.float64)
        totals = self.kind_counts[:, None] * (self.totals @ shares)[:, None, :]
        return Features(hits=hits, totals=totals.reshape(hits.shape))


class _Sources(NamedTuple):
    """Room for one target's latest events, newest first."""

    recent: RecentEvents
    steps: Codes
    recencies: Floats
    factors: Floats
    """By half-life: the target's score for each kind, and last the share that is not shrunk."""


def replay_pairs(pairing: Pairing, replay: Replay) -> PairFeatures:
    """The features of each target, from its history and from the pairs before its cutoff."""
    n_targets = len(replay.items)
    max_history = len(replay.by_step)
    stride = len(pairing.items) // _SAMPLED_EVENTS + 1
    features = PairFeatures(
        hits=aligned_zeros(n_targets, _N_PAIR_WEIGHTS, LANES),
        totals=aligned_zeros(n_targets, N_PAIR_HALF_LIVES, LANES),
        kind_counts=count_kinds(pairing, stride),
    )
    items, numbers = np.unique(replay.items, return_inverse=True)
    starts, order = group_rows(numbers.astype(np.int32), len(items))

    def sweep(first: int, last: int) -> None:
        some = starts[first : last + 1]
        sources = _Sources(
            recent=room_for_history(),
            steps=np.empty(max_history, np.int32),
            recencies=aligned_zeros(max_history, LANES),
            factors=aligned_zeros(max_history, N_KINDS + 1, N_PAIR_HALF_LIVES),
        )
        _sweep_items(pairing, replay, some, order, sources, features)

    item_starts = pairing.by_item.starts
    work = item_starts[items + 1] - item_starts[items] + 50 * np.diff(starts)
    run_ranges(
        sweep, weighted_cuts(np.append(0, np.cumsum(work)), max(50_000, len(item_starts) / 2))
    )
    return features


@kernel
def _sweep_items(
    pairing: Pairing,
    replay: Replay,
    target_starts: Longs,
    order: Codes,
    sources: _Sources,
    features: PairFeatures,
) -> None:
    """
    Sweep through some items' events once, and fill in their targets' features on the way.

    The ``n``-th of these items has the targets ``order[target_starts[n] : target_starts[n + 1]]``.
    """
    n_items = len(pairing.by_item.starts) - 1
    most_targets = 0
    for group in range(len(target_starts) - 1):
        most_targets = max(most_targets, target_starts[group + 1] - target_starts[group])
    slots = np.empty(n_items, np.uint32)
    for item in range(n_items):
        slots[item] = _spare_slot(item)
    owners = np.empty(min(most_targets * len(replay.by_step), n_items) + _N_SPARE, np.int32)
    sums = np.zeros((len(owners), N_KINDS, N_PAIR_HALF_LIVES))
    for group in range(len(target_starts) - 1):
        targets = order[target_starts[group] : target_starts[group + 1]]
        item = replay.items[targets[0]]

        # Only the pairs with an item of these targets' histories matter.
        n_slots = _N_SPARE
        for target in targets:
            n_slots = _give_slots(replay, target, item, n_slots, slots, owners)

        event = pairing.by_item.starts[item]
        for at in range(len(targets) - 1, -1, -1):
            target = targets[at]
            event = _add_pairs(pairing, item, event, replay.cutoffs[target], slots, sums)

            # Each source's recencies, times its item's scores, add up to the target's features.
            size = _describe_sources(replay, pairing.decay, target, slots, sums, sources)
            for kind in range(N_KINDS):
                row = target * _N_PAIR_WEIGHTS + kind * N_PAIR_HALF_LIVES
                _sum_over_sources(sources, size, kind, features.hits, row)
            _sum_over_sources(sources, size, N_KINDS, features.totals, target * N_PAIR_HALF_LIVES)

        for slot in range(_N_SPARE, n_slots):
            slots[owners[slot]] = _spare_slot(owners[slot])
            for kind in range(N_KINDS):
                store_quad(sums, slot * N_KINDS + kind, quad_of(0.0))


@inline
def _spare_slot(item: int) -> int:
    return item & (_N_SPARE - 1)


@inline
def _give_slots(
    replay: Replay, target: int, item: int, n_slots: int, slots: _Slots, owners: Codes
) -> int:
    """Give a slot to each other item of a target's latest events. Returns the slots in use."""
    for back in range(count_sources(replay, target)):
        source = replay.histories.items[replay.histories.ends[target] - 1 - back]
        if slots[source] < _N_SPARE and source != item:
            slots[source] = n_slots
            owners[n_slots] = source
            n_slots += 1
    return n_slots


@inline
def _add_pairs(
    pairing: Pairing, item: int, start: int, cutoff: int, slots: _Slots, sums: Doubles
) -> int:
    """Add the pairs of an item's events from ``start`` to the cutoff. Returns the next event."""
    by_item = pairing.by_item
    cutoff_tick = age_in_ticks(cutoff, pairing.decay)
    end = first_from(by_item.times, start, by_item.starts[item + 1], cutoff)
    for event in range(start, end):
        ahead = place_ahead(pairing, event)
        prefetch_around(pairing.items, ahead)
        prefetch_around(pairing.ticks, ahead)
        prefetch(pairing.spans, 4 * ahead)
        if len(pairing.votes):
            prefetch_around(pairing.votes, ahead)

        place = pairing.places[np.uintp(event)]
        first, last = neighbourhood(pairing, place)
        while not _is_before(pairing, last - 1, cutoff, cutoff_tick):
            last -= 1

        kinds = kinds_to(pairing, place)
        for source in range(first, last):
            slot = np.intp(slots[np.uint32(peek(pairing.items, source))])
            row = slot * N_KINDS + peek(pairing.kinds, kinds - source)
            decays = load_quad(pairing.decay.table, peek(pairing.ticks, source))
            if len(pairing.votes):
                decays = quad_of(peek(pairing.votes, source)) * decays
            store_quad(sums, row, load_quad(sums, row) + decays)
    return end


@inline
def _is_before(pairing: Pairing, place: int, cutoff: int, cutoff_tick: np.uint32) -> bool:
    """The ticks are at hand, and mostly spare reading a time."""
    tick = peek(pairing.ticks, place)
    return bool(tick > cutoff_tick or (tick == cutoff_tick and peek(pairing.times, place) < cutoff))


@inline
def _describe_sources(
    replay: Replay, decay: PairDecay, target: int, slots: _Slots, sums: Doubles, sources: _Sources
) -> int:
    """Fill in a target's sources, and return how many there are."""
    recent = sources.recent
    size = read_recent(replay.histories, target, recent, len(sources.steps))
    count_steps(recent.ages, size, sources.steps)
    cutoff_tick = age_in_ticks(replay.cutoffs[target], decay)
    shrinkages = quad_of(replay.shrinkage) * load_quad(decay.table, cutoff_tick)
    tiny = quad_of(_TINY)
    for back in range(size):
        recencies = recencies_at(recent.ages[back], replay.by_step, sources.steps[back])
        store(sources.recencies, back * LANES, recencies * splat(recent.strengths[back]))

        counts = load_quad(replay.counts, replay.source_starts[target] + back)
        scales = quad_of(1.0) / (counts + shrinkages)
        first_row = back * (N_KINDS + 1)
        store_quad(sources.factors, first_row + N_KINDS, zero_below(counts * scales, tiny))

        slot = np.intp(slots[np.uint32(recent.items[back])])
        scales = quad_of(slot >= _N_SPARE) * scales  # an item is not its own neighbour
        for kind in range(N_KINDS):
            scores = load_quad(sums, slot * N_KINDS + kind) * scales
            store_quad(sources.factors, first_row + kind, zero_below(scores, tiny))
    return size


@inline
def _sum_over_sources(sources: _Sources, size: int, group: int, table: Floats, row: int) -> None:
    """``table[row + h] = Σ_s factors[s, group, h] * recencies[s]``, for each half-life ``h``."""
    first = second = third = fourth = splat(0)
    for back in range(size):
        recencies = load(sources.recencies, back * LANES)
        at = (back * (N_KINDS + 1) + group) * N_PAIR_HALF_LIVES
        first += splat(peek(sources.factors, at)) * recencies
        second += splat(peek(sources.factors, at + 1)) * recencies
        third += splat(peek(sources.factors, at + 2)) * recencies
        fourth += splat(peek(sources.factors, at + 3)) * recencies
    store(table, row * LANES, first)
    store(table, (row + 1) * LANES, second)
    store(table, (row + 2) * LANES, third)
    store(table, (row + 3) * LANES, fourth)
