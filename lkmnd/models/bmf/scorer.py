"""The ``bmf`` component."""

import numpy as np

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Floats
from lkmnd.models.bmf.config import BiasedSGDConfig
from lkmnd.models.bmf.kernels import FACTORS, ITEM_BIAS, USER_BIAS
from lkmnd.models.bmf.trainer import BiasedSGDTrainer
from lkmnd.models.scoring.factors import FactorScorer
from lkmnd.models.scoring.inputs import UNKNOWN, History
from lkmnd.models.training.epochs import EpochScorer
from lkmnd.models.training.scale import Scale


class BiasedSGDScorer(EpochScorer, FactorScorer):
    """
    Biased matrix factorization, trained by stochastic gradient descent.

    A rating is predicted as ``mean + spread * (b_u + b_i + p_u . q_i)``. Training minimises the
    squared error of the standardised ratings plus, for each user and item with ``n`` ratings,
    ``damping * b² + (factor_damping + regularization * n) * |p|²``.

    An unknown item has bias and factors 0. An unknown user has the mean of the users', weighted by
    the square root of their ratings, or those that minimise the same loss on the query's ratings
    if it has any. A known user keeps the trained ones.
    """

    config: BiasedSGDConfig

    scale: Scale

    def _trainer(self, matrix: Matrix, rng: np.random.Generator) -> BiasedSGDTrainer:
        return BiasedSGDTrainer(self, matrix, rng)

    def _restore(self, products: Floats) -> Floats:
        return self.scale.restore(products)

    def _fold_in(self, history: History) -> Floats | None:
        """The ridge regression of a user's ratings on the items' rows."""
        if history.ratings is None:
            return None
        items, targets = history.items, self.scale.standardise(history.ratings)
        config, rows = self.config, self.item_rows[items].astype(np.float64)
        free = [USER_BIAS, *range(FACTORS, FACTORS + config.embedding_size)]
        penalties = np.full(len(free), config.factor_damping + config.regularization * len(items))
        penalties[0] = config.damping
        design = rows[:, free]
        gram = design.T @ design + np.diag(penalties + 1e-9)
        row = self.user_rows[UNKNOWN].copy()
        row[free] = np.linalg.solve(
            gram, design.T @ (targets - row[ITEM_BIAS] * rows[:, ITEM_BIAS])
        )
        return np.asarray(row)
