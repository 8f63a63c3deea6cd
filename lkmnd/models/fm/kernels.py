"""The arithmetic of training ``fm-mcmc``. :mod:`~lkmnd.models.fm.gram` has the rows' layout."""

from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Codes, Floats, Longs, kernel
from lkmnd.kernels.simd import LANES, load, peek, prefetch, root, splat, store
from lkmnd.models.fm.gram import AHEAD, BIAS, ERROR, Lookup, Workspace, subtract_row, sum_gram

_MOMENT_ROWS = 128
"""So many rows are summed in single precision, before their sum is added in double."""


class Relaxation(NamedTuple):
    """
    Adler's over-relaxation of a Gibbs draw, which leaves the posterior unchanged.

    An entry moves by ``reach * (mean - value) + jitter * sd * normal`` of its conditional.
    """

    reach: np.float32
    jitter: np.float32

    @classmethod
    def of(cls, reach: float) -> "Relaxation":
        """The move with a reach between 1, which is the plain Gibbs draw, and 2."""
        return cls(reach=np.float32(reach), jitter=np.float32(sqrt(reach * (2 - reach))))


@kernel
def draw_rows(
    first: int,
    last: int,
    starts: Longs,
    targets: Floats,
    rows: Floats,
    second: Lookup,
    third: Lookup | None,
    prior_means: Floats,
    prior_precisions: Floats,
    noise_precision: np.float32,
    normals: Floats,
    relaxation: Relaxation,
    workspace: Workspace,
) -> float:
    """
    Draw rows ``first`` to ``last`` of a field, each entry in turn from its full conditional.

    Row ``r`` has the ratings ``starts[r]`` to ``starts[r + 1]``. ``prior_means`` has a row for each
    row, or one for all; ``normals`` has a standard normal for each entry drawn. Mutates ``rows``,
    and returns the squared error that is left.
    """
    width = rows.shape[1]
    n_entries = normals.shape[1]
    n_lanes = BIAS + n_entries
    batch = workspace.batch
    gram = workspace.gram
    squared_error = 0.0
    for row in range(first, last):
        # One pass over the row's ratings gives all that its draws need.
        at = row * width
        sum_gram(
            starts[row], starts[row + 1], targets, rows, at, second, third, n_lanes, batch, gram
        )
        squared_error += peek(gram, ERROR)

        prior_at = at if len(prior_means) > 1 else 0
        for lane in range(BIAS, n_lanes):
            # The entry's conditional is normal, and pulled by the ratings and by the prior.
            value = peek(rows, at + lane)
            slope = peek(gram, lane)
            curvature = peek(gram, lane * width + lane)
            prior_precision = peek(prior_precisions, lane)
            prior_pull = prior_precision * (peek(prior_means, prior_at + lane) - value)
            variance = np.float32(1) / (noise_precision * curvature + prior_precision)

            normal = peek(normals, (row - first) * n_entries + lane - BIAS)
            scatter = relaxation.jitter * normal * sqrt(variance)
            gain = relaxation.reach * variance
            change = noise_precision * gain * slope + (prior_pull * gain + scatter)
            rows[np.uintp(row), np.uintp(lane)] = value + change

            # The errors change with it, and so do the slopes of the entries still to come.
            squared_error -= change * (slope + slope - change * curvature)
            subtract_row(gram, ERROR, lane, change, lane)
    return squared_error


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
