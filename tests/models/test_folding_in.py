"""Each fold-in against a plain NumPy solution of the same problem."""

import numpy as np
import pandas as pd
import pytest
from lenskit.data import ItemList
from scipy.optimize import minimize
from scipy.special import log_expit

import lkmnd
from lkmnd.data.log import DAY
from tests.helpers import fitted, matrix_of, rmse


def history_of(frame):
    """The rows of the busiest user."""
    return frame[frame.user_id == frame.user_id.mode()[0]].drop(columns="user_id")


def ridge(design, targets, weights, penalties):
    weighted = design.T * weights
    return np.linalg.solve(weighted @ design + np.diag(penalties), weighted @ targets)


@pytest.mark.twin
@pytest.mark.parametrize("size", [0, 10, 14, 15, 40])
def test_bmf_solves_its_ridge_regression(frame, size):
    model = fitted(lkmnd.BiasedSGDScorer, matrix_of(frame), embedding_size=size, epochs=5)
    history = history_of(frame)
    items = model.item_rows[:-1].astype(float)
    design = np.column_stack([np.ones(len(items)), items[:, 2 : 2 + size]])
    rated = model.items.numbers(history.item_id.to_numpy())
    targets = model.scale.standardise(history.rating.to_numpy(np.float32)) - items[rated, 1]
    penalties = [5] + [4.5 + 0.035 * len(rated)] * size
    expected = design @ ridge(design[rated], targets, 1, penalties) + items[:, 1]

    scores = model(ItemList.from_df(history), ItemList(model.items.ids())).scores()
    np.testing.assert_allclose(scores, model.scale.restore(expected), atol=1e-4)


@pytest.mark.parametrize("kind", [lkmnd.BiasedSGDScorer, lkmnd.TimeAwareMFScorer])
def test_without_penalties_one_rating_is_fitted_exactly(frame, kind):
    settings = {name: 0 for name in kind().dump_config() if name.endswith("damping")}
    model = fitted(kind, matrix_of(frame), regularization=0, epochs=3, **settings)
    history = ItemList.from_df(history_of(frame)[:1])
    assert model(history, history).scores() == pytest.approx(history.field("rating"), abs=1e-3)
    assert np.abs(model(history, ItemList(model.items.ids())).scores()).max() < 10


@pytest.mark.twin
@pytest.mark.parametrize(
    ("size", "off"),
    [(0, None), (20, None), (5, "user_drift"), (5, "user_day_bias"), (5, "user_scaling")],
)
def test_time_mf_solves_its_ridge_regression(frame, size, off):
    frame["timestamp"] = frame.timestamp.dt.floor("60D")
    settings = {"factor_drift": off is None, "half_life_days": 1000} | ({off: False} if off else {})
    matrix = matrix_of(frame)
    model = fitted(lkmnd.TimeAwareMFScorer, matrix, embedding_size=size, epochs=5, **settings)
    config = model.config
    history = history_of(frame)
    rated = model.items.numbers(history.item_id.to_numpy()).astype(np.int32)
    days = history.timestamp.to_numpy("datetime64[ns]").view(np.int64) // DAY
    offsets = days - days.mean()
    deviations = (np.sign(offsets) * np.abs(offsets) ** 0.4 / model.drift_unit)[:, None]
    biases = model.item_rows[rated, 1] + model._bin_biases(rated, days - model.first_day)
    settled = biases * np.maximum(1 - 10 / matrix.item_counts[rated], 0)
    factors = model.item_rows[rated, 2 : 2 + size].astype(float)
    on_day = pd.get_dummies(days).to_numpy(float)
    weights = 0.5 ** ((model.last_day - days) / 1000)

    def terms(item_biases):
        """The columns and the penalty of each term that is switched on."""
        scaled = item_biases[:, None]
        shared = 0.035 * weights.sum()
        every = [
            (True, np.ones((len(days), 1)), 5),
            (True, factors, 4.5 + shared),
            (config.user_scaling, scaled, 25),
            (config.user_drift, deviations, 150),
            (config.factor_drift, deviations * factors, 150 + shared),
            (config.user_day_bias, on_day, 25),
            (config.user_day_bias and config.user_scaling, on_day * scaled, 25),
        ]
        design = np.hstack([columns for is_on, columns, _ in every if is_on])
        return design, [p for is_on, columns, p in every if is_on for _ in columns.T]

    design, penalties = terms(settled)
    targets = model.scale.standardise(history.rating.to_numpy(np.float32)) - biases
    expected = biases + terms(biases)[0] @ ridge(design, targets, weights, penalties)

    listed = ItemList.from_df(history)
    assert 1 < on_day.shape[1] < len(days) / 2
    np.testing.assert_allclose(
        model(listed, listed).scores(), model.scale.restore(expected), atol=2e-4
    )


def test_time_mf_folds_in_about_what_training_gave():
    planted = lkmnd.generate_log(30_000, n_users=150, n_items=400, drift=1, stay=0.5)
    frame = planted.log.to_frame()
    model = fitted(lkmnd.TimeAwareMFScorer, matrix_of(frame), epochs=100, learning_rate_decay=0.96)
    user = int(np.argmax(np.abs(planted.user_drifts) * np.bincount(frame.user_id)))
    history = frame[frame.user_id == user].drop(columns="user_id")
    listed = ItemList.from_df(history)
    trained = model(user, listed).scores()
    timeless = ItemList.from_df(history.drop(columns="timestamp"))
    assert rmse(model(listed, listed).scores(), trained) < 0.03
    assert rmse(model(timeless, listed).scores(), trained) > 0.1


@pytest.mark.twin
@pytest.mark.parametrize("size", [0, 10, 20])
def test_bpr_maximises_its_objective(frame, size):
    model = fitted(lkmnd.BPRScorer, matrix_of(frame), embedding_size=size)
    items = model.item_rows[:-1, : 1 + size].astype(float)
    average = model.user_rows[-1, 1 : 1 + size].astype(float)
    liked = np.array([0, 5, 6, 30, len(items) - 1])
    counts = np.array([1, 3, 1, 7, 1])
    others = np.linspace(0, len(items) - 1, model.least_negatives).astype(int)
    others = others[~np.isin(others, liked)]
    gaps = items[np.resize(liked, len(others))] - items[others]
    shares = np.resize(counts, len(others)) * len(liked) / len(others)

    def loss(factors):
        penalty = 0.02 * counts.sum() * factors @ factors + np.sum((factors - average) ** 2)
        return penalty / 2 - shares @ log_expit(gaps @ np.append(1, factors))

    best = minimize(loss, average, tol=1e-8).x if size else average
    history = ItemList(model.items.ids(liked), count=counts)
    scores = model(history, ItemList(model.items.ids())).scores()
    np.testing.assert_allclose(scores, items @ np.append(1, best), atol=1e-3)


@pytest.mark.twin
@pytest.mark.parametrize("tempering", [1, 0.8])
def test_plsa_runs_em_on_the_mixture(frame, tempering):
    model = fitted(lkmnd.PLSAScorer, matrix_of(frame), tempering=tempering)
    liked = np.array([0, 5, 6, 30])
    counts = np.array([1, 3, 1, 7])
    mixture = model.user_rows[-1, :10].astype(float)
    for _ in range(30):
        joint = (mixture * model.topic_items.T[liked]) ** tempering
        shares = joint / joint.sum(axis=1, keepdims=True)
        mixture = np.average(shares, axis=0, weights=counts)
    history = ItemList(model.items.ids(liked), count=counts)
    scores = model(history, ItemList(model.items.ids())).scores()
    np.testing.assert_allclose(scores, mixture @ model.topic_items, atol=1e-6)
