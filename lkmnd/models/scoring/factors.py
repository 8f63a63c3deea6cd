"""What the models share whose score is the dot product of a user's row and an item's."""

from collections.abc import Callable

import numpy as np
from lenskit.data import ItemList, RecQuery

from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Pairs
from lkmnd.data.queries import Queries
from lkmnd.kernels import Codes, Floats, frozen, inline, kernel
from lkmnd.kernels.simd import LANES, aligned_zeros, load, padded, total
from lkmnd.kernels.threads import even_cuts, run_ranges
from lkmnd.models.scoring.base import Block
from lkmnd.models.scoring.inputs import UNKNOWN, numbers_in
from lkmnd.models.scoring.profiles import HistoryScorer, Profiles


class FactorScorer(HistoryScorer):
    """A user's profile is a row. A subclass trains both tables, and folds histories into rows."""

    user_rows: Floats
    """A padded row for each user, and last for an unknown one."""
    item_rows: Floats
    """The same for items."""

    def _restore(self, products: Floats) -> Floats:
        """Scores from dot products."""
        return products

    def _trained_profiles(self) -> Profiles:
        return self.user_rows

    def _unknown_users(self, count: int) -> Floats:
        """Copies of an unknown user's row, from which a fold-in starts."""
        return np.tile(self.user_rows[UNKNOWN], (count, 1))

    def score_grid(self, queries: Queries, items: Entities) -> Block:
        reader = self._history_reader(queries)
        score_all = self._score_rows_against(self.item_rows[numbers_in(self.items, items.ids)])

        def block(first: int, last: int) -> Floats:
            rows = self.user_rows[reader.users[first:last]]
            for offsets, histories in reader.changed(first, last):
                rows[offsets] = self._fold_in(histories)
            return score_all(rows)

        return block

    def _score_rows_against(self, item_rows: Floats) -> Callable[[Floats], Floats]:
        """What scores all of these items for each of some users' rows."""
        return products_with(item_rows, self._restore)

    def _score_profiles(
        self, profiles: Profiles, users: Codes, items: Codes, pairs: Pairs
    ) -> Floats:
        def part(first: int, last: int) -> Floats:
            return self._predict(profiles, users[first:last], items[first:last])

        return np.concatenate(run_ranges(part, even_cuts(len(users), 50_000)))

    def _score_query(self, query: RecQuery, user: int, items: Codes, listed: ItemList) -> ItemList:
        rows, row = self._query_profile(query, user)
        users = frozen(np.full(len(items), row, np.int32), np.int32)
        return ItemList(listed, scores=self._predict(rows, users, items))

    def _predict(self, user_rows: Floats, users: Codes, items: Codes) -> Floats:
        return self._restore(pair_products(user_rows, self.item_rows, users, items))


def item_columns(item_rows: Floats) -> Floats:
    """
    The rows as columns, padded to whole vectors.

    BLAS rounds a ragged edge in its own way, which would break ties between equal items.
    """
    columns = aligned_zeros(item_rows.shape[1], padded(len(item_rows)))
    columns[:, : len(item_rows)] = item_rows.T
    return columns


def products_with(
    item_rows: Floats, restore: Callable[[Floats], Floats]
) -> Callable[[Floats], Floats]:
    """What gives the dot products of each of some users' rows with every item's, as scores."""
    used = np.flatnonzero(item_rows.any(axis=0))
    columns = item_columns(item_rows[:, used])
    n_items = len(item_rows)
    return lambda user_rows: restore(user_rows[:, used] @ columns)[:, :n_items]


@inline
def dot(left: Floats, left_at: int, right: Floats, right_at: int, width: int) -> np.float32:
    """The dot product of two padded rows, given their offsets."""
    products = load(left, left_at) * load(right, right_at)
    for lane in range(LANES, width, LANES):
        products += load(left, left_at + lane) * load(right, right_at + lane)
    return total(products)


@inline
def row_offset(table: Floats, code: int) -> int:
    """Where a table's row starts. ``UNKNOWN`` is the last row."""
    row = code if code >= 0 else len(table) - 1
    return int(row * table.shape[1])


@kernel
def pair_products(users: Floats, items: Floats, user_codes: Codes, item_codes: Codes) -> Floats:
    """``users[user_codes[n]] . items[item_codes[n]]`` for each ``n``."""
    products = np.empty(len(item_codes), np.float32)
    for n in range(len(products)):
        user_at = row_offset(users, user_codes[n])
        item_at = row_offset(items, item_codes[n])
        products[n] = dot(users, user_at, items, item_at, users.shape[1])
    return products
