"""The ``bpr`` component."""

import numpy as np
from scipy.special import expit

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Floats
from lkmnd.models.bpr.config import BPRConfig
from lkmnd.models.bpr.kernels import BIAS, FACTORS
from lkmnd.models.bpr.trainer import BPRTrainer
from lkmnd.models.registry import RANKING
from lkmnd.models.scoring.factors import FactorScorer
from lkmnd.models.scoring.inputs import UNKNOWN, History
from lkmnd.models.training.epochs import EpochScorer
from lkmnd.models.training.positives import positive_items

_FOLD_IN_PAIRS = 4096
_FOLD_IN_STEPS = 5
_FOLD_IN_DAMPING = 1.0


class BPRScorer(EpochScorer, FactorScorer):
    """
    Matrix factorization for ranking, trained by Bayesian personalized ranking.

    The score is ``b_i + p_u . q_i``. Training maximises ``ln σ(score of i - score of j)`` over a
    user's positive items ``i`` and sampled other items ``j``, less a squared penalty.

    An unknown user, or one without a positive, has the average user's factors, and an unknown item
    those of the least popular items. An unknown user whose query has a history is fitted to it.
    """

    config: BPRConfig
    tasks = RANKING

    def _trainer(self, matrix: Matrix, rng: np.random.Generator) -> BPRTrainer:
        return BPRTrainer(self, matrix, rng)

    def _fold_in(self, history: History) -> Floats | None:
        """Newton's method on the same loss, with evenly spaced negatives."""
        liked = positive_items(history, self.config.positives)
        spaced = np.linspace(0, len(self.items) - 1, _FOLD_IN_PAIRS).astype(np.int32)
        if not len(liked) or not len(others := spaced[~np.isin(spaced, liked)]):
            return None
        count, lanes = (
            max(len(liked), len(others)),
            slice(FACTORS, FACTORS + self.config.embedding_size),
        )
        gaps = self.item_rows[np.resize(liked, count)] - self.item_rows[np.resize(others, count)]
        row, design = self.user_rows[UNKNOWN].copy(), gaps[:, lanes].astype(np.float64)
        typical, share = row[lanes].copy(), len(liked) / count
        penalty = self.config.regularization * len(liked)
        for _ in range(_FOLD_IN_STEPS):
            errors = expit(-gaps[:, BIAS] - design @ row[lanes])
            pull = (
                share * errors @ design
                - penalty * row[lanes]
                + _FOLD_IN_DAMPING * (typical - row[lanes])
            )
            curvature = share * (design.T * errors * (1 - errors)) @ design
            row[lanes] += np.linalg.solve(
                curvature + (penalty + _FOLD_IN_DAMPING) * np.eye(len(pull)), pull
            )
        return row
