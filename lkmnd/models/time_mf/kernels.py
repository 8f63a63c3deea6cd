"""
The arithmetic of training ``time-mf``.

Rows are laid out as in ``bmf``, but the user's constant 1 becomes their scale of the item's bias.
At one time a user's row is ``row + deviation * drift + [day bias, day scale, 0...]``, an item's is
``row + [0, bin bias, 0...]``, and the prediction is still the dot product of the two.
"""

from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Codes, Floats, inline, kernel
from lkmnd.kernels.simd import (
    LANES,
    Vector,
    larger,
    load,
    peek,
    prefetch,
    splat,
    store,
    total,
    with_lane,
)
from lkmnd.models.bmf.kernels import AHEAD, ITEM_BIAS, MAX_ERROR, USER_BIAS

# The columns of a (user, day) row. An (item, bin) row has the first two.
EFFECT = 0
SHARE = 1
SCALE = 2
DEVIATION = 3
WEIGHT = 4
DAY_WIDTH = 5
BIN_WIDTH = 2

# The rows of a table of each lane's settings. A lane that is switched off has the rate 0.
RATE = 0
REGULARIZATION = 1
DAMPING = 2

RECORD = 5
"""A record is the user, the item, the bits of the standardised rating, a day row and a bin row."""
SETTLED = np.float32(10)
"""
Scales learn only from items with more ratings than this.

A rare item's bias echoes the user's own rating, which would inflate the scale.
"""


class Side(NamedTuple):
    """Rows that are learned, and the settings of their lanes."""

    rows: Floats
    lanes: Floats


class Scalars(NamedTuple):
    """The rate and the damping of each term that is a single number."""

    day_rate: np.float32
    day_damping: np.float32
    scale_rate: np.float32
    scale_damping: np.float32
    bin_rate: np.float32
    bin_damping: np.float32


@inline
def _stepped(
    side: Side, lane: int, old: Vector, slope: Vector, rate: Vector, weight: Vector, share: Vector
) -> Vector:
    """One vector of a row after a step up ``slope`` and towards 0."""
    width = side.lanes.shape[1]
    rates = rate * load(side.lanes, RATE * width + lane)
    penalties = load(side.lanes, REGULARIZATION * width + lane) * weight
    penalties += load(side.lanes, DAMPING * width + lane) * share
    return larger(splat(1) - rates * penalties, splat(0)) * old + rates * slope


@inline
def _nudged(
    old: np.float32, slope: np.float32, rate: np.float32, penalty: np.float32
) -> np.float32:
    """A single term after a step up ``slope`` and towards 0."""
    return max(np.float32(1) - rate * penalty, np.float32(0)) * old + rate * slope


@kernel
def descend(
    records: Codes,
    users: Side,
    drifts: Side,
    items: Side,
    user_shares: Floats,
    item_shares: Floats,
    days: Floats,
    bins: Floats,
    scalars: Scalars,
    rate: np.float32,
) -> float:
    """
    One step for each record, in order.

    Every term moves by ``rate * (weight * error * its derivative - penalty * term)``. Mutates the
    three sides, ``days`` and ``bins``, and returns the weighted sum of the squared errors.
    """
    width = users.rows.shape[1]
    ratings = records.view(np.float32)
    last = len(records) - 1
    rates = splat(rate)
    unscaled = with_lane(splat(0), ITEM_BIAS, 1)
    squares = 0.0
    for n in range(len(records)):
        # Ask for the rows of a later record, and find those of this one.
        later = RECORD * min(n + AHEAD, last)
        prefetch(users.rows, peek(records, later) * width)
        prefetch(drifts.rows, peek(records, later) * width)
        prefetch(items.rows, peek(records, later + 1) * width)
        prefetch(days, peek(records, later + 3) * DAY_WIDTH)
        prefetch(days, peek(records, later + 3) * DAY_WIDTH + WEIGHT)
        prefetch(bins, peek(records, later + 4) * BIN_WIDTH)
        user = peek(records, RECORD * n)
        item = peek(records, RECORD * n + 1)
        day = np.uintp(peek(records, RECORD * n + 3))
        item_bin = np.uintp(peek(records, RECORD * n + 4))
        user_at = user * width
        item_at = item * width

        # Measure the error of the two rows as they are on the rating's day.
        deviation = splat(days[day, DEVIATION])
        of_day = with_lane(splat(0), USER_BIAS, days[day, EFFECT])
        of_day = with_lane(of_day, ITEM_BIAS, days[day, SCALE])
        of_bin = with_lane(splat(0), ITEM_BIAS, bins[item_bin, EFFECT])
        p = load(users.rows, user_at) + deviation * load(drifts.rows, user_at) + of_day
        q = load(items.rows, item_at) + of_bin
        products = p * q
        for lane in range(LANES, width, LANES):
            rest = load(users.rows, user_at + lane) + deviation * load(drifts.rows, user_at + lane)
            products += rest * load(items.rows, item_at + lane)
        error = peek(ratings, RECORD * n + 2) - total(products)
        squares += days[day, WEIGHT] * error * error
        gain = days[day, WEIGHT] * min(max(error, -MAX_ERROR), MAX_ERROR)

        # Move the terms of the day and of the bin.
        user_scale = peek(users.rows, user_at + ITEM_BIAS) + days[day, SCALE]
        item_bias = peek(items.rows, item_at + ITEM_BIAS) + bins[item_bin, EFFECT]
        item_bias *= max(np.float32(1) - SETTLED * peek(item_shares, item), np.float32(0))
        days[day, EFFECT] = _nudged(
            days[day, EFFECT],
            slope=gain,
            rate=rate * scalars.day_rate,
            penalty=scalars.day_damping * days[day, SHARE],
        )
        days[day, SCALE] = _nudged(
            days[day, SCALE],
            slope=gain * item_bias,
            rate=rate * scalars.scale_rate,
            penalty=scalars.scale_damping * days[day, SHARE],
        )
        bins[item_bin, EFFECT] = _nudged(
            bins[item_bin, EFFECT],
            slope=gain * user_scale,
            rate=rate * scalars.bin_rate,
            penalty=scalars.bin_damping * bins[item_bin, SHARE],
        )

        # Move the three rows. The user's scale shrinks towards 1, and all else towards 0.
        q = with_lane(q, ITEM_BIAS, item_bias)
        prior = unscaled
        gains = splat(gain)
        weight = splat(days[day, WEIGHT])
        user_share = splat(peek(user_shares, user))
        item_share = splat(peek(item_shares, item))
        for lane in range(0, width, LANES):
            own = load(users.rows, user_at + lane)
            drift = load(drifts.rows, user_at + lane)
            other = load(items.rows, item_at + lane)
            if lane:
                p = own + deviation * drift
                q = other
                prior = splat(0)
            own = prior + _stepped(users, lane, own - prior, gains * q, rates, weight, user_share)
            store(users.rows, user_at + lane, own)
            drift = _stepped(drifts, lane, drift, gains * q * deviation, rates, weight, user_share)
            store(drifts.rows, user_at + lane, drift)
            other = _stepped(items, lane, other, gains * p, rates, weight, item_share)
            store(items.rows, item_at + lane, other)
    return squares
