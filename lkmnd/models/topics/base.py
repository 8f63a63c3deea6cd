"""What ``plsa`` and ``lda`` share."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from lkmnd.data.matrix import Lists
from lkmnd.kernels import Codes, Floats, frozen
from lkmnd.kernels.simd import aligned_zeros, padded
from lkmnd.models.registry import RANKS_ONLY
from lkmnd.models.scoring.factors import FactorScorer, item_columns
from lkmnd.models.scoring.histories import Histories
from lkmnd.models.topics.kernels import expected_counts, grid_chances, pair_chances
from lkmnd.models.training.positives import positive_items

FLOOR = np.float32(1e-15)
"""The least probability, so that no product of two is subnormal, which is slow."""
_FOLD_IN_STEPS = 30


class TopicScorer(FactorScorer):
    """
    The score is ``P(item | user) = Σ P(topic | user) * P(item | topic)``.

    An unknown user has the overall mixture of topics, and an unknown item has probability 0. A
    query whose history is not its user's training rows gets the mixture that fits that history.
    """

    tasks = RANKS_ONLY

    @property
    def user_topics(self) -> Floats:
        """``P(topic | user)``, a row for each user."""
        return self.user_rows[:-1, : self.config.embedding_size]

    @property
    def topic_items(self) -> Floats:
        """``P(item | topic)``, a row for each topic."""
        return self.item_rows[:-1, : self.config.embedding_size].T

    @abstractmethod
    def _topic_weights(self, counts: Floats) -> Floats:
        """What each user's topics weigh in the next E-step, given their expected counts."""

    def _item_weights(self, liked: Lists) -> tuple[Lists, Floats]:
        """What the topics of some items weigh in an E-step, and the lists as rows of that table."""
        return liked, self.item_rows

    def _mixtures(self, counts: Floats) -> Floats:
        """``P(topic | user)`` from each user's expected counts."""
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))

    def _fold_in(self, histories: Histories) -> Floats:
        """EM on the users' mixtures alone, from the overall mixture, with the topics fixed."""
        rows = self._unknown_users(len(histories))
        liked = positive_items(histories, self.config.positives, self.weighting)
        totals = liked.totals()
        active = np.flatnonzero(totals)
        starts = liked.lists.starts
        lists = Lists.of(np.append(starts[active], starts[-1]), liked.lists.items)
        lists, item_weights = self._item_weights(lists)
        item_weights = frozen(item_weights, np.float32)

        topics = slice(self.config.embedding_size)
        counts = totals[active, None].astype(np.float32) * rows[active]
        weights = np.zeros_like(counts)
        for _ in range(_FOLD_IN_STEPS):
            weights[:, topics] = np.maximum(self._topic_weights(counts[:, topics]), FLOOR)
            expected_counts(lists, liked.strengths, own=weights, other=item_weights, out=counts)
        rows[active, topics] = self._mixtures(counts[:, topics])
        return rows

    def _score_rows_against(self, item_rows: Floats) -> Callable[[Floats], Floats]:
        columns = item_columns(item_rows[:, : self.config.embedding_size])
        n_items = len(item_rows)
        return lambda user_rows: grid_chances(user_rows, columns)[:, :n_items]

    def _predict(self, user_rows: Floats, users: Codes, items: Codes) -> Floats:
        return pair_chances(user_rows, self.item_rows, users, items, self.config.embedding_size)


def topic_table(values: np.ndarray) -> Floats:
    """Padded rows, with one more of zeros for unknown ids."""
    n_rows, n_topics = values.shape
    rows = aligned_zeros(n_rows + 1, padded(n_topics))
    rows[:-1, :n_topics] = np.maximum(values, FLOOR)
    return rows
