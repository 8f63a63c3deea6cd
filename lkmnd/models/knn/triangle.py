"""
Finding neighbours in a dense log, where far more pairs have a common user than are stored.

Items are ranked by popularity, and each is compared only with those ranked before it, so a pair is
summed once and offered to both its items.
"""

from typing import NamedTuple, Self

import numpy as np

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Codes, Floats, Longs, inline, kernel
from lkmnd.kernels.simd import aligned_zeros, padded, peek
from lkmnd.kernels.threads import run_parts, thread_count
from lkmnd.models.knn.head import Ranked, head_similarities
from lkmnd.models.knn.neighbours import LOW_BITS, Neighbours
from lkmnd.models.knn.offers import BINS, Buffers, bar_of, best_neighbours, deliver, offer_all
from lkmnd.models.knn.pairs import Formula, Row, similarities
from lkmnd.models.knn.tail import Tail, add_up, pack

_OUTBOX = 1 << 17
"""The offers to other items that a thread gathers before they are delivered."""


class _Source(NamedTuple):
    """What similarities come from."""

    head: Floats
    tail: Tail
    formula: Formula
    numbers: Codes


class _Room(NamedTuple):
    """One thread's working memory."""

    sums: Floats
    """For each item of the tail. They are left at 0."""
    row: Row
    """Its first items are the head's."""

    @classmethod
    def empty(cls, n_items: int) -> Self:
        return cls(
            sums=aligned_zeros(padded(n_items), 4),
            row=Row.empty(n_items),
        )


def neighbours_by_triangle(
    matrix: Matrix, values: Floats, formula: Formula, keep: int, partners: Longs
) -> Neighbours:
    """:func:`~lkmnd.models.knn.similarity.find_neighbours`, given each item's partners."""
    ranked = Ranked.of(matrix, values)
    numbers = ranked.numbers
    partners = partners[numbers]
    head = head_similarities(ranked, partners, len(matrix.users), formula)
    tail = Tail.of(ranked, n_head=head.shape[1], user_counts=matrix.user_counts)
    buffers = Buffers.empty(partners, keep)
    threads = min(thread_count(), 1 + int(partners.sum()) // 10**6)
    _compare_all(_Source(head, tail, formula, numbers), buffers, threads)
    del ranked, head, tail  # makes room for the result
    return best_neighbours(buffers, numbers)


def _compare_all(source: _Source, buffers: Buffers, threads: int) -> None:
    """In rounds: each thread compares its own items, and then takes delivery for them."""
    n_items = len(source.numbers)
    next_items = np.arange(threads)
    rooms = [_Room.empty(n_items) for _ in range(threads)]
    outboxes = np.empty((threads, _OUTBOX + 2 * n_items, 2), np.int64)
    sent = np.zeros(threads, np.int64)
    owners = np.arange(n_items, dtype=np.int32) // 64 % threads  # runs share no cache line

    def compare(thread: int) -> None:
        next_items[thread], sent[thread] = _compare(
            item=next_items[thread],
            stride=threads,
            source=source,
            buffers=buffers,
            room=rooms[thread],
            outbox=outboxes[thread],
        )

    while next_items.min() < n_items:
        run_parts(compare, threads)
        run_parts(lambda thread: deliver(outboxes, sent, owners, thread, buffers), threads)


@kernel
def _compare(
    item: int, stride: int, source: _Source, buffers: Buffers, room: _Room, outbox: Longs
) -> tuple[int, int]:
    """
    Compare every ``stride``-th item from ``item`` on with those before it, until the outbox fills.

    Returns the next item and the number of (item, offer) rows in the outbox.
    """
    row = room.row
    bits = row.similarities.view(np.int32)
    numbers = source.numbers
    bins = np.empty(BINS, np.int32)
    sent = 0
    while item < len(numbers) and sent + len(numbers) < len(outbox):
        count = _fill_row(item, source, room)

        # Offer each pair to both its items. An offer is always written, and kept only by counting
        # it, since a branch could not be foreseen.
        bar = bar_of(bits[:count], buffers.keep, bins)
        own_name = LOW_BITS - numbers[item]
        kept = 0
        for n in range(count):
            other = row.items[n]
            high = np.int64(bits[n]) << 32
            row.offers[np.uintp(kept)] = high | (LOW_BITS - peek(numbers, other))
            kept += bits[n] >= bar
            offer = high | own_name
            outbox[np.uintp(sent), 0] = other
            outbox[np.uintp(sent), 1] = offer
            sent += offer > peek(buffers.floors, other)
        offer_all(buffers, item, row.offers[:kept])
        item += stride
    return item, sent


@inline
def _fill_row(item: int, source: _Source, room: _Room) -> int:
    """Set the row's items and similarities to earlier items' with one. Returns how many."""
    row = room.row
    n_head = source.head.shape[1]
    for other in range(min(item, n_head)):
        row.items[other] = other
        row.similarities[other] = source.head[item, other]
    if item < n_head:
        return item

    # Go on with all earlier items of the tail or, if few were touched, with those alone.
    tail = source.tail
    own = item - n_head
    others = row.items[n_head:]
    found = row.similarities[n_head:]
    if 2 * add_up(own, tail, room.sums) > own:
        count = own
        for n in range(count):
            others[n] = n_head + n
        similarities(room.sums, tail.counts, tail.counts[own], source.formula, count, found)
    else:
        count = pack(own, tail, room.sums, others, row.sums, row.counts)
        for n in range(count):
            others[n] += n_head
        similarities(row.sums, row.counts, tail.counts[own], source.formula, count, found)
    return n_head + count
