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
    load,
    load_two,
    peek,
    prefetch,
    splat,
    store,
    store_two,
    total,
    with_lane,
)
from lkmnd.models.bmf.kernels import ITEM_BIAS, USER_BIAS, Side, clipped, prefetch_member
from lkmnd.models.training.steps import (
    AHEAD,
    NARROW,
    Step,
    first_step,
    further_step,
    prefetch_row,
    stepped,
)

# The columns of a (user, day) row and of an (item, bin) row. What is learned is in the lane that
# it is added to. A share is one over the number of ratings.
DAY_BIAS = USER_BIAS
DAY_SCALE = ITEM_BIAS
DAY_SHARE = 2
DEVIATION = 3
DAY_WIDTH = 4
BIN_SHARE = 0
BIN_BIAS = ITEM_BIAS
BIN_WIDTH = 2

_RECORD = 5
"""A record is the user, the item, the bits of the standardised rating, a day row and a bin row."""
SETTLED = np.float32(10)
"""
Scales learn only from items with more ratings than this.

A rare item's bias echoes the user's own rating, which would inflate the scale.
"""


class Table(NamedTuple):
    """Rows that are learned, and the settings of their lanes."""

    rows: Floats
    settings: Floats


class Terms(NamedTuple):
    """All that is learned."""

    users: Side
    items: Side
    drifts: Table
    days: Table
    bins: Table


class Steps(NamedTuple):
    """The step for the first vector of each of the terms, and those for further factors."""

    user: Step
    item: Step
    drift: Step
    day: Step
    bin: Step
    factors: Step
    factor_drifts: Step


class Rating(NamedTuple):
    """Where a rating's rows start, and what its steps depend on."""

    user_at: int
    item_at: int
    day_at: int
    bin_at: int
    user_share: np.float32
    item_share: np.float32
    deviation: Vector
    weight: np.float32


@kernel
def descend(records: Codes, terms: Terms, day_weights: Floats | None, rate: np.float32) -> float:
    """
    One step for each record, in order.

    Every term moves by ``rate * (weight * error * its derivative - penalty * term)``. Mutates the
    rows of ``terms``, and returns the weighted sum of the squared errors.
    """
    width = terms.users.rows.shape[1]
    values = records.view(np.float32)
    steps = _steps(terms, rate)
    if width == NARROW:
        return _descend(records, values, terms, day_weights, steps, NARROW)
    return _descend(records, values, terms, day_weights, steps, width)


@inline
def _descend(
    records: Codes,
    values: Floats,
    terms: Terms,
    day_weights: Floats | None,
    steps: Steps,
    width: int,
) -> float:
    last = len(records) - 1
    squares = 0.0
    for n in range(len(records)):
        _prefetch_rows(records, min(n + AHEAD, last), terms, width)
        rating = _locate(records, n, terms, day_weights, width)

        # The first vectors of the two rows, as they are on the rating's day.
        p = _drifted(terms, rating, 0) + load_two(terms.days.rows, rating.day_at)
        of_bin = with_lane(load_two(terms.bins.rows, rating.bin_at), BIN_SHARE, 0)
        q = load(terms.items.rows, rating.item_at) + of_bin

        error = peek(values, _RECORD * n + 2) - _predict(terms, rating, p, q, width)
        squares += rating.weight * error * error
        errors = splat(rating.weight * clipped(error))

        # The derivative for the user's terms is q, and for the item's it is p.
        settled = max(np.float32(1) - SETTLED * rating.item_share, np.float32(0))
        q *= with_lane(splat(1), ITEM_BIAS, settled)
        _move_day_and_bin(terms, steps, rating, p, q, errors)
        _move_rows(terms, steps, rating, p, q, errors, width)
    return squares


@inline
def _steps(terms: Terms, rate: np.float32) -> Steps:
    return Steps(
        user=first_step(terms.users.settings, rate),
        item=first_step(terms.items.settings, rate),
        drift=first_step(terms.drifts.settings, rate),
        day=first_step(terms.days.settings, rate),
        bin=first_step(terms.bins.settings, rate),
        factors=further_step(terms.users.settings, rate),
        factor_drifts=further_step(terms.drifts.settings, rate),
    )


@inline
def _prefetch_rows(records: Codes, n: int, terms: Terms, width: int) -> None:
    """Ask for the rows of record ``n``."""
    user = peek(records, _RECORD * n)
    prefetch_member(terms.users, user, width)
    prefetch_row(terms.drifts.rows, user, width)
    prefetch_member(terms.items, peek(records, _RECORD * n + 1), width)
    prefetch(terms.days.rows, peek(records, _RECORD * n + 3) * DAY_WIDTH)
    prefetch(terms.bins.rows, peek(records, _RECORD * n + 4) * BIN_WIDTH)


@inline
def _locate(records: Codes, n: int, terms: Terms, day_weights: Floats | None, width: int) -> Rating:
    """Record ``n``, with what its rows say of it."""
    user = peek(records, _RECORD * n)
    item = peek(records, _RECORD * n + 1)
    day = peek(records, _RECORD * n + 3)
    return Rating(
        user_at=user * width,
        item_at=item * width,
        day_at=day * DAY_WIDTH,
        bin_at=peek(records, _RECORD * n + 4) * BIN_WIDTH,
        user_share=peek(terms.users.shares, user),
        item_share=peek(terms.items.shares, item),
        deviation=splat(peek(terms.days.rows, day * DAY_WIDTH + DEVIATION)),
        weight=np.float32(1) if day_weights is None else peek(day_weights, day),
    )


@inline
def _drifted(terms: Terms, rating: Rating, lane: int) -> Vector:
    """A vector of the user's row, with its drift up to the rating's day."""
    at = rating.user_at + lane
    return load(terms.users.rows, at) + rating.deviation * load(terms.drifts.rows, at)


@inline
def _predict(terms: Terms, rating: Rating, p: Vector, q: Vector, width: int) -> np.float32:
    """The dot product of the two rows, given their first vectors."""
    products = p * q
    for lane in range(LANES, width, LANES):
        products += _drifted(terms, rating, lane) * load(terms.items.rows, rating.item_at + lane)
    return total(products)


@inline
def _move_day_and_bin(
    terms: Terms, steps: Steps, rating: Rating, p: Vector, q: Vector, errors: Vector
) -> None:
    """Step the day's bias and scale, and the bin's bias."""
    days = terms.days.rows
    bins = terms.bins.rows
    day_share = peek(days, rating.day_at + DAY_SHARE)
    bin_share = peek(bins, rating.bin_at + BIN_SHARE)
    of_day = stepped(steps.day, load_two(days, rating.day_at), q, errors, day_share, rating.weight)
    of_bin = stepped(steps.bin, load_two(bins, rating.bin_at), p, errors, bin_share, rating.weight)
    store_two(days, rating.day_at, of_day)
    store_two(bins, rating.bin_at, of_bin)


@inline
def _move_rows(
    terms: Terms, steps: Steps, rating: Rating, p: Vector, q: Vector, errors: Vector, width: int
) -> None:
    """Step the user's row, its drift and the item's row, given the first vectors' derivatives."""
    user_step = steps.user
    drift_step = steps.drift
    item_step = steps.item
    prior = with_lane(splat(0), ITEM_BIAS, 1)  # the user's scale shrinks towards 1
    for lane in range(0, width, LANES):
        user_at = rating.user_at + lane
        item_at = rating.item_at + lane
        user = load(terms.users.rows, user_at)
        drift = load(terms.drifts.rows, user_at)
        item = load(terms.items.rows, item_at)
        if lane:  # further vectors have nothing but factors
            p = user + rating.deviation * drift
            q = item
            user_step = item_step = steps.factors
            drift_step = steps.factor_drifts
            prior = splat(0)

        weight = rating.weight
        user = prior + stepped(user_step, user - prior, q, errors, rating.user_share, weight)
        drift = stepped(drift_step, drift, q * rating.deviation, errors, rating.user_share, weight)
        item = stepped(item_step, item, p, errors, rating.item_share, weight)
        store(terms.users.rows, user_at, user)
        store(terms.drifts.rows, user_at, drift)
        store(terms.items.rows, item_at, item)
