"""
The arithmetic that both topic models use.

Items with much the same users get probabilities that differ in their last bits alone, so rounding
decides their order. A grid and a list of pairs therefore add up the topics in the very same way.
"""

from math import log

import numpy as np

from lkmnd.data.matrix import Lists
from lkmnd.kernels import Codes, Floats, inline, kernel
from lkmnd.kernels.simd import LANES, load, peek, prefetch, splat, store
from lkmnd.kernels.transposing import QUAD, gather_quad
from lkmnd.models.scoring.factors import dot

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
    """
    ``users[user_codes[n]] . items[item_codes[n]]``, rounded as in :func:`grid_chances`.

    So each of 16 pairs gets a lane, in which one topic is added after another.
    """
    n_pairs = len(item_codes)
    chances = np.empty(n_pairs + LANES, np.float32)
    user_rows = np.empty(LANES, np.int32)
    item_rows = np.empty(LANES, np.int32)
    for first in range(0, n_pairs, LANES):
        _find_rows(users, user_codes, first, user_rows)
        _find_rows(items, item_codes, first, item_rows)
        sums = splat(0)
        for topic in range(0, n_topics, QUAD):  # the padding of the last quad adds zeros
            shares = gather_quad(users, user_rows, 0, topic)
            weights = gather_quad(items, item_rows, 0, topic)
            for n in range(QUAD):
                sums += shares[n] * weights[n]
        store(chances, first, sums)
    return chances[:n_pairs]


@inline
def _find_rows(table: Floats, codes: Codes, first: int, rows: Codes) -> None:
    """
    Set ``rows`` to those of the 16 codes from ``first`` on. ``UNKNOWN`` is the last row.

    Past the end of the codes, ``rows`` has the first row.
    """
    count = min(LANES, len(codes) - first)
    for lane in range(count):
        code = peek(codes, first + lane)
        rows[lane] = code if code >= 0 else len(table) - 1
    for lane in range(count, LANES):
        rows[lane] = 0
