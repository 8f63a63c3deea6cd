"""What the item-to-item term would have said of each target, for all its weights at once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Codes, Floats, Longs, inline, kernel
from lkmnd.kernels.grouping import group_rows
from lkmnd.kernels.simd import LANES, load, prefetch, splat, store
from lkmnd.kernels.threads import run_ranges, weighted_cuts
from lkmnd.models.temporal.config import TimeKNNConfig
from lkmnd.models.temporal.decay import NEGLIGIBLE, Doubles
from lkmnd.models.temporal.events import TrainingEvents
from lkmnd.models.temporal.fitting import Features
from lkmnd.models.temporal.histories import QueryEvents, RecentEvents, read_recent, room_for_history
from lkmnd.models.temporal.pairing import (
    LOOKAHEAD,
    N_KINDS,
    N_PAIR_HALF_LIVES,
    Pairing,
    age_in_ticks,
    count_kinds,
    neighbourhood,
    prefetch_around,
    reverse_kind,
)
from lkmnd.models.temporal.recency import N_RECENCIES, count_steps, fill_recencies, step_decays
from lkmnd.models.temporal.targets import Targets

type _Slots = NDArray[np.uint32]

_N_PAIR_WEIGHTS = N_KINDS * N_PAIR_HALF_LIVES
_SAMPLED_EVENTS = 5000
_TINY = 1e-12
"""Smaller factors count as 0, so that no product is a subnormal number, which would be slow."""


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


class _Replay(NamedTuple):
    """The targets, as the kernels need them."""

    histories: QueryEvents
    cutoffs: Longs
    counts: Doubles
    """By target, step back and half-life: the count of that event's item at the cutoff."""
    shrinkages: Doubles
    """By target and half-life. These and the counts are decayed to the window's end."""
    by_step: Doubles


def replay_pairs(
    events: TrainingEvents, pairing: Pairing, targets: Targets, config: TimeKNNConfig
) -> PairFeatures:
    """The features of each target, from its history and from the pairs before its cutoff."""
    n_targets = len(targets.items)
    replay = _Replay(
        histories=targets.histories,
        cutoffs=targets.cutoffs,
        counts=np.empty((n_targets, config.max_history, N_PAIR_HALF_LIVES)),
        shrinkages=np.full((n_targets, N_PAIR_HALF_LIVES), config.shrinkage),
        by_step=step_decays(config.max_history),
    )
    _count_at_cutoffs(events.items, events.times, events.votes, pairing, replay)

    stride = len(events) // _SAMPLED_EVENTS + 1
    features = PairFeatures(
        hits=np.zeros((n_targets, _N_PAIR_WEIGHTS, LANES), np.float32),
        totals=np.zeros((n_targets, N_PAIR_HALF_LIVES, LANES), np.float32),
        kind_counts=count_kinds(pairing.spans, pairing.items, pairing.votes, stride),
    )
    starts, order = group_rows(targets.items, events.n_items)
    item_times = events.by_item.times

    def sweep(first: int, last: int) -> None:
        room = room_for_history()
        _sweep_items(pairing, item_times, replay, starts, order, first, last, room, features)

    work = np.diff(pairing.item_starts) * (np.diff(starts) > 0) + 50 * np.diff(starts)
    run_ranges(sweep, weighted_cuts(np.append(0, np.cumsum(work)), 100_000))
    return features


@kernel
def _count_at_cutoffs(
    items: Codes, times: Longs, votes: Floats, pairing: Pairing, replay: _Replay
) -> None:
    """Sweep through time with each item's counts, to fill in those of ``replay``."""
    counts = np.zeros((len(pairing.item_starts) - 1, N_PAIR_HALF_LIVES))
    decays = pairing.decays
    histories = replay.histories
    event = 0
    for target in range(len(replay.cutoffs) - 1, -1, -1):
        cutoff = replay.cutoffs[target]
        while event < len(times) and times[event] < cutoff:
            tick = age_in_ticks(times[event], pairing.end, pairing.ticks_per_day)
            for rung in range(N_PAIR_HALF_LIVES):
                counts[items[event], rung] += votes[event] * decays[tick, rung]
            event += 1

        tick = age_in_ticks(cutoff, pairing.end, pairing.ticks_per_day)
        for rung in range(N_PAIR_HALF_LIVES):
            replay.shrinkages[target, rung] *= decays[tick, rung]
        for back in range(_n_sources(replay, target)):
            source = histories.items[histories.ends[target] - 1 - back]
            for rung in range(N_PAIR_HALF_LIVES):
                replay.counts[target, back, rung] = counts[source, rung]


@inline
def _n_sources(replay: _Replay, target: int) -> int:
    """How many of a target's latest events contribute their neighbours."""
    size = replay.histories.ends[target] - replay.histories.starts[target]
    return int(min(size, len(replay.by_step)))


@kernel
def _sweep_items(
    pairing: Pairing,
    item_times: Longs,
    replay: _Replay,
    target_starts: Longs,
    order: Codes,
    first_item: int,
    last_item: int,
    recent: RecentEvents,
    features: PairFeatures,
) -> None:
    """Sweep through each item's events once, and fill in its targets' features on the way."""
    n_items = len(target_starts) - 1
    most_targets = 0
    for item in range(first_item, last_item):
        most_targets = max(most_targets, target_starts[item + 1] - target_starts[item])
    slots = np.zeros(n_items, np.uint32)
    sources = np.empty(min(most_targets * len(replay.by_step), n_items) + 1, np.int32)
    sums = np.zeros((len(sources), N_KINDS, N_PAIR_HALF_LIVES))
    steps = np.empty(len(replay.by_step), np.int32)
    recencies = np.zeros(LANES, np.float32)
    for item in range(first_item, last_item):
        # Only the pairs with an item of these targets' histories matter. Slot 0 stays empty.
        n_slots = 1
        for at in range(target_starts[item], target_starts[item + 1]):
            n_slots = _give_slots(replay, order[at], item, n_slots, slots, sources)

        event = pairing.item_starts[item]
        for at in range(target_starts[item + 1] - 1, target_starts[item] - 1, -1):
            target = order[at]
            event = _add_pairs(
                pairing, item_times, item, event, replay.cutoffs[target], slots, sums
            )
            _sum_over_history(replay, target, slots, sums, recent, steps, recencies, features)

        for slot in range(1, n_slots):
            slots[sources[slot]] = 0
            for kind in range(N_KINDS):
                for rung in range(N_PAIR_HALF_LIVES):
                    sums[slot, kind, rung] = 0


@inline
def _give_slots(
    replay: _Replay, target: int, item: int, n_slots: int, slots: _Slots, sources: Codes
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
    pairing: Pairing,
    item_times: Longs,
    item: int,
    event: int,
    cutoff: int,
    slots: _Slots,
    sums: Doubles,
) -> int:
    """Add the pairs of an item's events from ``event`` to the cutoff. Returns the next event."""
    cutoff_tick = age_in_ticks(cutoff, pairing.end, pairing.ticks_per_day)
    while event < pairing.item_starts[item + 1] and item_times[event] < cutoff:
        ahead = pairing.places[min(event + LOOKAHEAD, len(pairing.places) - 1)]
        prefetch_around(pairing.items, ahead)
        prefetch_around(pairing.votes, ahead)
        prefetch_around(pairing.ticks, ahead)
        prefetch(pairing.spans, 4 * ahead)

        place = pairing.places[event]
        first, first_tied, last_tied, last = neighbourhood(pairing.spans, place)
        for source in range(first, last):
            at = np.uintp(source)
            slot = slots[np.uint32(pairing.items[at])]
            if slot and (pairing.ticks[at] > cutoff_tick or pairing.times[at] < cutoff):
                kind = np.uintp(reverse_kind(place, source, first_tied, last_tied))
                vote = pairing.votes[at]
                tick = pairing.ticks[at]
                for rung in range(N_PAIR_HALF_LIVES):
                    sums[slot, kind, rung] += vote * pairing.decays[tick, rung]
        event += 1
    return event


@inline
def _sum_over_history(
    replay: _Replay,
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
    for back in range(size):
        fill_recencies(recent.ages[back], replay.by_step, steps[back], recencies)
        weights = load(recencies, 0) * splat(np.float32(recent.strengths[back]))
        slot = slots[recent.items[back]]
        for rung in range(N_PAIR_HALF_LIVES):
            count = replay.counts[target, back, rung]
            scale = 1 / (count + replay.shrinkages[target, rung])
            _add_row(features.totals, target * N_PAIR_HALF_LIVES + rung, count * scale, weights)
            for kind in range(N_KINDS):
                row = target * _N_PAIR_WEIGHTS + kind * N_PAIR_HALF_LIVES + rung
                _add_row(features.hits, row, sums[slot, kind, rung] * scale, weights)


@inline
def _add_row(table: Floats, row: int, factor: float, vector: Any) -> None:
    single = np.float32(factor if factor > _TINY else 0.0)
    store(table, row * LANES, load(table, row * LANES) + splat(single) * vector)
