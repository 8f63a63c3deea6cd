"""Measuring a trial, and telling whether it beats the defaults by more than noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy import stats

from lkmnd.evaluation.metrics import Metric, Values

_CONFIDENCE = 0.975


@dataclass(frozen=True, eq=False, kw_only=True)
class TrialScores:
    """A trial's results. An entry is one user in one period; all trials have the same entries."""

    metric: Metric
    totals: Values
    """NaN where the metric has no value."""
    weights: Values
    users: NDArray[np.intp]
    periods: NDArray[np.intp]

    @classmethod
    def of(cls, metric: Metric, tables: Sequence[pa.Table]) -> Self:
        """From the users' metrics in each period."""
        columns = ["user_id", "n_test", metric.name]
        table = pa.concat_tables([table.select(columns) for table in tables]).to_pandas()
        n_test = table["n_test"].to_numpy()
        return cls(
            metric=metric,
            totals=metric.totals(table[metric.name].to_numpy(np.float64), n_test),
            weights=metric.weights(n_test),
            users=pd.factorize(table["user_id"])[0],
            periods=np.repeat(np.arange(len(tables)), [len(table) for table in tables]),
        )

    @property
    def value(self) -> float | None:
        """The metric over all entries, if it has a finite value."""
        is_given = ~np.isnan(self.totals)
        if not is_given.any() or np.isinf(self.totals).any():
            return None
        return float(self.metric.value(self.totals[is_given].sum() / self.weights[is_given].sum()))

    def clearly_beat(self, other: "TrialScores") -> bool:
        """
        Whether these are better by more than noise.

        A paired t-test over the users covers their noise. What moves all users at once, such as
        the seed of a training or the hit of the day, is why no period may be worse.
        """
        gains = np.nan_to_num(self.metric.sign * (other.totals - self.totals))
        if (np.bincount(self.periods, gains) < 0).any():
            return False
        by_user = np.bincount(self.users, gains)
        n_affected = np.count_nonzero(by_user)
        if n_affected < 2:
            return False
        standard_error = by_user.std(ddof=1) / np.sqrt(len(by_user))
        return bool(by_user.mean() > stats.t.ppf(_CONFIDENCE, n_affected - 1) * standard_error)
