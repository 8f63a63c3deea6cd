"""Fitting the weights of the terms that depend on a query's history."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lkmnd.kernels import Codes, Longs, kernel
from lkmnd.kernels.threads import run_parts, thread_count, use_threads
from lkmnd.models.temporal.config import RepeatConfig, TimeKNNConfig
from lkmnd.models.temporal.decay import (
    NEGLIGIBLE,
    Doubles,
    bin_decays,
    half_lives,
    running_total,
    sum_by_age,
)
from lkmnd.models.temporal.events import TrainingEvents
from lkmnd.models.temporal.fitting import Features, fit_weights
from lkmnd.models.temporal.histories import QueryEvents
from lkmnd.models.temporal.neighbours import Neighbours, find_neighbours
from lkmnd.models.temporal.pair_replay import replay_pairs
from lkmnd.models.temporal.pairing import make_pairing, pair_decay
from lkmnd.models.temporal.popularity import HORIZON_EDGES, Popularity, fit_popularity
from lkmnd.models.temporal.sources import Replay, prepare_replay
from lkmnd.models.temporal.targets import LAG, Targets, sample_targets

_PRIOR = 0.2
"""In events. It decides only what they leave open, and keeps every weight above 0."""
_N_SHARED = 2
"""The first features are the same for every user: popularity, and the long tail."""
_TAIL_RANK = 100
"""The long tail's feature levels off at about the count of the item with this rank."""
_MANY_EVENTS = 50_000
"""With fewer, most time is spent in Python, which runs one thread at a time."""


class Personal(NamedTuple):
    """The personal terms of a model, weighted so that popularity has a weight of 1."""

    repeat_weights: Doubles
    """One for each half-life of the user's own counts."""
    recency_weights: Doubles
    """One for each of the ``N_RECENCIES``."""
    neighbours: Neighbours


class _Basics(NamedTuple):
    """What ``repeat`` and ``time-knn`` both fit their personal terms to."""

    popularity: Popularity
    targets: Targets
    repeats: Features


def fit_repeats(events: TrainingEvents, config: RepeatConfig) -> tuple[Popularity, Doubles]:
    """Popularity, and the weight of each half-life of a user's own counts."""
    popularity, targets, repeats = _fit_basics(events, config)
    shared = _shared_features(events, targets, popularity, config)
    return popularity, _fit(targets, shared, repeats)[_N_SHARED:]


def fit_pairs(events: TrainingEvents, config: TimeKNNConfig) -> tuple[Popularity, Personal]:
    """
    Popularity, and all of ``time-knn``'s personal terms.

    The item-to-item term is a product of weights for the history's events and weights for the
    pairs, so the two sets are fitted in turn.
    """
    popularity, targets, repeats = _fit_basics(events, config)
    decay = pair_decay(events, config)

    def describe_targets() -> tuple[Features, Replay]:
        shared = _shared_features(events, targets, popularity, config)
        return shared, prepare_replay(events, decay, targets, config)

    described, _ = _side_by_side(events, describe_targets, lambda: events.user_places)
    shared, replay = described
    pairing = make_pairing(events, decay, config.max_distance)
    pairs = replay_pairs(pairing, replay)

    n_basic = _N_SHARED + repeats.hits.shape[1]
    weights = _fit(targets, shared, repeats, pairs.by_recency(pairs.even_weights()))
    weights = _fit(targets, shared, repeats, pairs.by_pair(weights[n_basic:]))
    pair_weights = pairs.normalized(weights[n_basic:])
    weights = _fit(targets, shared, repeats, pairs.by_recency(pair_weights))
    return popularity, Personal(
        repeat_weights=weights[_N_SHARED:n_basic],
        recency_weights=weights[n_basic:],
        neighbours=find_neighbours(pairing, pair_weights, config),
    )


def _fit_basics(events: TrainingEvents, config: RepeatConfig) -> _Basics:
    def choose_targets() -> tuple[Targets, Features]:
        targets = sample_targets(events)
        return targets, _repeat_features(targets, config)

    popularity, chosen = _side_by_side(
        events, lambda: fit_popularity(events, config), choose_targets
    )
    return _Basics(popularity, *chosen)


def _side_by_side[A, B](
    events: TrainingEvents, one: Callable[[], A], other: Callable[[], B]
) -> tuple[A, B]:
    """The results of two independent steps, which share the threads if there are many events."""
    if len(events) < _MANY_EVENTS:
        return one(), other()
    n_threads = max(thread_count() // 2, 1)

    def run(step: int) -> Any:
        with use_threads(n_threads):
            return other() if step else one()

    first, second = run_parts(run, 2)
    return first, second


def _fit(targets: Targets, *parts: Features) -> Doubles:
    """The weights of the features, relative to the first. The guess gives that one a third."""
    features = Features(
        hits=np.hstack([part.hits for part in parts]),
        totals=np.hstack([part.totals for part in parts]),
    )
    usual_totals = features.totals.sum(axis=0) / max(len(targets.items), 1)
    guess = 1 / np.maximum(usual_totals, 0.5)
    guess[0] = len(guess) / 2
    weights = fit_weights(features, targets.counts, guess=guess, prior=np.full(len(guess), _PRIOR))
    return weights / float(weights[0])


def _shared_features(
    events: TrainingEvents, targets: Targets, popularity: Popularity, config: RepeatConfig
) -> Features:
    """
    The target's popularity at its cutoff, and a count that is flat for the leading items.

    The second is in no score. It explains the targets of the long tail, for which the personal
    terms would otherwise get the credit.
    """
    votes = events.item_votes(targets.items, targets.cutoffs)
    horizon = np.searchsorted(HORIZON_EDGES[1:], LAG)
    blend = bin_decays(half_lives(config.half_life)) @ popularity.weights[horizon]
    cutoffs, numbers = np.unique(targets.cutoffs, return_inverse=True)
    totals = events.all_votes(cutoffs) @ blend
    popular = votes @ blend / np.maximum(totals[numbers], NEGLIGIBLE)

    sizes = np.diff(events.by_item.starts)
    level = max(np.sort(sizes)[-_TAIL_RANK:][0], 1)
    seen = votes.sum(axis=1)
    tail = seen / (seen + level) / max(np.sum(sizes / (sizes + level)), NEGLIGIBLE)
    return Features(hits=np.column_stack([popular, tail]), totals=np.ones((len(seen), _N_SHARED)))


def _repeat_features(targets: Targets, config: RepeatConfig) -> Features:
    """The user's own decayed counts, for each half-life."""
    histories = targets.histories
    totals = sum_by_age(
        histories.times,
        running_total(histories.strengths),
        starts=histories.starts,
        ends=histories.ends,
        moments=histories.query_times,
    )
    bounds, repeats = _find_repeats(histories, targets.items)
    strengths = histories.strengths
    hits = sum_by_age(
        histories.times[repeats],
        running_total(strengths[repeats] if len(strengths) else strengths),
        starts=bounds[:-1],
        ends=bounds[1:],
        moments=histories.query_times,
    )
    decays = bin_decays(half_lives(config.repeat_half_life))
    return Features(hits=hits @ decays, totals=totals @ decays)


@kernel
def _find_repeats(histories: QueryEvents, items: Codes) -> tuple[Longs, Codes]:
    """History ``n`` has ``items[n]`` at the events ``repeats[bounds[n] : bounds[n + 1]]``."""
    bounds = np.zeros(len(items) + 1, np.int64)
    for target in range(len(items)):
        history = histories.items[histories.starts[target] : histories.ends[target]]
        count = 0
        for event in range(len(history)):
            count += history[event] == items[target]
        bounds[target + 1] = bounds[target] + count

    repeats = np.empty(bounds[-1], np.int32)
    for target in range(len(items)):
        event = histories.starts[target]
        for slot in range(bounds[target], bounds[target + 1]):
            while histories.items[event] != items[target]:
                event += 1
            repeats[slot] = event
            event += 1
    return bounds, repeats
