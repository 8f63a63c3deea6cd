"""What the item-to-item term would have said of each target, for every setting at once."""

from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, frozen, kernel
from lkmnd.kernels.grouping import group_rows
from lkmnd.kernels.threads import run_ranges, weighted_cuts
from lkmnd.models.temporal.config import TimeKNNConfig
from lkmnd.models.temporal.decay import NEGLIGIBLE, Doubles
from lkmnd.models.temporal.events import ByItem, TrainingEvents
from lkmnd.models.temporal.fitting import Features
from lkmnd.models.temporal.histories import (
    DAY_HALF_LIVES,
    STEP_HALF_LIVES,
    Histories,
    Recent,
    count_steps,
    fill_day_decays,
    read_recent,
    room_for_history,
    step_decays,
)
from lkmnd.models.temporal.neighbours import N_KINDS, Pairing, age_in_ticks, nearby, pair_kind
from lkmnd.models.temporal.targets import Targets

N_RECENCIES = len(STEP_HALF_LIVES) * len(DAY_HALF_LIVES)
"""The ways to weigh a history: each half-life in steps with each half-life in days."""
_SAMPLED_EVENTS = 5000


class PairFeatures(NamedTuple):
    """The features of the item-to-item term, for each recency and each weight of a pair."""

    hits: Floats
    """By target, the pairs' half-life, their kind, and recency."""
    totals: Floats
    """By target, the pairs' half-life, and recency; if each event were in one pair."""
    kind_counts: Doubles
    """How many pairs of each kind an event is in, on average."""

    def even_weights(self) -> Doubles:
        """The same weight for every pair."""
        return self.normalized(np.ones(self.hits.shape[1] * N_KINDS))

    def normalized(self, weights: Doubles) -> Doubles:
        """Weights by half-life (row) and kind (column), under which an item's scores sum to 1."""
        table = weights.reshape(-1, N_KINDS) * (self.kind_counts > 0)
        return table / max(float(table.sum(axis=0) @ self.kind_counts), NEGLIGIBLE)

    def by_recency(self, pair_weights: Doubles) -> Features:
        """A feature for each recency, given the pairs' weights."""
        hits = self.hits.reshape(len(self.hits), pair_weights.size, N_RECENCIES)
        masses = pair_weights @ self.kind_counts
        return Features(
            hits=(pair_weights.ravel().astype(np.float32) @ hits).astype(np.float64),
            totals=(masses.astype(np.float32) @ self.totals).astype(np.float64),
        )

    def by_pair(self, recencies: Doubles) -> Features:
        """A feature for each half-life and kind of pair, given the recencies' weights."""
        shares = (recencies / recencies.sum()).astype(np.float32)
        shape = (len(self.hits), self.hits.shape[1] * N_KINDS)
        hits = self.hits.reshape(-1, N_RECENCIES) @ shares
        totals = np.outer(self.totals.reshape(-1, N_RECENCIES) @ shares, self.kind_counts)
        return Features(hits=hits.reshape(shape).astype(np.float64), totals=totals.reshape(shape))


class _Sources(NamedTuple):
    """The latest events of each target's history: a row for each target, newest first."""

    sizes: Longs
    items: Codes
    recencies: Floats
    """Each event's weight, for each recency."""
    scales: Doubles
    """For each half-life: from a sum of pairs, decayed to the window's end, to the pairs' score."""


def replay_pairs(
    events: TrainingEvents,
    pairing: Pairing,
    targets: Targets,
    config: TimeKNNConfig,
) -> PairFeatures:
    """The features of each target, from its history and from the pairs before its cutoff."""
    cutoffs = targets.cutoffs
    n_targets = len(cutoffs)
    n_rungs = pairing.decays.shape[1]
    in_order = frozen(np.argsort(cutoffs, kind="stable"), np.int64)
    sources = _Sources(
        sizes=np.zeros(n_targets, np.int64),
        items=np.empty((n_targets, config.max_history), np.int32),
        recencies=np.empty((n_targets, config.max_history, N_RECENCIES), np.float32),
        scales=np.empty((n_targets, config.max_history, n_rungs)),
    )
    _read_sources(targets.histories, room_for_history(), step_decays(config.max_history), sources)

    totals = np.zeros((n_targets, n_rungs, N_RECENCIES), np.float32)
    counts = np.zeros((events.n_items, n_rungs))
    timeline = (events.items, events.times, events.votes)
    _scale_sources(timeline, pairing, cutoffs, in_order, config.shrinkage, counts, sources, totals)

    hits = np.zeros((n_targets, n_rungs, N_KINDS, N_RECENCIES), np.float32)
    by_item = events.by_item
    starts, order = group_rows(targets.items[in_order], events.n_items)
    grouped = frozen(in_order[order], np.int64)
    work = np.append(0, np.cumsum(np.diff(by_item.starts) * (np.diff(starts) > 0)))
    run_ranges(
        lambda first, last: _sum_hits(
            by_item, pairing, starts, grouped, cutoffs, sources, first, last, hits
        ),
        weighted_cuts(work, 50_000),
    )
    return PairFeatures(
        hits=hits,
        totals=totals,
        kind_counts=_count_kinds(pairing, max(len(events) // _SAMPLED_EVENTS, 1)),
    )


@kernel
def _read_sources(
    histories: Histories, recent: Recent, by_step: Doubles, sources: _Sources
) -> None:
    """Fill in the sizes, items and recencies of ``sources``."""
    steps = np.empty(len(by_step), np.int32)
    by_day = np.empty(len(DAY_HALF_LIVES))
    for target in range(len(sources.sizes)):
        size = read_recent(histories, target, recent, len(by_step))
        sources.sizes[target] = size
        count_steps(recent, size, steps)
        for event in range(size):
            sources.items[target, event] = recent.items[event]
            fill_day_decays(recent.ages[event], by_day)
            for row in range(len(STEP_HALF_LIVES)):
                weight = recent.strengths[event] * by_step[steps[event], row]
                for column in range(len(DAY_HALF_LIVES)):
                    recency = row * len(DAY_HALF_LIVES) + column
                    value = weight * by_day[column]
                    sources.recencies[target, event, recency] = value if value > 1e-12 else 0


@kernel
def _scale_sources(
    timeline: tuple[Codes, Longs, Floats],
    pairing: Pairing,
    cutoffs: Longs,
    in_order: Longs,
    shrinkage: float,
    counts: Doubles,
    sources: _Sources,
    totals: Floats,
) -> None:
    """Sweep through time with each item's decayed count, to fill in the scales and ``totals``."""
    items, times, votes = timeline
    event = 0
    for target in in_order:
        while event < len(times) and times[event] < cutoffs[target]:
            tick = age_in_ticks(pairing, times[event])
            for rung in range(counts.shape[1]):
                counts[items[event], rung] += votes[event] * pairing.decays[tick, rung]
            event += 1

        # Counts are decayed to the window's end, so the shrinkage must be, too.
        tick = age_in_ticks(pairing, cutoffs[target])
        for source in range(sources.sizes[target]):
            for rung in range(counts.shape[1]):
                count = counts[sources.items[target, source], rung]
                scale = 1 / (count + shrinkage * pairing.decays[tick, rung])
                sources.scales[target, source, rung] = scale
                share = np.float32(count * scale) if count * scale > 1e-12 else np.float32(0)
                for recency in range(N_RECENCIES):
                    totals[target, rung, recency] += (
                        share * sources.recencies[target, source, recency]
                    )


@kernel
def _sum_hits(
    by_item: ByItem,
    pairing: Pairing,
    target_starts: Longs,
    grouped: Longs,
    cutoffs: Longs,
    sources: _Sources,
    first_item: int,
    last_item: int,
    hits: Floats,
) -> None:
    """For each item, sweep through its events once, and fill in ``hits`` at each of its cutoffs."""
    n_rungs = pairing.decays.shape[1]
    slots = np.full(len(target_starts) - 1, -1, np.int32)
    for item in range(first_item, last_item):
        targets = grouped[target_starts[item] : target_starts[item + 1]]
        if not len(targets):
            continue

        # Only the pairs with an item of these targets' histories matter. Each gets a slot.
        n_slots = 0
        for target in targets:
            for source in sources.items[target, : sources.sizes[target]]:
                if slots[source] < 0 and source != item:
                    slots[source] = n_slots
                    n_slots += 1
        sums = np.zeros((n_slots, N_KINDS, n_rungs))

        event = by_item.starts[item]
        for target in targets:
            # Add the pairs that were there at this cutoff.
            cutoff = cutoffs[target]
            while event < by_item.starts[item + 1] and by_item.times[event] < cutoff:
                place = pairing.places[event]
                first, last = nearby(pairing, place)
                for other in range(first, last):
                    slot = slots[pairing.items[other]]
                    if slot >= 0 and pairing.times[other] < cutoff:
                        kind = pair_kind(pairing, other, place)
                        tick = age_in_ticks(pairing, pairing.times[other])
                        for rung in range(n_rungs):
                            sums[slot, kind, rung] += (
                                pairing.votes[other] * pairing.decays[tick, rung]
                            )
                event += 1

            # Sum them over the target's history.
            for source in range(sources.sizes[target]):
                slot = slots[sources.items[target, source]]
                for kind in range(N_KINDS):
                    if slot < 0 or sums[slot, kind, 0] == 0:
                        continue
                    for rung in range(n_rungs):
                        score = sums[slot, kind, rung] * sources.scales[target, source, rung]
                        if score < 1e-12:
                            break
                        for recency in range(N_RECENCIES):
                            weight = sources.recencies[target, source, recency]
                            hits[target, rung, kind, recency] += np.float32(score) * weight

        for target in targets:
            for source in sources.items[target, : sources.sizes[target]]:
                slots[source] = -1


@kernel
def _count_kinds(pairing: Pairing, stride: int) -> Doubles:
    """The mean number of pairs of each kind, over every ``stride``-th event, by their votes."""
    counts = np.zeros(N_KINDS)
    votes = 1e-20
    for place in range(0, len(pairing.items), stride):
        votes += pairing.votes[place]
        first, last = nearby(pairing, place)
        for other in range(first, last):
            if pairing.items[other] != pairing.items[place]:
                counts[pair_kind(pairing, place, other)] += pairing.votes[place]
    return counts / votes
