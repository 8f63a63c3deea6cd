"""
Stochastic gradient descent that is both parallel and repeatable.

Users and items are dealt into groups, which cuts the matrix into a grid of blocks. The blocks of
one diagonal share no user and no item, so threads can update them at once without a race. The
grid depends on the size of the data and on the seed, never on the number of threads.
"""

from collections.abc import Callable
from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Codes, Longs, frozen, kernel
from lkmnd.kernels.grouping import group_rows
from lkmnd.kernels.random import draw_seed, random_below
from lkmnd.kernels.threads import run_parts
from lkmnd.models.training.sweep import sweep_diagonals

_BLOCK_ROWS = 40_000
"""Enough work to be worth handing to a thread, on few enough users and items to stay in cache."""
_GROUP_ITEMS = 50
"""A group must stand for the catalogue, since BPR draws its negatives from one."""


class Grid:
    """
    A matrix's rows as records, shuffled within blocks.

    A record is the user, the item, and the bits of each of the given 32-bit ``columns``.
    """

    def __init__(self, matrix: Matrix, columns: list[NDArray[Any]], rng: np.random.Generator):
        most_groups = min(sqrt(len(matrix) / _BLOCK_ROWS), len(matrix.items) / _GROUP_ITEMS, 64)
        size = 2 * round(most_groups / 2) or 1
        self.size = size
        self.records = np.empty((len(matrix), 2 + len(columns)), np.int32)
        self._rng = rng

        # Deal users and items into groups, and find where each group of users starts.
        user_groups = _deal_evenly(matrix.user_counts, size, rng)
        self.item_groups = _deal_evenly(matrix.item_counts, size, rng)
        member_starts, members = group_rows(user_groups, size)
        group_sizes = np.bincount(user_groups, matrix.user_counts, size).astype(np.int64)
        self._starts = np.empty((size, size + 1), np.int64)
        self._starts[:, 0] = np.cumsum(group_sizes) - group_sizes

        # Fill and shuffle the blocks of each group of users.
        bits = [frozen(column.view(np.int32), np.int32) for column in columns]
        fields = (matrix.user_codes, matrix.item_codes, *bits)
        user_starts = matrix.user_starts
        seed = draw_seed(rng)

        def arrange(group: int) -> None:
            users = members[member_starts[group] : member_starts[group + 1]]
            starts = self._starts[group]
            _deal(users, user_starts, self.item_groups, fields, starts, self.records)
            _shuffle(self.records, starts, fields, seed)

        run_parts(arrange, size)

    def block(self, row: int, column: int) -> Codes:
        """The records of one group of users and one group of items."""
        return self.records[self._starts[row, column] : self._starts[row, column + 1]]

    def sweep(self, update: Callable[[int, int], float]) -> float:
        """Call ``update(row, column)`` for every block, and add up what it returns."""
        return sweep_diagonals(update, shifts=self._rng.permutation(self.size).tolist())


def _deal_evenly(counts: Longs, size: int, rng: np.random.Generator) -> Codes:
    """
    Groups that are alike: of every ``size`` runs of ids with similar counts, each group gets one.

    Ids go in runs because a core also fetches the rows beside its own, away from the other cores.
    """
    run = int(np.clip(len(counts) // (size * _GROUP_ITEMS), 1, 64))
    totals = np.add.reduceat(counts, np.arange(0, len(counts), run))
    n_hands = len(totals) // size + 1
    hands = rng.permuted(np.tile(np.arange(size), (n_hands, 1)), axis=1)
    groups = np.empty(len(totals), np.int32)
    groups[np.argsort(-totals, kind="stable")] = hands.ravel()[: len(totals)]
    return frozen(np.repeat(groups, run)[: len(counts)], np.int32)


@kernel
def _deal(
    users: Codes,
    user_starts: Longs,
    item_groups: Codes,
    fields: tuple[Codes, ...],
    starts: Longs,
    records: Codes,
) -> None:
    """Copy users' rows into ``records`` from ``starts[0]`` on, by item group; set ``starts``."""
    items = fields[1]

    # Count the rows of each block, to find where it starts.
    slots = np.zeros(len(starts) - 1, np.int64)
    for user in users:
        for row in range(user_starts[user], user_starts[user + 1]):
            slots[item_groups[items[row]]] += 1
    for group in range(len(slots)):
        starts[group + 1] = starts[group] + slots[group]
        slots[group] = starts[group]

    # Copy each row to the next free slot of its block.
    for user in users:
        for row in range(user_starts[user], user_starts[user + 1]):
            group = item_groups[items[row]]
            slot = slots[group]
            slots[group] = slot + 1
            for field in range(len(fields)):
                records[slot, field] = fields[field][row]


@kernel
def _shuffle(records: Codes, starts: Longs, fields: tuple[Codes, ...], seed: int) -> None:
    """Fisher-Yates within each block. ``fields`` fixes the length of a record at compile time."""
    for block in range(len(starts) - 1):
        first = starts[block]
        for slot in range(first + 1, starts[block + 1]):
            other = first + random_below(seed, slot, slot - first + 1)
            for field in range(len(fields)):
                held = records[slot, field]
                records[slot, field] = records[other, field]
                records[other, field] = held
