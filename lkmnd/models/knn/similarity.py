"""
Finding each item's most similar items, without a matrix of all pairs.

Items are ranked by popularity, and each is compared only with those ranked before it, so a pair is
summed once and offered to both its items. An item keeps its best offers in a buffer of bounded
size. An offer is one integer, the similarity's bits and then the other item, so offers have a
total order, and the result does not depend on the order in which they arrive.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Codes, Floats, Longs, frozen, inline, kernel
from lkmnd.kernels.selection import move_largest_first
from lkmnd.kernels.simd import add_quad, aligned_zeros, peek, prefetch, splat, with_lane
from lkmnd.kernels.threads import run_parts, thread_count

STRUCTURES = ("none", "jaccard", "ochiai", "sorensen", "common-neighbours")
_NONE, _JACCARD, _OCHIAI, _SORENSEN, _COMMON = range(5)
_LOW = (1 << 32) - 1
_OUTBOX = 1 << 18
"""The offers to other items that a thread gathers before they are delivered."""


class Formula(NamedTuple):
    """``similarity = rating term * structural term ** exponent``."""

    rated: bool
    """Whether the rating term is the cosine of the values over co-raters, or 1."""
    structure: int
    """A position in ``STRUCTURES``."""
    exponent: float


class Neighbours(NamedTuple):
    """Item ``j`` is a stored neighbour of the ascending ``items[starts[j] : starts[j + 1]]``."""

    starts: Longs
    items: Codes
    similarities: Floats


class _Ratings(NamedTuple):
    """The ratings by user and by item. Here an item is its rank in popularity."""

    entries: Codes
    """(item, bits of the value) for each rating, by user and then by item."""
    spans: Codes
    """By item, from ``item_starts``: where its user's entries start, and where its own is."""
    item_starts: Longs
    counts: Floats
    numbers: Codes
    """Each item's number in the matrix."""


class _Buffers(NamedTuple):
    """Item ``i`` has ``sizes[i]`` offers from ``starts[i]`` on, and refuses any under its floor."""

    offers: Longs
    starts: Longs
    sizes: Codes
    floors: Longs
    keep: int


def find_neighbours(matrix: Matrix, values: Floats, formula: Formula, keep: int) -> Neighbours:
    """The ``keep`` most similar items of each item, among those with a positive similarity."""
    n_items = len(matrix.items)
    numbers = np.argsort(-matrix.item_counts, kind="stable").astype(np.int32)
    counts = matrix.item_counts[numbers]
    entries, spans = (np.empty((len(matrix), 2), np.int32) for _ in range(2))
    ratings = _Ratings(
        entries, spans, np.append(0, np.cumsum(counts)), counts.astype(np.float32), numbers
    )
    bits = frozen(values.view(np.int32), np.int32)
    partners = _arrange(matrix.user_starts, matrix.item_codes, bits, ratings)

    # A buffer is thinned when it is full, so one that can never fill needs no spare room.
    starts = np.append(0, np.cumsum(np.minimum(partners, min(n_items, keep + keep // 2)) + 1))
    sizes, floors = np.zeros(n_items, np.int32), np.full(n_items, _LOW, np.int64)
    buffers = _Buffers(np.empty(starts[-1], np.int64), starts, sizes, floors, keep)
    _compare_all(ratings, formula, buffers, min(thread_count(), 1 + int(partners.sum()) // 10**6))
    ranks = np.argsort(numbers).astype(np.int32)
    del ratings, entries, spans
    return Neighbours(*_transpose(buffers, ranks))


def _compare_all(ratings: _Ratings, formula: Formula, buffers: _Buffers, threads: int) -> None:
    """In rounds: each thread compares its own items, and then takes delivery for them."""
    n_items = len(ratings.counts)
    cursors = np.arange(threads)
    sums = [aligned_zeros(n_items, 4) for _ in range(threads)]
    outboxes, sent = (
        np.empty((threads, _OUTBOX + n_items, 2), np.int64),
        np.zeros(threads, np.int64),
    )

    def compare(thread: int) -> None:
        cursors[thread], sent[thread] = _compare(
            cursors[thread], threads, ratings, formula, buffers, sums[thread], outboxes[thread]
        )

    while cursors.min() < n_items:
        run_parts(compare, threads)
        run_parts(lambda thread: _deliver(outboxes, sent, thread, buffers), threads)


@kernel
def _arrange(user_starts: Longs, items: Codes, values: Codes, ratings: _Ratings) -> Longs:
    """Fill the entries and the spans. Returns a bound on each item's number of neighbours."""
    entries, spans, n_items = ratings.entries, ratings.spans, len(ratings.counts)
    slots, partners = np.empty(n_items, np.int64), np.zeros(n_items, np.int64)
    slots[ratings.numbers] = ratings.item_starts[:-1]
    for user in range(len(user_starts) - 1):
        for row in range(user_starts[user], user_starts[user + 1]):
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
def _compare(
    item: int,
    stride: int,
    ratings: _Ratings,
    formula: Formula,
    buffers: _Buffers,
    sums: Floats,
    outbox: Longs,
) -> tuple[int, int]:
    """
    Compare every ``stride``-th item from ``item`` on with those before it, until the outbox fills.

    ``sums[j]`` gathers ``[Σxy, Σx², Σy², n]`` over the co-raters, and is left at 0. Returns the
    next item and the number of (item, offer) rows in the outbox.
    """
    entries, values, spans = ratings.entries, ratings.entries.view(np.float32), ratings.spans
    touched, sent = np.empty(len(sums), np.int32), 0
    similarity = np.empty(1, np.float32)
    while item < len(sums) and sent < _OUTBOX:
        first, last, work = ratings.item_starts[item], ratings.item_starts[item + 1], 0
        for slot in range(first, last):
            later = 2 * np.int64(spans[min(slot + 2, len(spans) - 1), 0])
            for line in range(4):
                prefetch(entries, later + 16 * line)
            prefetch(entries, 2 * np.int64(spans[min(slot + 2, len(spans) - 1), 1]))
            start, own = np.int64(spans[slot, 0]), np.int64(spans[slot, 1])
            x = peek(values, 2 * own + 1)
            constant = with_lane(with_lane(splat(0), 1, x * x), 3, 1)
            linear, square = with_lane(splat(0), 0, x), with_lane(splat(0), 2, 1)
            for at in range(2 * start, 2 * own, 2):
                y = splat(peek(values, at + 1))
                add_quad(
                    sums, 4 * np.int64(peek(entries, at)), constant + y * (linear + y * square)
                )
            work += int(own - start)

        for other in touched[: _list_touched(item, work, ratings, sums, touched)]:
            similarity[0] = _similarity(
                sums, other, ratings.counts[item], ratings.counts[other], formula
            )
            sums[other, 0] = sums[other, 1] = sums[other, 2] = sums[other, 3] = 0
            if similarity[0] > 0:
                bits = np.int64(similarity.view(np.int32)[0]) << 32
                _offer(buffers, item, bits | (_LOW - ratings.numbers[other]))
                outbox[sent, 0], outbox[sent, 1] = other, bits | (_LOW - ratings.numbers[item])
                sent += outbox[sent, 1] > buffers.floors[other]
        item += stride
    return item, sent


@inline
def _list_touched(item: int, work: int, ratings: _Ratings, sums: Floats, touched: Codes) -> int:
    """List the items that share a user with ``item``, in whichever way is quicker."""
    count = 0
    if 2 * work > item:
        for other in range(item):
            touched[count] = other
            count += peek(sums, 4 * other + 3) != 0
        return count
    for slot in range(ratings.item_starts[item], ratings.item_starts[item + 1]):
        for at in range(ratings.spans[slot, 0], ratings.spans[slot, 1]):
            other = ratings.entries[at, 0]
            touched[count] = other
            count += sums[other, 3] > 0
            sums[other, 3] = -abs(sums[other, 3])  # marks it as listed
    return count


@inline
def _similarity(sums: Floats, other: int, a: float, b: float, formula: Formula) -> float:
    """Of two items with ``a`` and ``b`` users."""
    common, term = abs(np.float64(sums[other, 3])), 1.0
    if formula.rated:
        if not sums[other, 0] > 0:
            return 0.0
        term = sums[other, 0] / sqrt(np.float64(sums[other, 1]) * sums[other, 2])
    if formula.structure == _NONE:
        return term
    if formula.structure == _JACCARD:
        common /= np.float64(a) + b - common
    elif formula.structure == _OCHIAI:
        common /= sqrt(np.float64(a) * b)
    elif formula.structure == _SORENSEN:
        common /= (np.float64(a) + b) / 2
    return float(term * (common if formula.exponent == 1 else common**formula.exponent))


@inline
def _offer(buffers: _Buffers, item: int, offer: int) -> None:
    if offer > buffers.floors[item]:
        slot = buffers.starts[item] + buffers.sizes[item]
        buffers.offers[slot] = offer
        buffers.sizes[item] += 1
        if slot + 1 == buffers.starts[item + 1]:
            _thin(buffers, item)


@kernel
def _thin(buffers: _Buffers, item: int) -> None:
    """Keep an item's best offers only."""
    if buffers.sizes[item] > buffers.keep:
        offers = buffers.offers[buffers.starts[item] :][: buffers.sizes[item]]
        buffers.floors[item] = move_largest_first(offers, buffers.keep)
        buffers.sizes[item] = buffers.keep


@kernel
def _deliver(outboxes: Longs, sent: Longs, thread: int, buffers: _Buffers) -> None:
    """Take the offers to one thread's items. It owns runs of 64, so no cache line is shared."""
    for sender in range(len(sent)):
        for n in range(sent[sender]):
            item = outboxes[sender, n, 0]
            if np.uint32(item >> 6) % np.uint32(len(sent)) == thread:
                _offer(buffers, item, outboxes[sender, n, 1])


@kernel
def _transpose(buffers: _Buffers, ranks: Codes) -> tuple[Longs, Codes, NDArray[np.float32]]:
    """From each item's best offers to the fields of :class:`Neighbours`."""
    starts = np.zeros(len(ranks) + 1, np.int64)
    for rank in range(len(ranks)):
        _thin(buffers, rank)
        for offer in buffers.offers[buffers.starts[rank] :][: buffers.sizes[rank]]:
            starts[_LOW - (offer & _LOW) + 1] += 1
    starts = np.cumsum(starts)
    slots, items, bits = (
        starts.copy(),
        np.empty(starts[-1], np.int32),
        np.empty(starts[-1], np.int32),
    )
    for item, rank in enumerate(ranks):
        for offer in buffers.offers[buffers.starts[rank] :][: buffers.sizes[rank]]:
            other = _LOW - (offer & _LOW)
            items[slots[other]], bits[slots[other]] = item, offer >> 32
            slots[other] += 1
    return starts, items, bits.view(np.float32)
