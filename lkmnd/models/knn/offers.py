"""
Keeping each item's best offers, in a buffer of bounded size.

Offers have a total order, so the result does not depend on the order in which they arrive.
"""

from typing import NamedTuple, Self

import numpy as np

from lkmnd.kernels import Codes, Longs, inline, kernel
from lkmnd.kernels.selection import move_largest_first
from lkmnd.kernels.simd import peek, prefetch
from lkmnd.kernels.threads import run_parts, thread_count, weighted_cuts
from lkmnd.models.knn.neighbours import LOW_BITS, Neighbours

BINS = 2048
_BIN_SHIFT = 20
"""A similarity's bits, shifted by this, are its bin in a histogram."""


class Buffers(NamedTuple):
    """Item ``i`` has ``sizes[i]`` offers from ``starts[i]`` on. It takes those over its floor."""

    offers: Longs
    starts: Longs
    sizes: Codes
    floors: Longs
    keep: int

    @classmethod
    def empty(cls, partners: Longs, keep: int) -> Self:
        """Room for the ``keep`` best offers of each item, which gets at most ``partners``."""
        # A buffer is thinned when it is full, so one that can never fill needs no spare room.
        capacities = np.minimum(partners, min(len(partners), keep + keep // 2)) + 1
        starts = np.append(0, np.cumsum(capacities))
        return cls(
            offers=np.empty(starts[-1], np.int64),
            starts=starts,
            sizes=np.zeros(len(partners), np.int32),
            floors=np.full(len(partners), LOW_BITS, np.int64),
            keep=keep,
        )


def best_neighbours(buffers: Buffers, numbers: Codes) -> Neighbours:
    """The best offers of each buffer, which belongs to the item with that one of ``numbers``."""
    cuts = weighted_cuts(buffers.starts, max(buffers.starts[-1] / thread_count() - 1, 100_000))
    n_parts = len(cuts) - 1

    # Each part counts its offers of each item, and then writes them after the earlier parts'.
    counts = np.zeros((n_parts, len(numbers)), np.int64)
    run_parts(lambda n: _count_best(buffers, cuts[n], cuts[n + 1], counts[n]), n_parts)
    starts = np.append(0, np.cumsum(counts.sum(axis=0)))
    slots = starts[:-1] + np.cumsum(counts, axis=0) - counts
    best = Neighbours(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32))
    run_parts(lambda n: _list_best(buffers, cuts[n], cuts[n + 1], numbers, slots[n], best), n_parts)
    return best


@inline
def bar_of(bits: Codes, keep: int, bins: Codes) -> int:
    """A positive value that the ``keep`` highest reach, and not many more."""
    if len(bits) < 2 * keep + BINS // 4:
        return 1
    bins[:] = 0
    for n in range(len(bits)):  # zeros are spread out, since adding to one bin is slow
        bins[np.uintp(max(bits[n] >> _BIN_SHIFT, n & 7))] += 1
    for top in range(BINS - 1, 7, -1):
        keep -= bins[top]
        if keep <= 0:
            return top << _BIN_SHIFT
    return 1


@inline
def _offer(buffers: Buffers, item: int, offer: int) -> None:
    """Put an offer into an item's buffer if it may be among the best, and thin a full buffer."""
    if offer > peek(buffers.floors, item):
        slot = peek(buffers.starts, item) + peek(buffers.sizes, item)
        buffers.offers[np.uintp(slot)] = offer
        buffers.sizes[np.uintp(item)] += 1
        if slot + 1 == peek(buffers.starts, item + 1):
            _thin(buffers, item)


@inline
def offer_all(buffers: Buffers, item: int, offers: Longs) -> None:
    """:func:`_offer` the best of many offers; by plain copying, if the buffer has room."""
    count = min(len(offers), buffers.keep)
    at = buffers.starts[item] + buffers.sizes[item]
    if count < len(offers):
        least = move_largest_first(offers, count)
        buffers.floors[item] = max(buffers.floors[item], least - 1)
    if at + count >= buffers.starts[item + 1]:
        for n in range(count):
            _offer(buffers, item, offers[n])
        return
    for n in range(count):
        buffers.offers[at + n] = offers[n]
    buffers.sizes[item] += count


@inline
def _thin(buffers: Buffers, item: int) -> None:
    """Keep an item's best offers only."""
    if buffers.sizes[item] > buffers.keep:
        offers = buffers.offers[buffers.starts[item] :][: buffers.sizes[item]]
        buffers.floors[item] = move_largest_first(offers, buffers.keep)
        buffers.sizes[item] = buffers.keep


@kernel
def deliver(outboxes: Longs, sent: Longs, owners: Codes, thread: int, buffers: Buffers) -> None:
    """Take the (item, offer) rows of all outboxes whose item one thread owns."""
    chosen = np.empty(outboxes.shape[1], np.uint32)
    for sender in range(len(sent)):
        outbox = outboxes[sender]
        count = 0
        for n in range(sent[sender]):
            chosen[np.uintp(count)] = n
            count += peek(owners, outbox[n, 0]) == thread
        for n in range(count):
            later = np.uintp(outbox[chosen[min(n + 12, count - 1)], 0])
            prefetch(buffers.offers, buffers.starts[later] + buffers.sizes[later])
            _offer(buffers, outbox[chosen[n], 0], outbox[chosen[n], 1])


@kernel
def _count_best(buffers: Buffers, first: int, last: int, counts: Longs) -> None:
    """Thin some buffers, and count how many of them keep each item."""
    for item in range(first, last):
        _thin(buffers, item)
        for offer in buffers.offers[buffers.starts[item] :][: buffers.sizes[item]]:
            counts[np.uint32(LOW_BITS - (offer & LOW_BITS))] += 1


@kernel
def _list_best(
    buffers: Buffers, first: int, last: int, numbers: Codes, slots: Longs, out: Neighbours
) -> None:
    """Write each offer of some buffers to the next of its item's slots."""
    bits = out.similarities.view(np.int32)
    for item in range(first, last):
        for offer in buffers.offers[buffers.starts[item] :][: buffers.sizes[item]]:
            other = np.uint32(LOW_BITS - (offer & LOW_BITS))
            slot = np.uintp(slots[other])
            slots[other] += 1
            out.items[slot] = numbers[item]
            bits[slot] = offer >> 32
