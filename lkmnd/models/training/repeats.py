"""How strongly a row counts that stands for several events, or has a weight."""

from typing import Literal, NamedTuple, Protocol

import numpy as np

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Codes, Floats, frozen

type Repeats = Literal["damped", "raw", "none"]
"""An item that a user had ``n`` times counts ``log2(1 + n)`` times, ``n`` times, or once."""


class Counted(Protocol):
    """Rows that each stand for some events: a training matrix, or histories."""

    @property
    def counts(self) -> Codes | None: ...

    @property
    def weights(self) -> Floats | None: ...


class Weighting(NamedTuple):
    """Gives each row a strength, which is 1 for a single event of typical weight."""

    rule: Repeats = "none"
    unit: float | None = None
    """The typical weight of a training event, if they had weights."""

    @classmethod
    def of(cls, matrix: Matrix, rule: Repeats) -> "Weighting":
        """The weighting for a training matrix, whose unit of weight then makes no difference."""
        if matrix.weights is None or rule == "none":
            return cls(rule)
        means = matrix.weights if matrix.counts is None else matrix.weights / matrix.counts
        positive = means[means > 0]
        return cls(rule, unit=float(np.median(positive)) if len(positive) else 1.0)

    def strengths(self, rows: Counted) -> Floats | None:
        """Each row's strength, or ``None`` if all are 1. A weight of 0 or less gives 0."""
        if self.rule == "none":
            return None
        if self.unit is not None and rows.weights is not None:
            amounts = np.fmax(rows.weights, 0, dtype=np.float64) / self.unit
        elif rows.counts is not None:
            amounts = np.maximum(rows.counts, 0, dtype=np.float64)
        else:
            return None
        return frozen(amounts if self.rule == "raw" else np.log2(1 + amounts), np.float32)
