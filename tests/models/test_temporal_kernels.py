"""The arithmetic of the temporal rankers, against NumPy twins and planted weights."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_matrix

import lkmnd
from lkmnd import Queries
from lkmnd.data.log import DAY
from lkmnd.data.window import Window
from lkmnd.models.temporal.decay import AGE_EDGES
from lkmnd.models.temporal.events import TrainingEvents
from lkmnd.models.temporal.fitting import Features, fit_weights
from lkmnd.models.temporal.neighbours import find_neighbours
from lkmnd.models.temporal.pair_replay import prepare_replay, replay_pairs
from lkmnd.models.temporal.pairing import make_pairing, pair_decay
from lkmnd.models.temporal.popularity import fit_popularity
from lkmnd.models.temporal.targets import sample_targets
from tests.models import temporal_twin as twin

N_ITEMS = 25


@pytest.fixture(scope="module")
def log():
    """Baskets and repeats over 800 days, with ids that are their own numbers."""
    rng = np.random.default_rng(5)
    sizes = rng.integers(1, 4, 200)
    rows = {
        "user": rng.integers(12, size=200).repeat(sizes),
        "item": rng.integers(N_ITEMS, size=sizes.sum()),
        "time": 10**9 + rng.integers(800 * 86_400, size=200).repeat(sizes),
    }
    return lkmnd.read_log(pd.DataFrame(rows))


@pytest.fixture(scope="module")
def rows(log):
    return log.to_frame().assign(day=log.times / DAY)


def dense(neighbours):
    parts = (neighbours.scores, neighbours.items, neighbours.starts)
    return csr_matrix(parts, (N_ITEMS, N_ITEMS)).toarray()


def test_votes_by_age(log, rows, rng):
    events = TrainingEvents(Window.of_log(log), lkmnd.TrendingConfig(activity_damping=0.5))
    is_near = np.abs(log.times[:, None] - log.times) <= DAY
    votes = (is_near & (log.user_codes[:, None] == log.user_codes)).sum(axis=1) ** -0.5
    items = rng.integers(N_ITEMS, size=50)
    moments = rng.choice(log.times, 50)
    found = events.item_votes(items, moments)
    for item, moment, by_age in zip(items, moments, found, strict=True):
        own = (rows.item_id == item) & (log.times < moment)
        expected, _ = np.histogram((moment - log.times[own]) / DAY, AGE_EDGES, weights=votes[own])
        np.testing.assert_allclose(by_age, expected, atol=1e-5)


def test_popularity_is_the_blend_of_decayed_counts(log, rows):
    config = lkmnd.TrendingConfig(seasonal=False)
    found = fit_popularity(TrainingEvents(Window.of_log(log), config), config)
    decays = twin.decayed(rows.day.max() - rows.day, twin.LADDER)
    for weights, shares in zip(found.weights, found.shares, strict=True):
        counts = np.bincount(rows.item_id, decays @ weights)
        np.testing.assert_allclose(shares, counts / counts.sum(), rtol=1e-5)


@pytest.mark.parametrize("kept", [4, 100])
def test_neighbours(log, rows, rng, kept):
    config = lkmnd.TimeKNNConfig(max_distance=4, shrinkage=3, save_nbrs=kept)
    weights = rng.random((4, 4))
    events = TrainingEvents(Window.of_log(log), config)
    pairing = make_pairing(events, pair_decay(events, config), config.max_distance)
    found = dense(find_neighbours(pairing, weights, config))

    end = rows.day.max()
    tables, _ = twin.pair_tables(rows, N_ITEMS, end=end, now=end, max_distance=4, shrinkage=3)
    expected = np.einsum("kh,khij->ij", weights, tables)
    expected[(-expected).argsort(axis=1).argsort(axis=1) >= kept] = 0
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_replayed_target_sees_only_the_pairs_before_its_cutoff(log, rows):
    config = lkmnd.TimeKNNConfig(max_distance=4, shrinkage=3, max_history=7)
    events = TrainingEvents(Window.of_log(log), config)
    targets = sample_targets(events)
    decay = pair_decay(events, config)
    pairing = make_pairing(events, decay, config.max_distance)
    found = replay_pairs(pairing, prepare_replay(events, decay, targets, config))

    histories = targets.histories
    assert len(targets.items) > 50
    for target in range(0, len(targets.items), 6):
        time = histories.query_times[target]
        cutoff = targets.cutoffs[target]
        history = np.arange(histories.starts[target], histories.ends[target])[::-1][:7]
        assert cutoff < time and histories.times[history].max() < time
        tables, shares = twin.pair_tables(
            rows[log.times < cutoff],
            N_ITEMS,
            end=rows.day.max(),
            now=cutoff / DAY,
            max_distance=4,
            shrinkage=3,
        )
        sources = histories.items[history]
        recencies = twin.recencies((time - histories.times[history]) / DAY)
        hits = tables[:, :, sources, targets.items[target]] @ recencies
        totals = shares[:, sources] @ recencies
        np.testing.assert_allclose(found.totals[target, :, :15], totals, rtol=1e-4, atol=1e-8)

        # The sweep meets a pair at its neighbour's event, and so misses a source that comes later
        # than a cutoff in between. All other kinds are exact.
        by_kind = found.hits[target, :, :15].reshape(hits.shape)
        np.testing.assert_allclose(by_kind[1:], hits[1:], rtol=1e-4, atol=1e-8)
        assert (by_kind[0] <= hits[0] * 1.0001 + 1e-8).all()


def test_scores_are_the_sum_of_the_three_terms(log, rows):
    model = lkmnd.TimeKNNScorer(max_history=9)
    model.fit(Window.of_log(log), np.random.default_rng(0))
    time = int(log.times[-1]) + 3 * DAY
    found = model.score_grid(Queries.of_users(log.users.ids, time), log.items)(0, len(log.users))
    for user, history in rows.groupby("user_id"):
        personal = twin.personal_scores(
            history,
            time / DAY,
            N_ITEMS,
            repeat_weights=model.repeat_weights,
            recency_weights=model.recency_weights,
            table=dense(model.neighbours),
            max_history=9,
        )
        np.testing.assert_allclose(found[user], model.shares[1] + personal, rtol=1e-5)


def test_fitting_finds_planted_weights_and_the_optimum(rng):
    planted = np.array([1.0, 0.0, 3.0, 0.5])
    values = rng.gamma(0.3, size=(6000, 20, 4))
    running = (values @ planted).cumsum(axis=1)
    chosen = (running < rng.random((6000, 1)) * running[:, -1:]).sum(axis=1)
    features = Features(hits=values[np.arange(6000), chosen], totals=values.sum(axis=1))
    found = fit_weights(features, np.ones(6000), guess=np.ones(4), prior=np.full(4, 0.2))
    np.testing.assert_allclose(found / found.sum(), planted / planted.sum(), atol=0.02)

    def loss(logs):
        weights = np.exp(logs)
        likelihood = np.log(features.hits @ weights / (features.totals @ weights)).sum()
        return -likelihood - 0.2 * (logs - weights).sum()

    assert loss(np.log(found)) < minimize(loss, np.zeros(4)).fun + 0.05
