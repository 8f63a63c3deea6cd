"""
The arithmetic of ``bmf``.

A user's row is ``[bias, 1, factors, padding]`` and an item's is ``[1, bias, factors, padding]``,
so the dot product of the two is the whole prediction.
"""

from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Codes, Floats, inline, kernel
from lkmnd.kernels.simd import LANES, Vector, load, peek, prefetch, splat, store, with_lane
from lkmnd.models.scoring.factors import dot

USER_BIAS, ITEM_BIAS, FACTORS = 0, 1, 2
MAX_ERROR = np.float32(5.0)
"""Larger errors, in standard deviations, are cut to this, so an outlier cannot derail a step."""
AHEAD = 8
"""How many records ahead rows are fetched from memory."""


class Step(NamedTuple):
    """The settings of one epoch's steps."""

    rate: np.float32
    regularization: np.float32
    factor_damping: np.float32
    damping: np.float32


@inline
def shrinkage(step: Step, share: np.float32) -> tuple[np.float32, np.float32]:
    """What a step leaves of the factors and of the bias, for one of ``1 / share`` ratings."""
    one, zero = np.float32(1), np.float32(0)
    factors = one - step.rate * (step.regularization + step.factor_damping * share)
    return max(factors, zero), max(one - step.rate * step.damping * share, zero)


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
    step: Step,
) -> float:
    """
    One step for each (user, item, standardised rating) record, in order.

    With ``e`` the error, ``p += rate * (e * q - penalty * p)`` and the same for ``q``. The shares
    are one over the number of ratings. Mutates ``users`` and ``items``, and returns the sum of the
    squared errors.
    """
    width, ratings, squares = users.shape[1], records.view(np.float32), 0.0
    last = len(records) - 1
    for n in range(len(records)):
        later = 3 * min(n + AHEAD, last)
        prefetch(users, peek(records, later) * width)
        prefetch(items, peek(records, later + 1) * width)
        user, item = peek(records, 3 * n), peek(records, 3 * n + 1)
        u, i = user * width, item * width

        error = peek(ratings, 3 * n + 2) - dot(users, u, items, i, width)
        squares += error * error
        gain = splat(step.rate * min(max(error, -MAX_ERROR), MAX_ERROR))
        keep_p, keep_bu = shrinkage(step, peek(user_shares, user))
        keep_q, keep_bi = shrinkage(step, peek(item_shares, item))

        p, q = load(users, u), load(items, i)
        store(users, u, _stepped(p, q, gain, keep_p, keep_bu, USER_BIAS))
        store(items, i, _stepped(q, p, gain, keep_q, keep_bi, ITEM_BIAS))
        for lane in range(LANES, width, LANES):
            p, q = load(users, u + lane), load(items, i + lane)
            store(users, u + lane, splat(keep_p) * p + gain * q)
            store(items, i + lane, splat(keep_q) * q + gain * p)
    return squares
