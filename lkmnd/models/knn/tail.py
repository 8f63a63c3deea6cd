"""The sums of pairs of items that are not in the head, added up one co-rating at a time."""

from typing import NamedTuple, Self

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, inline, kernel
from lkmnd.kernels.grouping import count_keys
from lkmnd.kernels.simd import peek, prefetch
from lkmnd.models.knn.head import Ranked
from lkmnd.models.knn.pairs import add_pair, pair_terms

_FETCHED_LINES = 24
"""How many cache lines of entries are on their way from memory while one is read."""
_LINE = 16
"""The numbers in a cache line."""


class Tail(NamedTuple):
    """The ratings of the items after the head. Here an item is its rank, less the head's size."""

    entries: Codes
    """(item, bits of the value) for each rating, by user and then by item."""
    values: Floats
    """The same memory."""
    spans: Codes
    """By item, from ``item_starts``: where its user's entries start, and where its own is."""
    item_starts: Longs
    counts: Floats

    @classmethod
    def of(cls, ranked: Ranked, n_head: int, user_counts: Longs) -> Self:
        """Takes over the memory of ``ranked``."""
        n_skipped = ranked.item_starts[n_head]
        spans = ranked.ratings[n_skipped:]
        sizes = user_counts - count_keys(ranked.ratings[:n_skipped, 0], len(user_counts))
        entries = np.empty_like(spans)
        tail = cls(
            entries=entries,
            values=entries.view(np.float32),
            spans=spans,
            item_starts=ranked.item_starts[n_head:] - n_skipped,
            counts=ranked.counts[n_head:],
        )
        _sort_by_user(np.cumsum(sizes) - sizes, tail)
        return tail


@kernel
def _sort_by_user(user_starts: Longs, tail: Tail) -> None:
    """Fill the entries and the spans, from the user and the value that each span holds."""
    entries = tail.entries
    spans = tail.spans
    ends = user_starts.copy()
    for item in range(len(tail.item_starts) - 1):
        for slot in range(tail.item_starts[item], tail.item_starts[item + 1]):
            prefetch(entries, 2 * ends[spans[min(slot + 16, len(spans) - 1), 0]])
            user = spans[slot, 0]
            entry = ends[user]
            ends[user] = entry + 1
            entries[entry, 1] = spans[slot, 1]
            entries[entry, 0] = item
            spans[slot, 0] = user_starts[user]
            spans[slot, 1] = entry


@inline
def add_up(item: int, ratings: Tail, sums: Floats) -> int:
    """
    Add ``[xy, x², y², 1]`` to ``sums[j]`` for each co-rater of the item and an earlier item ``j``.

    Returns the number of additions. While one user's entries are read, those of a later user are
    fetched at the same pace.
    """
    entries = ratings.entries
    values = ratings.values
    spans = ratings.spans
    fetch_slot = ratings.item_starts[item] - 1
    fetch_at = 0
    fetch_end = -1
    lines_ahead = 0
    additions = 0
    for slot in range(ratings.item_starts[item], ratings.item_starts[item + 1]):
        start = 2 * np.intp(spans[slot, 0])
        own = 2 * np.intp(spans[slot, 1])
        terms = pair_terms(peek(values, own + 1))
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
                    add_pair(sums, peek(entries, line + at), peek(values, line + at + 1), terms)
            else:
                for at in range(line, own, 2):
                    add_pair(sums, peek(entries, at), peek(values, at + 1), terms)
        additions += int(np.intp(own - start)) // 2
    return additions


@inline
def pack(
    item: int, ratings: Tail, sums: Floats, others: Codes, packed: Floats, counts: Floats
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
