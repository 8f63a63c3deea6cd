"""The arithmetic of training ``fm-mcmc``, other than drawing its rows."""

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Codes, Floats, Longs, kernel
from lkmnd.kernels.simd import LANES, load, peek, prefetch, root, splat, store
from lkmnd.models.fm.layout import AHEAD

_MOMENT_ROWS = 128
"""So many rows are summed in single precision, before their sum is added in double."""


@kernel
def draw_weights(
    starts: Longs,
    members: Codes,
    values: Floats,
    weights: Floats,
    residuals: Floats,
    weight_precisions: Floats,
    row_precisions: Floats,
    normals: Floats,
) -> None:
    """
    Draw the weights of a group of features, in turn, in the regression of a field's rows on them.

    Feature ``j`` belongs to the rows ``members[starts[j] : starts[j + 1]]``, and has the value
    ``values[r]`` in row ``r``. Every lane is a regression of its own. Mutates ``weights`` and
    ``residuals``, which are the rows less their prior means.
    """
    width = weights.shape[1]
    last = len(members) - 1
    for feature in range(len(weights)):
        for lane in range(0, width, LANES):
            # Sum over the rows that have the feature.
            slope = splat(0)
            curvature = np.float32(0)
            for n in range(starts[feature], starts[feature + 1]):
                prefetch(residuals, peek(members, min(n + AHEAD, last)) * width + lane)
                value = peek(values, peek(members, n))
                slope += splat(value) * load(residuals, peek(members, n) * width + lane)
                curvature += value * value

            # Draw its weight from the conditional.
            at = feature * width + lane
            weight = load(weights, at)
            prior_precision = load(weight_precisions, lane)
            precision = load(row_precisions, lane) * splat(curvature) + prior_precision
            pull = load(row_precisions, lane) * slope - prior_precision * weight
            change = pull / precision + load(normals, at) / root(precision)
            store(weights, at, weight + change)

            # Take the change out of those rows' residuals.
            for n in range(starts[feature], starts[feature + 1]):
                at = peek(members, n) * width + lane
                value = peek(values, peek(members, n))
                store(residuals, at, load(residuals, at) - splat(value) * change)


@kernel
def lane_moments(rows: Floats) -> NDArray[np.float64]:
    """The sum of the rows and the sum of their squares, lane by lane."""
    width = rows.shape[1]
    moments = np.zeros((2, width))
    partial = np.empty((2, LANES), np.float32)
    for first in range(0, len(rows), _MOMENT_ROWS):
        for lane in range(0, width, LANES):
            sums = squares = splat(0)
            for row in range(first, min(first + _MOMENT_ROWS, len(rows))):
                x = load(rows, row * width + lane)
                sums += x
                squares += x * x
            store(partial, 0, sums)
            store(partial, LANES, squares)
            for n in range(LANES):
                moments[0, lane + n] += partial[0, n]
                moments[1, lane + n] += partial[1, n]
    return moments


@kernel
def keep_rows(rows: Floats, draws: Floats, slot: int) -> None:
    """``draws[:, slot] = rows``. Each row lands far from the last, so its place is prefetched."""
    n_rows, n_slots, width = draws.shape
    for row in range(n_rows):
        for lane in range(0, width, LANES):
            prefetch(draws, ((row + AHEAD) * n_slots + slot) * width + lane)
            store(draws, (row * n_slots + slot) * width + lane, load(rows, row * width + lane))


@kernel
def centre_draws(draws: Floats, sums: Floats, n_sweeps: int) -> None:
    """Shift ``draws``, of shape (rows, draws, width), so that their mean is ``sums / n_sweeps``."""
    n_rows, n_draws, width = draws.shape
    for row in range(n_rows):
        for lane in range(0, width, LANES):
            first = row * n_draws * width + lane
            kept = splat(0)
            for draw in range(n_draws):
                kept += load(draws, first + draw * width)
            shift = load(sums, row * width + lane) / splat(n_sweeps) - kept / splat(n_draws)
            for draw in range(n_draws):
                store(draws, first + draw * width, load(draws, first + draw * width) + shift)
