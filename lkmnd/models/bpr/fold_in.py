"""Fitting a user's factors to a history, by Newton's method on the loss of ``bpr``."""

import numpy as np

from lkmnd.data.matrix import Lists
from lkmnd.kernels import Codes, Floats, inline, kernel
from lkmnd.kernels.simd import LANES, load, store
from lkmnd.models.bpr.kernels import BIAS, FACTORS, chances_of_error
from lkmnd.models.scoring.factors import dot
from lkmnd.models.scoring.least_squares import Problem, longest_list, new_problem, solve

_NEGATIVES_PER_POSITIVE = 8
_MOST_NEGATIVES = 4096
_STEPS = 5
_LAST_STEP = 3e-3
"""After a step this small, the next would be about its square."""
_DAMPING = 1.0
"""The penalty on the squared distance from the average user's factors."""


@kernel
def fit_users(
    liked: Lists,
    strengths: Floats,
    items: Floats,
    n_factors: int,
    regularization: float,
    least_negatives: int,
    users: Floats,
) -> None:
    """
    Move each row of ``users`` from the average user's to the optimum for its list of ``liked``.

    The negatives are spaced evenly over the catalogue, so the result needs no seed. A row stays as
    it is if its list is empty, or has every item.
    """
    width = items.shape[1]
    most_pairs = max(longest_list(liked.starts), _MOST_NEGATIVES)
    problem = new_problem(most_pairs + LANES, FACTORS + n_factors)
    shares = np.empty(most_pairs, np.float32)
    negatives = np.empty(_MOST_NEGATIVES, np.int32)
    for user in range(len(users)):
        own = slice(liked.starts[user], liked.starts[user + 1])
        positives = liked.items[own]
        own_strengths = strengths[own]
        wanted = max(_NEGATIVES_PER_POSITIVE * len(positives), least_negatives)
        n_negatives = _space_out(positives, len(items) - 1, negatives[:wanted])
        if len(positives) == 0 or n_negatives == 0:
            continue

        # Pair positives with negatives, going round the shorter list.
        n_pairs = max(len(positives), n_negatives)
        positive = negative = 0
        for pair in range(n_pairs):
            for lane in range(0, width, LANES):
                good = load(items, positives[positive] * width + lane)
                bad = load(items, negatives[negative] * width + lane)
                store(problem.design, pair * width + lane, good - bad)
            shares[pair] = own_strengths[positive] * len(positives) / n_pairs
            positive = positive + 1 if positive + 1 < len(positives) else 0
            negative = negative + 1 if negative + 1 < n_negatives else 0

        _newton(problem, shares[:n_pairs], regularization * float(own_strengths.sum()), users[user])


@inline
def _space_out(positives: Codes, n_items: int, out: Codes) -> int:
    """Write evenly spaced items to ``out``, but for the ascending ``positives``; count them."""
    spacing = (n_items - 1) / (len(out) - 1)
    count = 0
    at = 0
    for n in range(len(out)):
        item = int(n * spacing) if n + 1 < len(out) else n_items - 1
        while at < len(positives) and positives[at] < item:
            at += 1
        if at == len(positives) or positives[at] != item:
            out[count] = item
            count += 1
    return count


@kernel
def _newton(problem: Problem, shares: Floats, penalty: float, row: Floats) -> None:
    """
    Maximise ``Σ share * ln σ(row . gap) - penalty * |row|² / 2``, near where ``row`` starts.

    The gaps between two items' rows are the problem's design. Mutates ``row``.
    """
    width = len(row)
    average = row.copy()
    weights = problem.weights
    pulls = problem.pulls
    step = problem.solution
    problem.penalties[:] = penalty + _DAMPING
    problem.penalties[BIAS] = np.inf
    for _ in range(_STEPS):
        # The slope and the curvature of each pair's term.
        for pair in range(len(shares)):
            pulls[pair] = dot(row, 0, problem.design, pair * width, width)
        for pair in range(0, len(shares), LANES):  # the problem has room for a whole last vector
            store(pulls, pair, chances_of_error(load(pulls, pair)))
        for pair in range(len(shares)):
            error = pulls[pair]
            pulls[pair] = shares[pair] * error
            weights[pair] = shares[pair] * error * (np.float32(1) - error)

        # The slope of the penalties, and then the step.
        for lane in range(len(step)):
            step[lane] = _DAMPING * (average[lane] - row[lane]) - penalty * row[lane]
        solve(problem, len(shares))
        largest = 0.0
        for lane in range(len(step)):
            row[lane] += step[lane]
            largest = max(largest, abs(step[lane]))
        if largest < _LAST_STEP:
            break
