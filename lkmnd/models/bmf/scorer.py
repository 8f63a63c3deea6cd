"""The ``bmf`` component."""

import numpy as np
from lenskit.data import ItemList, RecQuery

from lkmnd.data.matrix import Matrix, Pairs
from lkmnd.kernels import Codes, Floats, frozen
from lkmnd.kernels.threads import even_cuts, run_ranges
from lkmnd.models.base import EpochScorer
from lkmnd.models.bmf.config import BiasedSGDConfig
from lkmnd.models.bmf.kernels import FACTORS, ITEM_BIAS, USER_BIAS, predict
from lkmnd.models.bmf.trainer import BiasedSGDTrainer
from lkmnd.models.queries import UNKNOWN, read_history
from lkmnd.models.scale import Scale


class BiasedSGDScorer(EpochScorer):
    """
    Biased matrix factorization, trained by stochastic gradient descent.

    A rating is predicted as ``mean + spread * (b_u + b_i + p_u . q_i)``. Training minimises the
    squared error of the standardised ratings plus, for each user and item with ``n`` ratings,
    ``damping * b² + (factor_damping + regularization * n) * |p|²``.

    An unknown user or item has bias and factors 0. An unknown user whose query has ratings gets
    the bias and factors that minimise the same loss on them. A known user keeps the trained ones.
    """

    config: BiasedSGDConfig

    scale: Scale
    user_rows: Floats
    """``[bias, 1, factors, padding]`` for each user, and last for an unknown one."""
    item_rows: Floats
    """``[1, bias, factors, padding]`` for each item, and last for an unknown one."""

    def _trainer(self, matrix: Matrix, rng: np.random.Generator) -> BiasedSGDTrainer:
        return BiasedSGDTrainer(self, matrix, rng)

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
        if history is None or history.ratings is None:
            return self.user_rows
        return self._fold_in(history.items, self.scale.standardise(history.ratings))

    def _predict(self, user_rows: Floats, users: Codes, items: Codes) -> Floats:
        scores = np.empty(len(items), np.float32)
        predict(user_rows, self.item_rows, users, items, scores)
        return self.scale.restore(scores)

    def _fold_in(self, items: Codes, targets: Floats) -> Floats:
        """A table of one row: the ridge regression of a user's ratings on the items' rows."""
        config, rows = self.config, self.item_rows[items].astype(np.float64)
        free = [USER_BIAS, *range(FACTORS, FACTORS + config.embedding_size)]
        penalties = np.full(len(free), config.factor_damping + config.regularization * len(items))
        penalties[0] = config.damping
        design = rows[:, free]
        gram = design.T @ design + np.diag(penalties + 1e-9)
        row = self.user_rows[UNKNOWN:].copy()
        row[0, free] = np.linalg.solve(gram, design.T @ (targets - rows[:, ITEM_BIAS]))
        return row
