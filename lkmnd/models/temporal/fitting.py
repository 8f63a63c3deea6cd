"""
Fitting a model's weights to the newest events of its own window.

Each score is a weighted sum of features. A sample of the newest events is replayed, each with the
features that a model trained a while earlier would have had, and the weights are those under which
these events are likeliest. That objective is smooth, so similar windows give similar models.
"""

from typing import NamedTuple

import numpy as np

from lkmnd.data.log import DAY
from lkmnd.kernels import Codes, Longs
from lkmnd.kernels.threads import single_blas
from lkmnd.models.temporal.decay import Doubles
from lkmnd.models.temporal.events import TrainingEvents

_DENSE_ROWS = 1500
"""About so many of the newest events are all replayed; further back, ever fewer are."""
_ITERATIONS = 60
_GOLDEN_RATIO = 0.6180339887498949
IMP = 0.75


class Targets(NamedTuple):
    """The events that are replayed, newest first."""

    users: Codes
    items: Codes
    times: Longs
    importance: Doubles
    """Less for an event of a busy user, since accuracy is a mean over users."""


class Features(NamedTuple):
    """A row for each target, and a column for each feature."""

    hits: Doubles
    """The feature's value for the target's item."""
    totals: Doubles
    """Its sum over all items."""


def sample_targets(events: TrainingEvents) -> Targets:
    """
    Events from the newer half of the window.

    They are counted back from its end, so a longer window replays the same ones, and a few more.
    """
    count = int(_DENSE_ROWS * np.log1p(len(events) / 2 / _DENSE_ROWS))
    rows = len(events) - 1 - (_DENSE_ROWS * np.expm1(np.arange(count) / _DENSE_ROWS)).astype(int)
    return Targets(
        users=events.users[rows],
        items=events.items[rows],
        times=events.times[rows],
        importance=events.activity[rows].astype(np.float64) ** -IMP,
    )


def replay_cutoffs(events: TrainingEvents, targets: Targets, horizon: float) -> Longs:
    """
    For each target, when its model was trained: ``horizon`` days before, on average.

    A window that is too short for that keeps half of the time before the target to train on.
    """
    if not len(targets.times):
        return targets.times
    spread = 0.5 + np.arange(len(targets.times)) * _GOLDEN_RATIO % 1
    available = targets.times.astype(np.float64) - float(events.times[0])
    lags = spread * np.minimum(horizon * DAY, available / 3)
    return targets.times - lags.astype(np.int64)


def fit_weights(
    features: Features, importance: Doubles, *, guess: Doubles, confidence: Doubles | float = 0.2
) -> Doubles:
    """
    The ``w`` that maximises ``Σ_n importance[n] ln(w · hits[n] / w · totals[n])``.

    A gamma prior holds each weight near its ``guess``, as firmly as ``confidence`` targets would.
    Each step of this minorize-maximize algorithm raises the objective, and keeps weights positive.
    """
    hits = features.hits * guess
    totals = features.totals * guess
    usable = hits.sum(axis=1) > 1e-12 * totals.sum(axis=1)
    scales = 1 / totals[usable].sum(axis=1, keepdims=True)
    hits = _single_precision(hits[usable] * scales)
    totals = _single_precision(totals[usable] * scales)
    counts = importance[usable].astype(np.float32)

    factors = np.ones(len(guess), np.float32)
    with single_blas():
        for _ in range(_ITERATIONS):
            observed = factors * (hits @ (counts / (factors @ hits)))
            expected = totals @ (counts / (factors @ totals))
            factors = ((observed + confidence) / (expected + confidence)).astype(np.float32)
    return guess * factors


def _single_precision(values: Doubles) -> np.ndarray:
    """A row for each feature, without the subnormal numbers that slow a processor down."""
    return np.ascontiguousarray(np.where(values < 1e-25, 0, values).T, np.float32)
