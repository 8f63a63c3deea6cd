"""
The arithmetic of ``bmf``.

A user's row is ``[bias, 1, factors, padding]`` and an item's is ``[1, bias, factors, padding]``,
so the dot product of the two is the whole prediction.
"""

from typing import NamedTuple

import numpy as np

from lkmnd.data.matrix import Lists
from lkmnd.kernels import Codes, Floats, inline, kernel
from lkmnd.kernels.simd import LANES, load, peek, prefetch, splat, store
from lkmnd.models.scoring.factors import dot
from lkmnd.models.scoring.least_squares import longest_list, new_problem, solve
from lkmnd.models.training.steps import (
    AHEAD,
    NARROW,
    first_step,
    further_step,
    prefetch_row,
    stepped,
)

# The lanes of a row.
USER_BIAS = 0
ITEM_BIAS = 1
FACTORS = 2

_MAX_ERROR = np.float32(5.0)
"""Larger errors, in standard deviations, are cut to this, so an outlier cannot derail a step."""
_RECORD = 3
"""A record is the user, the item and the bits of the standardised rating."""


class Penalties(NamedTuple):
    """The settings of the same names."""

    regularization: np.float32
    factor_damping: np.float32
    damping: np.float32


class Side(NamedTuple):
    """The users or the items, as they are learned."""

    rows: Floats
    settings: Floats
    """Those of each lane."""
    shares: Floats
    """For each row, one over its number of ratings."""


@inline
def prefetch_member(side: Side, member: int, width: int) -> None:
    """Ask for all that a step reads of a user or an item."""
    prefetch_row(side.rows, member, width)
    prefetch(side.shares, member)


@inline
def clipped(error: np.float32) -> np.float32:
    """The part of an error that a step acts on."""
    return min(max(error, -_MAX_ERROR), _MAX_ERROR)


@kernel
def descend(records: Codes, users: Side, items: Side, rate: np.float32) -> float:
    """
    One step for each record, in order.

    With ``e`` the error, ``p += rate * (e * q - penalty * p)`` and the same for ``q``. Mutates the
    rows of ``users`` and ``items``, and returns the sum of the squared errors.
    """
    width = users.rows.shape[1]
    ratings = records.view(np.float32)
    if width == NARROW:
        return _descend(records, ratings, users, items, rate, NARROW)
    return _descend(records, ratings, users, items, rate, width)


@inline
def _descend(
    records: Codes, ratings: Floats, users: Side, items: Side, rate: np.float32, width: int
) -> float:
    user_step = first_step(users.settings, rate)
    item_step = first_step(items.settings, rate)
    factor_step = further_step(users.settings, rate)
    weight = np.float32(1)
    last = len(records) - 1
    squares = 0.0
    for n in range(len(records)):
        # Ask for the rows of a later record, and find those of this one.
        later = _RECORD * min(n + AHEAD, last)
        prefetch_member(users, peek(records, later), width)
        prefetch_member(items, peek(records, later + 1), width)
        user = peek(records, _RECORD * n)
        item = peek(records, _RECORD * n + 1)
        user_at = user * width
        item_at = item * width
        user_share = peek(users.shares, user)
        item_share = peek(items.shares, item)

        # Measure the error.
        error = peek(ratings, _RECORD * n + 2) - dot(
            users.rows, user_at, items.rows, item_at, width
        )
        squares += error * error
        errors = splat(clipped(error))

        # Move both rows. Their first vectors have the biases.
        for lane in range(0, width, LANES):
            p = load(users.rows, user_at + lane)
            q = load(items.rows, item_at + lane)
            step = factor_step if lane else user_step
            store(users.rows, user_at + lane, stepped(step, p, q, errors, user_share, weight))
            step = factor_step if lane else item_step
            store(items.rows, item_at + lane, stepped(step, q, p, errors, item_share, weight))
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
