"""The targets' sources: their latest events, whose neighbours make the item-to-item term."""

from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, inline, kernel
from lkmnd.models.temporal.config import TimeKNNConfig
from lkmnd.models.temporal.decay import Doubles, weight_of
from lkmnd.models.temporal.events import TrainingEvents
from lkmnd.models.temporal.histories import QueryEvents
from lkmnd.models.temporal.pairing import (
    N_PAIR_HALF_LIVES,
    PairDecay,
    age_in_ticks,
    weighted_decays,
)
from lkmnd.models.temporal.quads import load_quad, store_quad
from lkmnd.models.temporal.recency import step_decays
from lkmnd.models.temporal.targets import Targets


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
    by_step: Floats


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
        counts=np.empty((n_sources.sum(), N_PAIR_HALF_LIVES)),
        shrinkage=config.shrinkage,
        by_step=step_decays(config.max_history),
    )
    counts = np.zeros((events.n_items, N_PAIR_HALF_LIVES))
    _count_at_cutoffs(events.items, events.times, events.votes, decay, counts, replay)
    return replay


@inline
def count_sources(replay: Replay, target: int) -> int:
    """How many of a target's latest events contribute their neighbours."""
    return int(replay.source_starts[target + 1] - replay.source_starts[target])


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
            decays = weighted_decays(decay, tick, weight_of(votes, event))
            item = items[np.uintp(event)]
            store_quad(counts, item, load_quad(counts, item) + decays)
            event += 1

        first_source = replay.source_starts[target]
        for back in range(count_sources(replay, target)):
            source = histories.items[histories.ends[target] - 1 - back]
            store_quad(replay.counts, first_source + back, load_quad(counts, source))
