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
from lkmnd.kernels.threads import use_threads
from lkmnd.models.temporal.decay import AGE_EDGES
from lkmnd.models.temporal.events import TrainingEvents
from lkmnd.models.temporal.fitting import Features, fit_weights
from lkmnd.models.temporal.neighbours import find_neighbours
from lkmnd.models.temporal.pair_replay import replay_pairs
from lkmnd.models.temporal.pairing import make_pairing, pair_decay
from lkmnd.models.temporal.popularity import fit_popularity
from lkmnd.models.temporal.sources import prepare_replay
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
    n_items = len(neighbours.starts) - 1
    return csr_matrix(parts, (n_items, n_items)).toarray()


def neighbour_table(window, weights, **settings):
    config = lkmnd.TimeKNNConfig(**settings)
    events = TrainingEvents(window, config)
    pairing = make_pairing(events, pair_decay(events, config), config.max_distance)
    return dense(find_neighbours(pairing, weights, config))


def skewed_window(rng, size=4000):
    """Some items meet few of the others, and some meet most."""
    rows = {
        "user": rng.integers(size // 60, size=size),
        "item": rng.zipf(1.2, size) % 600,
        "time": 10**9 + 86_400 * rng.integers(50, size=size),
    }
    return Window.of_log(lkmnd.read_log(pd.DataFrame(rows)))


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
    weights = rng.random((4, 4))
    found = neighbour_table(
        Window.of_log(log), weights, max_distance=4, shrinkage=3, save_nbrs=kept
    )

    end = rows.day.max()
    tables, _ = twin.pair_tables(rows, N_ITEMS, end=end, now=end, max_distance=4, shrinkage=3)
    expected = np.einsum("kh,khij->ij", weights, tables)
    expected[(-expected).argsort(axis=1).argsort(axis=1) >= kept] = 0
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_neighbours_of_rare_and_common_items(rng):
    window = skewed_window(rng)
    weights = rng.random((4, 4))
    rows = window.to_frame().assign(item_id=window.item_codes, day=window.times / DAY)
    decays = twin.decayed(np.floor(rows.day.max() - rows.day), twin.PAIR_LADDER)
    counts = np.column_stack([np.bincount(rows.item_id, column) for column in decays.T])
    expected = np.zeros((len(counts), len(counts)))
    for source, neighbour, kind in twin.pairs(rows, 3):
        shares = decays[source.Index] / (counts[source.item_id] + 10)
        expected[source.item_id, neighbour.item_id] += weights[kind] @ shares
    found = neighbour_table(window, weights, max_distance=3, save_nbrs=600)
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("max_distance", [1, 10, 250])
def test_the_kept_neighbours_are_the_best_of_all(rng, max_distance):
    window = skewed_window(rng)
    weights = rng.random((4, 4))
    everything = neighbour_table(window, weights, max_distance=max_distance, save_nbrs=600)
    for kept in (3, 40):
        found = neighbour_table(window, weights, max_distance=max_distance, save_nbrs=kept)
        np.testing.assert_array_equal(found[found > 0], everything[found > 0])
        np.testing.assert_array_equal(np.sort(found)[:, -kept:], np.sort(everything)[:, -kept:])
        assert np.count_nonzero(found, axis=1).max() == kept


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


def test_a_window_that_is_shared_out_gives_one_model_for_any_thread_count(rng):
    window = skewed_window(rng, 90_000)
    queries = Queries.of_users(window.users.ids[:50], int(window.times[-1]) + DAY)
    found = []
    for threads in (1, 2, 5):
        with use_threads(threads):
            model = lkmnd.TimeKNNScorer()
            model.fit(window, rng)
        found.append(model.score_grid(queries, window.items)(0, 50))
    np.testing.assert_array_equal(found[0], found[1])
    np.testing.assert_array_equal(found[0], found[2])


def test_a_query_lists_only_the_items_that_its_history_touches(log):
    """Training lacks some of the histories' items, and some items are not asked for."""
    model = lkmnd.TimeKNNScorer(save_nbrs=2, max_history=1)
    model.fit(Window.of_log(log, slice(30)), np.random.default_rng(0))
    sequences = Window.of_log(log).sequences
    ends = sequences.starts[1:]
    queries = Queries(
        user_ids=log.users.ids,
        query_times=np.full(len(ends), log.times[-1] + DAY),
        events=sequences.events,
        starts=ends - 4,
        ends=ends,
    )
    asked = np.arange(N_ITEMS)[:2:-1]
    own = model.score_sparse(queries, log.items.take(asked)).own(0, len(ends))

    known = model.items.ids()
    assert len(known) < N_ITEMS - 3
    table = dense(model.neighbours)
    for query, end in enumerate(ends):
        history = sequences.events.item_codes[end - 4 : end]
        neighbours = known[table[known == history[-1]].any(axis=0)]
        listed = asked[own.items[own.starts[query] : own.starts[query + 1]]]
        assert sorted(listed) == sorted({*history, *neighbours} & set(asked))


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
