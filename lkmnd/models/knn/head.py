"""
The similarities with the head: the items so popular that most pairs of a dense log have one.

Their values are laid out as a table with a row for each user, so one rating of another item is
added to the sums of 16 pairs at once. The sums are those that single additions would give.
"""

from typing import NamedTuple, Self

import numpy as np

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Codes, Floats, Longs, frozen, inline, kernel
from lkmnd.kernels.simd import LANES, Vector, aligned_zeros, load, peek, prefetch, splat
from lkmnd.kernels.threads import run_ranges, weighted_cuts
from lkmnd.models.knn.pairs import Formula, Sums, store_similarities
from lkmnd.models.knn.vectors import where_less

_TILE = 4 * LANES
"""How many items of the head the table holds at a time."""
_LEAST_DENSITY = 0.12
"""A tile pays if the user of an average rating has this share of its items."""
_FLOATS_PER_RATING = 4
"""The most that the table may take, and the similarities too."""
_AHEAD = 12
"""How many rows of the table are on their way from memory while one is read."""


class Ranked(NamedTuple):
    """The ratings by item. Here an item is its rank in popularity."""

    ratings: Codes
    """(user, bits of the value) for each."""
    item_starts: Longs
    counts: Floats
    """Each item's number of users, and then a vector of zeros."""
    numbers: Codes
    """Each item's number in the matrix."""

    @classmethod
    def of(cls, matrix: Matrix, values: Floats) -> Self:
        """The rows of a matrix, with a value for each."""
        numbers = np.argsort(-matrix.item_counts, kind="stable").astype(np.int32)
        counts = matrix.item_counts[numbers]
        ranked = cls(
            ratings=np.empty((len(matrix), 2), np.int32),
            item_starts=np.append(0, np.cumsum(counts)),
            counts=np.pad(counts, (0, LANES)).astype(np.float32),
            numbers=numbers,
        )
        bits = frozen(values.view(np.int32), np.int32)
        _sort_by_item(matrix.user_codes, matrix.item_codes, bits, ranked)
        return ranked


def head_similarities(ranked: Ranked, partners: Longs, n_users: int, formula: Formula) -> Floats:
    """
    A row for each item, with its similarity to each earlier item of the head.

    ``partners`` has, by rank, how many other ratings each item's users gave.
    """
    n_head = head_size(partners, n_users, n_ratings=len(ranked.ratings))
    found = aligned_zeros(len(partners), n_head)
    table = aligned_zeros(n_users if n_head else 0, _TILE)

    def compare_tile(tile: int) -> None:
        table.fill(np.nan)
        _fill_table(ranked, tile, table)
        costs = ranked.item_starts[tile:] - ranked.item_starts[tile]
        cuts = [tile + cut for cut in weighted_cuts(costs, 100_000)]
        run_ranges(lambda a, b: _compare(a, b, tile, ranked, table, formula, found), cuts)

    for tile in range(0, n_head, _TILE):
        compare_tile(tile)
    return found


def head_size(partners: Longs, n_users: int, n_ratings: int) -> int:
    """The items in the leading tiles that pay, as far as the memory for them is in proportion."""
    room = _FLOATS_PER_RATING * n_ratings
    if n_users * _TILE > room:
        return 0
    n_tiles = min(len(partners), room // len(partners)) // _TILE
    tiles = partners[: n_tiles * _TILE].reshape(n_tiles, _TILE)
    pays = tiles.mean(axis=1) > _LEAST_DENSITY * n_ratings
    return _TILE * int(np.cumprod(pays).sum())


@kernel
def _sort_by_item(users: Codes, items: Codes, bits: Codes, ranked: Ranked) -> None:
    slots = np.empty(len(ranked.numbers), np.int64)
    for rank, number in enumerate(ranked.numbers):
        slots[number] = ranked.item_starts[rank]
    for row in range(len(items)):
        prefetch(ranked.ratings, 2 * peek(slots, items[min(row + 16, len(items) - 1)]))
        item = np.uint32(items[row])
        slot = np.uintp(slots[item])
        slots[item] += 1
        ranked.ratings[slot, 0] = users[row]
        ranked.ratings[slot, 1] = bits[row]


@kernel
def _fill_table(ranked: Ranked, tile: int, table: Floats) -> None:
    """Write each user's values for the items from ``tile`` on."""
    values = ranked.ratings.view(np.float32)
    for column in range(_TILE):
        item = tile + column
        for slot in range(ranked.item_starts[item], ranked.item_starts[item + 1]):
            table[np.uint32(peek(ranked.ratings, 2 * slot)), column] = peek(values, 2 * slot + 1)


@kernel
def _compare(
    first: int, last: int, tile: int, ranked: Ranked, table: Floats, formula: Formula, out: Floats
) -> None:
    """Fill the tile's columns of ``out`` for the items from ``first`` up to ``last``."""
    ratings = ranked.ratings
    values = ratings.view(np.float32)
    nothing = (splat(0), splat(0), splat(0), splat(0))
    for item in range(first, last):
        # The sums of the tile's four quarters stay in registers.
        quarters = (nothing, nothing, nothing, nothing)
        for slot in range(ranked.item_starts[item], ranked.item_starts[item + 1]):
            later = _TILE * np.int64(peek(ratings, 2 * min(slot + _AHEAD, len(ratings) - 1)))
            for offset in range(0, _TILE, LANES):
                prefetch(table, later + offset)
            row = _TILE * np.int64(peek(ratings, 2 * slot))
            x = splat(peek(values, 2 * slot + 1))
            quarters = (
                _add(quarters[0], x, load(table, row)),
                _add(quarters[1], x, load(table, row + LANES)),
                _add(quarters[2], x, load(table, row + 2 * LANES)),
                _add(quarters[3], x, load(table, row + 3 * LANES)),
            )

        own = ranked.counts[item]
        for number, sums in enumerate(quarters):
            column = tile + LANES * number
            store_similarities(sums, load(ranked.counts, column), own, formula, out[item], column)


@inline
def _add(sums: Sums, x: Vector, y: Vector) -> Sums:
    """The sums with one more user, in the lanes where ``y`` is not NaN."""
    products, own_squares, other_squares, common = sums
    lowest = splat(-np.inf)
    return (
        products + where_less(lowest, y, x * y),
        own_squares + where_less(lowest, y, x * x),
        other_squares + where_less(lowest, y, y * y),
        common + where_less(lowest, y, splat(1)),
    )
