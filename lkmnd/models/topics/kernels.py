"""
The arithmetic that both topic models use.

Items with much the same users get probabilities that differ in their last bits alone, so rounding
decides their order. A grid and a list of pairs therefore add up the topics in the very same way.
"""

from math import log

import numpy as np
from numba import njit

from lkmnd.data.matrix import Lists
from lkmnd.kernels import Codes, Floats, kernel
from lkmnd.kernels.simd import LANES, load, peek, prefetch, splat, store
from lkmnd.models.scoring.factors import dot, row_offset

_AHEAD = 16
"""How many interactions ahead rows are fetched from memory."""
_TILE = 32 * LANES
"""The columns of this many items stay in the fastest cache while all users are scored."""


@kernel
def expected_counts(
    lists: Lists, strengths: Floats | None, own: Floats, other: Floats, out: Floats
) -> float:
    """
    ``out[r] = Σ strength * own[r] * other[j] / (own[r] . other[j])`` over the ``j`` of list ``r``.

    That is how many of row ``r``'s interactions each topic is expected to account for. Nothing is
    stored for an interaction. Returns ``Σ strength * ln(own[r] . other[j])``.
    """
    width = own.shape[1]
    last = len(lists.items) - 1
    likelihood = 0.0
    product = 1.0
    for row in range(len(own)):
        own_at = row * width
        for lane in range(0, width, LANES):
            store(out, own_at + lane, splat(0))

        for n in range(lists.starts[row], lists.starts[row + 1]):
            prefetch(other, peek(lists.items, min(n + _AHEAD, last)) * width)
            other_at = peek(lists.items, n) * width
            chance = dot(own, own_at, other, other_at, width)
            strength = np.float32(1) if strengths is None else peek(strengths, n)
            weight = splat(strength / chance)
            for lane in range(0, width, LANES):
                added = load(out, own_at + lane) + weight * load(other, other_at + lane)
                store(out, own_at + lane, added)

            # One logarithm serves eight factors, which cannot underflow.
            product *= float(chance)
            if n % 8 == 7:
                likelihood += log(product)
                product = 1.0
            if strength != 1:
                likelihood += float(strength - 1) * log(chance)

        # The row's own weights are common to all its terms.
        for lane in range(0, width, LANES):
            store(out, own_at + lane, load(out, own_at + lane) * load(own, own_at + lane))
    return likelihood + log(product)


@kernel
def grid_chances(users: Floats, columns: Floats) -> Floats:
    """``users @ columns``, adding up one topic after another. ``columns`` has a row for each."""
    n_topics, n_items = columns.shape
    chances = np.empty((len(users), n_items), np.float32)
    for tile in range(0, n_items, _TILE):
        for user in range(len(users)):
            user_at = user * users.shape[1]
            for item in range(tile, min(tile + _TILE, n_items), LANES):
                sums = splat(0)
                for topic in range(n_topics):
                    share = splat(peek(users, user_at + topic))
                    sums += share * load(columns, topic * n_items + item)
                store(chances, user * n_items + item, sums)
    return chances


@kernel
def pair_chances(
    users: Floats, items: Floats, user_codes: Codes, item_codes: Codes, n_topics: int
) -> Floats:
    """``users[user_codes[n]] . items[item_codes[n]]``, rounded as in :func:`grid_chances`."""
    chances = np.empty(len(item_codes), np.float32)
    for n in range(len(chances)):
        user_at = row_offset(users, user_codes[n])
        item_at = row_offset(items, item_codes[n])
        chance = np.float32(0)
        for topic in range(n_topics):
            share = peek(users, user_at + topic)
            chance = _add_product(chance, share, peek(items, item_at + topic))
        chances[n] = chance
    return chances


@njit(fastmath={"contract"}, forceinline=True)
def _add_product(total: np.float32, left: np.float32, right: np.float32) -> np.float32:
    """``total + left * right``, rounded only once wherever a vector's would be."""
    return total + left * right
