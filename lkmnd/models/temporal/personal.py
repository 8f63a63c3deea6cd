"""Fitting the weights of the terms that depend on a query's history."""

from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Codes, Longs, frozen, kernel
from lkmnd.kernels.threads import single_blas
from lkmnd.models.temporal.config import RepeatConfig, TimeKNNConfig
from lkmnd.models.temporal.decay import Doubles, bin_decays, first_from, half_lives, sum_by_age
from lkmnd.models.temporal.events import ByUser, TrainingEvents, running_total
from lkmnd.models.temporal.fitting import Features, Targets, fit_weights, replay_cutoffs
from lkmnd.models.temporal.histories import DAY_HALF_LIVES, MAX_EVENTS, STEP_HALF_LIVES, Histories
from lkmnd.models.temporal.neighbours import Neighbours, find_neighbours, make_pairing
from lkmnd.models.temporal.pair_replay import N_RECENCIES, replay_pairs
from lkmnd.models.temporal.popularity import HORIZONS, USUAL_HORIZON


class Personal(NamedTuple):
    """The personal terms of a model, weighted so that the popular term has a weight of 1."""

    repeat_weights: Doubles
    """One for each half-life of the user's own counts."""
    recency_weights: Doubles
    """A row for each of ``STEP_HALF_LIVES``, and a column for each of ``DAY_HALF_LIVES``."""
    neighbours: Neighbours


def fit_repeats(
    events: TrainingEvents, targets: Targets, popularity: Doubles, config: RepeatConfig
) -> Doubles:
    """The weight of each half-life of a user's own counts, given each target's popularity."""
    features = _own_features(events, targets, popularity, config)
    weights = fit_weights(features, targets.importance, guess=_equal_shares(features))
    return weights[1:] / weights[0]


def fit_pairs(
    events: TrainingEvents, targets: Targets, popularity: Doubles, config: TimeKNNConfig
) -> Personal:
    """
    All of ``time-knn``'s personal terms.

    The item-to-item term is a product of weights for the history and weights for the pairs, so the
    two sets are fitted in turn.
    """
    own = _own_features(events, targets, popularity, config)
    n_own = own.hits.shape[1]
    pairing = make_pairing(events, config)
    pairs = replay_pairs(
        events,
        pairing,
        targets=targets,
        histories=_target_histories(events.by_user, targets),
        cutoffs=replay_cutoffs(events, targets, HORIZONS[USUAL_HORIZON]),
        config=config,
    )

    def fit_beside_own(hits: Doubles, totals: Doubles) -> Doubles:
        features = Features(np.hstack([own.hits, hits]), np.hstack([own.totals, totals]))
        weights = fit_weights(features, targets.importance, guess=_equal_shares(features))
        return weights / weights[0]

    def fit_recencies(pair_weights: Doubles) -> Doubles:
        hits = np.einsum("nrhk,hk->nr", pairs.hits, pair_weights.astype(np.float32))
        return fit_beside_own(hits, pairs.totals @ (pair_weights @ pairs.kind_counts))

    def fit_pair_weights(recencies: Doubles) -> Doubles:
        hits = np.einsum("nrhk,r->nhk", pairs.hits, recencies.astype(np.float32))
        totals = np.einsum("nrh,r->nh", pairs.totals, recencies)[:, :, None] * pairs.kind_counts
        flat = (len(hits), hits.shape[1] * hits.shape[2])
        weights = fit_beside_own(hits.reshape(flat), totals.reshape(flat))[n_own:]
        weights = weights.reshape(hits.shape[1:]) * (pairs.kind_counts > 0)
        return weights / max(weights.sum(axis=0) @ pairs.kind_counts, 1e-20)

    with single_blas():
        recencies = fit_recencies(np.ones(pairs.hits.shape[2:]))[n_own:]
        pair_weights = fit_pair_weights(recencies)
        weights = fit_recencies(pair_weights)
    assert len(weights) == n_own + N_RECENCIES
    return Personal(
        repeat_weights=weights[1:n_own],
        recency_weights=weights[n_own:].reshape(len(STEP_HALF_LIVES), len(DAY_HALF_LIVES)),
        neighbours=find_neighbours(events, pairing, pair_weights, config),
    )


def _equal_shares(features: Features) -> Doubles:
    """Weights under which each feature has about the same share of an average target's score."""
    usual = features.totals.sum(axis=0) / max(len(features.totals), 1)
    guess: Doubles = 1 / np.maximum(usual, 0.5)
    guess[0] = len(guess) / 2
    return guess


def _target_histories(by_user: ByUser, targets: Targets) -> Histories:
    """Each target's history: its user's events strictly before it."""
    times = frozen(targets.times, np.int64)
    ends = np.empty(len(times), np.int64)
    _find_ends(by_user, frozen(targets.users, np.int32), times, ends)
    return Histories(
        query_times=times,
        starts=frozen(np.maximum(by_user.starts[targets.users], ends - MAX_EVENTS), np.int64),
        ends=frozen(ends, np.int64),
        items=by_user.items,
        times=by_user.times,
        strengths=by_user.strengths,
        ratings=frozen([], np.float32),
        least_rating=np.nan,
    )


def _own_features(
    events: TrainingEvents, targets: Targets, popularity: Doubles, config: RepeatConfig
) -> Features:
    """The popular term, and then the user's own decayed counts for each half-life."""
    histories = _target_histories(events.by_user, targets)
    totals = sum_by_age(
        histories.times,
        running_total(histories.strengths),
        starts=histories.starts,
        ends=histories.ends,
        moments=targets.times,
    )
    bounds, repeats = _find_repeats(histories, frozen(targets.items, np.int32))
    hits = sum_by_age(
        histories.times[repeats],
        running_total(histories.strengths[repeats]),
        starts=bounds[:-1],
        ends=bounds[1:],
        moments=targets.times,
    )
    decays = bin_decays(half_lives(config.repeat_half_life))
    with single_blas():
        return Features(
            hits=np.column_stack([popularity, hits @ decays]),
            totals=np.column_stack([np.ones(len(totals)), totals @ decays]),
        )


@kernel
def _find_ends(by_user: ByUser, users: Codes, times: Longs, ends: Longs) -> None:
    for target in range(len(users)):
        start = by_user.starts[users[target]]
        end = by_user.starts[users[target] + 1]
        ends[target] = first_from(by_user.times, start, end, times[target])


@kernel
def _find_repeats(histories: Histories, items: Codes) -> tuple[Longs, Codes]:
    """The events of each history that have its target's item, and where each target's begin."""
    bounds = np.zeros(len(items) + 1, np.int64)
    for target in range(len(items)):
        count = 0
        for item in histories.items[histories.starts[target] : histories.ends[target]]:
            count += item == items[target]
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
