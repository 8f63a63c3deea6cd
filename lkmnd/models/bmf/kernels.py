"""
The arithmetic of ``bmf``.

A user's row is ``[bias, 1, factors, padding]`` and an item's is ``[1, bias, factors, padding]``,
so the dot product of the two is the whole prediction.
"""

from typing import NamedTuple

import numpy as np

from lkmnd.data.matrix import Lists
from lkmnd.kernels import Codes, Floats, inline, kernel
from lkmnd.kernels.simd import LANES, Vector, load, peek, prefetch, splat, store, with_lane
from lkmnd.models.scoring.factors import dot
from lkmnd.models.scoring.least_squares import longest_list, new_problem, solve

# The lanes of a row.
USER_BIAS = 0
ITEM_BIAS = 1
FACTORS = 2

MAX_ERROR = np.float32(5.0)
"""Larger errors, in standard deviations, are cut to this, so an outlier cannot derail a step."""
AHEAD = 8
"""How many records ahead rows are fetched from memory."""
_RECORD = 3
"""A record is the user, the item and the bits of the standardised rating."""


class Penalties(NamedTuple):
    """The settings of the same names."""

    regularization: np.float32
    factor_damping: np.float32
    damping: np.float32


@inline
def _shrinkage(
    rate: np.float32, penalties: Penalties, share: np.float32
) -> tuple[np.float32, np.float32]:
    """What a step leaves of the factors and of the bias, for one of ``1 / share`` ratings."""
    factors = np.float32(1) - rate * (penalties.regularization + penalties.factor_damping * share)
    bias = np.float32(1) - rate * penalties.damping * share
    return max(factors, np.float32(0)), max(bias, np.float32(0))


@inline
def _stepped(
    own: Vector, other: Vector, gain: Vector, factors: np.float32, bias: np.float32, bias_lane: int
) -> Vector:
    """The first vector of a row after a step, with its constant lane still 1."""
    kept = with_lane(splat(factors), bias_lane, bias)
    return with_lane(kept * own + gain * other, 1 - bias_lane, 1)


@kernel
def descend(
    records: Codes,
    users: Floats,
    items: Floats,
    user_shares: Floats,
    item_shares: Floats,
    rate: np.float32,
    penalties: Penalties,
) -> float:
    """
    One step for each record, in order.

    With ``e`` the error, ``p += rate * (e * q - penalty * p)`` and the same for ``q``. The shares
    are one over the number of ratings. Mutates ``users`` and ``items``, and returns the sum of the
    squared errors.
    """
    width = users.shape[1]
    ratings = records.view(np.float32)
    last = len(records) - 1
    squares = 0.0
    for n in range(len(records)):
        # Ask for the rows of a later record, and find those of this one.
        later = _RECORD * min(n + AHEAD, last)
        prefetch(users, peek(records, later) * width)
        prefetch(items, peek(records, later + 1) * width)
        user = peek(records, _RECORD * n)
        item = peek(records, _RECORD * n + 1)
        user_at = user * width
        item_at = item * width

        # Measure the error, and size the step.
        error = peek(ratings, _RECORD * n + 2) - dot(users, user_at, items, item_at, width)
        squares += error * error
        gain = splat(rate * min(max(error, -MAX_ERROR), MAX_ERROR))
        keep_p, keep_user_bias = _shrinkage(rate, penalties, peek(user_shares, user))
        keep_q, keep_item_bias = _shrinkage(rate, penalties, peek(item_shares, item))

        # Move the first vectors, which have the biases, and then any further factors.
        p = load(users, user_at)
        q = load(items, item_at)
        store(users, user_at, _stepped(p, q, gain, keep_p, keep_user_bias, USER_BIAS))
        store(items, item_at, _stepped(q, p, gain, keep_q, keep_item_bias, ITEM_BIAS))
        for lane in range(LANES, width, LANES):
            p = load(users, user_at + lane)
            q = load(items, item_at + lane)
            store(users, user_at + lane, splat(keep_p) * p + gain * q)
            store(items, item_at + lane, splat(keep_q) * q + gain * p)
    return squares


@kernel
def fit_users(
    histories: Lists,
    ratings: Floats,
    items: Floats,
    n_factors: int,
    penalties: Penalties,
    users: Floats,
) -> None:
    """
    Set the bias and factors of ``users[n]`` to the ridge regression of history ``n``'s ratings.

    The items' rows are the design, and the penalties are those of training. The row of an empty
    history stays as it is.
    """
    width = items.shape[1]
    problem = new_problem(longest_list(histories.starts), FACTORS + n_factors)
    for user in range(len(users)):
        first = histories.starts[user]
        count = histories.starts[user + 1] - first
        if count == 0:
            continue

        for n in range(count):
            item = histories.items[first + n]
            for lane in range(0, width, LANES):
                store(problem.design, n * width + lane, load(items, item * width + lane))
            problem.pulls[n] = ratings[first + n] - users[user, ITEM_BIAS] * items[item, ITEM_BIAS]
        problem.penalties[:] = penalties.factor_damping + penalties.regularization * count
        problem.penalties[USER_BIAS] = penalties.damping
        problem.penalties[ITEM_BIAS] = np.inf
        problem.solution[:] = 0
        solve(problem, count)

        users[user, USER_BIAS] = problem.solution[USER_BIAS]
        for lane in range(FACTORS, FACTORS + n_factors):
            users[user, lane] = problem.solution[lane]
