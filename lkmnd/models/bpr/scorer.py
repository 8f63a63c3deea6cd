"""The ``bpr`` component."""

import numpy as np

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Floats, frozen
from lkmnd.models.bpr.config import BPRConfig
from lkmnd.models.bpr.fold_in import fit_users
from lkmnd.models.bpr.trainer import BPRTrainer
from lkmnd.models.registry import RANKS_ONLY
from lkmnd.models.scoring.factors import FactorScorer
from lkmnd.models.scoring.histories import Histories
from lkmnd.models.training.epochs import EpochScorer
from lkmnd.models.training.positives import positive_items


class BPRScorer(EpochScorer, FactorScorer):
    """
    Matrix factorization for ranking, trained by Bayesian personalized ranking.

    The score is ``b_i + p_u . q_i``. Training maximises ``ln σ(score of i - score of j)`` over a
    user's positive items ``i`` and sampled other items ``j``, less a squared penalty.

    An unknown user, or one without a positive, has the average user's factors, and an unknown item
    those of the least popular items. A query whose history is not its user's training rows gets
    factors that are fitted to that history alone.

    Args:
        config: A :class:`~lkmnd.BPRConfig`; or give its settings as keywords.

    Example:
        The ten best items for a user::

            pipeline = lenskit.topn_pipeline(lkmnd.BPRScorer(embedding_size=32))
            pipeline.train(split.train)
            lenskit.recommend(pipeline, 7, 10)
    """

    config: BPRConfig
    tasks = RANKS_ONLY

    least_negatives: int = 512
    """How many other items a history is compared with when it is folded in, at the least."""

    def _trainer(self, matrix: Matrix, rng: np.random.Generator) -> BPRTrainer:
        return BPRTrainer(self, matrix, rng)

    def _fold_in(self, histories: Histories) -> Floats:
        liked, strengths = positive_items(histories, self.config.positives, self.weighting)
        if strengths is None:
            strengths = np.ones(len(liked.items), np.float32)
        rows = self._unknown_users(len(histories))
        fit_users(
            liked=liked,
            strengths=frozen(strengths, np.float32),
            items=frozen(self.item_rows, np.float32),
            n_factors=self.config.embedding_size,
            regularization=self.config.regularization,
            least_negatives=self.least_negatives,
            users=rows,
        )
        return rows
