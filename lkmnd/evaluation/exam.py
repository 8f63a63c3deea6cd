"""What the rating and the top-N test of a fold have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lkmnd.data.log import Log
from lkmnd.data.matrix import Matrix
from lkmnd.evaluation.metrics import Metric, Values
from lkmnd.evaluation.routes import Route
from lkmnd.kernels.grouping import count_keys
from lkmnd.splitting.folds import Fold


@dataclass(frozen=True)
class Measurement:
    """How one trained model did."""

    users: pa.Table
    """``user_id``, ``population``, ``n_test``, ``n_fallback``, ``n_history`` and the metrics."""
    summary: dict[str, float]
    outputs: pa.Table | None
    """Its predictions or recommendations."""


class Exam(ABC):
    """A fold's test. It depends on the fold alone, so every model and length takes the same one."""

    test: Matrix

    def __init__(self, log: Log, fold: Fold) -> None:
        self.log, self.fold = log, fold
        self.past = slice(0, log.position(fold.test_start))
        self._past_counts = count_keys(log.user_codes[self.past], len(log.users))

    @abstractmethod
    def measure(self, route: Route, *, keep_outputs: bool) -> Measurement:
        """Test a trained model."""

    def _measurement(
        self,
        metrics: dict[str, Values],
        n_fallback: NDArray[Any],
        outputs: pa.Table | None,
        **summary: float,
    ) -> Measurement:
        n_test = self.test.user_counts
        n_history = self._past_counts[self.log.users.numbers(self.test.users.ids)]
        returning = (n_history > 0).astype(np.int8)
        users = {
            "user_id": self.test.users.ids,
            "population": pa.DictionaryArray.from_arrays(returning, ["new", "returning"]),
            "n_test": n_test.astype(np.int32),
            "n_fallback": n_fallback.astype(np.int32),
            "n_history": n_history.astype(np.int32),
        }
        summary |= {"test_ratings": len(self.test)}
        summary |= {"fallback_share": float(n_fallback.sum() / len(self.test))}
        for name, values in metrics.items():
            summary |= Metric(name).summary(values, n_test)
        return Measurement(pa.table(users | metrics), summary, outputs)
