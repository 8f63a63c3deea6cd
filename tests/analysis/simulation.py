"""Studies drawn from a known curve, to count how often the rule is wrong."""

import numpy as np

from lkmnd.analysis.bounds import Pooled
from lkmnd.analysis.costs import share_risk
from lkmnd.analysis.sample import Sample
from lkmnd.evaluation.metrics import Metric
from lkmnd.results.criteria import Criteria

N_FOLDS = 12
TOLERANCE = 0.01
_EDGE = 1 - TOLERANCE - 1e-4
"""Just too costly, which is where a wrong pass is likeliest."""

CURVES = {
    "humped": [_EDGE, _EDGE, _EDGE, 1, _EDGE, 0.9, 0.8],
    "flat": [_EDGE, _EDGE, _EDGE, _EDGE, 1, 1, 1],
    "flat, all too costly": [_EDGE] * 6 + [1],
    "rising": [0.7, 0.85, 0.93, 0.97, 0.98, _EDGE, 1],
    "peaked": [0.6, 0.8, 1, 0.75, 0.65, 0.55, 0.5],
}
"""The expected NDCG of each length, in proportion."""


def too_costly(curve):
    """The lengths that lose more than the tolerance against some longer one."""
    return {n for n in range(len(curve) - 1) if 1 - curve[n] / max(curve[n + 1 :]) > TOLERANCE}


def confirmed(rng, curve, n_users, noise):
    """
    The lengths that pass in one study.

    Users differ in how often they come, in how well they are served, and in what each length does
    for them. Each length has an effect in each fold, and each training one of its own. ``noise``
    scales all that differs between lengths.
    """

    def factors(deviation, *shape):
        return rng.lognormal(-(deviation**2) / 2, deviation, shape)

    n_lengths = len(curve)
    activity = np.minimum(rng.lognormal(-2, 1, n_users), 1)
    is_tested = rng.random((N_FOLDS, n_users)) < activity
    is_tested[rng.integers(N_FOLDS, size=n_users), np.arange(n_users)] = True
    folds, users = np.nonzero(is_tested)
    values = 0.2 * factors(0.5, n_users)[users] * rng.exponential(1, len(users))
    values = np.outer(curve, values * factors(0.3, N_FOLDS)[folds])
    values *= factors(0.2 * noise, n_lengths, n_users)[:, users]
    values *= factors(0.2 * noise, n_lengths, len(users))
    fold_effects = factors(0.015 * noise, n_lengths, N_FOLDS)
    training_noise = factors(0.01 * noise, n_lengths, N_FOLDS)
    values *= (fold_effects * training_noise)[:, folds]

    sample = Sample.of_values(
        Metric("NDCG@10"),
        values[:, None],
        n_test=np.ones(len(users), int),
        users=users,
        folds=folds,
        fold_times=-np.arange(float(N_FOLDS)),
    )
    pooled = Pooled(sample)
    comparisons = {n: pooled.compare(n, np.arange(n + 1, n_lengths)) for n in range(n_lengths - 1)}
    costs = share_risk({"all": comparisons}, range(n_lengths), Criteria(tolerance=TOLERANCE))
    return {length for length, cost in costs["all"].items() if cost.passes(TOLERANCE)}
