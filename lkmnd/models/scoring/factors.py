"""What the models share whose score is the dot product of a user's row and an item's."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
from lenskit.data import ItemList, RecQuery

from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Pairs
from lkmnd.data.queries import Queries
from lkmnd.kernels import Codes, Floats, frozen, inline, kernel
from lkmnd.kernels.simd import LANES, aligned_zeros, load, padded, total
from lkmnd.kernels.threads import even_cuts, run_ranges
from lkmnd.models.scoring.base import ArrayScorer, Block
from lkmnd.models.scoring.inputs import UNKNOWN, History, numbers_in, read_history


class FactorScorer(ArrayScorer):
    """A known user keeps the trained row. An unknown one who brings a history is folded in."""

    user_rows: Floats
    """A padded row for each user, and last for an unknown one."""
    item_rows: Floats
    """The same for items."""

    @abstractmethod
    def _fold_in(self, history: History) -> Floats | None:
        """The row of a user with this history, if the history is of use."""

    def _restore(self, products: Floats) -> Floats:
        """Scores from dot products."""
        return products

    def score_grid(self, queries: Queries, items: Entities) -> Block:
        self._require_training()
        users = Entities(queries.user_ids)
        own = self.user_rows[numbers_in(self.users, users.ids)]
        return product_grid(own, self.item_rows[numbers_in(self.items, items.ids)], self._restore)

    def _score_batch(self, users: Codes, items: Codes, pairs: Pairs) -> Floats:
        def part(first: int, last: int) -> Floats:
            return self._predict(self.user_rows, users[first:last], items[first:last])

        return np.concatenate(run_ranges(part, even_cuts(len(users), 50_000)))

    def _score_query(self, query: RecQuery, user: int, items: Codes, listed: ItemList) -> ItemList:
        users = frozen(np.full(len(items), user, np.int32), np.int32)
        return ItemList(listed, scores=self._predict(self._user_table(query, user), users, items))

    def _user_table(self, query: RecQuery, user: int) -> Floats:
        """A table in which ``user`` finds its row: the trained one, or one that is folded in."""
        history = read_history(self.items, query) if user == UNKNOWN else None
        row = None if history is None else self._fold_in(history)
        return self.user_rows if row is None else row[None]

    def _predict(self, user_rows: Floats, users: Codes, items: Codes) -> Floats:
        products = np.empty(len(items), np.float32)
        predict(user_rows, self.item_rows, users, items, products)
        return self._restore(products)


def product_grid(users: Floats, items: Floats, restore: Callable[[Floats], Floats]) -> Block:
    """The dot products of each user's row with every item's."""
    used = np.flatnonzero(users.any(axis=0) & items.any(axis=0))
    # BLAS rounds a ragged edge in its own way, which would break ties between equal items.
    columns = aligned_zeros(len(used), padded(len(items)))
    users, columns[:, : len(items)] = users[:, used], items[:, used].T
    return lambda first, last: restore(users[first:last] @ columns)[:, : len(items)]


@inline
def dot(left: Floats, left_at: int, right: Floats, right_at: int, width: int) -> np.float32:
    """The dot product of two padded rows, given their offsets."""
    products = load(left, left_at) * load(right, right_at)
    for lane in range(LANES, width, LANES):
        products += load(left, left_at + lane) * load(right, right_at + lane)
    return total(products)


@kernel
def predict(
    users: Floats, items: Floats, user_codes: Codes, item_codes: Codes, out: Floats
) -> None:
    """``out[n] = users[user_codes[n]] . items[item_codes[n]]``; -1 is the last row."""
    width = users.shape[1]
    for n in range(len(out)):
        user = user_codes[n] if user_codes[n] >= 0 else len(users) - 1
        item = item_codes[n] if item_codes[n] >= 0 else len(items) - 1
        out[n] = dot(users, user * width, items, item * width, width)
