"""The sums over two items' common users, and the similarity that they give."""

from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, inline, kernel
from lkmnd.kernels.simd import Vector, add_quad, peek, prefetch, splat, with_lane

_FETCHED_LINES = 24
"""How many cache lines of entries are on their way from memory while one is read."""
_LINE = 16
"""The numbers in a cache line."""


class Structure(NamedTuple):
    """
    Two items have ``a`` and ``b`` users, ``n`` of them in common.

    Their structural term is ``n / (both * (a + b) + common * n + geometric * √(ab) + fixed)``.
    """

    both: np.float32 = np.float32(0)
    common: np.float32 = np.float32(0)
    geometric: np.float32 = np.float32(0)
    fixed: np.float32 = np.float32(0)


STRUCTURES = {
    "none": Structure(common=np.float32(1)),
    "jaccard": Structure(both=np.float32(1), common=np.float32(-1)),
    "ochiai": Structure(geometric=np.float32(1)),
    "sorensen": Structure(both=np.float32(0.5)),
    "common-neighbours": Structure(fixed=np.float32(1)),
}


class Formula(NamedTuple):
    """``similarity = rating term * structural term ** exponent``."""

    rated: bool
    """Whether the rating term is the cosine of the values over co-raters, or 1."""
    structure: Structure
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
    entries = ratings.entries
    spans = ratings.spans
    n_items = len(ratings.counts)

    # Sort the ratings by item. Until the next phase, a span holds the user and the value.
    slots = np.empty(n_items, np.int64)
    for item in range(n_items):
        slots[ratings.numbers[item]] = ratings.item_starts[item]
    for user in range(len(user_starts) - 1):
        for row in range(user_starts[user], user_starts[user + 1]):
            prefetch(spans, 2 * slots[items[min(row + 16, len(items) - 1)]])
            slot = slots[items[row]]
            slots[items[row]] = slot + 1
            spans[slot, 1] = values[row]
            spans[slot, 0] = user

    # Sort them back by user, which leaves each user's entries in order of popularity.
    partners = np.zeros(n_items, np.int64)
    ends = user_starts[:-1].copy()
    for item in range(n_items):
        for slot in range(ratings.item_starts[item], ratings.item_starts[item + 1]):
            prefetch(entries, 2 * ends[spans[min(slot + 16, len(spans) - 1), 0]])
            user = spans[slot, 0]
            entry = ends[user]
            ends[user] = entry + 1
            entries[entry, 1] = spans[slot, 1]
            entries[entry, 0] = item
            spans[slot, 0] = user_starts[user]
            spans[slot, 1] = entry
            partners[item] += user_starts[user + 1] - user_starts[user] - 1
    return partners


@kernel
def add_up(item: int, ratings: Ratings, sums: Floats) -> int:
    """
    Add ``[xy, x², y², 1]`` to ``sums[j]`` for each co-rater of the item and an earlier item ``j``.

    Returns the number of additions. While one user's entries are read, those of a later user are
    fetched at the same pace.
    """
    entries = ratings.entries
    values = entries.view(np.float32)
    spans = ratings.spans
    fetch_slot = ratings.item_starts[item] - 1
    fetch_at = 0
    fetch_end = -1
    lines_ahead = 0
    additions = 0
    for slot in range(ratings.item_starts[item], ratings.item_starts[item + 1]):
        # As a function of the other value y, what is added is constant + y * (linear + y * square).
        start = 2 * np.intp(spans[slot, 0])
        own = 2 * np.intp(spans[slot, 1])
        x = peek(values, own + 1)
        constant = with_lane(with_lane(splat(0), 1, x * x), 3, 1)
        linear = with_lane(splat(0), 0, x)
        square = with_lane(splat(0), 2, 1)
        terms = (constant, linear, square)
        for line in range(start, own + 1, _LINE):
            # Keep the fetching ahead, moving on to the next user when it has all of one's entries.
            while lines_ahead < _FETCHED_LINES:
                if fetch_at > fetch_end and fetch_slot + 1 < len(spans):
                    fetch_slot += 1
                    fetch_at = 2 * int(np.intp(spans[fetch_slot, 0]))
                    fetch_end = 2 * int(np.intp(spans[fetch_slot, 1]))
                    prefetch(entries, fetch_end)
                prefetch(entries, fetch_at)
                fetch_at += _LINE
                lines_ahead += 1
            lines_ahead -= 1

            # A whole line has a fixed length, so its loop is unrolled.
            if line + _LINE <= own:
                for at in range(0, _LINE, 2):
                    _add(sums, peek(entries, line + at), peek(values, line + at + 1), terms)
            else:
                for at in range(line, own, 2):
                    _add(sums, peek(entries, at), peek(values, at + 1), terms)
        additions += int(np.intp(own - start)) // 2
    return additions


@inline
def _add(sums: Floats, item: int, value: np.float32, terms: tuple[Vector, Vector, Vector]) -> None:
    constant, linear, square = terms
    y = splat(value)
    add_quad(sums, 4 * np.int64(item), constant + y * (linear + y * square))


@kernel
def pack(
    item: int, ratings: Ratings, sums: Floats, others: Codes, packed: Floats, counts: Floats
) -> int:
    """Move the sums that are not 0 to ``packed``, with their items and counts. Returns how many."""
    count = 0
    for slot in range(ratings.item_starts[item], ratings.item_starts[item + 1]):
        for at in range(ratings.spans[slot, 0], ratings.spans[slot, 1]):
            other = peek(ratings.entries, 2 * at)
            counts[count] = peek(ratings.counts, other)
            others[count] = other
            for lane in range(4):
                packed[count, lane] = peek(sums, 4 * other + lane)
                sums[np.uintp(other), lane] = 0
            count += packed[count, 3] > 0  # an item that was met before has no sums left
    return count


@kernel
def similarities(
    sums: Floats, counts: Floats, own: np.float32, formula: Formula, out: Floats
) -> None:
    """
    Set ``out`` to each row's similarity, or to 0 if that is not positive. Clears ``sums``.

    ``own`` is the item's number of users, and ``counts`` has the others'. Each step is a loop of
    its own, so that it is vectorised.
    """
    weights = formula.structure
    for n in range(len(out)):
        common = peek(sums, 4 * n + 3)
        other = peek(counts, n)
        divisor = weights.both * (own + other) + weights.common * common
        out[n] = common / (divisor + weights.geometric * np.sqrt(own * other) + weights.fixed)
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
