"""The small least-squares problem at the heart of folding a history into a row of factors."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Floats, Longs, inline, kernel
from lkmnd.kernels.simd import LANES, load, peek, splat, store

_SINGULAR = 1e-6
"""An unknown is left at 0 if the earlier ones explain all but this share of its column."""


class Problem(NamedTuple):
    """
    Room for the equations ``(Σ weight * x xᵀ + diag(penalties)) solution = Σ pull * x + prior``.

    ``x`` is a row of ``design``. For a ridge regression, ``pull`` is the weight times the target.
    An infinite penalty keeps an unknown at 0. One problem serves a kernel for all its histories.
    """

    design: Floats
    weights: Floats
    pulls: Floats
    penalties: NDArray[np.float64]
    solution: NDArray[np.float64]
    """Holds ``prior`` until the equations are solved."""
    sums: Floats
    cholesky: NDArray[np.float64]


@inline
def longest_list(starts: Longs) -> int:
    """The most rows that any of some lists has."""
    longest = 0
    for n in range(len(starts) - 1):
        longest = max(longest, starts[n + 1] - starts[n])
    return longest


@kernel
def new_problem(n_rows: int, n_unknowns: int) -> Problem:
    """Room for up to ``n_rows`` rows, which are padded to whole vectors."""
    width = (n_unknowns + LANES - 1) // LANES * LANES
    return Problem(
        np.zeros((n_rows, width), np.float32),
        np.ones(n_rows, np.float32),
        np.zeros(n_rows, np.float32),
        np.zeros(n_unknowns),
        np.zeros(n_unknowns),
        np.zeros((width + 1, width), np.float32),
        np.zeros((n_unknowns, n_unknowns)),
    )


@kernel
def solve(problem: Problem, n_rows: int) -> None:
    """Set ``problem.solution`` from its first ``n_rows`` rows, by Cholesky's method."""
    _add_up(problem, n_rows)
    sums = problem.sums
    lower = problem.cholesky
    solution = problem.solution
    size = len(solution)

    # Factor the left side as lower @ lower.T, and substitute forwards along the way.
    for row in range(size):
        for column in range(row):
            entry = np.float64(sums[row, column])
            for k in range(column):
                entry -= lower[row, k] * lower[column, k]
            lower[row, column] = entry / lower[column, column]
        diagonal = sums[row, row] + problem.penalties[row]
        pivot = diagonal
        right = solution[row] + sums[-1, row]
        for k in range(row):
            pivot -= lower[row, k] * lower[row, k]
            right -= lower[row, k] * solution[k]
        lower[row, row] = np.sqrt(pivot) if pivot > _SINGULAR * abs(diagonal) else np.inf
        solution[row] = right / lower[row, row]

    # Substitute backwards.
    for row in range(size - 1, -1, -1):
        for k in range(row + 1, size):
            solution[row] -= lower[k, row] * solution[k]
        solution[row] /= lower[row, row]


@inline
def _add_up(problem: Problem, n_rows: int) -> None:
    """Set ``sums`` to the lower triangle of ``Σ weight * x xᵀ``, and last to ``Σ pull * x``."""
    design = problem.design
    sums = problem.sums
    width = design.shape[1]
    for lane in range(0, width, LANES):
        pulled = splat(0)
        for n in range(n_rows):
            pulled += splat(peek(problem.pulls, n)) * load(design, n * width + lane)
        store(sums, width * width + lane, pulled)

        # Four rows of sums at a time, so that no addition waits for the one before it.
        for row in range(lane, len(problem.solution), 4):
            first = second = third = fourth = splat(0)
            for n in range(n_rows):
                at = n * width
                weighted = splat(peek(problem.weights, n)) * load(design, at + lane)
                first += splat(peek(design, at + row)) * weighted
                second += splat(peek(design, at + row + 1)) * weighted
                third += splat(peek(design, at + row + 2)) * weighted
                fourth += splat(peek(design, at + row + 3)) * weighted
            store(sums, row * width + lane, first)
            store(sums, (row + 1) * width + lane, second)
            store(sums, (row + 2) * width + lane, third)
            store(sums, (row + 3) * width + lane, fourth)
