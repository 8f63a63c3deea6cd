"""The bounds against their definition, and their error rate in simulations with known truth."""

import numpy as np
import pytest
from scipy import stats

from lkmnd.analysis.bounds import Pooled
from lkmnd.analysis.costs import bound_cost
from lkmnd.analysis.sample import Sample
from lkmnd.evaluation.metrics import Metric

RMSE = Metric("RMSE")
NDCG = Metric("NDCG@10")
TOLERANCE = 0.01
TRIALS = 500


def pooled(metric, a, b, weights, n_folds=1, users=None):
    """Two runs' totals. The entries are cut into equal folds."""
    count = len(weights)
    sample = Sample(
        metric=metric,
        totals=np.stack([np.atleast_2d(a), np.atleast_2d(b)]),
        weights=weights[None, None],
        users=np.arange(count) if users is None else users,
        folds=np.arange(count) * n_folds // count,
        fold_times=-np.arange(float(n_folds)),
    )
    return Pooled(sample)


def cost(metric, *arrays, **layout):
    comparison = pooled(metric, *arrays, **layout).compare(0, np.array([1]))
    return bound_cost("all", comparison, risk=0.05, total_risk=0.05)


def passes(metric, *arrays, tolerance=TOLERANCE, **layout):
    return cost(metric, *arrays, **layout).passes(tolerance)


def squared_errors(rng, n_users, inequality, loss):
    """
    Users' totals under a shorter history and the reference, whose true loss is ``loss``.

    Users differ in how many ratings they have, in how noisy these are, and in how much they lose.
    """
    counts = np.ceil(rng.lognormal(2, inequality, n_users))
    noise = rng.lognormal(-0.125, 0.5, n_users)
    extra = ((1 + loss) ** 2 - 1) * rng.gamma(0.5, 2, n_users)
    b = noise * rng.chisquare(counts)
    a = b + counts * extra + 2 * np.sqrt(b * (extra + 1e-3)) * rng.standard_normal(n_users)
    return np.maximum(a, 0), b, counts


def jackknife_variance(a, b):
    left_out = [np.log(np.delete(a, n).sum() / np.delete(b, n).sum()) for n in range(len(a))]
    return (len(a) - 1) * np.var(left_out)


@pytest.mark.parametrize("metric", [RMSE, NDCG], ids=str)
@pytest.mark.parametrize("fold_effect", [0, 0.3])
def test_bounds_follow_their_definition(rng, metric, fold_effect):
    a, b, w = squared_errors(rng, 200, 1.0, 0.02)
    a[:50] *= 1 + fold_effect
    sizes = w if metric.is_error else a + b
    k = sizes.sum() ** 2 / np.sum(sizes**2)
    over_users = stats.t.ppf(1 - 0.05 / 5, k - 1) * np.sqrt(jackknife_variance(a, b) + 2 / k**2)
    fold_a = a.reshape(4, 50).sum(axis=1)
    fold_b = b.reshape(4, 50).sum(axis=1)
    over_folds = stats.t.ppf(1 - 0.05 / 2, 3) * np.sqrt(jackknife_variance(fold_a, fold_b))
    assert (over_folds > over_users) == bool(fold_effect)
    ratios = a.sum() / b.sum() * np.exp(np.array([0, -1, 1]) * max(over_users, over_folds))
    loss, *ends = metric.loss(ratios)

    found = pooled(metric, a, b, w, n_folds=4).compare(0, np.array([1]))
    np.testing.assert_allclose(np.ravel([found.loss, *found.bounds(0.05)]), [loss, *sorted(ends)])
    assert found.effective_users == pytest.approx([k])
    assert found.latest_loss(0.05) == pytest.approx([metric.loss(fold_a[0] / fold_b[0])])


def test_the_trend_is_a_line_through_the_folds(rng):
    gaps = np.linspace(0.02, 0, 12) + rng.normal(0, 0.004, 12)
    a = np.repeat(1 - gaps / 2, 50)
    b = np.repeat(1 + gaps / 2, 50)
    found = pooled(NDCG, a, b, np.ones(600), n_folds=12).compare(0, np.array([1]))
    line = stats.linregress(-np.arange(12), gaps, alternative="greater")
    assert found.latest == pytest.approx([line.intercept], rel=1e-3)
    assert found.trend_risk == pytest.approx([line.pvalue])


def test_a_users_folds_count_as_one_user(rng):
    arrays = squared_errors(rng, 200, 1.0, 0.02)
    twice = [np.tile(values, 2) for values in arrays]
    found = cost(RMSE, *twice, n_folds=2, users=np.tile(np.arange(200), 2))
    assert found.high == pytest.approx(cost(RMSE, *arrays).high)


@pytest.mark.parametrize(
    ("n_users", "inequality"),
    [(30, 1.5), (110, 0.0), (300, 0.7), (1000, 1.5), (5000, 2.0), (5000, 0.5)],
)
def test_a_loss_at_the_tolerance_rarely_passes(rng, n_users, inequality):
    trials = [
        passes(RMSE, *squared_errors(rng, n_users, inequality, TOLERANCE)) for _ in range(TRIALS)
    ]
    assert np.mean(trials) <= 0.05


@pytest.mark.parametrize("n_users", [300, 3000])
def test_the_same_holds_for_a_sparse_ranking_metric(rng, n_users):
    def trial():
        b = rng.uniform(0.1, 1, n_users) * (rng.random(n_users) < 0.4)
        return passes(NDCG, b * (rng.random(n_users) >= 0.05), b, np.ones(n_users), tolerance=0.05)

    assert np.mean([trial() for _ in range(TRIALS)]) <= 0.05


def test_the_same_holds_when_a_seed_moves_every_user_at_once(rng):
    def trial(repeats):
        a, b, w = squared_errors(rng, 3000, 0.5, TOLERANCE)
        shifts = 1 + rng.normal(0, 0.01, (2, repeats, 1))
        return passes(RMSE, a * shifts[0], b * shifts[1], w)

    assert np.mean([trial(1) for _ in range(300)]) > 0.15  # which only repeats can reveal
    assert np.mean([trial(3) for _ in range(TRIALS)]) <= 0.05


def test_real_saturation_is_found(rng):
    trials = [passes(RMSE, *squared_errors(rng, 3000, 1.0, 0.003), n_folds=4) for _ in range(200)]
    assert np.mean(trials) > 0.9


def test_a_values_interval_covers_the_truth(rng):
    def covers():
        _, b, w = squared_errors(rng, 500, 0.7, 0)
        _, low, high = pooled(RMSE, b, b, w).intervals(0.9)
        return low[0] < 1 < high[0]

    assert 0.85 < np.mean([covers() for _ in range(TRIALS)]) < 0.94


def test_a_reference_that_scores_nothing_confirms_nothing():
    assert not passes(NDCG, np.zeros(500), np.zeros(500), np.ones(500))
    assert not passes(RMSE, np.zeros(500), np.zeros(500), np.ones(500))


@pytest.mark.parametrize("hits", [0, 1, 5, 80])
def test_a_longer_length_that_scores_almost_nothing_blocks_nothing(rng, hits):
    good = rng.uniform(0, 1, 600)
    poor = rng.permutation(np.arange(600) < hits) * 0.5
    assert passes(NDCG, good, poor, np.ones(600), n_folds=12)
    assert cost(NDCG, poor, good, np.ones(600), n_folds=12).low > 0.5
