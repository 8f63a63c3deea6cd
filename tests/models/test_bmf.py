from functools import wraps

import numpy as np
import pytest
from lenskit.data import ItemList, RecQuery

import lkmnd
from lkmnd.data.matrix import Matrix
from lkmnd.data.window import Window
from lkmnd.models.training.grid import Grid
from lkmnd.models.training.rows import random_rows
from tests.helpers import fitted, held_out, matrix_of, rmse
from tests.models.suite import RatingSuite


class TestBiasedSGD(RatingSuite):
    component = lkmnd.BiasedSGDScorer
    quick = {"epochs": 3}


@pytest.mark.twin
@pytest.mark.parametrize("size", [0, 10, 14, 15, 40])
def test_an_epoch_equals_its_numpy_twin(frame, rng, size):
    matrix = matrix_of(frame)
    model = lkmnd.BiasedSGDScorer(embedding_size=size)
    trainer = model._start(matrix, rng)
    config = model.config
    bu = model.user_rows[:, 0].astype(float)
    bi = model.item_rows[:, 1].astype(float)
    p, q = (rows[:, 2 : 2 + size].astype(float) for rows in (model.user_rows, model.item_rows))
    records = trainer.grid.records
    rate = config.learning_rate
    for (u, i), rating in zip(records[:, :2], records.view(np.float32)[:, 2], strict=True):
        error = rating - bu[u] - bi[i] - p[u] @ q[i]
        nu = matrix.user_counts[u]
        ni = matrix.item_counts[i]
        bu[u] += rate * (error - config.damping / nu * bu[u])
        bi[i] += rate * (error - config.damping / ni * bi[i])
        user_slope = error * q[i] - (config.regularization + config.factor_damping / nu) * p[u]
        item_slope = error * p[u] - (config.regularization + config.factor_damping / ni) * q[i]
        p[u] += rate * user_slope
        q[i] += rate * item_slope
    trainer.train_epoch()

    u = matrix.user_codes
    i = matrix.item_codes
    expected = model.scale.mean + model.scale.spread * (bu[u] + bi[i] + (p[u] * q[i]).sum(axis=1))
    np.testing.assert_allclose(model.score_batch(matrix.blinded()), expected, atol=1e-4)


@pytest.mark.twin
def test_the_grid_visits_each_row_once_and_no_diagonal_shares_an_id(rng):
    matrix = Matrix.from_log(lkmnd.generate_log(400_000).log, slice(None))
    grid = Grid(matrix, [np.arange(len(matrix), dtype=np.int32)], rng)
    blocks = []
    with lkmnd.kernels.threads.use_threads(1):
        grid.sweep(lambda *block: blocks.append(grid.block(*block)) or 0.0)
    users, items, rows = np.concatenate(blocks).T
    assert grid.size > 1
    assert np.array_equal(np.sort(rows), np.arange(len(matrix)))
    assert np.array_equal([users, items], [matrix.user_codes[rows], matrix.item_codes[rows]])
    for first in range(0, len(blocks), grid.size):
        for side in (0, 1):
            ids = np.concatenate([np.unique(b[:, side]) for b in blocks[first : first + grid.size]])
            assert len(ids) == len(set(ids))


def test_every_row_of_a_large_table_starts_with_noise(rng):
    rows = random_rows(20_000, slice(2, 12), 0.1, rng)
    assert rows[:-1, 2:12].any(axis=1).all()
    assert rows[:-1, 2:12].std() == pytest.approx(0.1, rel=0.02)
    assert not rows[-1].any() and not rows[:, :2].any() and not rows[:, 12:].any()


def test_planted_ratings_are_recovered():
    planted = lkmnd.generate_log(100_000, n_users=500, n_items=500, noise=0.5, rounded=False)
    model = fitted(lkmnd.BiasedSGDScorer, held_out(planted.log)[0])
    frame = planted.log.to_frame()
    assert rmse(model.score_pairs(frame.user_id, frame.item_id), planted.expected) < 0.2


def test_folding_in_gives_what_training_gave(frame):
    model = fitted(lkmnd.BiasedSGDScorer, matrix_of(frame), epochs=300, learning_rate_decay=0.98)
    user = frame.user_id.mode()[0]
    rows = frame[frame.user_id == user]
    history = ItemList(rows.item_id.to_numpy(), rating=rows.rating.to_numpy())
    items = ItemList(frame.item_id.unique())
    folded = model(RecQuery(history_items=history), items).scores()
    assert rmse(folded, model(user, items).scores()) < 0.02


def test_divergence_names_the_remedy_and_leaves_no_model(frame, rng):
    model = lkmnd.BiasedSGDScorer(learning_rate=5, regularization=0, factor_damping=0)
    with pytest.raises(lkmnd.ModelError, match=r"diverged.*lower learning_rate \(now 5\)"):
        model.fit(Window.of_matrix(matrix_of(frame)), rng)
    assert not model.is_trained()


@pytest.mark.parametrize("method", ["create_trainer", "train", "__call__", "is_trained"])
def test_a_subclass_that_replaces_a_lenskit_method_is_not_direct(method):
    parent = lkmnd.BiasedSGDScorer
    replacement = wraps(getattr(parent, method))(lambda *args: None)
    mixin = type("Mixin", (), {method: replacement})
    assert not type("Replacing", (parent,), {method: replacement})().is_direct()
    assert not type("Mixed", (mixin, parent), {})().is_direct()
    assert type("Extending", (parent,), {"describe": replacement})().is_direct()


def test_a_history_without_ratings_is_treated_as_none(frame):
    model = fitted(lkmnd.BiasedSGDScorer, matrix_of(frame), epochs=1)
    items = ItemList([1, 2])
    query = RecQuery(user_id=3, history_items=ItemList([4, 5]))
    assert model(query, items).scores().tolist() == model(3, items).scores().tolist()
