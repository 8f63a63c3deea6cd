"""The ``bmf`` component."""

import numpy as np

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Floats, frozen
from lkmnd.models.bmf.config import BiasedSGDConfig
from lkmnd.models.bmf.kernels import Penalties, fit_users
from lkmnd.models.bmf.trainer import BiasedSGDTrainer
from lkmnd.models.registry import RATES_AND_RANKS
from lkmnd.models.scoring.factors import FactorScorer
from lkmnd.models.scoring.histories import Histories
from lkmnd.models.scoring.profiles import Profiles
from lkmnd.models.training.epochs import EpochScorer
from lkmnd.models.training.scale import Scale


class BiasedSGDScorer(EpochScorer, FactorScorer):
    """
    Biased matrix factorization, trained by stochastic gradient descent.

    A rating is predicted as ``mean + spread * (b_u + b_i + p_u . q_i)``. Training minimises the
    squared error of the standardised ratings plus, for each user and item with ``n`` ratings,
    ``damping * b² + (factor_damping + regularization * n) * |p|²``.

    An unknown item has bias and factors 0. An unknown user has the mean of the users', weighted by
    the square root of their ratings. A query whose history is not its user's training ratings gets
    the bias and factors that minimise the same loss on that history alone.

    Args:
        config: A :class:`~lkmnd.BiasedSGDConfig`; or give its settings as keywords.

    Example:
        Predict two ratings of a user from training, and then of one who brings a history::

            model = lkmnd.BiasedSGDScorer(embedding_size=20)
            model.train(split.train)
            model(7, ItemList([10, 11])).scores()
            model(ItemList([3, 4], rating=[5.0, 2.0]), ItemList([10, 11])).scores()
    """

    config: BiasedSGDConfig
    tasks = RATES_AND_RANKS
    needs_ratings = True

    scale: Scale

    def _trainer(self, matrix: Matrix, rng: np.random.Generator) -> BiasedSGDTrainer:
        return BiasedSGDTrainer(self, matrix, rng)

    def _restore(self, products: Floats) -> Floats:
        return self.scale.restore(products)

    def _fold_in(self, histories: Histories) -> Profiles:
        rows = self._unknown_users(len(histories))
        if histories.ratings is not None:
            penalties = Penalties(
                regularization=np.float32(self.config.regularization),
                factor_damping=np.float32(self.config.factor_damping),
                damping=np.float32(self.config.damping),
            )
            fit_users(
                histories=histories.lists,
                ratings=self.scale.standardise(histories.ratings),
                items=frozen(self.item_rows, np.float32),
                n_factors=self.config.embedding_size,
                penalties=penalties,
                users=rows,
            )
        return rows
