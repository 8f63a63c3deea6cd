"""How each metric's per-user values add up."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lkmnd.evaluation.tasks import TASKS

ONE_PLUS_RANDOM = "OnePlusRandom"

type Values = NDArray[np.float64]


@dataclass(frozen=True)
class Metric:
    """A metric's pooled value is ``(Σ totals / Σ weights) ** (1 / power)``."""

    name: str

    @property
    def is_error(self) -> bool:
        """Whether lower is better."""
        return any(self.name in task.error_metrics for task in TASKS.values())

    @property
    def sign(self) -> int:
        """What a change in the metric is multiplied by to give a loss."""
        return 1 if self.is_error else -1

    @property
    def power(self) -> int:
        return 2 if self.name == "RMSE" else 1

    @property
    def per_row(self) -> bool:
        """Whether each test row counts equally, instead of each user."""
        return self.is_error or self.name.startswith(ONE_PLUS_RANDOM)

    def weights(self, n_test: NDArray[Any]) -> Values:
        return n_test.astype(np.float64) if self.per_row else np.ones(n_test.shape)

    def totals(self, values: Values, n_test: NDArray[Any]) -> Values:
        return values**self.power * self.weights(n_test)

    def value(self, ratio: Any) -> Any:
        """The metric, given totals over weights."""
        return np.sqrt(np.maximum(ratio, 0)) if self.power == 2 else ratio

    def loss(self, ratio: Any) -> Any:
        """How much worse one run is than another, as a share, given the ratio of their totals."""
        return self.value(ratio) - 1 if self.is_error else 1 - ratio

    def summary(self, values: Values, n_test: NDArray[Any]) -> dict[str, float]:
        """What LensKit's ``MeasurementCollector.summary_metrics()`` gives."""
        is_given = ~np.isnan(values)
        n_test = n_test[is_given]
        values = values[is_given]
        if not len(values):
            return {f"{self.name}.n": 0}
        found = {"mean": values.mean(), "median": np.median(values), "std": values.std()}
        if self.per_row:
            found["global"] = self.value(self.totals(values, n_test).sum() / n_test.sum())
        named = {f"{self.name}.{key}": float(value) for key, value in found.items()}
        return {f"{self.name}.n": len(values)} | named
