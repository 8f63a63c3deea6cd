"""
Drawing the rows of a field, a bundle at a time.

Here a vector has a lane for each member of a :mod:`bundle <lkmnd.models.fm.bundles>`, so what is
a lane of a row elsewhere is a column of vectors, with one for each step through the ratings.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Floats, inline, kernel
from lkmnd.kernels.simd import LANES, Vector, aligned_zeros, load, peek, root, splat, store, total
from lkmnd.kernels.transposing import (
    QUAD,
    gather_columns,
    gather_quad,
    prefetch_rows,
    scatter_columns,
)
from lkmnd.models.fm.bundles import Bundles
from lkmnd.models.fm.layout import BIAS, ERROR, FACTORS, Lookup

FILLER = 0
"""The lane that is 1 in the row of a slot without a rating, whose other lanes are 0."""
_AHEAD = 4 * LANES
"""A slot's rows are prefetched this many slots before they are read."""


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


class Scratch(NamedTuple):
    """The memory in which one thread draws bundles."""

    design: Floats
    """The columns of ``[error, x]``."""
    own: Floats
    """The columns of the bundle's rows."""
    third: Floats
    """Those of the third field's rows in one step, and afterwards of the prior's offsets."""

    @classmethod
    def of(cls, width: int, n_slots: int) -> "Scratch":
        """Room for bundles of up to ``n_slots`` slots."""
        n_vectors = n_slots // LANES | 1  # if odd, the columns fall into different sets of a cache
        return cls(
            design=aligned_zeros(width, n_vectors * LANES),
            own=aligned_zeros(width, LANES),
            third=aligned_zeros(width, LANES),
        )


@kernel
def draw_rows(
    first: int,
    last: int,
    bundles: Bundles,
    targets: Floats,
    rows: Floats,
    second: Lookup,
    third: Lookup | None,
    prior_mean: Floats,
    prior_offsets: Floats | None,
    prior_precisions: Floats,
    noise_precision: np.float32,
    normals: Floats,
    relaxation: Relaxation,
    scratch: Scratch,
) -> float:
    """
    Draw the rows of bundles ``first`` to ``last``, each entry in turn from its full conditional.

    ``targets`` and the codes of ``second`` and ``third`` are in the order of the slots. A row's
    prior mean is ``prior_mean`` plus its row of ``prior_offsets``. ``normals`` has the shape
    (entries, rows drawn). Mutates ``rows``, and returns the squared error that is left.
    """
    n_lanes = BIAS + len(normals)
    members = bundles.members
    design = scratch.design
    own = scratch.own
    offsets = scratch.third
    noise = splat(noise_precision)
    n_drawn = 0
    squared_error = 0.0
    for bundle in range(first, last):
        # Gather the bundle's rows, and the errors and design vectors of their ratings.
        start = peek(bundles.starts, bundle)
        n_slots = peek(bundles.starts, bundle + 1) - start
        is_single = bundle < bundles.n_single
        prefetch_rows(rows, members, (bundle + 1) * LANES)
        gather_columns(rows, members, bundle * LANES, n_lanes, own)
        _gather_design(start, n_slots, targets, second, third, n_lanes, scratch)
        if prior_offsets is not None:
            prefetch_rows(prior_offsets, members, (bundle + 1) * LANES)
            gather_columns(prior_offsets, members, bundle * LANES, n_lanes, offsets)

        change = splat(0)
        for lane in range(BIAS, n_lanes):
            slope, curvature = _update_and_correlate(design, n_slots, lane, change)
            normal_at = (lane - BIAS) * normals.shape[1] + n_drawn
            if is_single:
                slope = splat(total(slope))
                curvature = splat(total(curvature))
                normal = splat(peek(normals, normal_at))
            else:
                normal = load(normals, normal_at)

            # The entry's conditional is normal, and pulled by the ratings and by the prior.
            value = load(own, lane * LANES)
            mean = splat(peek(prior_mean, lane))
            if prior_offsets is not None:
                mean += load(offsets, lane * LANES)
            prior_precision = splat(peek(prior_precisions, lane))
            variance = splat(1) / (noise * curvature + prior_precision)
            pull = noise * slope + prior_precision * (mean - value)
            scatter = splat(relaxation.jitter) * normal * root(variance)
            change = splat(relaxation.reach) * variance * pull + scatter
            store(own, lane * LANES, value + change)

        squared_error += _squared_error(design, n_slots, n_lanes - 1, change)
        scatter_columns(rows, members, bundle * LANES, n_lanes, own)
        n_drawn += 1 if is_single else LANES
    return squared_error


@inline
def _gather_design(
    start: int,
    n_slots: int,
    targets: Floats,
    second: Lookup,
    third: Lookup | None,
    n_lanes: int,
    scratch: Scratch,
) -> None:
    """Fill ``scratch.design`` for the slots from ``start`` on. An empty slot gets zeros."""
    design = scratch.design
    stride = design.shape[1]
    for at in range(0, n_slots, LANES):
        prefetch_rows(second.rows, second.codes, start + at + _AHEAD)

        # The others' biases come off the target, and x gets a 1 in their place.
        is_filler, biases, c, d = gather_quad(second.rows, second.codes, start + at, 0)
        errors = load(targets, start + at) - biases
        errors -= _set_x(scratch, BIAS, at, splat(1) - is_filler)
        errors -= _set_x(scratch, FACTORS, at, c) + _set_x(scratch, FACTORS + 1, at, d)

        # Further quads hold factors alone.
        for lane in range(QUAD, n_lanes, QUAD):
            a, b, c, d = gather_quad(second.rows, second.codes, start + at, lane)
            errors -= _set_x(scratch, lane, at, a) + _set_x(scratch, lane + 1, at, b)
            errors -= _set_x(scratch, lane + 2, at, c) + _set_x(scratch, lane + 3, at, d)

        # The third field's factors add to x, and interact with both other fields'.
        if third is not None:
            prefetch_rows(third.rows, third.codes, start + at + _AHEAD)
            gather_columns(third.rows, third.codes, start + at, n_lanes, scratch.third)
            errors -= load(scratch.third, BIAS * LANES)
            for lane in range(FACTORS, n_lanes):
                x = load(design, lane * stride + at)
                factor = load(scratch.third, lane * LANES)
                errors -= factor * (x + load(scratch.own, lane * LANES))
                store(design, lane * stride + at, x + factor)
        store(design, ERROR * stride + at, errors)


@inline
def _set_x(scratch: Scratch, lane: int, at: int, x: Vector) -> Vector:
    """Store a lane of the design vectors, and return what it adds to the predictions."""
    store(scratch.design, lane * scratch.design.shape[1] + at, x)
    return x * load(scratch.own, lane * LANES)


@inline
def _update_and_correlate(
    design: Floats, n_slots: int, lane: int, change: Vector
) -> tuple[Vector, Vector]:
    """Take the previous lane's change off the errors, and sum ``x * error`` and ``x * x``."""
    stride = design.shape[1]
    slope = curvature = splat(0)
    for at in range(0, n_slots, LANES):
        errors = load(design, ERROR * stride + at) - change * load(design, (lane - 1) * stride + at)
        store(design, ERROR * stride + at, errors)
        x = load(design, lane * stride + at)
        slope += x * errors
        curvature += x * x
    return slope, curvature


@inline
def _squared_error(design: Floats, n_slots: int, lane: int, change: Vector) -> float:
    """The sum of the squared errors after a lane's change."""
    stride = design.shape[1]
    squares = splat(0)
    for at in range(0, n_slots, LANES):
        errors = load(design, ERROR * stride + at) - change * load(design, lane * stride + at)
        squares += errors * errors
    return float(total(squares))
