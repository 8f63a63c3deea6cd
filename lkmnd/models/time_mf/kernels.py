"""
The arithmetic of ``time-mf``.

Rows are laid out as in ``bmf``, but the user's constant 1 becomes their scale of the item's bias.
At one time a user's row is ``row + deviation * drift + [day bias, day scale, 0...]``, an item's is
``row + [0, bin bias, 0...]``, and the prediction is still the dot product of the two.
"""

from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, inline, kernel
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
EFFECT, SHARE, SCALE, DEVIATION, WEIGHT = range(5)
DAY_WIDTH, BIN_WIDTH, RECORD = 5, 2, 5
# The rows of a table of each lane's settings. A lane that is switched off has the rate 0.
RATE, REGULARIZATION, DAMPING = range(3)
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


class Timeline(NamedTuple):
    """Entity ``e`` was seen in the ``periods[starts[e] : starts[e + 1]]``, which have ``rows``."""

    starts: Longs
    periods: Codes
    rows: Floats


class Clock(NamedTuple):
    """Days count from the first day of the first bin."""

    bin_days: int
    beta: float
    drift_unit: float
    """The root mean square of the training rows' ``d ** beta``."""
    fade_days: float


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
    One step for each (user, item, standardised rating, day row, bin row) record, in order.

    Every term moves by ``rate * (weight * error * its derivative - penalty * term)``. Mutates the
    three sides, ``days`` and ``bins``, and returns the weighted sum of the squared errors.
    """
    width, ratings, squares = users.rows.shape[1], records.view(np.float32), 0.0
    last, rates, unscaled = len(records) - 1, splat(rate), with_lane(splat(0), ITEM_BIAS, 1)
    for n in range(len(records)):
        later = RECORD * min(n + AHEAD, last)
        prefetch(users.rows, peek(records, later) * width)
        prefetch(drifts.rows, peek(records, later) * width)
        prefetch(items.rows, peek(records, later + 1) * width)
        prefetch(days, peek(records, later + 3) * DAY_WIDTH)
        prefetch(days, peek(records, later + 3) * DAY_WIDTH + WEIGHT)
        prefetch(bins, peek(records, later + 4) * BIN_WIDTH)
        user, item = peek(records, RECORD * n), peek(records, RECORD * n + 1)
        day, bin_ = np.uintp(peek(records, RECORD * n + 3)), np.uintp(peek(records, RECORD * n + 4))
        u, i, deviation = user * width, item * width, splat(days[day, DEVIATION])
        of_day = with_lane(
            with_lane(splat(0), USER_BIAS, days[day, EFFECT]), ITEM_BIAS, days[day, SCALE]
        )
        of_bin = with_lane(splat(0), ITEM_BIAS, bins[bin_, EFFECT])

        p = load(users.rows, u) + deviation * load(drifts.rows, u) + of_day
        q = load(items.rows, i) + of_bin
        products = p * q
        for lane in range(LANES, width, LANES):
            rest = load(users.rows, u + lane) + deviation * load(drifts.rows, u + lane)
            products += rest * load(items.rows, i + lane)
        error = peek(ratings, RECORD * n + 2) - total(products)
        squares += days[day, WEIGHT] * error * error
        gain = days[day, WEIGHT] * min(max(error, -MAX_ERROR), MAX_ERROR)

        user_scale = peek(users.rows, u + ITEM_BIAS) + days[day, SCALE]
        item_bias = peek(items.rows, i + ITEM_BIAS) + bins[bin_, EFFECT]
        item_bias *= max(np.float32(1) - SETTLED * peek(item_shares, item), np.float32(0))
        penalty = scalars.day_damping * days[day, SHARE]
        days[day, EFFECT] = _nudged(days[day, EFFECT], gain, rate * scalars.day_rate, penalty)
        penalty = scalars.scale_damping * days[day, SHARE]
        days[day, SCALE] = _nudged(
            days[day, SCALE], gain * item_bias, rate * scalars.scale_rate, penalty
        )
        penalty = scalars.bin_damping * bins[bin_, SHARE]
        bins[bin_, EFFECT] = _nudged(
            bins[bin_, EFFECT], gain * user_scale, rate * scalars.bin_rate, penalty
        )

        q = with_lane(q, ITEM_BIAS, item_bias)
        gains, weight, prior = splat(gain), splat(days[day, WEIGHT]), unscaled
        of_user, of_item = splat(peek(user_shares, user)), splat(peek(item_shares, item))
        for lane in range(0, width, LANES):
            own, drift = load(users.rows, u + lane), load(drifts.rows, u + lane)
            other = load(items.rows, i + lane)
            if lane:
                p, q, prior = own + deviation * drift, other, splat(0)
            own = prior + _stepped(users, lane, own - prior, gains * q, rates, weight, of_user)
            store(users.rows, u + lane, own)
            drift = _stepped(drifts, lane, drift, gains * q * deviation, rates, weight, of_user)
            store(drifts.rows, u + lane, drift)
            store(
                items.rows,
                i + lane,
                _stepped(items, lane, other, gains * p, rates, weight, of_item),
            )
    return squares


@inline
def _latest(timeline: Timeline, entity: int, period: int) -> int:
    """The entity's last row at or before a period; one before its first if there is none."""
    low, high = timeline.starts[entity], timeline.starts[entity + 1]
    middle = high - 1  # most questions are about the future
    while low < high:
        low, high = (middle + 1, high) if timeline.periods[middle] <= period else (low, middle)
        middle = (low + high) // 2
    return int(low - 1)


@kernel
def user_terms(
    timeline: Timeline, mean_days: Floats, clock: Clock, users: Codes, days: Longs, out: Floats
) -> None:
    """
    Set ``out[n]`` to the deviation, day bias and day scale of ``users[n]`` on ``days[n]``.

    Outside the days on which a user rated, the deviation is that of the nearest, and fades.
    """
    for n in range(len(users)):
        user, day = users[n], days[n]
        if n and user == users[n - 1] and day == days[n - 1]:
            out[n, 0], out[n, 1], out[n, 2] = out[n - 1, 0], out[n - 1, 1], out[n - 1, 2]
            continue
        out[n, 0] = out[n, 1] = out[n, 2] = 0
        if user >= 0:
            first, last = timeline.starts[user], timeline.starts[user + 1] - 1
            near = min(max(day, timeline.periods[first]), timeline.periods[last])
            offset = near - mean_days[user]
            fade = 0.5 ** (abs(day - near) / clock.fade_days)
            out[n, 0] = fade * np.sign(offset) * abs(offset) ** clock.beta / clock.drift_unit
            row = _latest(timeline, user, near)
            if timeline.periods[row] == day:
                out[n, 1], out[n, 2] = timeline.rows[row, 0], timeline.rows[row, 1]


@kernel
def item_terms(timeline: Timeline, clock: Clock, items: Codes, days: Longs, out: Floats) -> None:
    """Set ``out[n]`` to the bias of the latest bin of ``items[n]``, faded from that bin's end."""
    fades = np.empty((2, 256))  # remembers the fading of some gaps, since a list has few
    fades[0, :] = -1
    period = 0
    for n in range(len(items)):
        item, day = items[n], days[n]
        if not n or day != days[n - 1]:
            period = day // clock.bin_days
        out[n] = 0
        if item >= 0:
            row = _latest(timeline, item, period)
            if row >= timeline.starts[item]:
                gap = max(day + 1 - (timeline.periods[row] + 1) * clock.bin_days, 0)
                slot = timeline.periods[row] & 255
                if fades[0, slot] != gap:
                    fades[0, slot], fades[1, slot] = gap, 0.5 ** (gap / clock.fade_days)
                out[n] = timeline.rows[row, 0] * fades[1, slot]
