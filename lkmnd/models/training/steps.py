"""
A step of stochastic gradient descent on a vector whose lanes each have settings of their own.

So biases, factors and constants move in the same few instructions. A constant has the rate 0.
"""

from typing import NamedTuple, cast

import numpy as np

from lkmnd.kernels import Floats, inline
from lkmnd.kernels.simd import LANES, Vector, larger, load, peek, prefetch, splat

AHEAD = 64
"""How many records ahead rows are fetched from memory."""
NARROW = cast(int, np.intp(LANES))
"""
The usual width of a row: one vector. Given this constant, the compiler drops the loops over a row.

For a plain ``int``, numba would compile the loop over records a second time.
"""

# The rows of a table of settings.
_RATE = 0
_REGULARIZATION = 1
_DAMPING = 2


class Term(NamedTuple):
    """How the numbers in a lane are learned."""

    rate: float = 1
    """As a multiple of the learning rate."""
    regularization: float = 0
    """The penalty that is paid for each rating."""
    damping: float = 0
    """The penalty that is paid once."""


CONSTANT = Term(rate=0)


def lane_settings(first: Term, second: Term, others: Term = CONSTANT) -> Floats:
    """The table of settings for rows with these terms in their lanes."""
    terms = [first, second] + [others] * (LANES - 2)
    return np.ascontiguousarray(np.transpose(terms), np.float32)


class Step(NamedTuple):
    """The settings of each lane of a vector, times the learning rate."""

    rates: Vector
    regularization: Vector
    damping: Vector


@inline
def first_step(settings: Floats, rate: np.float32) -> Step:
    """The step for the first vector of a row."""
    rates = splat(rate) * load(settings, _RATE * LANES)
    return Step(
        rates=rates,
        regularization=rates * load(settings, _REGULARIZATION * LANES),
        damping=rates * load(settings, _DAMPING * LANES),
    )


@inline
def further_step(settings: Floats, rate: np.float32) -> Step:
    """The step for a row's further vectors, whose lanes are all like the last of the first."""
    last = LANES - 1
    rates = splat(rate * peek(settings, _RATE * LANES + last))
    return Step(
        rates=rates,
        regularization=rates * splat(peek(settings, _REGULARIZATION * LANES + last)),
        damping=rates * splat(peek(settings, _DAMPING * LANES + last)),
    )


@inline
def stepped(
    step: Step, old: Vector, slope: Vector, error: Vector, share: np.float32, weight: np.float32
) -> Vector:
    """
    ``old + rate * (error * slope - penalty * old)``, for one of ``1 / share`` ratings.

    The penalty is ``regularization * weight + damping * share``. It stops at 0, however large.
    """
    kept = splat(1) - step.regularization * splat(weight) - step.damping * splat(share)
    return larger(kept, splat(0)) * old + error * (step.rates * slope)


@inline
def prefetch_row(rows: Floats, row: int, width: int) -> None:
    """Ask for all of a padded row."""
    for lane in range(0, width, LANES):
        prefetch(rows, row * width + lane)
