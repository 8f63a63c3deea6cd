"""bpr, plsa and lda."""

import numpy as np
import pandas as pd
import pytest
from lenskit.data import ItemList, RecQuery
from scipy.optimize import linear_sum_assignment

import lkmnd
from lkmnd.kernels import frozen
from lkmnd.models.bpr import kernels
from lkmnd.models.bpr.negatives import draw_negatives, remember
from lkmnd.models.scoring.factors import item_columns
from lkmnd.models.topics.base import topic_table
from lkmnd.models.topics.kernels import grid_chances, pair_chances
from lkmnd.models.training.positives import positive_rows
from lkmnd.models.training.repeats import Weighting
from tests.helpers import fitted, matrix_of
from tests.models.suite import ModelSuite

RANKERS = [lkmnd.BPRScorer, lkmnd.PLSAScorer, lkmnd.LDAScorer]


class TestBPR(ModelSuite):
    component = lkmnd.BPRScorer
    quick = {"epochs": 3}
    expected_ndcg = 0.03


class TestPLSA(TestBPR):
    component = lkmnd.PLSAScorer


class TestLDA(TestBPR):
    component = lkmnd.LDAScorer
    quick = {"epochs": 1}


@pytest.fixture(scope="module")
def topical():
    """Each user clicks mostly within one of four topics of 50 items."""
    rng = np.random.default_rng(3)
    users = np.repeat(np.arange(400), 20)
    topics = np.where(rng.random(len(users)) < 0.9, users % 4, rng.integers(4, size=len(users)))
    items = 50 * topics + rng.integers(50, size=len(users))
    return matrix_of(pd.DataFrame({"user": users, "item": items, "time": 10**9}))


@pytest.mark.parametrize(
    ("rule", "items"), [("above-mean", [2]), ("all", [0, 1, 2, 0]), (3.0, [1, 2, 0])]
)
def test_positives(rule, items):
    rows = {"user": [1, 1, 1, 2], "item": [0, 1, 2, 0], "rating": [1, 3, 5, 4], "time": 10**9}
    assert (
        positive_rows(matrix_of(pd.DataFrame(rows)), rule, Weighting()).item_codes.tolist() == items
    )


@pytest.mark.twin
@pytest.mark.parametrize("size", [0, 10, 40])
def test_bpr_steps_equal_their_numpy_twin(frame, rng, size):
    trainer = lkmnd.BPRScorer(embedding_size=size)._start(matrix_of(frame), rng)
    records = trainer.grid.records
    users = trainer.users
    items = trainer.items
    negatives = draw_negatives(records, trainer.filters[0], trainer.groups[0], 1)
    negatives[::7] = -1
    p = users[:, 1:].astype(float)
    q = items[:, 1:].astype(float)
    b = items[:, 0].astype(float)
    for n, ((u, i), j) in enumerate(zip(records, negatives, strict=True)):
        if n % kernels.BATCH == 0:
            scores = b + p[records[n : n + kernels.BATCH, 0]] @ q.T
        if j < 0:
            continue
        own = scores[n % kernels.BATCH]
        g = 0.1 / (1 + np.exp(own[i] - own[j]))
        gap = q[i] - q[j]
        q[i] = 0.99 * q[i] + g * p[u]
        q[j] = 0.99 * q[j] - g * p[u]
        p[u] = 0.99 * p[u] + g * gap
        b[i] = 0.99 * b[i] + g
        b[j] = 0.99 * b[j] - g
    kernels.ascend(records, negatives, users, items, np.float32(0.1), np.float32(0.99))
    np.testing.assert_allclose(users @ items.T, b + p @ q.T, atol=1e-4)


def test_a_negative_is_never_a_positive(monkeypatch):
    matrix = matrix_of(lkmnd.generate_log(200_000, n_users=1000, n_items=500).log)
    drawn = []

    def spy(records, negatives, **rest):
        drawn.append((records[:, 0] * 1000 + negatives)[negatives >= 0])
        return kernels.ascend(records, negatives, **rest)

    monkeypatch.setattr("lkmnd.models.bpr.trainer.ascend", spy)
    fitted(lkmnd.BPRScorer, matrix, epochs=2, positives="all")
    assert len(drawn) > 2 and sum(map(len, drawn)) > 300_000
    assert not np.isin(np.concatenate(drawn), matrix.user_codes * 1000 + matrix.item_codes).any()


def test_negatives_are_uniform_among_the_items_that_a_user_lacks():
    has = np.column_stack([np.zeros(20), np.arange(20)]).astype(np.int32)
    known = remember(np.tile(has, (50, 1)))  # so large a filter knows no other pair
    records = np.tile(has, (2501, 1))
    negatives = draw_negatives(records, known, np.arange(40, dtype=np.int32), 1)
    shares = np.bincount(negatives + 1) / len(records)
    expected = [0.5**4] + [0] * 20 + [(1 - 0.5**4) / 20] * 20
    np.testing.assert_allclose(shares, expected, rtol=0.08)


def test_bpr_learns_when_one_user_fills_whole_batches():
    """The steps of a batch do not see each other, which must not make them overshoot."""
    rng = np.random.default_rng(0)
    others = np.repeat(np.arange(1, 101), 20)
    users = np.append(np.zeros(20_000, int), others)
    own_items = rng.integers(50, size=20_000)
    items = np.append(own_items, 50 + rng.integers(50, size=len(others)))
    matrix = matrix_of(pd.DataFrame({"user": users, "item": items, "time": 10**9}))
    model = fitted(lkmnd.BPRScorer, matrix, learning_rate=0.3)
    scores = model(0, ItemList(np.arange(100))).scores()
    assert scores[:50].min() > scores[50:].max()
    assert np.abs(model.user_rows).max() < 5


def test_bpr_ends_when_every_user_has_every_item():
    users, items = np.indices((5, 4)).reshape(2, -1)
    model = fitted(
        lkmnd.BPRScorer, matrix_of(pd.DataFrame({"user": users, "item": items, "time": 10**9}))
    )
    assert np.isfinite(model.score_pairs(users, items)).all()


def test_bpr_divergence_names_the_remedy(topical):
    with pytest.raises(lkmnd.ModelError, match="lower learning_rate"):
        fitted(lkmnd.BPRScorer, topical, learning_rate=50, regularization=0)


@pytest.mark.twin
@pytest.mark.parametrize(
    ("size", "tempering", "repeats"), [(1, 1, "none"), (4, 1, "damped"), (20, 0.8, "raw")]
)
def test_a_plsa_epoch_equals_its_numpy_twin(topical, rng, size, tempering, repeats):
    model = lkmnd.PLSAScorer(embedding_size=size, tempering=tempering, repeats=repeats)
    trainer = model._start(topical, rng)
    users = topical.user_codes
    items = topical.item_codes
    counts = topical.counts
    strengths = {"none": counts**0, "damped": np.log2(1.0 + counts), "raw": counts}[repeats]
    joint = (model.user_topics[users].astype(float) * model.topic_items.T[items]) ** tempering
    shares = pd.DataFrame(strengths[:, None] * joint / joint.sum(axis=1, keepdims=True))
    trainer.train_epoch()

    assert model.log_likelihoods == [pytest.approx(strengths @ np.log(joint.sum(axis=1)), rel=1e-6)]
    by_user = shares.groupby(users).sum().to_numpy()
    np.testing.assert_allclose(model.user_topics, by_user / by_user.sum(axis=1)[:, None], atol=1e-5)
    by_item = shares.groupby(items).sum()
    np.testing.assert_allclose(model.topic_items.T, by_item / shares.sum(), atol=1e-6)


@pytest.mark.twin
@pytest.mark.parametrize(("n_topics", "n_pairs"), [(1, 0), (3, 1), (10, 16), (16, 33), (37, 100)])
def test_pairs_of_topic_models_round_exactly_as_the_grid(rng, n_topics, n_pairs):
    users = topic_table(rng.random((20, n_topics)))
    items = topic_table(rng.random((30, n_topics)))
    users[-1] = users[:-1].mean(axis=0)
    user_codes = frozen(rng.integers(-1, 20, n_pairs), np.int32)
    item_codes = frozen(rng.integers(-1, 30, n_pairs), np.int32)
    paired = pair_chances(users, items, user_codes, item_codes, n_topics)
    grid = grid_chances(users, item_columns(items[:, :n_topics]))[:, : len(items)]
    np.testing.assert_array_equal(paired, grid[user_codes, item_codes])
    np.testing.assert_allclose(paired, (users @ items.T)[user_codes, item_codes], rtol=1e-5)


def test_the_plsa_likelihood_never_falls(frame):
    likelihoods = np.array(fitted(lkmnd.PLSAScorer, matrix_of(frame), epochs=200).log_likelihoods)
    assert np.diff(likelihoods).min() > 1e-6 * likelihoods[-1]  # rounding, in 32 bits
    assert likelihoods[-1] > likelihoods[1] + 100


@pytest.mark.parametrize("kind", RANKERS[1:])
def test_planted_topics_are_recovered(topical, kind):
    mass = fitted(kind, topical, embedding_size=4).topic_items.reshape(4, 4, 50).sum(axis=2)
    assert mass[linear_sum_assignment(-mass)].min() > 0.85


@pytest.mark.parametrize("kind", RANKERS)
def test_an_unknown_user_is_folded_in(topical, kind):
    model = fitted(kind, topical, embedding_size=4)
    items = ItemList(np.arange(200))
    for topic in range(4):
        query = RecQuery(user_id=-1, history_items=ItemList(50 * topic + np.arange(8)))
        assert set(model(query, items).top_n(25).ids() // 50) == {topic}
