"""What the item-to-item term would have said of each target, for all its weights at once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Codes, Floats, Longs, inline, kernel
from lkmnd.kernels.grouping import group_rows
from lkmnd.kernels.simd import LANES, aligned_zeros, load, prefetch, splat, store
from lkmnd.kernels.threads import run_ranges, weighted_cuts
from lkmnd.models.temporal.config import TimeKNNConfig
from lkmnd.models.temporal.decay import NEGLIGIBLE, Doubles, weight_of
from lkmnd.models.temporal.events import TrainingEvents
from lkmnd.models.temporal.fitting import Features
from lkmnd.models.temporal.histories import QueryEvents, RecentEvents, read_recent, room_for_history
from lkmnd.models.temporal.pairing import (
    N_KINDS,
    N_PAIR_HALF_LIVES,
    PairDecay,
    Pairing,
    age_in_ticks,
    count_kinds,
    neighbourhood,
    place_ahead,
    prefetch_around,
    reverse_kind,
)
from lkmnd.models.temporal.recency import N_RECENCIES, count_steps, fill_recencies, step_decays
from lkmnd.models.temporal.rungs import add_rungs
from lkmnd.models.temporal.targets import Targets

type _Slots = NDArray[np.uint32]

_N_PAIR_WEIGHTS = N_KINDS * N_PAIR_HALF_LIVES
_SAMPLED_EVENTS = 5000
_TINY = 1e-12
"""Smaller factors count as 0, so that no product is a subnormal number, which would be slow."""
_N_SPARE = 8
_FIRST_SLOT = 2 * _N_SPARE
"""
An item that does not matter has slot 0, whose sums stay 0. Its pairs go to the spare slots just
below this one, in turn, which is faster than a branch that cannot be foreseen.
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


class Replay(NamedTuple):
    """The targets, with what is known of their latest events at their cutoffs."""

    items: Codes
    histories: QueryEvents
    cutoffs: Longs
    source_starts: Longs
    """Where each target's latest events, which are its sources, start in ``counts``."""
    counts: Doubles
    """By source and half-life: the count of its item at the cutoff, decayed to the window's end."""
    shrinkage: float
    by_step: Doubles


def prepare_replay(
    events: TrainingEvents, decay: PairDecay, targets: Targets, config: TimeKNNConfig
) -> Replay:
    histories = targets.histories
    n_sources = np.minimum(histories.ends - histories.starts, config.max_history)
    replay = Replay(
        items=targets.items,
        histories=histories,
        cutoffs=targets.cutoffs,
        source_starts=np.append(0, np.cumsum(n_sources)),
        counts=np.zeros((n_sources.sum(), N_PAIR_HALF_LIVES)),
        shrinkage=config.shrinkage,
        by_step=step_decays(config.max_history),
    )
    counts = np.zeros((events.n_items, N_PAIR_HALF_LIVES))
    _count_at_cutoffs(events.items, events.times, events.votes, decay, counts, replay)
    return replay


def replay_pairs(pairing: Pairing, replay: Replay) -> PairFeatures:
    """The features of each target, from its history and from the pairs before its cutoff."""
    n_targets = len(replay.items)
    stride = len(pairing.items) // _SAMPLED_EVENTS + 1
    features = PairFeatures(
        hits=aligned_zeros(n_targets, _N_PAIR_WEIGHTS, LANES),
        totals=aligned_zeros(n_targets, N_PAIR_HALF_LIVES, LANES),
        kind_counts=count_kinds(pairing.spans, pairing.items, pairing.votes, stride),
    )
    items, numbers = np.unique(replay.items, return_inverse=True)
    starts, order = group_rows(numbers.astype(np.int32), len(items))

    def sweep(first: int, last: int) -> None:
        some = starts[first : last + 1]
        _sweep_items(pairing, replay, some, order, room_for_history(), features)

    item_starts = pairing.by_item.starts
    work = item_starts[items + 1] - item_starts[items] + 50 * np.diff(starts)
    run_ranges(sweep, weighted_cuts(np.append(0, np.cumsum(work)), 50_000))
    return features


@kernel
def _count_at_cutoffs(
    items: Codes, times: Longs, votes: Floats, decay: PairDecay, counts: Doubles, replay: Replay
) -> None:
    """Sweep through time with each item's ``counts``, to fill in those of ``replay``."""
    histories = replay.histories
    event = 0
    for target in range(len(replay.cutoffs) - 1, -1, -1):
        while event < len(times) and times[np.uintp(event)] < replay.cutoffs[target]:
            tick = age_in_ticks(times[np.uintp(event)], decay)
            add_rungs(counts, items[np.uintp(event)], decay.table, tick, weight_of(votes, event))
            event += 1

        for back in range(_n_sources(replay, target)):
            source = histories.items[histories.ends[target] - 1 - back]
            add_rungs(replay.counts, replay.source_starts[target] + back, counts, source, 1.0)


@inline
def _n_sources(replay: Replay, target: int) -> int:
    """How many of a target's latest events contribute their neighbours."""
    return int(replay.source_starts[target + 1] - replay.source_starts[target])


@kernel
def _sweep_items(
    pairing: Pairing,
    replay: Replay,
    target_starts: Longs,
    order: Codes,
    recent: RecentEvents,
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
    slots = np.zeros(n_items, np.uint32)
    sources = np.empty(min(most_targets * len(replay.by_step), n_items) + _FIRST_SLOT, np.int32)
    sums = np.zeros((len(sources), N_KINDS, N_PAIR_HALF_LIVES))
    steps = np.empty(len(replay.by_step), np.int32)
    recencies = np.zeros(LANES, np.float32)
    for group in range(len(target_starts) - 1):
        targets = order[target_starts[group] : target_starts[group + 1]]
        item = replay.items[targets[0]]

        # Only the pairs with an item of these targets' histories matter.
        n_slots = _FIRST_SLOT
        for target in targets:
            n_slots = _give_slots(replay, target, item, n_slots, slots, sources)

        event = pairing.by_item.starts[item]
        for at in range(len(targets) - 1, -1, -1):
            target = targets[at]
            event = _add_pairs(pairing, item, event, replay.cutoffs[target], slots, sums)
            _sum_over_history(
                replay, pairing.decay, target, slots, sums, recent, steps, recencies, features
            )

        for slot in range(_FIRST_SLOT, n_slots):
            slots[sources[slot]] = 0
            for kind in range(N_KINDS):
                for rung in range(N_PAIR_HALF_LIVES):
                    sums[slot, kind, rung] = 0


@inline
def _give_slots(
    replay: Replay, target: int, item: int, n_slots: int, slots: _Slots, sources: Codes
) -> int:
    """Give a slot to each other item of a target's latest events. Returns the slots in use."""
    for back in range(_n_sources(replay, target)):
        source = replay.histories.items[replay.histories.ends[target] - 1 - back]
        if slots[source] == 0 and source != item:
            slots[source] = n_slots
            sources[n_slots] = source
            n_slots += 1
    return n_slots


@inline
def _add_pairs(
    pairing: Pairing, item: int, event: int, cutoff: int, slots: _Slots, sums: Doubles
) -> int:
    """Add the pairs of an item's events from ``event`` to the cutoff. Returns the next event."""
    by_item = pairing.by_item
    cutoff_tick = age_in_ticks(cutoff, pairing.decay)
    while event < by_item.starts[item + 1] and by_item.times[np.uintp(event)] < cutoff:
        ahead = place_ahead(pairing, event)
        prefetch_around(pairing.items, ahead)
        prefetch_around(pairing.ticks, ahead)
        prefetch(pairing.spans, 4 * ahead)
        if len(pairing.votes):
            prefetch_around(pairing.votes, ahead)

        # The sources end at the cutoff. The ticks are at hand, and mostly spare reading a time.
        place = pairing.places[np.uintp(event)]
        first, first_tied, last_tied, last = neighbourhood(pairing.spans, place)
        while pairing.ticks[last - 1] <= cutoff_tick and pairing.times[last - 1] >= cutoff:
            last -= 1

        for source in range(first, last):
            at = np.uintp(source)
            spare = _N_SPARE + (source & (_N_SPARE - 1))
            slot = max(np.intp(slots[np.uint32(pairing.items[at])]), spare)
            row = slot * N_KINDS + reverse_kind(place, source, first_tied, last_tied)
            vote = weight_of(pairing.votes, source)
            add_rungs(sums, row, pairing.decay.table, pairing.ticks[at], vote)
        event += 1
    return event


@inline
def _sum_over_history(
    replay: Replay,
    decay: PairDecay,
    target: int,
    slots: _Slots,
    sums: Doubles,
    recent: RecentEvents,
    steps: Codes,
    recencies: Floats,
    features: PairFeatures,
) -> None:
    """Add each latest event's recencies, times its item's scores, to the target's features."""
    size = read_recent(replay.histories, target, recent, len(steps))
    count_steps(recent.ages, size, steps)
    cutoff_tick = age_in_ticks(replay.cutoffs[target], decay)
    first_source = replay.source_starts[target]
    first_total = target * N_PAIR_HALF_LIVES
    first_hit = target * _N_PAIR_WEIGHTS
    for back in range(size):
        fill_recencies(recent.ages[back], replay.by_step, steps[back], recencies)
        weights = load(recencies, 0) * splat(np.float32(recent.strengths[back]))
        slot = slots[np.uint32(recent.items[back])]
        for rung in range(N_PAIR_HALF_LIVES):
            count = replay.counts[np.uintp(first_source + back), rung]
            scale = 1 / (count + replay.shrinkage * decay.table[cutoff_tick, rung])
            _add_row(features.totals, first_total + rung, count * scale, weights)
            for kind in range(N_KINDS):
                row = first_hit + kind * N_PAIR_HALF_LIVES + rung
                _add_row(features.hits, row, sums[slot, kind, rung] * scale, weights)


@inline
def _add_row(table: Floats, row: int, factor: float, vector: Any) -> None:
    single = np.float32(factor if factor > _TINY else 0.0)
    store(table, row * LANES, load(table, row * LANES) + splat(single) * vector)
