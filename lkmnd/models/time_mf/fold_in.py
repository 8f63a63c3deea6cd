"""
Fitting a user's terms to a history, with the items' terms fixed.

It is one ridge regression. Its unknowns are the lanes of the user's row, then the drift of the
bias, then any drift of the factors. Each day's bias and scale touch that day's ratings alone, so
they are eliminated first, and recovered afterwards.
"""

from typing import NamedTuple

import numpy as np

from lkmnd.data.matrix import Lists
from lkmnd.kernels import Codes, Floats, inline, kernel
from lkmnd.kernels.simd import LANES, load, splat, store
from lkmnd.models.bmf.kernels import FACTORS, ITEM_BIAS, USER_BIAS
from lkmnd.models.scoring.factors import dot
from lkmnd.models.scoring.least_squares import Problem, longest_list, new_problem, solve
from lkmnd.models.time_mf.config import TimeAwareMFConfig
from lkmnd.models.time_mf.timelines import Timeline


class UserTerms(NamedTuple):
    """All that the model holds of some users."""

    rows: Floats
    drift_rows: Floats
    mean_days: Floats
    days: Timeline


class Observations(NamedTuple):
    """The ratings of some histories."""

    histories: Lists
    residuals: Floats
    """Each standardised rating less its item's bias at the time."""
    item_biases: Floats
    """The part of that bias from which scales may learn."""
    day_rows: Codes
    """Each rating's row in the users' timeline, by which the next two are indexed."""
    deviations: Floats
    weights: Floats


class Dampings(NamedTuple):
    """The penalty on each term; infinite if it is switched off."""

    n_factors: int
    regularization: float
    factors: float
    bias: float
    scale: float
    drift: float
    factor_drift: float
    day_bias: float
    day_scale: float

    @classmethod
    def of(cls, config: TimeAwareMFConfig) -> "Dampings":
        """Those that training used."""
        scale = config.scaling_damping if config.user_scaling else np.inf
        return cls(
            n_factors=config.embedding_size,
            regularization=config.regularization,
            factors=config.factor_damping,
            bias=config.damping,
            scale=scale,
            drift=config.drift_damping if config.user_drift else np.inf,
            factor_drift=config.drift_damping if config.factor_drift else np.inf,
            day_bias=config.day_damping if config.user_day_bias else np.inf,
            day_scale=scale if config.user_day_bias else np.inf,
        )


@kernel
def fit_users(seen: Observations, items: Floats, dampings: Dampings, users: UserTerms) -> None:
    """Set the rows, drifts and days of each of ``users`` whose history is not empty."""
    starts = seen.histories.starts
    drift = FACTORS + dampings.n_factors
    n_drifting = dampings.n_factors if dampings.factor_drift < np.inf else 0
    room = longest_list(starts) + 2 * longest_list(users.days.starts)
    problem = new_problem(room, drift + 1 + n_drifting)
    width = problem.design.shape[1]
    solution = np.zeros(width, np.float32)
    for user in range(len(users.rows)):
        n_ratings = starts[user + 1] - starts[user]
        if n_ratings == 0:
            continue
        first_day = users.days.starts[user]
        n_days = users.days.starts[user + 1] - first_day
        n_rows = n_ratings + 2 * n_days
        problem.design[:n_rows] = 0
        problem.pulls[:n_rows] = 0

        # A row for each rating. After them come two for each day, which add up its ratings' rows.
        total_weight = 0.0
        for n in range(n_ratings):
            rating = starts[user] + n
            day = seen.day_rows[rating]
            item = seen.histories.items[rating]
            for lane in range(0, items.shape[1], LANES):
                store(problem.design, n * width + lane, load(items, item * items.shape[1] + lane))
            problem.design[n, ITEM_BIAS] = seen.item_biases[rating]
            problem.design[n, drift] = seen.deviations[day]
            for k in range(n_drifting):
                problem.design[n, drift + 1 + k] = seen.deviations[day] * items[item, FACTORS + k]
            weight = seen.weights[day]
            total_weight += weight
            problem.weights[n] = weight
            problem.pulls[n] = weight * seen.residuals[rating]
            day_row = n_ratings + 2 * (day - first_day)
            _add_row(problem, day_row, n, weight, np.float32(1))
            item_bias = seen.item_biases[rating]
            _add_row(problem, day_row + 1, n, weight * item_bias, item_bias)

        for day_row in range(n_ratings, n_rows, 2):
            _eliminate_day(problem, day_row, dampings)
        of_ratings = dampings.regularization * total_weight
        problem.penalties[USER_BIAS] = dampings.bias
        problem.penalties[ITEM_BIAS] = dampings.scale
        problem.penalties[FACTORS:drift] = dampings.factors + of_ratings
        problem.penalties[drift] = dampings.drift
        problem.penalties[drift + 1 :] = dampings.factor_drift + of_ratings
        problem.solution[:] = 0
        solve(problem, n_rows)

        # Hand out the solution. The scale was fitted as its distance from 1.
        for lane in range(len(problem.solution)):
            solution[lane] = problem.solution[lane]
        for lane in range(drift):
            users.rows[user, lane] = solution[lane]
        users.rows[user, ITEM_BIAS] += 1
        users.drift_rows[user, USER_BIAS] = solution[drift]
        for k in range(n_drifting):
            users.drift_rows[user, FACTORS + k] = solution[drift + 1 + k]
        for day in range(n_days):
            day_bias, day_scale = _recover_day(problem, n_ratings + 2 * day, solution)
            users.days.rows[first_day + day, 0] = day_bias
            users.days.rows[first_day + day, 1] = day_scale


@inline
def _add_row(
    problem: Problem, row: int, other: int, row_factor: np.float32, pull_factor: np.float32
) -> None:
    """Add a multiple of another row of the design to a row, and one of its pull to the pull."""
    design = problem.design
    width = design.shape[1]
    for lane in range(0, width, LANES):
        added = splat(row_factor) * load(design, other * width + lane)
        store(design, row * width + lane, load(design, row * width + lane) + added)
    problem.pulls[row] += pull_factor * problem.pulls[other]


@inline
def _eliminate_day(problem: Problem, bias_row: int, dampings: Dampings) -> None:
    """
    Turn the equations of a day's bias and scale into rows whose weights are negative.

    Those take from the other equations what the two terms explain: the Schur complement.
    """
    scale_row = bias_row + 1
    bias_weight = _inverse(problem.design[bias_row, USER_BIAS] + dampings.day_bias)
    overlap = problem.design[bias_row, ITEM_BIAS] * bias_weight
    _add_row(problem, scale_row, bias_row, -overlap, -overlap)
    scale_weight = _inverse(problem.design[scale_row, ITEM_BIAS] + dampings.day_scale)
    problem.weights[bias_row] = -bias_weight
    problem.pulls[bias_row] *= -bias_weight
    problem.weights[scale_row] = -scale_weight
    problem.pulls[scale_row] *= -scale_weight


@inline
def _recover_day(problem: Problem, bias_row: int, solution: Floats) -> tuple[float, float]:
    """A day's bias and scale, from its two eliminated rows and the other unknowns."""
    width = len(solution)
    scale_row = bias_row + 1
    explained = dot(solution, 0, problem.design, scale_row * width, width)
    scale = problem.weights[scale_row] * explained - problem.pulls[scale_row]
    explained = dot(solution, 0, problem.design, bias_row * width, width)
    explained += scale * problem.design[bias_row, ITEM_BIAS]
    bias = problem.weights[bias_row] * explained - problem.pulls[bias_row]
    return bias, scale


@inline
def _inverse(pivot: float) -> np.float32:
    """``1 / pivot``, or 0 if nothing but rounding determines the term."""
    return np.float32(1 / pivot if pivot > 1e-4 else 0)
