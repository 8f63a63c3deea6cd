"""The bounds against their definition, and their error rate in simulations with known truth."""

import numpy as np
import pytest
from scipy import stats

from lkmnd.analysis.bounds import compare, interval
from lkmnd.analysis.panel import Sample
from lkmnd.analysis.verdicts import objection
from lkmnd.evaluation.metrics import Metric

RMSE, NDCG = Metric("RMSE"), Metric("NDCG@10")
TOLERANCE, TRIALS = 0.01, 1000


def samples(a, b, weights, folds=1):
    users = np.arange(len(weights))
    return [Sample(np.atleast_2d(totals), weights, users, users % folds) for totals in (a, b)]


def passes(metric, *arrays, tolerance=TOLERANCE, **layout):
    found = compare(metric, *samples(*arrays, **layout), 0.95)
    return not objection(found, tolerance, metric, "users")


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


def test_bounds_follow_their_definition(rng):
    a, b, w = squared_errors(rng, 200, 1.0, 0.02)
    left_out = np.array([np.delete(a, n).sum() / np.delete(b, n).sum() for n in range(200)])
    variance = 199 / 200 * np.sum((left_out - left_out.mean()) ** 2)
    k, ratio = w.sum() ** 2 / np.sum(w**2), a.sum() / b.sum()
    margin = stats.t.ppf(1 - 0.05 / 5, k - 1) * np.sqrt(variance + 2 / k**2)
    found = compare(RMSE, *samples(a, b, w, folds=4), 0.95)
    expected = np.sqrt([ratio, ratio - margin, ratio + margin]) - 1
    np.testing.assert_allclose([found.loss, found.low, found.high], expected)
    assert found.effective_users == pytest.approx(k)

    losses = [np.sqrt(a[n::4].sum() / b[n::4].sum()) - 1 for n in range(4)]
    bound = stats.ttest_1samp(losses, 0, alternative="less").confidence_interval(0.95).high
    assert (found.newest, found.across_folds) == pytest.approx((losses[0], bound))


def test_a_users_folds_count_as_one_user(rng):
    a, b, w = squared_errors(rng, 200, 1.0, 0.02)
    users, folds = np.tile(np.arange(200), 2), np.repeat([0, 1], 200)
    twice = [Sample(np.tile(x, (1, 2)), np.tile(w, 2), users, folds) for x in (a, b)]
    assert compare(RMSE, *twice, 0.95).high == pytest.approx(
        compare(RMSE, *samples(a, b, w), 0.95).high
    )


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
    trials = [passes(RMSE, *squared_errors(rng, 3000, 1.0, 0.003), folds=4) for _ in range(200)]
    assert np.mean(trials) > 0.9


def test_a_values_interval_covers_the_truth(rng):
    def covers():
        _, b, w = squared_errors(rng, 500, 0.7, 0)
        _, low, high = interval(RMSE, samples(b, b, w)[0], 0.9)
        return low < 1 < high

    assert 0.85 < np.mean([covers() for _ in range(TRIALS)]) < 0.94


def test_a_reference_that_scores_nothing_confirms_nothing():
    assert not passes(NDCG, np.zeros(500), np.zeros(500), np.ones(500))
    assert not passes(RMSE, np.zeros(500), np.zeros(500), np.ones(500))
