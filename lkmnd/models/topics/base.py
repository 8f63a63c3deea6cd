"""What ``plsa`` and ``lda`` share."""

from abc import abstractmethod

import numpy as np

from lkmnd.kernels import Floats, frozen
from lkmnd.kernels.simd import aligned_zeros, padded
from lkmnd.models.registry import RANKING
from lkmnd.models.scoring.factors import FactorScorer
from lkmnd.models.scoring.inputs import UNKNOWN, History
from lkmnd.models.topics.kernels import expected_counts
from lkmnd.models.training.positives import positive_items

FLOOR = np.float32(1e-15)
"""The least probability, so that no product of two is subnormal, which is slow."""
_FOLD_IN_STEPS = 30


class TopicScorer(FactorScorer):
    """
    The score is ``P(item | user) = Σ P(topic | user) * P(item | topic)``.

    An unknown user has the overall mixture of topics, unless the query brings a history. An unknown
    item has probability 0.
    """

    tasks = RANKING

    @property
    def user_topics(self) -> Floats:
        """``P(topic | user)``, a row for each user."""
        return self.user_rows[:-1, : self.config.embedding_size]

    @property
    def topic_items(self) -> Floats:
        """``P(item | topic)``, a row for each topic."""
        return self.item_rows[:-1, : self.config.embedding_size].T

    @abstractmethod
    def _weights(self, counts: Floats) -> Floats:
        """What a user's topics weigh in the next E-step, given their expected counts."""

    def _mixture(self, counts: Floats) -> Floats:
        return counts / counts.sum()

    def _item_weights(self, rows: Floats) -> Floats:
        return rows

    def _fold_in(self, history: History) -> Floats | None:
        if not (n_items := len(liked := positive_items(history, self.config.positives))):
            return None
        topics, rows = slice(self.config.embedding_size), self._item_weights(self.item_rows[liked])
        span, places = frozen([0, n_items], np.int64), frozen(np.arange(n_items), np.int32)
        counts = n_items * self.user_rows[UNKNOWN:]
        weights = np.zeros_like(counts)
        for _ in range(_FOLD_IN_STEPS):
            weights[0, topics] = np.maximum(self._weights(counts[0, topics]), FLOOR)
            expected_counts(span, places, weights, rows, counts)
        weights[0, topics] = self._mixture(counts[0, topics])
        return np.asarray(weights[0])


def topic_table(values: np.ndarray) -> Floats:
    """Padded rows, with one more of zeros for unknown ids."""
    rows = aligned_zeros(len(values) + 1, padded(values.shape[1]))
    rows[:-1, : values.shape[1]] = np.maximum(values, FLOOR)
    return rows
