"""A query's history: when it replaces the trained profile, and that every route agrees."""

import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from lenskit.data import ItemList, RecQuery

import lkmnd
from lkmnd import Queries
from lkmnd.data.entities import Entities
from lkmnd.data.log import DAY
from lkmnd.data.matrix import Pairs
from lkmnd.data.window import Window
from lkmnd.kernels.threads import use_threads
from lkmnd.models.scoring.histories import HistoryEvents
from tests.helpers import described

MODELS = {
    "bmf": lambda: lkmnd.BiasedSGDScorer(epochs=5),
    "time-mf": lambda: lkmnd.TimeAwareMFScorer(epochs=5, factor_drift=True, half_life_days=500),
    "knn": lkmnd.HybridItemKNNScorer,
    "knn-implicit": lambda: lkmnd.HybridItemKNNScorer(feedback="implicit"),
    "bpr": lambda: lkmnd.BPRScorer(epochs=5),
    "plsa": lambda: lkmnd.PLSAScorer(epochs=5, tempering=0.9),
    "lda": lambda: lkmnd.LDAScorer(epochs=2),
    "tfidf": lkmnd.TFIDFScorer,
    "fm": lambda: lkmnd.BayesianFMScorer(
        epochs=8, time_features=True, implicit_features=True, item_attributes="genres"
    ),
}
TRAINING_ROWS = 2000


@cache
def events():
    """A log with repeats and weights, whose later rows bring new users and items."""
    rng = np.random.default_rng(5)
    log = described(lkmnd.generate_log(3000, n_users=60, n_items=150, stay=0.5).log)
    window = Window.of_log(log)
    again = rng.random(len(window)) < 0.3
    items = np.where(again, window.user_codes % 10, window.item_codes)
    items[:TRAINING_ROWS] %= 140
    weights = pa.array(rng.integers(1, 9, len(window)).astype(np.float32))
    return replace(window, item_codes=items.astype(np.int32), columns={"weight": weights})


@cache
def trained(name):
    model = MODELS[name]()
    model.fit(events().take(slice(TRAINING_ROWS)), np.random.default_rng(0))
    return model


def queries_of(rows, times=None):
    """A query for each user, with those of the given rows that are theirs."""
    window = events().take(rows)
    window = window.take(np.argsort(window.user_codes, kind="stable"))
    starts = np.searchsorted(window.user_codes, np.arange(len(window.users) + 1))
    if times is None:
        times = events().times[TRAINING_ROWS] + np.arange(len(window.users)) % 5 * 40 * DAY
    return Queries(
        user_ids=window.users.ids,
        query_times=times,
        events=window,
        starts=starts[:-1],
        ends=starts[1:],
    )


def by_grid(model, queries):
    return model.score_grid(queries, events().items)(0, len(queries))


def by_pairs(model, queries):
    shape = (len(queries), len(events().items))
    order = np.random.default_rng(0).permutation(shape[0] * shape[1])
    query_codes, item_codes = np.unravel_index(order, shape)
    pairs = Pairs(
        users=Entities(queries.user_ids),
        items=events().items,
        user_codes=query_codes,
        item_codes=item_codes,
        times=queries.query_times[query_codes],
        queries=queries,
    )
    return model.score_batch(pairs)[np.argsort(order)].reshape(shape)


@cache
def listed_histories(queries, merged):
    """Each query's events, or each of its items once and in no order."""
    if queries.events is None:
        return [None] * len(queries)
    rows = queries.history.drop(columns="user_id")
    if merged:
        rows = rows.groupby(["query", "item_id"], as_index=False).agg(
            rating=("rating", "last"),
            timestamp=("timestamp", "last"),
            count=("weight", "size"),
            weight=("weight", "sum"),
        )
        rows = rows.sample(frac=1, random_state=0)
    owners = rows.pop("query")
    return [ItemList.from_df(rows[owners == number]) for number in range(len(queries))]


def by_lenskit(model, queries, merged=True):
    items = ItemList(item_ids=events().items.ids, **events().items.attributes)
    histories = listed_histories(queries, merged)
    times = queries.times.astype("datetime64[s]").tolist()
    asked = zip(queries.users, times, histories, strict=True)
    return np.array(
        [
            model(RecQuery(user_id=user, query_time=time, history_items=history), items).scores()
            for user, time, history in asked
        ]
    )


@cache
def training_queries():
    return queries_of(slice(TRAINING_ROWS))


@cache
def mixed_queries():
    """Two users of three have their later rows too."""
    later = np.flatnonzero(events().user_codes[TRAINING_ROWS:] % 3) + TRAINING_ROWS
    return queries_of(np.append(np.arange(TRAINING_ROWS), later))


ROUTES = [by_grid, by_pairs, by_lenskit]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", MODELS)
def test_the_training_rows_as_a_history_give_the_trained_scores(name, route):
    queries = training_queries()
    without = Queries.of_users(queries.user_ids, queries.query_times)
    np.testing.assert_array_equal(route(trained(name), queries), route(trained(name), without))


@pytest.mark.parametrize("name", MODELS)
def test_every_route_gives_the_same_scores(name):
    queries = mixed_queries()
    model = trained(name)
    expected = by_lenskit(model, queries)
    # Rounding orders a topic model's many near ties, so there it must be the same too.
    tolerance = 0 if name in ("plsa", "lda") else 1e-5
    for scores in by_grid(model, queries), by_pairs(model, queries):
        np.testing.assert_allclose(scores, expected, rtol=tolerance, atol=tolerance)
    np.testing.assert_array_equal(by_lenskit(model, queries, merged=False), expected)


@pytest.mark.parametrize("name", MODELS)
def test_any_other_history_is_scored_without_the_trained_profile(name):
    model = trained(name)
    queries = queries_of(slice(TRAINING_ROWS - 100, TRAINING_ROWS))
    kept = queries.ends - queries.starts
    is_cut = kept < np.bincount(events().user_codes[:TRAINING_ROWS], minlength=len(queries))
    assert (kept[is_cut] == 0).any()
    strangers = replace(queries, user_ids=pa.array(np.full(len(queries), -1)))
    scores = by_grid(model, queries)[is_cut]
    np.testing.assert_array_equal(scores, by_grid(model, strangers)[is_cut])
    without = by_grid(model, Queries.of_users(queries.user_ids, queries.query_times))[is_cut]
    assert np.isclose(scores, without, equal_nan=True).all(axis=1).mean() < 0.2


@pytest.mark.parametrize(
    ("name", "field", "change"),
    [
        ("bmf", "rating", 0.5),
        ("time-mf", "timestamp", np.timedelta64(1, "D")),
        ("bpr", "weight", 1),
    ],
)
def test_a_history_with_one_other_value_is_another(name, field, change):
    rows = events().take(slice(TRAINING_ROWS)).to_frame()
    user = rows.user_id.mode()[0]
    rows = rows[rows.user_id == user].drop(columns="user_id").reset_index(drop=True)
    items = ItemList(np.arange(50))
    model = trained(name)

    def scores(user_id):
        return model(
            RecQuery(user_id=user_id, history_items=ItemList.from_df(rows)), items
        ).scores()

    assert not np.array_equal(scores(user), scores(None))
    rows.loc[len(rows) - 1, field] += change
    np.testing.assert_array_equal(scores(user), scores(None))


def test_a_session_does_not_displace_the_history():
    model = trained("bpr")
    items = ItemList(np.arange(50))
    history = ItemList([1, 2, 3])
    session = ItemList([3])

    def scores(**query):
        return model(RecQuery(**query), items).scores().tolist()

    assert scores(history_items=history, session_items=session) == scores(history_items=history)
    assert scores(session_items=session) == scores(history_items=session) != scores()
    assert scores(history_items=history, context_items=session) == scores(history_items=session)


@pytest.mark.parametrize("name", MODELS)
def test_blocks_and_threads_make_no_difference(name, monkeypatch):
    queries = queries_of(slice(500, None))
    expected = by_pairs(trained(name), queries)
    monkeypatch.setattr("lkmnd.models.scoring.histories._BLOCK_EVENTS", 150)
    monkeypatch.setattr(
        "lkmnd.models.scoring.profiles.weighted_cuts", lambda *_: [0, 7, 7, 30, len(queries)]
    )
    with use_threads(3):
        np.testing.assert_array_equal(by_pairs(trained(name), queries), expected)


def test_memory_does_not_grow_with_queries_times_history(monkeypatch):
    monkeypatch.setattr("lkmnd.models.scoring.histories._BLOCK_EVENTS", 30_000)

    def peak(n_queries):
        zeros = np.zeros(n_queries, np.int64)
        queries = Queries(
            user_ids=pa.array(zeros),
            query_times=zeros,
            events=events(),
            starts=zeros,
            ends=zeros + 3000,
        )
        pairs = Pairs(
            users=Entities(queries.user_ids),
            items=events().items,
            user_codes=np.arange(n_queries),
            item_codes=zeros,
            times=None,
            queries=queries,
        )
        tracemalloc.start()
        with use_threads(1):
            trained("bmf").score_batch(pairs)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(3200) < 1.5 * peak(800)


@pytest.mark.twin
def test_merged_histories_equal_their_pandas_twin():
    vocabulary = trained("bmf").items
    queries = queries_of(slice(None))
    found = HistoryEvents.of_window(queries.events, vocabulary).histories(
        queries.starts, queries.ends
    )
    rows = queries.history
    rows = rows.assign(item=vocabulary.numbers(rows.item_id.to_numpy(), missing="negative"))
    assert (rows.item < 0).any()
    groups = rows[rows.item >= 0].groupby(["query", "item"])
    owners = np.repeat(np.arange(len(queries)), np.diff(found.starts))
    assert list(zip(owners, found.items, strict=True)) == groups.size().index.tolist()
    np.testing.assert_array_equal(found.counts, groups.size())
    np.testing.assert_array_equal(found.weights, groups.weight.sum())
    np.testing.assert_array_equal(found.ratings, groups.rating.last())
    np.testing.assert_array_equal(found.times.view("datetime64[ns]"), groups.timestamp.last())
