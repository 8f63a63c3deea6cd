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
from lkmnd.models.knn.neighbours import LOW_BITS, Neighbours
from lkmnd.models.knn.pairs import Formula, Ratings, add_up, arrange, pack, similarities

_BINS = 2048
_BIN_SHIFT = 20
"""A similarity's bits, shifted by this, are its bin in a histogram."""
_OUTBOX = 1 << 17
"""The offers to other items that a thread gathers before they are delivered."""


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
    ratings = Ratings(
        entries=np.empty((len(matrix), 2), np.int32),
        spans=np.empty((len(matrix), 2), np.int32),
        item_starts=np.append(0, np.cumsum(counts)),
        counts=counts.astype(np.float32),
        numbers=numbers,
    )
    bits = frozen(values.view(np.int32), np.int32)
    partners = arrange(matrix.user_starts, matrix.item_codes, bits, ratings)

    # A buffer is thinned when it is full, so one that can never fill needs no spare room.
    capacities = np.minimum(partners, min(n_items, keep + keep // 2)) + 1
    starts = np.append(0, np.cumsum(capacities))
    buffers = _Buffers(
        offers=np.empty(starts[-1], np.int64),
        starts=starts,
        sizes=np.zeros(n_items, np.int32),
        floors=np.full(n_items, LOW_BITS, np.int64),
        keep=keep,
    )
    threads = min(thread_count(), 1 + int(partners.sum()) // 10**6)
    _compare_all(ratings, formula, buffers, threads)
    del ratings  # makes room for the result
    ranks = np.argsort(numbers).astype(np.int32)
    return Neighbours(*_transpose(buffers, ranks))


def _compare_all(ratings: Ratings, formula: Formula, buffers: _Buffers, threads: int) -> None:
    """In rounds: each thread compares its own items, and then takes delivery for them."""
    n_items = len(ratings.counts)
    next_items = np.arange(threads)
    sums = [aligned_zeros(n_items, 4) for _ in range(threads)]
    outboxes = np.empty((threads, _OUTBOX + n_items, 2), np.int64)
    sent = np.zeros(threads, np.int64)

    def compare(thread: int) -> None:
        next_items[thread], sent[thread] = _compare(
            item=next_items[thread],
            stride=threads,
            ratings=ratings,
            formula=formula,
            buffers=buffers,
            sums=sums[thread],
            outbox=outboxes[thread],
        )

    while next_items.min() < n_items:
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
    n_items = len(sums)
    everyone = np.arange(n_items).astype(np.int32)
    packed_items = np.empty(n_items, np.int32)
    packed_sums = np.empty((n_items, 4), np.float32)
    packed_counts = np.empty(n_items, np.float32)
    found = np.empty(n_items, np.float32)
    own_offers = np.empty(n_items, np.int64)
    bins = np.empty(_BINS, np.int32)
    sent = 0
    while item < n_items and sent < _OUTBOX:
        # Find the similarities: with all earlier items, or, if few were touched, with those alone.
        own_count = ratings.counts[item]
        if 2 * add_up(item, ratings, sums) > item:
            others = everyone[:item]
            similarities(sums, ratings.counts, own_count, formula, found[:item])
        else:
            n_touched = pack(item, ratings, sums, packed_items, packed_sums, packed_counts)
            others = packed_items[:n_touched]
            similarities(packed_sums, packed_counts, own_count, formula, found[:n_touched])

        # Offer each pair to both its items. An offer is always written, and kept only by counting
        # it, since a branch could not be foreseen.
        bits = found.view(np.int32)[: len(others)]
        bar = _bar(bits, buffers.keep, bins)
        own_name = LOW_BITS - ratings.numbers[item]
        kept = 0
        for n in range(len(others)):
            other = others[n]
            high = np.int64(bits[n]) << 32
            own_offers[np.uintp(kept)] = high | (LOW_BITS - peek(ratings.numbers, other))
            kept += bits[n] >= bar
            offer = high | own_name
            outbox[np.uintp(sent), 0] = other
            outbox[np.uintp(sent), 1] = offer
            sent += offer > peek(buffers.floors, other)
        _offer_all(buffers, item, own_offers[:kept])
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
    """Put an offer into an item's buffer if it may be among the best, and thin a full buffer."""
    if offer > buffers.floors[item]:
        slot = buffers.starts[item] + buffers.sizes[item]
        buffers.offers[slot] = offer
        buffers.sizes[item] += 1
        if slot + 1 == buffers.starts[item + 1]:
            _thin(buffers, item)


@inline
def _offer_all(buffers: _Buffers, item: int, offers: Longs) -> None:
    """:func:`_offer` the best of many offers; by plain copying, if the buffer has room."""
    count = min(len(offers), buffers.keep)
    at = buffers.starts[item] + buffers.sizes[item]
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
            item = outboxes[sender, n, 0]
            later = outboxes[sender, min(n + 12, sent[sender] - 1), 0]
            if np.uint32(later >> 6) % np.uint32(len(sent)) == thread:
                prefetch(buffers.offers, buffers.starts[later] + buffers.sizes[later])
            if np.uint32(item >> 6) % np.uint32(len(sent)) == thread:
                _offer(buffers, item, outboxes[sender, n, 1])


@kernel
def _transpose(buffers: _Buffers, ranks: Codes) -> tuple[Longs, Codes, NDArray[np.float32]]:
    """From each item's best offers to the fields of :class:`Neighbours`."""
    # Count the items that each is a neighbour of.
    starts = np.zeros(len(ranks) + 1, np.int64)
    for rank in range(len(ranks)):
        _thin(buffers, rank)
        for offer in buffers.offers[buffers.starts[rank] :][: buffers.sizes[rank]]:
            starts[LOW_BITS - (offer & LOW_BITS) + 1] += 1
    starts = np.cumsum(starts)

    # List them, in ascending order.
    slots = starts.copy()
    items = np.empty(starts[-1], np.int32)
    bits = np.empty(starts[-1], np.int32)
    for item, rank in enumerate(ranks):
        for offer in buffers.offers[buffers.starts[rank] :][: buffers.sizes[rank]]:
            other = LOW_BITS - (offer & LOW_BITS)
            slot = slots[other]
            slots[other] = slot + 1
            items[slot] = item
            bits[slot] = offer >> 32
    return starts, items, bits.view(np.float32)
