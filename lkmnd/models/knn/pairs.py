"""The sums over two items' common users, and the similarity that they give."""

from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, inline, kernel
from lkmnd.kernels.simd import Vector, add_quad, peek, prefetch, splat, with_lane

STRUCTURES = {
    "none": (0, 1, 0, 0),
    "jaccard": (1, -1, 0, 0),
    "ochiai": (0, 0, 1, 0),
    "sorensen": (0.5, 0, 0, 0),
    "common-neighbours": (0, 0, 0, 1),
}
"""
Two items have ``a`` and ``b`` users, ``n`` of them in common. Their structural term is ``n`` over
the sum of ``a + b``, ``n``, ``sqrt(a * b)`` and 1, with these weights.
"""


class Formula(NamedTuple):
    """``similarity = rating term * structural term ** exponent``."""

    rated: bool
    """Whether the rating term is the cosine of the values over co-raters, or 1."""
    structure: tuple[np.float32, ...]
    """A value of ``STRUCTURES``."""
    exponent: np.float32


class Ratings(NamedTuple):
    """The ratings by user and by item. Here an item is its rank in popularity."""

    entries: Codes
    """(item, bits of the value) for each rating, by user and then by item."""
    spans: Codes
    """By item, from ``item_starts``: where its user's entries start, and where its own is."""
    item_starts: Longs
    counts: Floats
    numbers: Codes
    """Each item's number in the matrix."""


@kernel
def arrange(user_starts: Longs, items: Codes, values: Codes, ratings: Ratings) -> Longs:
    """Fill the entries and the spans. Returns a bound on each item's number of neighbours."""
    entries, spans, n_items = ratings.entries, ratings.spans, len(ratings.counts)
    slots, partners = np.empty(n_items, np.int64), np.zeros(n_items, np.int64)
    for item in range(n_items):
        slots[ratings.numbers[item]] = ratings.item_starts[item]
    for user in range(len(user_starts) - 1):
        for row in range(user_starts[user], user_starts[user + 1]):
            prefetch(spans, 2 * slots[items[min(row + 16, len(items) - 1)]])
            slot = slots[items[row]]
            spans[slot, 0], spans[slot, 1], slots[items[row]] = user, values[row], slot + 1
    ends = user_starts[:-1].copy()
    for item in range(n_items):
        for slot in range(ratings.item_starts[item], ratings.item_starts[item + 1]):
            prefetch(entries, 2 * ends[spans[min(slot + 16, len(spans) - 1), 0]])
            user = spans[slot, 0]
            entries[ends[user], 0], entries[ends[user], 1] = item, spans[slot, 1]
            spans[slot, 0], spans[slot, 1] = user_starts[user], ends[user]
            ends[user] += 1
            partners[item] += user_starts[user + 1] - user_starts[user] - 1
    return partners


@kernel
def add_up(item: int, ratings: Ratings, sums: Floats) -> int:
    """
    Add ``[xy, x², y², 1]`` to ``sums[j]`` for each co-rater of the item and an earlier item ``j``.

    Returns the number of additions. While one user's entries are read, those of a later user are
    fetched at the same pace.
    """
    entries, values, spans = ratings.entries, ratings.entries.view(np.float32), ratings.spans
    first, last, work = ratings.item_starts[item], ratings.item_starts[item + 1], 0
    leader, fetched, limit, lead = first - 1, 0, -1, 0
    for slot in range(first, last):
        start, own = 2 * np.intp(spans[slot, 0]), 2 * np.intp(spans[slot, 1])
        x = peek(values, own + 1)
        constant = with_lane(with_lane(splat(0), 1, x * x), 3, 1)
        terms = constant, with_lane(splat(0), 0, x), with_lane(splat(0), 2, 1)
        for line in range(start, own + 1, 16):
            while lead < 24:
                if fetched > limit and leader + 1 < len(spans):
                    leader += 1
                    fetched, limit = (
                        2 * int(np.intp(spans[leader, 0])),
                        2 * int(np.intp(spans[leader, 1])),
                    )
                    prefetch(entries, limit)
                prefetch(entries, fetched)
                fetched, lead = fetched + 16, lead + 1
            lead -= 1
            if line + 16 <= own:
                for at in range(0, 16, 2):
                    _add(sums, peek(entries, line + at), peek(values, line + at + 1), terms)
            else:
                for at in range(line, own, 2):
                    _add(sums, peek(entries, at), peek(values, at + 1), terms)
        work += int(np.intp(own - start)) // 2
    return work


@inline
def _add(sums: Floats, item: int, value: np.float32, terms: tuple[Vector, Vector, Vector]) -> None:
    y = splat(value)
    add_quad(sums, 4 * np.int64(item), terms[0] + y * (terms[1] + y * terms[2]))


@kernel
def pack(
    item: int, ratings: Ratings, sums: Floats, others: Codes, packed: Floats, counts: Floats
) -> int:
    """Move the sums that are not 0 to ``packed``, with their items and counts. Returns how many."""
    count = 0
    for slot in range(ratings.item_starts[item], ratings.item_starts[item + 1]):
        for at in range(ratings.spans[slot, 0], ratings.spans[slot, 1]):
            other = peek(ratings.entries, 2 * at)
            others[count], counts[count] = other, peek(ratings.counts, other)
            for lane in range(4):
                packed[count, lane], sums[np.uintp(other), lane] = peek(sums, 4 * other + lane), 0
            count += packed[count, 3] > 0
    return count


@kernel
def similarities(
    sums: Floats, counts: Floats, own: np.float32, formula: Formula, out: Floats
) -> None:
    """Set ``out`` to each row's similarity, or to 0 if that is not positive. Clears ``sums``."""
    both, shared, geometric, fixed = formula.structure
    for n in range(len(out)):
        common, other = peek(sums, 4 * n + 3), peek(counts, n)
        out[n] = common / (
            both * (own + other) + shared * common + geometric * np.sqrt(own * other) + fixed
        )
    if formula.exponent != 1:
        for n in range(len(out)):
            out[n] **= formula.exponent
    if formula.rated:
        for n in range(len(out)):
            out[n] *= peek(sums, 4 * n) / np.sqrt(peek(sums, 4 * n + 1) * peek(sums, 4 * n + 2))
    for n in range(len(out)):
        out[n] = out[n] if 0 < out[n] < np.inf else 0
    flat = sums.reshape(-1)
    for n in range(4 * len(out)):
        flat[n] = 0
