"""
Fitting the weights of a score that is a weighted sum of features.

The weights are those under which the events that followed were likeliest. That objective is smooth,
so similar windows give similar models, which the best of a grid of settings would not.
"""

from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Floats
from lkmnd.models.temporal.decay import Doubles

_MAX_STEPS = 50
_TOLERANCE = 0.01
"""Fitting stops when a step promises less than this gain in log-likelihood."""


class Features(NamedTuple):
    """A row for each observed item, and a column for each feature."""

    hits: Doubles
    """The feature's value for the item."""
    totals: Doubles
    """Its sum over all the items that could have been observed instead."""


def fit_weights(features: Features, counts: Doubles, *, guess: Doubles, prior: Doubles) -> Doubles:
    """
    The ``w`` that maximises ``Σ_n counts[n] * ln(w · hits[n] / w · totals[n])``.

    A gamma prior holds each weight near its ``guess``, as firmly as ``prior`` events would.
    Rows that no feature explains are left out, and without any row the guess stands.
    """
    hit_sums = features.hits @ guess
    total_sums = features.totals @ guess
    rows = np.flatnonzero((hit_sums > 1e-12 * total_sums) & (counts > 0))
    hits = _shares(features.hits[rows] * guess, hit_sums[rows])
    totals = _shares(features.totals[rows] * guess, total_sums[rows])
    return guess * _fisher_scoring(hits, totals, counts[rows], prior)


def _shares(values: Doubles, sums: Doubles) -> Floats:
    """A row for each feature, without the tiny numbers whose products slow a processor down."""
    shares = np.ascontiguousarray(values.T / sums, np.float32)
    shares[shares < 1e-15] = 0
    return shares


def _fisher_scoring(hits: Floats, totals: Floats, counts: Doubles, prior: Doubles) -> Doubles:
    """The best weights, where the guess for each is 1."""

    def objective(weights: Doubles) -> float:
        single = weights.astype(np.float32)
        likelihood = counts @ np.log((single @ hits) / (single @ totals))
        return float(likelihood + prior @ (np.log(weights) - weights))

    weights = np.ones(len(hits))
    best = objective(weights)
    roots = np.sqrt(counts).astype(np.float32)
    for _ in range(_MAX_STEPS):
        # A step relative to each weight. The diagonal slows a falling one, which must stay above 0.
        single = weights.astype(np.float32)
        slopes = hits * (roots / (single @ hits)) - totals * (roots / (single @ totals))
        gradient = weights * (slopes @ roots) + prior * (1 - weights)
        curvature = (slopes @ slopes.T) * np.outer(weights, weights)
        curvature += np.diag(prior * np.maximum(weights, 1) + np.maximum(-gradient, 0))
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < _TOLERANCE:
            break

        # Halve the step until it helps.
        for size in 0.5 ** np.arange(8):
            trial = weights * np.clip(1 + size * step, 0.05, 20)
            value = objective(trial)
            if value > best:
                break
        if not value > best:
            break
        weights = trial
        best = value
    return weights
