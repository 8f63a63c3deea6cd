"""Repeats and weights."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lenskit import topn_pipeline
from lenskit.data import ItemList, RecQuery
from lenskit.training import TrainingOptions

import lkmnd
from lkmnd.data.datasets import to_dataset
from lkmnd.data.window import Window
from lkmnd.models.training.repeats import Weighting
from lkmnd.study.choice import choose_model
from tests.helpers import described

RANKERS = [
    (lkmnd.BPRScorer, {"embedding_size": 1}),
    (lkmnd.PLSAScorer, {"embedding_size": 2, "epochs": 200}),
    (lkmnd.LDAScorer, {"embedding_size": 2, "epochs": 5}),
    (lkmnd.TFIDFScorer, {}),
    (lkmnd.HybridItemKNNScorer, {}),
]
each_ranker = pytest.mark.parametrize(
    ("kind", "settings"), RANKERS, ids=[kind.__name__ for kind, _ in RANKERS]
)


@pytest.fixture(scope="module")
def clicks():
    """Each user has six items of each of two topics, and has those of one topic 16 times."""
    rng = np.random.default_rng(0)
    rows = [
        (user, 20 * topic + item)
        for user in range(100)
        for topic in (user % 2, 1 - user % 2)
        for item in rng.choice(20, 6, replace=False)
        for _ in range(16 if topic == user % 2 else 1)
    ]
    frame = pd.DataFrame(rows, columns=["user", "item"])
    frame["time"] = 10**9 + np.arange(len(frame))
    log = lkmnd.read_log(frame)
    topics = pa.array([[f"topic{item // 20}"] for item in log.items.ids.to_pylist()])
    return Window.of_log(replace(log, items=replace(log.items, attributes={"genres": topics})))


def all_scores(kind, window, **settings):
    model = kind(**settings)
    model.fit(window, np.random.default_rng(0))
    users, items = np.indices((100, 40)).reshape(2, -1)
    return model, model.score_pairs(users, items).reshape(100, 40)


def as_weights(window, unit):
    """One event for each pair, whose weight stands for its count."""
    weights = pa.array(window.matrix.counts * np.float32(unit))
    return replace(Window.of_matrix(window.matrix), columns={"weight": weights})


@pytest.mark.parametrize(("kind", "settings"), RANKERS[:-1])
def test_a_model_prefers_what_a_user_repeats(clicks, kind, settings):
    def share_who_prefer_their_topic(repeats):
        _, scores = all_scores(kind, clicks, repeats=repeats, **settings)
        by_topic = scores.reshape(100, 2, 20).mean(axis=2)
        return np.mean(by_topic.argmax(axis=1) == np.arange(100) % 2)

    assert share_who_prefer_their_topic("none") < 0.75
    assert share_who_prefer_their_topic("damped") > 0.95
    assert share_who_prefer_their_topic("raw") > 0.95


@pytest.mark.parametrize(
    ("repeats", "strength"), [("none", 1), ("damped", 3), ("raw", 7), ("auto", 7)]
)
def test_a_neighbour_counts_by_its_strength(clicks, repeats, strength):
    model, _ = all_scores(lkmnd.HybridItemKNNScorer, clicks, repeats=repeats)
    once = RecQuery(history_items=ItemList([3]))
    often = RecQuery(history_items=ItemList([3], count=[7]))
    (score,) = model(often, ItemList([4])).scores()
    assert score == pytest.approx(strength * model(once, ItemList([4])).scores()[0])
    assert model.explain(often, 4).contribution.sum() == pytest.approx(score)


@each_ranker
def test_the_unit_of_weight_makes_no_difference(clicks, kind, settings):
    _, seconds = all_scores(kind, as_weights(clicks, 64), **settings)
    _, minutes = all_scores(kind, as_weights(clicks, 1), **settings)
    _, ignored = all_scores(kind, as_weights(clicks, 1), repeats="none", **settings)
    np.testing.assert_array_equal(seconds, minutes)
    assert not np.allclose(minutes, ignored)


@each_ranker
def test_a_log_without_repeats_is_unaffected(frame, kind, settings):
    window = Window.of_log(described(lkmnd.read_log(frame[:600].drop(columns="rating"))))
    _, expected = all_scores(kind, window, repeats="none", **settings)
    np.testing.assert_array_equal(all_scores(kind, window, **settings)[1], expected)


@each_ranker
@pytest.mark.parametrize("repeats", ["auto", "raw"])
def test_extreme_weights_give_finite_scores(clicks, kind, settings, repeats):
    weights = np.ones(len(clicks), np.float32)
    weights[::7] = 0
    weights[::11] = -3
    weights[5] = 1e9
    weighted = replace(clicks, columns={"weight": pa.array(weights)})
    _, scores = all_scores(kind, weighted, repeats=repeats, **settings)
    assert np.isfinite(scores).all()


@each_ranker
def test_a_data_set_gives_its_repeats_as_events_or_as_counts(clicks, kind, settings):
    _, expected = all_scores(kind, clicks, **settings)
    for rows in clicks, clicks.matrix:
        model = kind(**settings)
        model.train(to_dataset(rows), TrainingOptions(rng=np.random.default_rng(0)))
        users, items = np.indices((100, 40)).reshape(2, -1)
        np.testing.assert_array_equal(model.score_pairs(users, items), expected.ravel())


def test_lenskits_history_lookup_finds_the_trained_profile(clicks):
    weighted = replace(clicks, columns={"weight": pa.array(1 + np.arange(len(clicks)) % 5.0)})
    model = lkmnd.BPRScorer(epochs=3)
    pipeline = topn_pipeline(model)
    pipeline.train(to_dataset(weighted))
    items = ItemList(np.arange(40))
    found = pipeline.run("scorer", query=3, items=items).scores()
    np.testing.assert_array_equal(found, model(3, items).scores())


@pytest.mark.parametrize("name", ["bpr", "plsa", "lda", "tfidf", "hybrid-knn"])
def test_the_rule_none_can_be_given_on_the_command_line(name):
    assert choose_model(f"{name}:repeats=none").fresh().config.repeats == "none"


def test_strengths_are_in_units_of_the_typical_event(clicks):
    matrix = replace(
        clicks.matrix.take(np.arange(len(clicks.matrix)) < 5),
        counts=[1, 3, 1, 1, 1],
        weights=[10, 30, 70, 0, -5],
    )
    assert Weighting.of(matrix, "raw").strengths(matrix).tolist() == [1, 3, 7, 0, 0]
    assert Weighting.of(matrix, "damped").strengths(matrix).tolist() == [1, 2, 3, 0, 0]
    assert Weighting.of(matrix, "auto").strengths(matrix).tolist() == [1, 3, 3, 0, 0]
    assert Weighting.of(matrix, "none").strengths(matrix) is None
