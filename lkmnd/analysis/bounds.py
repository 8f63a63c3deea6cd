"""
How sure the difference between two runs is. docs/verdict.md gives the reasons.

A **gap** is the log ratio of two pooled values, positive if the first run is the worse. Leaving out
a user moves it by the difference of what that does to each run alone. So users are visited once for
each run, and a pair of runs costs only a dot product.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from math import log
from typing import Any, Self

import numpy as np
from scipy.special import stdtr, stdtrit

from lkmnd.analysis.sample import Numbers, Sample
from lkmnd.evaluation.metrics import Metric, Values

MIN_USERS = 100
"""With fewer effective users than this, the bounds are not trusted."""
MIN_USERS_FOR_GAIN = 30
"""This many do for a bound which shows a gain, since it has the whole tolerance to spare."""
MIN_FOLDS = 3
"""With fewer folds than this, there is no bound over folds."""
TREND_FOLDS = 10
"""From this many folds on, their trend stands in for the newest one."""

_USER_GUARD = 5
"""The risk of the bound over users is divided by this, since their errors are far from normal."""
_FOLD_GUARD = 2
"""The same for the bound over folds, whose losses are skewed by the odd bad month."""
_LOPSIDED = log(10)
"""Past this log ratio the smaller total counts as a tenth of the larger, however unsure it is."""
_TINY = 1e-6
"""The least share of a total that leaving something out leaves, so that its log is finite."""


@dataclass(frozen=True)
class Comparison:
    """One run against some others. Each array has a row for each of the others."""

    metric: Metric
    others: Numbers
    gap: Values
    centre: Values
    """The least gap that is granted. It differs from ``gap`` only for lopsided pairs."""
    user_error: Values
    user_freedom: Values
    fold_error: Values
    n_folds: Values
    fold_gaps: Values
    """By other run and fold. NaN in a fold that is left out."""
    latest: Values
    """The gap in the newest fold or, with many folds, where their trend has arrived."""
    trend_risk: Values
    """The chance of so steep a rise without a trend. 0 with few folds."""
    users: Values
    effective_users: Values

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Comparisons of the same run, as one."""
        names = [field.name for field in fields(cls) if field.name != "metric"]
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return cls(metric=parts[0].metric, **arrays)

    @property
    def loss(self) -> Values:
        """How much worse the run is, as a share of each other's value."""
        return to_loss(self.metric, self.gap)

    def user_margin(self, risk: float) -> Values:
        """How far other users might move the gap."""
        return _t_quantile(self.user_freedom, risk / _USER_GUARD) * self.user_error

    def fold_margin(self, risk: float) -> Values:
        """How far other test periods might move the gap."""
        return fold_quantile(self.n_folds, risk) * self.fold_error

    def bounds(self, risk: float) -> tuple[Values, Values]:
        """The lower and the upper bound of the loss, each of which is wrong with this risk."""
        margin = np.maximum(self.user_margin(risk), self.fold_margin(risk))
        low = np.minimum(self.centre, self.gap) - margin
        high = np.maximum(self.centre, self.gap) + margin
        return to_loss(self.metric, low), to_loss(self.metric, high)

    def latest_loss(self, risk: float) -> Values:
        """The loss at the end of the log, where it must be reckoned with; otherwise -inf."""
        counts = (self.trend_risk < risk) & ~np.isnan(self.latest)
        return np.where(counts, to_loss(self.metric, self.latest), -np.inf)


class Pooled:
    """A sample, summed by user and by fold, from which any two runs can be compared."""

    @np.errstate(divide="ignore", invalid="ignore")
    def __init__(self, sample: Sample) -> None:
        self.metric = sample.metric
        self._fold_times = sample.fold_times
        totals = _mean_over_repeats(sample.totals)
        weights = _mean_over_repeats(sample.weights)
        self._user_totals = sample.by_user(totals)
        self._user_weights = sample.by_user(weights)
        self._fold_totals = sample.by_fold(totals)
        self._fold_weights = sample.by_fold(weights)
        self._repeat_means = sample.totals.sum(axis=2) / sample.weights.sum(axis=2)

        self.n_users = self._user_totals.shape[1]
        self.means: Values = self._fold_totals.sum(axis=1) / self._fold_weights.sum(axis=1)
        """Each run's totals over its weights."""
        self._user_shifts = _shifts(self._user_totals, self._user_weights)
        self._shift_squares = _dot(self._user_shifts, self._user_shifts)
        self._total_squares = _dot(self._user_totals, self._user_totals)

    @property
    def effective_users(self) -> float:
        """The number of equally weighty users who would give a mean as precise as these do."""
        weights = self._user_weights.mean(axis=0)
        return float(weights.sum() ** 2 / np.square(weights).sum())

    @np.errstate(invalid="ignore")
    def intervals(self, confidence: float) -> tuple[Values, Values, Values]:
        """Each run's pooled value, and the ends of its two-sided interval over users."""
        residuals = self._user_totals - self.means[:, None] * self._user_weights
        rests = self._user_weights.sum(axis=1, keepdims=True) - self._user_weights
        shifts = residuals / np.where(rests > 0, rests, np.nan)
        error = np.sqrt(shifts.var(axis=1) * (self.n_users - 1))
        margin = _t_quantile(self.effective_users - 1, (1 - confidence) / 2) * error
        margin[np.isnan(margin)] = np.inf
        low = np.maximum(self.means - margin, np.where(self.means >= 0, 0, -np.inf))
        value = self.metric.value
        return value(self.means), value(low), value(self.means + margin)

    @np.errstate(divide="ignore", invalid="ignore")
    def compare(self, run: int, others: Numbers) -> Comparison:
        """One run against some others."""
        scale = self.metric.sign / self.metric.power
        log_ratio = _log_ratio(self.means[run], self.means[others])
        effective_users = self._effective_users_of(run, others)
        is_lopsided = np.abs(log_ratio) > _LOPSIDED

        # Over users: the jackknife, with an allowance for users of a kind that the test missed.
        squares = self._shift_squares
        products = _dot(self._user_shifts, self._user_shifts[run])[others]
        spread = np.maximum(squares[run] + squares[others] - 2 * products, 0)
        of_larger = np.where(log_ratio > 0, squares[run], squares[others])
        spread = np.where(is_lopsided, of_larger, spread)
        variance = spread * (1 - 1 / self.n_users) + 2 / effective_users**2
        variance, freedom = self._with_training_noise(run, others, variance, effective_users - 1)

        # Over folds: the jackknife again.
        is_tested = self._fold_weights.any(axis=0)
        n_folds = int(is_tested.sum())
        totals = self._fold_totals[:, is_tested]
        weights = self._fold_weights[:, is_tested]
        fold_variance = np.zeros(len(others))
        if n_folds >= MIN_FOLDS:
            shifts = _shifts(totals, weights)
            fold_variance = np.square(shifts[run] - shifts[others]).sum(axis=1) * (1 - 1 / n_folds)
            fold_variance[is_lopsided] = 0

        # At the end of the log: the newest fold, or the trend of many.
        fold_means = self._fold_totals / self._fold_weights
        fold_gaps = scale * _log_ratio(fold_means[run], fold_means[others])
        latest = fold_gaps[:, is_tested.argmax()]
        trend_risk = np.zeros(len(others))
        if n_folds >= TREND_FOLDS:
            rise, trend_risk = _trend(
                times=self._fold_times[is_tested],
                gaps=fold_gaps[:, is_tested],
                weights=np.abs(totals[run]) + np.abs(totals[others]),
            )
            latest = scale * log_ratio + rise

        return Comparison(
            metric=self.metric,
            others=others,
            gap=scale * log_ratio,
            centre=scale * np.clip(log_ratio, -_LOPSIDED, _LOPSIDED),
            user_error=abs(scale) * np.sqrt(variance),
            user_freedom=freedom,
            fold_error=abs(scale) * np.sqrt(fold_variance),
            n_folds=np.full(len(others), float(n_folds)),
            fold_gaps=fold_gaps,
            latest=latest,
            trend_risk=trend_risk,
            users=np.full(len(others), float(self.n_users)),
            effective_users=effective_users,
        )

    def _effective_users_of(self, run: int, others: Numbers) -> Values:
        """For errors, users weigh by their test rows; for rankings, by their score in both runs."""
        if self.metric.is_error:
            return np.full(len(others), self.effective_users)
        sums = self._fold_totals.sum(axis=1)
        products = _dot(self._user_totals, self._user_totals[run])[others]
        squares = self._total_squares[run] + self._total_squares[others] + 2 * products
        return np.where(squares > 0, (sums[run] + sums[others]) ** 2 / squares, 0.0)

    def _with_training_noise(
        self, run: int, others: Numbers, variance: Values, freedom: Values
    ) -> tuple[Values, Values]:
        """Add the variance between repeats, with Welch and Satterthwaite's degrees of freedom."""
        n_repeats = self._repeat_means.shape[1]
        if n_repeats == 1:
            return variance, freedom
        ratios = _log_ratio(self._repeat_means[run], self._repeat_means[others])
        noise = np.clip(ratios, -_LOPSIDED, _LOPSIDED).var(axis=1, ddof=1) / n_repeats
        blend = (variance + noise) ** 2 / (variance**2 / freedom + noise**2 / (n_repeats - 1))
        return variance + noise, np.fmin(blend, freedom)


def to_loss(metric: Metric, gap: Values) -> Values:
    """A gap as a share of the other run's value."""
    with np.errstate(over="ignore"):
        return np.asarray(metric.sign * np.expm1(metric.sign * gap) + 0.0)


def to_gap(metric: Metric, loss: float) -> float:
    """The inverse of :func:`to_loss`."""
    return metric.sign * log(1 + metric.sign * loss)


def fold_quantile(n_folds: Values, risk: float) -> Values:
    """How many standard errors the bound over so many folds allows."""
    return _t_quantile(np.maximum(n_folds - 1, 1), risk / _FOLD_GUARD)


def _t_quantile(freedom: Any, risk: float) -> Values:
    """The value that Student's t exceeds with some risk."""
    return np.where(freedom > 0.1, -stdtrit(freedom, risk), np.inf)


def _mean_over_repeats(values: Values) -> Values:
    return values[:, 0] if values.shape[1] == 1 else np.asarray(values.mean(axis=1))


def _dot(rows: Values, other: Values) -> Values:
    """Along the last axis. Unlike BLAS, it adds in the same order on any number of threads."""
    return np.asarray(np.einsum("...i,...i->...", rows, other))


def _log_ratio(own: Values, other: Values) -> Values:
    """NaN if neither is positive. If only one is, the other counts as tiny beside it."""
    floor = _TINY * np.maximum(own, other)
    ratio = np.maximum(own, floor) / np.maximum(other, floor)
    return np.where(floor > 0, np.log(ratio), np.nan)


def _shifts(totals: Values, weights: Values) -> Values:
    """How leaving out each column moves the log of each row's mean, less the mean move."""

    def log_share_left(parts: Values) -> Values:
        sums = parts.sum(axis=1, keepdims=True)
        left = parts / np.where(sums > 0, -sums, np.inf)
        np.maximum(left, _TINY - 1, out=left)
        return np.log1p(left, out=left)

    shifts = log_share_left(totals)
    shifts -= log_share_left(weights)
    shifts -= shifts.mean(axis=1, keepdims=True)
    return shifts


def _trend(*, times: Values, gaps: Values, weights: Values) -> tuple[Values, Values]:
    """
    Fit a weighted line to each row of the folds' gaps.

    Returns how far it rises from the folds' mean to the newest, and its one-sided p-value.
    """
    weights = weights / weights.sum(axis=1, keepdims=True)
    gaps = 2 * np.tanh(np.nan_to_num(gaps) / 2)  # so that a fold with no hits has a finite pull
    gaps = gaps - _dot(weights, gaps)[:, None]
    offsets = times - _dot(weights, times)[:, None]
    spread = _dot(weights, offsets**2)
    slope = _dot(weights, offsets * gaps) / spread
    residuals = gaps - slope[:, None] * offsets
    freedom = len(times) - 2
    error = np.sqrt(_dot(weights, residuals**2) / freedom / spread)
    return slope * offsets[:, 0], stdtr(freedom, -slope / error)
