"""
The arithmetic of ``bpr``.

A user's row is ``[1, factors, padding]`` and an item's is ``[bias, factors, padding]``.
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
    scratch,
    smaller,
    splat,
    store,
    totals,
    with_lane,
)
from lkmnd.models.training.steps import AHEAD, NARROW, prefetch_row

# The lanes of a row.
BIAS = 0
FACTORS = 1

BATCH = LANES
"""This many records are judged at once, each in a lane of its own, before any takes its step."""


class Triple(NamedTuple):
    """Where the rows of a user, a positive item and a negative one start."""

    user_at: int
    good_at: int
    bad_at: int


@inline
def chances_of_error(margins: Vector) -> Vector:
    """``1 / (1 + exp(margin))`` in each lane, to within 0.0001, by Lambert's fraction for tanh."""
    x = smaller(larger(splat(0.5) * margins, splat(-4.97)), splat(4.97))
    y = x * x
    above = x * (splat(135135) + y * splat(17325) + y * y * (splat(378) + y))
    below = splat(135135) + y * splat(62370) + y * y * (splat(3150) + y * splat(28))
    return splat(0.5) - splat(0.5) * above / below


@kernel
def ascend(
    records: Codes,
    negatives: Codes,
    users: Floats,
    items: Floats,
    rate: np.float32,
    keep: np.float32,
) -> float:
    """
    One step for each (user, positive item) record that has a negative, in order.

    With ``g = 1 / (1 + exp(p . (q_i - q_j)))`` as it is at the start of the record's batch,
    ``p = keep * p + rate * g * (q_i - q_j)``, and the items move by ``± rate * g * p``. Mutates
    ``users`` and ``items``; returns the sum of ``g``.
    """
    width = users.shape[1]
    if width == NARROW:
        return _ascend(records, negatives, users, items, rate, keep, NARROW)
    return _ascend(records, negatives, users, items, rate, keep, width)


@inline
def _ascend(
    records: Codes,
    negatives: Codes,
    users: Floats,
    items: Floats,
    rate: np.float32,
    keep: np.float32,
    width: int,
) -> float:
    products = scratch(BATCH)
    errors = scratch(1)
    last = len(records) - 1
    error_sum = 0.0
    for first in range(0, len(records), BATCH):
        count = min(BATCH, len(records) - first)

        # Ask for the rows of later records, and multiply those of these.
        for n in range(first, first + count):
            later = min(n + AHEAD, last)
            prefetch_row(users, peek(records, 2 * later), width)
            prefetch_row(items, peek(records, 2 * later + 1), width)
            prefetch_row(items, peek(negatives, later), width)
            triple = _locate(records, negatives, n, width)
            store(products, (n - first) * LANES, _margin_terms(users, items, triple, width))

        # How likely the model is to rank each pair wrongly.
        store(errors, 0, chances_of_error(totals(products)))

        # Move the rows, one record after another, since records may share them.
        for n in range(first, first + count):
            if peek(negatives, n) >= 0:
                error = peek(errors, n - first)
                error_sum += error
                _move(
                    users, items, _locate(records, negatives, n, width), rate * error, keep, width
                )
    return error_sum


@inline
def _locate(records: Codes, negatives: Codes, n: int, width: int) -> Triple:
    """The rows of record ``n``. The first item stands in for a missing negative."""
    return Triple(
        user_at=peek(records, 2 * n) * width,
        good_at=peek(records, 2 * n + 1) * width,
        bad_at=max(peek(negatives, n), 0) * width,
    )


@inline
def _margin_terms(users: Floats, items: Floats, triple: Triple, width: int) -> Vector:
    """A vector whose lanes add up to ``p . (q_i - q_j)``."""
    terms = splat(0)
    for lane in range(0, width, LANES):
        gap = load(items, triple.good_at + lane) - load(items, triple.bad_at + lane)
        terms += load(users, triple.user_at + lane) * gap
    return terms


@inline
def _move(
    users: Floats, items: Floats, triple: Triple, gain: np.float32, keep: np.float32, width: int
) -> None:
    """Step all three rows. The user's constant lane stays 1."""
    gains = splat(gain)
    kept = splat(keep)
    for lane in range(0, width, LANES):
        p = load(users, triple.user_at + lane)
        good = load(items, triple.good_at + lane)
        bad = load(items, triple.bad_at + lane)
        moved = kept * p + gains * (good - bad)
        store(users, triple.user_at + lane, moved if lane else with_lane(moved, BIAS, 1))
        store(items, triple.good_at + lane, kept * good + gains * p)
        store(items, triple.bad_at + lane, kept * bad - gains * p)
