"""Per-user results of several runs that took the same test."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lkmnd.evaluation.metrics import Metric, Values

type Mask = NDArray[np.bool_]
type Numbers = NDArray[np.intp]


@dataclass(frozen=True)
class Sample:
    """
    One metric of several runs. An entry is one user in one fold, and entries are in fold order.

    A run's pooled value is ``metric.value(Σ totals / Σ weights)``.
    """

    metric: Metric
    totals: Values
    """By run, repeat and entry."""
    weights: Values
    """The same, but an axis has length 1 if the weights do not vary along it."""
    users: Numbers
    """Each entry's user."""
    folds: Numbers
    """Each entry's fold. Fold 0 is the newest."""
    fold_times: Values
    """When each fold starts, in any unit."""

    @classmethod
    def of_values(
        cls,
        metric: Metric,
        values: Values,
        *,
        n_test: NDArray[np.integer],
        users: Numbers,
        folds: Numbers,
        fold_times: Values,
    ) -> Self:
        """From the metric's values by run, repeat and entry. A NaN has no weight."""
        totals = metric.totals(values, n_test)
        weights = metric.weights(n_test)[None, None]
        missing = np.isnan(values)
        if missing.any():
            totals[missing] = 0
            if (missing == missing[0, 0]).all():
                missing = missing[:1, :1]
            weights = weights * ~missing
        return cls(metric, totals, weights, users, folds, fold_times)

    def take(self, entries: Mask) -> Self:
        """Those of some entries that have a value in any run."""
        entries = entries & self.weights.any(axis=(0, 1))
        if entries.all():
            return self
        chosen = np.flatnonzero(entries)
        return type(self)(
            metric=self.metric,
            totals=self.totals.take(chosen, axis=2),
            weights=self.weights.take(chosen, axis=2),
            users=self.users[chosen],
            folds=self.folds[chosen],
            fold_times=self.fold_times,
        )

    def by_user(self, values: Values) -> Values:
        """Add up each user's entries, along the last axis."""
        is_present = np.bincount(self.users) > 0
        users = (np.cumsum(is_present) - 1)[self.users]
        sums = [np.bincount(users, row) for row in values.reshape(-1, len(users))]
        return np.reshape(sums, (*values.shape[:-1], -1))

    def by_fold(self, values: Values) -> Values:
        """Add up each fold's entries, along the last axis."""
        n_folds = len(self.fold_times)
        starts = np.searchsorted(self.folds, np.arange(n_folds + 1))
        is_filled = np.diff(starts) > 0
        sums = np.zeros((*values.shape[:-1], n_folds))
        sums[..., is_filled] = np.add.reduceat(values, starts[:-1][is_filled], axis=-1)
        return sums
