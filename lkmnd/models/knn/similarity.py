"""
Finding each item's most similar items, without a matrix of all pairs.

Items are ranked by popularity, and each is compared only with those ranked before it, so a pair is
summed once and offered to both its items. An item keeps its best offers in a buffer of bounded
size. An offer is one integer, the similarity's bits and then the other item, so offers have a
total order, and the result does not depend on the order in which they arrive.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Codes, Floats, Longs, frozen, inline, kernel
from lkmnd.kernels.selection import move_largest_first
from lkmnd.kernels.simd import aligned_zeros, peek, prefetch
from lkmnd.kernels.threads import run_parts, thread_count
from lkmnd.models.knn.pairs import Formula, Ratings, add_up, arrange, pack, similarities

LOW_BITS = (1 << 32) - 1
"""The lower half of an offer. It counts items down, so that the earlier one wins a tie."""
_BINS, _BIN_SHIFT = 2048, 20
_OUTBOX = 1 << 17
"""The offers to other items that a thread gathers before they are delivered."""


class Neighbours(NamedTuple):
    """Item ``j`` is a stored neighbour of the ascending ``items[starts[j] : starts[j + 1]]``."""

    starts: Longs
    items: Codes
    similarities: Floats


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
    ratings = Ratings(
        entries, spans, np.append(0, np.cumsum(counts)), counts.astype(np.float32), numbers
    )
    bits = frozen(values.view(np.int32), np.int32)
    partners = arrange(matrix.user_starts, matrix.item_codes, bits, ratings)

    # A buffer is thinned when it is full, so one that can never fill needs no spare room.
    starts = np.append(0, np.cumsum(np.minimum(partners, min(n_items, keep + keep // 2)) + 1))
    sizes, floors = np.zeros(n_items, np.int32), np.full(n_items, LOW_BITS, np.int64)
    buffers = _Buffers(np.empty(starts[-1], np.int64), starts, sizes, floors, keep)
    _compare_all(ratings, formula, buffers, min(thread_count(), 1 + int(partners.sum()) // 10**6))
    ranks = np.argsort(numbers).astype(np.int32)
    del ratings, entries, spans
    return Neighbours(*_transpose(buffers, ranks))


def _compare_all(ratings: Ratings, formula: Formula, buffers: _Buffers, threads: int) -> None:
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
def _compare(
    item: int,
    stride: int,
    ratings: Ratings,
    formula: Formula,
    buffers: _Buffers,
    sums: Floats,
    outbox: Longs,
) -> tuple[int, int]:
    """
    Compare every ``stride``-th item from ``item`` on with those before it, until the outbox fills.

    ``sums`` is room for :func:`add_up`, and is left at 0. Returns the next item and the number of
    (item, offer) rows in the outbox.
    """
    n_items, sent = len(sums), 0
    everyone, touched = np.arange(n_items).astype(np.int32), np.empty(n_items, np.int32)
    packed, counts = np.empty((n_items, 4), np.float32), np.empty(n_items, np.float32)
    found, own, bins = (
        np.empty(n_items, np.float32),
        np.empty(n_items, np.int64),
        np.empty(_BINS, np.int32),
    )
    while item < n_items and sent < _OUTBOX:
        if 2 * add_up(item, ratings, sums) > item:
            others, table, sizes = everyone[:item], sums, ratings.counts
        else:
            others, table, sizes = (
                touched[: pack(item, ratings, sums, touched, packed, counts)],
                packed,
                counts,
            )
        similarities(table, sizes, ratings.counts[item], formula, found[: len(others)])

        bits, kept, name = found.view(np.int32)[: len(others)], 0, LOW_BITS - ratings.numbers[item]
        bar = _bar(bits, buffers.keep, bins)
        for n in range(len(others)):
            other, high = others[n], np.int64(bits[n]) << 32
            own[np.uintp(kept)] = high | (LOW_BITS - peek(ratings.numbers, other))
            kept += bits[n] >= bar
            outbox[np.uintp(sent), 0], outbox[np.uintp(sent), 1] = other, high | name
            sent += high | name > peek(buffers.floors, other)
        _offer_all(buffers, item, own[:kept])
        item += stride
    return item, sent


@inline
def _bar(bits: Codes, keep: int, bins: Codes) -> int:
    """A positive value that the ``keep`` highest reach, and not many more."""
    if len(bits) < 2 * keep + _BINS // 4:
        return 1
    bins[:] = 0
    for n in range(len(bits)):  # zeros are spread out, since adding to one bin is slow
        bins[np.uintp(max(bits[n] >> _BIN_SHIFT, n & 7))] += 1
    for top in range(_BINS - 1, 7, -1):
        keep -= bins[top]
        if keep <= 0:
            return top << _BIN_SHIFT
    return 1


@inline
def _offer(buffers: _Buffers, item: int, offer: int) -> None:
    if offer > buffers.floors[item]:
        slot = buffers.starts[item] + buffers.sizes[item]
        buffers.offers[slot] = offer
        buffers.sizes[item] += 1
        if slot + 1 == buffers.starts[item + 1]:
            _thin(buffers, item)


@inline
def _offer_all(buffers: _Buffers, item: int, offers: Longs) -> None:
    count, at = min(len(offers), buffers.keep), buffers.starts[item] + buffers.sizes[item]
    if count < len(offers):
        move_largest_first(offers, count)
    if at + count >= buffers.starts[item + 1]:
        for n in range(count):
            _offer(buffers, item, offers[n])
        return
    for n in range(count):
        buffers.offers[at + n] = offers[n]
    buffers.sizes[item] += count


@inline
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
            item, later = outboxes[sender, n, 0], outboxes[sender, min(n + 12, sent[sender] - 1), 0]
            if np.uint32(later >> 6) % np.uint32(len(sent)) == thread:
                prefetch(buffers.offers, buffers.starts[later] + buffers.sizes[later])
            if np.uint32(item >> 6) % np.uint32(len(sent)) == thread:
                _offer(buffers, item, outboxes[sender, n, 1])


@kernel
def _transpose(buffers: _Buffers, ranks: Codes) -> tuple[Longs, Codes, NDArray[np.float32]]:
    """From each item's best offers to the fields of :class:`Neighbours`."""
    starts = np.zeros(len(ranks) + 1, np.int64)
    for rank in range(len(ranks)):
        _thin(buffers, rank)
        for offer in buffers.offers[buffers.starts[rank] :][: buffers.sizes[rank]]:
            starts[LOW_BITS - (offer & LOW_BITS) + 1] += 1
    starts = np.cumsum(starts)
    slots, items, bits = (
        starts.copy(),
        np.empty(starts[-1], np.int32),
        np.empty(starts[-1], np.int32),
    )
    for item, rank in enumerate(ranks):
        for offer in buffers.offers[buffers.starts[rank] :][: buffers.sizes[rank]]:
            other = LOW_BITS - (offer & LOW_BITS)
            items[slots[other]], bits[slots[other]] = item, offer >> 32
            slots[other] += 1
    return starts, items, bits.view(np.float32)
