"""Histories in the form that models score from, and telling them from the training rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from lenskit.data import ItemList, Vocabulary
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from lkmnd.data.matrix import Lists, Matrix
from lkmnd.data.window import Window
from lkmnd.kernels import Codes, Floats, Longs, frozen, kernel
from lkmnd.kernels.grouping import concatenate_ranges
from lkmnd.kernels.random import random_bits
from lkmnd.kernels.threads import run_ranges, weighted_cuts
from lkmnd.models.scoring.inputs import UNKNOWN, item_numbers, listed_times, numbers_in

type Digests = NDArray[np.uint64]
type Bits = NDArray[np.uint32]

_NO_BITS = frozen([], np.uint32)
_BLOCK_EVENTS = 1 << 18
"""How many events are merged at a time, which bounds the memory that histories take."""
_BLOCK_QUERIES = 2048
"""How many histories are, which bounds the memory of the profiles that they are folded into."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Histories:
    """
    Some users' histories. History ``n`` has the rows from ``starts[n]`` up to ``starts[n + 1]``.

    As in a training matrix, a history has a row for each of its items, in ascending order of the
    model's numbers. Items that the model does not know are left out, so a history may be empty.
    """

    starts: Longs
    items: Codes
    ratings: Floats | None = None
    """The latest rating of each item."""
    times: Longs | None = None
    """The latest time, or ``NO_TIME``."""
    counts: Codes | None = None
    """How many events each row stands for; ``None`` means one."""
    weights: Floats | None = None
    """The sum of their weights."""

    @classmethod
    def of_matrix(cls, matrix: Matrix) -> Self:
        """Each user's training rows."""
        return cls(
            starts=matrix.user_starts,
            items=matrix.item_codes,
            ratings=matrix.ratings,
            times=matrix.times,
            counts=matrix.counts,
            weights=matrix.weights,
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def lists(self) -> Lists:
        """The items of each history, in the form that kernels take."""
        return Lists.of(self.starts, self.items)

    def take(self, numbers: Longs) -> "Histories":
        """Some of the histories."""
        firsts = self.starts[numbers]
        ends = self.starts[numbers + 1]
        rows = concatenate_ranges(firsts, ends)
        return Histories(
            starts=frozen(np.append(0, np.cumsum(ends - firsts)), np.int64),
            items=_taken(self.items, rows),
            ratings=_taken(self.ratings, rows),
            times=_taken(self.times, rows),
            counts=_taken(self.counts, rows),
            weights=_taken(self.weights, rows),
        )

    def digests(self, values: NDArray[Any] | None) -> Digests:
        """The :func:`digest_of` each history, given a value for each row."""
        bits = _bits(values)
        digests = np.empty(len(self), np.uint64)

        def add_up(first: int, last: int) -> None:
            lists = Lists.of(self.starts[first : last + 1], self.items)
            _digest_each(lists, bits, digests[first:last])

        run_ranges(add_up, weighted_cuts(self.starts, 500_000))
        return digests


def digest_of(items: Codes, values: NDArray[Any] | None) -> int:
    """
    A number that depends on some read-only items and on a 32-bit value of each.

    It does not depend on their order. ``None`` stands for the float 1 in every row.
    """
    return int(_add_up_hashes(items, _bits(values), 0, len(items)))


def _bits(values: NDArray[Any] | None) -> Bits:
    return _NO_BITS if values is None else frozen(values.view(np.uint32), np.uint32)


class HistoryEvents(NamedTuple):
    """Events that histories are cut from, oldest first within each history."""

    item_codes: Codes
    numbers: Codes
    """The model's number for each item code, or ``UNKNOWN``."""
    n_items: int
    """How many items the model knows."""
    ratings: Floats | None
    times: Longs | None
    counts: Codes | None
    weights: Floats | None

    @classmethod
    def of_window(cls, window: Window, vocabulary: Vocabulary) -> "HistoryEvents":
        """The events of a batch of queries, for a model that knows the items of ``vocabulary``."""
        return cls(
            item_codes=frozen(window.item_codes, np.int32),
            numbers=numbers_in(vocabulary, window.items.ids),
            n_items=len(vocabulary),
            ratings=window.ratings,
            times=window.times,
            counts=None,
            weights=window.weights,
        )

    def histories(self, starts: Longs, ends: Longs) -> Histories:
        """A history of the events from each of ``starts`` up to its end."""
        list_starts, items, latest, counts, weights = _merge_repeats(
            starts=frozen(starts, np.int64),
            ends=frozen(ends, np.int64),
            item_codes=self.item_codes,
            numbers=self.numbers,
            n_items=self.n_items,
            event_counts=frozen([] if self.counts is None else self.counts, np.int32),
            event_weights=frozen([] if self.weights is None else self.weights, np.float32),
        )
        return Histories(
            starts=frozen(list_starts, np.int64),
            items=frozen(items, np.int32),
            ratings=_taken(self.ratings, latest),
            times=_taken(self.times, latest),
            counts=None if (counts == 1).all() else frozen(counts, np.int32),
            weights=None if self.weights is None else frozen(weights, np.float32),
        )

    def blocks(self, starts: Longs, ends: Longs) -> Iterator[tuple[int, Histories]]:
        """:meth:`histories` in blocks of bounded size, each with the position of its first."""
        events_before = np.append(0, np.cumsum(ends - starts))
        first = 0
        while first < len(starts):
            limit = events_before[first] + _BLOCK_EVENTS
            n_fitting = int(np.searchsorted(events_before, limit, "right")) - 1 - first
            last = first + min(max(n_fitting, 1), _BLOCK_QUERIES)
            yield first, self.histories(starts[first:last], ends[first:last])
            first = last


def listed_rows(listed: ItemList, vocabulary: Vocabulary, *, with_times: bool) -> Histories:
    """
    A LensKit query's history as it is listed: in any order, with repeats and unknown items.

    That is enough for a digest. An item whose rating is missing counts as unknown.
    """
    numbers = item_numbers(vocabulary, listed)
    ratings = _field(listed, "rating", np.float32)
    if ratings is not None:
        numbers = frozen(np.where(np.isfinite(ratings), numbers, UNKNOWN), np.int32)
    has_times = with_times and listed.field("timestamp") is not None
    return Histories(
        starts=np.array([0, len(numbers)]),
        items=numbers,
        ratings=ratings,
        times=listed_times(listed) if has_times else None,
        counts=_field(listed, "count", np.int32),
        weights=_field(listed, "weight", np.float32),
    )


def listed_history(listed: ItemList, vocabulary: Vocabulary) -> Histories:
    """The one history that a LensKit query brings. A row whose rating is missing is left out."""
    rows = listed_rows(listed, vocabulary, with_times=True)
    order = np.arange(len(listed)) if rows.times is None else np.argsort(rows.times, kind="stable")
    events = HistoryEvents(
        item_codes=frozen(order, np.int32),
        numbers=rows.items,
        n_items=len(vocabulary),
        ratings=_taken(rows.ratings, order),
        times=_taken(rows.times, order),
        counts=_taken(rows.counts, order),
        weights=_taken(rows.weights, order),
    )
    return events.histories(rows.starts[:1], rows.starts[1:])


def _field(listed: ItemList, name: str, dtype: type) -> NDArray[Any] | None:
    values = listed.field(name)
    return None if values is None else np.asarray(values, dtype)


def _taken(column: NDArray[Any] | None, rows: NDArray[np.integer]) -> Any:
    return None if column is None else frozen(column.take(rows), column.dtype)


@kernel
def _merge_repeats(
    starts: Longs,
    ends: Longs,
    item_codes: Codes,
    numbers: Codes,
    n_items: int,
    event_counts: Codes,
    event_weights: Floats,
) -> tuple[Longs, Codes, Longs, Codes, Floats]:
    """
    Turn each range of events into a list of distinct known items, in ascending order.

    Returns where each list starts and, for each of their rows, the item, the position of its latest
    event, and the sums of its events' counts and weights. Either of those inputs may be empty.
    """
    room = (ends - starts).sum()
    list_starts = np.zeros(len(starts) + 1, np.int64)
    items = np.empty(room, np.int32)
    latest = np.empty(room, np.int64)
    counts = np.zeros(room, np.int32)
    weights = np.zeros(room if len(event_weights) else 0)
    present = np.zeros(n_items // 64 + 1, np.uint64)  # a bit for each item
    row_of_item = np.empty(n_items, np.int64)
    one = np.uint64(1)
    n_rows = 0
    for n in range(len(starts)):
        # Mark the items. Reading the marks back sorts them without a comparison.
        for event in range(starts[n], ends[n]):
            item = numbers[item_codes[event]]
            if item >= 0:
                present[item >> 6] |= one << np.uint64(item & 63)
        for word in range(len(present)):
            while present[word]:
                item = 64 * word + np.int64(trailing_zeros(present[word]))
                present[word] &= present[word] - one
                items[n_rows] = item
                row_of_item[item] = n_rows
                n_rows += 1
        list_starts[n + 1] = n_rows

        # Add each event to its item's row.
        for event in range(starts[n], ends[n]):
            item = numbers[item_codes[event]]
            if item >= 0:
                row = row_of_item[item]
                latest[row] = event
                counts[row] += event_counts[event] if len(event_counts) else 1
                if len(event_weights):
                    weights[row] += event_weights[event]
    summed_weights = weights[:n_rows].astype(np.float32)
    return list_starts, items[:n_rows], latest[:n_rows], counts[:n_rows], summed_weights


@kernel
def _add_up_hashes(items: Codes, values: Bits, first: int, last: int) -> np.uint64:
    """The sum over a range of rows of a hash of each item with its value, or with 1."""
    bits_of_one = np.uint32(0x3F800000)
    digest = np.uint64(0)
    for row in range(np.uintp(first), np.uintp(last)):
        value = values[row] if len(values) else bits_of_one
        both = np.int64(items[row]) << 32 | np.int64(value)
        digest += random_bits(seed=1, position=int(both))
    return digest


@kernel
def _digest_each(lists: Lists, values: Bits, out: Digests) -> None:
    """Set ``out[n]`` to the digest of list ``n``."""
    for n in range(len(out)):
        out[n] = _add_up_hashes(lists.items, values, lists.starts[n], lists.starts[n + 1])
