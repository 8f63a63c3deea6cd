"""How strongly a row counts that stands for several events, or has a weight."""

from typing import Annotated, Any, Literal, NamedTuple, Protocol

import numpy as np
from pydantic import BeforeValidator

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Codes, Floats, frozen

NoneAsText = BeforeValidator(lambda value: "none" if value is None else value)
"""For a setting with the choice ``none``, which the command line reads as ``None``."""

type RepeatRule = Literal["auto", "raw", "damped", "none"]
"""
How often an item counts that a user had ``n`` times, with a mean weight ``w`` of typically 1.

``raw`` is ``n * w``, ``damped`` is ``log2(1 + n * w)``, and ``none`` is once. ``auto`` is
``n * log2(1 + w)``: every repeat counts, but one huge order does not drown the rest.
"""
Repeats = Annotated[RepeatRule, NoneAsText]
"""The setting that chooses a rule."""


class Counted(Protocol):
    """Rows that each stand for some events: a training matrix, or histories."""

    @property
    def counts(self) -> Codes | None: ...

    @property
    def weights(self) -> Floats | None: ...


class Weighting(NamedTuple):
    """Gives each row a strength, which is 1 for a single event of typical weight."""

    rule: RepeatRule = "none"
    unit: float | None = None
    """The typical weight of a training event, if they had weights."""

    @classmethod
    def of(cls, matrix: Matrix, rule: RepeatRule) -> "Weighting":
        """The weighting for a training matrix, whose unit of weight then makes no difference."""
        if matrix.weights is None or rule == "none":
            return cls(rule)
        means = matrix.weights if matrix.counts is None else matrix.weights / matrix.counts
        positive = means[means > 0]
        return cls(rule, unit=float(np.median(positive)) if len(positive) else 1.0)

    def strengths(self, rows: Counted) -> Floats | None:
        """Each row's strength, or ``None`` if all are 1. A weight of 0 or less gives 0."""
        weights = None if self.unit is None else rows.weights
        if self.rule == "none" or (weights is None and rows.counts is None):
            return None
        counts: Any = 1.0 if rows.counts is None else np.maximum(rows.counts, 1, dtype=np.float64)
        amounts = counts if weights is None else np.fmax(weights, 0, dtype=np.float64) / self.unit
        if self.rule == "damped":
            amounts = np.log2(1 + amounts)
        elif self.rule == "auto" and weights is not None:
            amounts = counts * np.log2(1 + amounts / counts)
        return frozen(amounts, np.float32)
