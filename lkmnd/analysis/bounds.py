"""How sure a ratio of per-user totals is. docs/verdict.md gives the rule and its reasons."""

from dataclasses import dataclass
from math import inf, nan, sqrt

import numpy as np
from scipy.special import stdtrit

from lkmnd.analysis.panel import Sample
from lkmnd.evaluation.metrics import Metric, Values

_TAIL_GUARD = 5
"""The tail probability is divided by this, since users' errors are far from normal."""


@dataclass(frozen=True)
class Comparison:
    """How much worse one run is than another. Every loss is a share of the other's value."""

    loss: float
    low: float
    high: float
    newest: float
    """The loss in the newest fold."""
    across_folds: float
    """The upper bound on the mean of the folds' losses; minus infinity with under three folds."""
    users: int
    effective_users: float


def effective_count(weights: Values) -> float:
    """The number of equal weights that would give a mean as precise as these do."""
    return float(weights.sum() ** 2 / squares) if (squares := np.square(weights).sum()) else 0.0


def interval(metric: Metric, run: Sample, confidence: float) -> tuple[float, float, float]:
    """A run's pooled value, and its two-sided confidence interval over users."""
    weights = run.per_user(run.weights)
    ratio, variance = _jackknife(run.per_user(run.totals.mean(axis=0)), weights)
    margin = _quantile(effective_count(weights) - 1, (1 + confidence) / 2) * sqrt(variance)
    margin = inf if np.isnan(margin) else margin
    low = max(ratio - margin, 0.0) if ratio >= 0 else ratio - margin
    return float(metric.value(ratio)), float(metric.value(low)), float(metric.value(ratio + margin))


def compare(metric: Metric, run: Sample, reference: Sample, confidence: float) -> Comparison:
    """The loss of a run against a reference on the same entries."""
    own, other = run.totals.mean(axis=0), reference.totals.mean(axis=0)
    a, b = run.per_user(own), run.per_user(other)
    k = effective_count(run.per_user(run.weights) if metric.is_error else b)
    if not b.sum() > 0:
        return Comparison(nan, -inf, inf, nan, inf, len(a), k)

    ratio, variance = _jackknife(a, b)
    variance, freedom = variance + 2 / k**2, k - 1
    if (repeats := len(run.totals)) > 1 and freedom > 0 and variance < inf:
        seeds = (
            np.var((run.totals - ratio * reference.totals).sum(axis=1) / b.sum(), ddof=1) / repeats
        )
        blend = (variance + seeds) ** 2 / (variance**2 / freedom + seeds**2 / (repeats - 1))
        variance, freedom = variance + seeds, min(blend, freedom)  # Welch and Satterthwaite
    alpha = 1 - confidence
    margin = _quantile(freedom, 1 - alpha / _TAIL_GUARD) * sqrt(variance)
    low, high = sorted(float(metric.loss(ratio + side * margin)) for side in (-1, 1))

    fold_a, fold_b = np.bincount(run.folds, own), np.bincount(run.folds, other)
    losses = metric.loss(fold_a[fold_b > 0] / fold_b[fold_b > 0])
    across = -inf
    if len(losses) >= 3:
        error = losses.std(ddof=1) / sqrt(len(losses))
        across = float(losses.mean() + _quantile(len(losses) - 1, 1 - alpha) * error)
    return Comparison(float(metric.loss(ratio)), low, high, float(losses[0]), across, len(a), k)


def _jackknife(a: Values, b: Values) -> tuple[float, float]:
    """``Σa / Σb``, and its leave-one-out variance."""
    ratio, rests = a.sum() / b.sum(), b.sum() - b
    if rests.min() <= 0:
        return float(ratio), inf
    return float(ratio), float(np.var((a.sum() - a) / rests) * (len(a) - 1))


def _quantile(freedom: float, probability: float) -> float:
    """Of Student's t."""
    return float(stdtrit(freedom, probability)) if freedom > 0.1 else inf
