"""
Fitting the weights of a score that is a weighted sum of features.

The weights are those under which the events that followed were likeliest. That objective is smooth,
so similar windows give similar models, which the best of a grid of settings would not.
"""

from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Floats, Longs, frozen, inline, kernel
from lkmnd.kernels.simd import LANES, aligned_zeros, load, padded, splat, store, total
from lkmnd.models.temporal.decay import Doubles

_MAX_STEPS = 50
_TOLERANCE = 0.01
"""Fitting stops when a step promises less than this gain in log-likelihood."""
_MAX_HALVINGS = 8
_LEAST_SHARE = 1e-15
"""Smaller shares count as 0, since their products would slow a processor down."""
_CHUNK = 512
_STRIDE = _CHUNK + LANES
"""Rows of a chunk lie this far apart, so that they do not compete for the same part of a cache."""


class Features(NamedTuple):
    """A row for each observed item, and a column for each feature."""

    hits: Doubles
    """The feature's value for the item."""
    totals: Doubles
    """Its sum over all the items that could have been observed instead."""


class _Point(NamedTuple):
    """Some weights, with each row's weighted sums of the features."""

    weights: Doubles
    hit_sums: Floats
    total_sums: Floats
    objective: float


def fit_weights(features: Features, counts: Doubles, *, guess: Doubles, prior: Doubles) -> Doubles:
    """
    The ``w`` that maximises ``Σ_n counts[n] * ln(w · hits[n] / w · totals[n])``.

    A gamma prior holds each weight near its ``guess``, as firmly as ``prior`` events would.
    Rows that no feature explains are left out, and without any row the guess stands.
    """
    hit_sums = features.hits @ guess
    total_sums = features.totals @ guess
    rows = np.flatnonzero((hit_sums > 1e-12 * total_sums) & (counts > 0))
    hits = _shares(features.hits, rows, guess, hit_sums)
    totals = _shares(features.totals, rows, guess, total_sums)
    padded_counts = np.zeros(hits.shape[1])
    padded_counts[: len(rows)] = counts[rows]
    return guess * _fisher_scoring(hits, totals, padded_counts, prior)


def _shares(values: Doubles, rows: Longs, guess: Doubles, sums: Doubles) -> Floats:
    """Each feature's (row) share of the guessed sums of some rows, padded to whole vectors."""
    shares = aligned_zeros(len(guess), padded(len(rows)))
    shares[:, len(rows) :] = 1
    _fill_shares(frozen(values, np.float64), rows, frozen(guess, np.float64), sums, shares)
    return shares


def _fisher_scoring(hits: Floats, totals: Floats, counts: Doubles, prior: Doubles) -> Doubles:
    """The best weights, where the guess for each is 1."""

    def evaluate(weights: Doubles) -> _Point:
        single = weights.astype(np.float32)
        hit_sums = single @ hits
        total_sums = single @ totals
        likelihood = counts @ np.log(hit_sums / total_sums).astype(np.float64)
        objective = likelihood + prior @ (np.log(weights) - weights)
        return _Point(weights, hit_sums, total_sums, float(objective))

    best = evaluate(np.ones(len(hits)))
    roots = np.sqrt(counts).astype(np.float32)
    room = aligned_zeros(len(hits) + 3, _STRIDE)
    for _ in range(_MAX_STEPS):
        weights = best.weights
        gradient, curvature = _derivatives(hits, totals, roots, prior, best, room)
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < _TOLERANCE:
            break

        # Halve the step until it helps.
        for halvings in range(_MAX_HALVINGS):
            trial = evaluate(weights * (1 + step / 2**halvings).clip(0.05, 20))
            if trial.objective > best.objective:
                break
        if not trial.objective > best.objective:
            break
        best = trial
    return best.weights


@kernel
def _fill_shares(
    values: Doubles, rows: Longs, guess: Doubles, sums: Doubles, shares: Floats
) -> None:
    """``shares[f, n] = values[rows[n], f] * guess[f] / sums[rows[n]]``."""
    scales = np.empty(LANES)
    for first in range(0, len(rows), LANES):
        size = min(LANES, len(rows) - first)
        for lane in range(size):
            scales[lane] = 1 / sums[rows[first + lane]]
        for feature in range(len(guess)):
            for lane in range(size):
                column = np.uintp(first + lane)
                share = values[np.uintp(rows[column]), feature] * guess[feature] * scales[lane]
                shares[feature, column] = share if share >= _LEAST_SHARE else 0


@kernel
def _derivatives(
    hits: Floats, totals: Floats, roots: Floats, prior: Doubles, point: _Point, slopes: Floats
) -> tuple[Doubles, Doubles]:
    """
    The objective's gradient and curvature, for a step that is relative to each weight.

    The likelihood has the slope ``Σ_n roots[n] * s_n`` and the information ``Σ_n s_n s_nᵀ``,
    where ``s_n = roots[n] * (hits[:, n] / hit_sums[n] - totals[:, n] / total_sums[n])``.
    ``slopes`` is room for a chunk of them, with three more rows of zeros.
    """
    n_features = len(hits)
    n_columns = len(roots)
    slope = np.zeros(n_features)
    information = np.zeros((n_features + 3, n_features + 3))
    scales = np.empty((2, _STRIDE), np.float32)
    for first in range(0, n_columns, _CHUNK):
        size = min(_CHUNK, n_columns - first)
        for at in range(0, size, LANES):
            root = load(roots, first + at)
            store(scales, at, root / load(point.hit_sums, first + at))
            store(scales, _STRIDE + at, root / load(point.total_sums, first + at))

        # The slopes of as many columns as the processor's cache holds.
        for feature in range(n_features):
            start = feature * n_columns + first
            summed = splat(np.float32(0))
            for at in range(0, size, LANES):
                rise = load(hits, start + at) * load(scales, at)
                rise -= load(totals, start + at) * load(scales, _STRIDE + at)
                store(slopes, feature * _STRIDE + at, rise)
                summed += rise * load(roots, first + at)
            slope[feature] += total(summed)

        # Their products, for the upper triangle.
        for others in range(0, n_features, 4):
            for feature in range(min(others + 4, n_features)):
                _add_four_products(slopes, size, feature, others, information)

    # Add the prior. The diagonal also slows a falling weight, which must stay above 0.
    gradient = np.empty(n_features)
    curvature = np.empty((n_features, n_features))
    for feature in range(n_features):
        weight = point.weights[feature]
        gradient[feature] = weight * slope[feature] + prior[feature] * (1 - weight)
        for other in range(feature, n_features):
            curvature[feature, other] = information[feature, other] * weight * point.weights[other]
            curvature[other, feature] = curvature[feature, other]
        curvature[feature, feature] += prior[feature] * max(weight, 1) + max(-gradient[feature], 0)
    return gradient, curvature


@inline
def _add_four_products(slopes: Floats, size: int, row: int, others: int, sums: Doubles) -> None:
    """``sums[row, k] += slopes[row, :size] @ slopes[k, :size]``, for four ``k`` from ``others``."""
    first = second = third = fourth = splat(np.float32(0))
    for at in range(0, size, LANES):
        own = load(slopes, row * _STRIDE + at)
        first += own * load(slopes, others * _STRIDE + at)
        second += own * load(slopes, (others + 1) * _STRIDE + at)
        third += own * load(slopes, (others + 2) * _STRIDE + at)
        fourth += own * load(slopes, (others + 3) * _STRIDE + at)
    sums[row, others] += total(first)
    sums[row, others + 1] += total(second)
    sums[row, others + 2] += total(third)
    sums[row, others + 3] += total(fourth)
