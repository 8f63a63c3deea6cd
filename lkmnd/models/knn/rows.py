"""
Finding neighbours in a sparse log, where most pairs that have a common user are stored.

There, moving a similarity to its place costs more than computing it again. So each item is compared
with all its partners, twice at most. The first pass finds the floor of each item that has too many
partners: the least offer that it keeps. Similarity is symmetric, so the second pass can list the
items whose floor an item reaches, which is the form that is stored.
"""

import threading
from typing import NamedTuple

import numpy as np

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Codes, Floats, Longs, frozen, inline, kernel
from lkmnd.kernels.selection import move_largest_first
from lkmnd.kernels.simd import LANES, peek, prefetch
from lkmnd.kernels.threads import run_parts
from lkmnd.models.knn.neighbours import LOW_BITS, Neighbours
from lkmnd.models.knn.pairs import Formula, Row, add_pair, pair_terms, similarities

_PART_PAIRS = 1 << 18
"""About how many pairs a thread takes on at a time."""
_AHEAD = 8
"""How many users' rows are on their way from memory while one's are read."""


class _Ratings(NamedTuple):
    """The ratings by user, and for each item where to find those of its users."""

    items: Codes
    values: Floats
    spans: Codes
    """By item, from ``item_starts``: where a user's rows start and end, and the value's bits."""
    item_starts: Longs
    counts: Floats
    formula: Formula


class _Room(threading.local):
    """Each thread's working memory."""

    def __init__(self, partners: Longs) -> None:
        self.places = np.full(len(partners), -1, np.int32)
        self.row = Row.empty(min(int(partners.max()) + 1, len(partners)))


class _Draft(NamedTuple):
    """Room for the lists of a run of items, one after the other."""

    items: Codes
    similarities: Floats


class _Result:
    """Joins the lists of runs of items, which threads finish in any order."""

    def __init__(self, n_items: int, bound: int, part_bound: int) -> None:
        self._starts = np.zeros(n_items + 1, np.int64)
        self._items = np.empty(bound, np.int32)  # what is not written takes no memory
        self._similarities = np.empty(bound, np.float32)
        self._part_bound = part_bound
        self._n_joined = 0
        self._waiting: dict[int, tuple[Longs, _Draft]] = {}
        self._spare: list[_Draft] = []
        self._lock = threading.Lock()

    def new_draft(self) -> _Draft:
        """One that was used before if possible, since fresh memory is slow."""
        with self._lock:
            if self._spare:
                return self._spare.pop()
        return _Draft(np.empty(self._part_bound, np.int32), np.empty(self._part_bound, np.float32))

    def hand_in(self, first: int, sizes: Longs, draft: _Draft) -> None:
        """Take the lists of the items from ``first`` on, and join all whose turn has come."""
        with self._lock:
            self._waiting[first] = (sizes, draft)
            while self._n_joined in self._waiting:
                self._join(*self._waiting.pop(self._n_joined))

    def neighbours(self) -> Neighbours:
        """All the lists."""
        size = self._starts[-1]
        return Neighbours(self._starts, self._items[:size], self._similarities[:size])

    def _join(self, sizes: Longs, draft: _Draft) -> None:
        start = self._starts[self._n_joined]
        size = sizes.sum()
        self._items[start : start + size] = draft.items[:size]
        self._similarities[start : start + size] = draft.similarities[:size]
        self._starts[self._n_joined + 1 :][: len(sizes)] = start + np.cumsum(sizes)
        self._n_joined += len(sizes)
        self._spare.append(draft)


def neighbours_by_rows(
    matrix: Matrix, values: Floats, formula: Formula, keep: int, partners: Longs
) -> Neighbours:
    """:func:`~lkmnd.models.knn.similarity.find_neighbours`, given each item's partners."""
    ratings = _Ratings(
        items=matrix.item_codes,
        values=frozen(values, np.float32),
        spans=np.empty((len(matrix), 3), np.int32),
        item_starts=np.append(0, np.cumsum(matrix.item_counts)),
        counts=matrix.item_counts.astype(np.float32),
        formula=formula,
    )
    _fill_spans(matrix.user_starts, ratings)
    room = _Room(partners)

    floors = np.full(len(partners), LOW_BITS + 1, np.int64)
    crowded = _parts(np.flatnonzero(partners > keep), partners)

    def find_floors(part: int) -> None:
        _find_floors(crowded[part], ratings, room.places, room.row, keep, floors)

    run_parts(find_floors, len(crowded))

    parts = _parts(np.arange(len(partners)), partners)
    result = _Result(
        n_items=len(partners),
        bound=np.minimum(partners, keep).sum(),
        part_bound=_PART_PAIRS + len(room.row.items),
    )

    def list_keepers(part: int) -> None:
        draft = result.new_draft()
        sizes = _list_keepers(parts[part], ratings, room.places, room.row, floors, draft)
        result.hand_in(parts[part][0], sizes, draft)

    run_parts(list_keepers, len(parts))
    return result.neighbours()


def _parts(items: Longs, partners: Longs) -> list[Longs]:
    """Some items, in runs that have under ``_PART_PAIRS`` partners but for their first item's."""
    numbers = np.cumsum(partners[items]) // _PART_PAIRS
    return np.split(items, 1 + np.flatnonzero(np.diff(numbers)))


@kernel
def _fill_spans(user_starts: Longs, ratings: _Ratings) -> None:
    items = ratings.items
    bits = ratings.values.view(np.int32)
    slots = ratings.item_starts.copy()
    for user in range(len(user_starts) - 1):
        for row in range(user_starts[user], user_starts[user + 1]):
            prefetch(ratings.spans, 3 * slots[items[min(row + 16, len(items) - 1)]])
            slot = slots[items[row]]
            slots[items[row]] = slot + 1
            ratings.spans[slot, 0] = user_starts[user]
            ratings.spans[slot, 1] = user_starts[user + 1]
            ratings.spans[slot, 2] = bits[row]


@inline
def _fill_row(item: int, ratings: _Ratings, places: Codes, row: Row) -> int:
    """
    Set the row's items and similarities to those of one item's partners. Returns how many.

    ``places`` is room: -1 for each item, and left so.
    """
    # Add up each partner's sums at the place where it was first met.
    spans = ratings.spans
    own_values = spans.view(np.float32)
    count = 0
    for slot in range(ratings.item_starts[item], ratings.item_starts[item + 1]):
        later = spans[min(slot + _AHEAD, len(spans) - 1), 0]
        for line in range(later, later + 2 * LANES, LANES):
            prefetch(ratings.items, line)
            prefetch(ratings.values, line)
        terms = pair_terms(own_values[slot, 2])
        for at in range(np.uintp(spans[slot, 0]), np.uintp(spans[slot, 1])):
            other = np.uint32(ratings.items[at])
            is_new = places[other] < 0
            place = places[other] + is_new * (count + 1)  # a branch could not be foreseen
            places[other] = place
            row.items[np.uintp(place)] = other
            add_pair(row.sums, place, ratings.values[at], terms)
            count += is_new

    # Turn them into similarities. The item met itself too.
    own_place = places[item]
    for place in range(count):
        other = np.uint32(row.items[place])
        row.counts[place] = ratings.counts[other]
        places[other] = -1
    similarities(
        row.sums, row.counts, ratings.counts[item], ratings.formula, count, row.similarities
    )
    row.similarities[own_place] = 0
    return count


@kernel
def _find_floors(
    items: Longs, ratings: _Ratings, places: Codes, row: Row, keep: int, floors: Longs
) -> None:
    """Raise the floor of each of the items to its ``keep``-th best offer, if it has more."""
    bits = row.similarities.view(np.int32)
    for item in items:
        count = 0
        for n in range(_fill_row(item, ratings, places, row)):
            row.offers[np.uintp(count)] = np.int64(bits[n]) << 32 | (LOW_BITS - row.items[n])
            count += bits[n] > 0
        if count > keep:
            floors[item] = move_largest_first(row.offers[:count], keep)


@kernel
def _list_keepers(
    items: Longs, ratings: _Ratings, places: Codes, row: Row, floors: Longs, out: _Draft
) -> Longs:
    """List the items that keep each of ``items`` as a neighbour. Returns the lists' sizes."""
    sizes = np.empty(len(items), np.int64)
    bits = row.similarities.view(np.int32)
    count = 0
    for number, item in enumerate(items):
        before = count
        for n in range(_fill_row(item, ratings, places, row)):
            other = row.items[n]
            offer = np.int64(bits[n]) << 32 | (LOW_BITS - item)
            out.items[np.uintp(count)] = other
            out.similarities[np.uintp(count)] = row.similarities[n]
            count += offer >= peek(floors, other)
        sizes[number] = count - before
    return sizes
