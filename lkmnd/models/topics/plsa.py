"""The ``plsa`` component and its training."""

from math import log

import numpy as np

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Codes, Floats, Longs, frozen
from lkmnd.kernels.grouping import group_rows
from lkmnd.kernels.simd import aligned_zeros
from lkmnd.kernels.threads import run_ranges, weighted_cuts
from lkmnd.models.topics.base import FLOOR, TopicScorer, topic_table
from lkmnd.models.topics.config import PLSAConfig
from lkmnd.models.topics.kernels import expected_counts
from lkmnd.models.training.epochs import EpochScorer, EpochTrainer
from lkmnd.models.training.positives import positive_rows


class PLSAScorer(EpochScorer, TopicScorer):
    """
    Probabilistic latent semantic analysis, trained by tempered EM.

    The E-step shares each positive among the topics in proportion to
    ``(P(topic | user) * P(item | topic)) ** tempering``, and the M-step sets both distributions to
    the shares they got. See :class:`~lkmnd.models.topics.base.TopicScorer` for the score.
    """

    config: PLSAConfig

    log_likelihoods: list[float]
    """Of the positives before each epoch. With tempering, of the tempered probabilities."""

    def _trainer(self, matrix: Matrix, rng: np.random.Generator) -> "PLSATrainer":
        return PLSATrainer(self, matrix, rng)

    def _weights(self, counts: Floats) -> Floats:
        return self._item_weights(counts / counts.sum())

    def _item_weights(self, rows: Floats) -> Floats:
        return rows if self.config.tempering == 1 else rows ** np.float32(self.config.tempering)


class PLSATrainer(EpochTrainer):
    """An epoch passes over the positives twice, by user and by item, so threads share no sum."""

    remedy = "lower embedding_size"
    limit = float("inf")

    def __init__(self, scorer: PLSAScorer, matrix: Matrix, rng: np.random.Generator):
        super().__init__(scorer)
        self.scorer, size = scorer, scorer.config.embedding_size
        self.liked = liked = positive_rows(matrix, scorer.config.positives)
        self.item_starts, order = group_rows(liked.item_codes, len(liked.items))
        self.raters = frozen(liked.user_codes[order], np.int32)

        items = rng.exponential(size=(len(liked.items), size)) * (liked.item_counts[:, None] + 0.1)
        self.users = scorer.user_rows = topic_table(rng.dirichlet(np.ones(size), len(liked.users)))
        self.items = scorer.item_rows = topic_table(items / items.sum(axis=0))
        self.users[-1, :size] = 1 / size
        self.floors = np.where(np.arange(self.users.shape[1]) < size, FLOOR, np.float32(0))
        self.user_counts, self.item_counts = (
            aligned_zeros(*t[:-1].shape) for t in self._parameters()
        )
        self.user_shares = (1 / np.maximum(liked.user_counts, 1))[:, None].astype(np.float32)
        self.typical = np.flatnonzero(np.append(liked.user_counts, 0) == 0)
        scorer.log_likelihoods = []

    def _run_epoch(self) -> float:
        if not len(liked := self.liked):
            return 1.0
        users, items = map(self.scorer._item_weights, self._parameters())
        likelihood = _expect(liked.user_starts, liked.item_codes, users, items, self.user_counts)
        _expect(self.item_starts, self.raters, items, users, self.item_counts)
        self.scorer.log_likelihoods.append(likelihood)

        sizes = np.einsum("ik->k", self.item_counts, dtype=np.float64).astype(np.float32)
        np.multiply(self.user_counts, self.user_shares, out=self.users[:-1])
        np.multiply(self.item_counts, 1 / np.maximum(sizes, FLOOR), out=self.items[:-1])
        self.users[self.typical] = sizes / len(liked)
        for rows in self._parameters():
            np.maximum(rows[:-1], self.floors, out=rows[:-1])
        return -likelihood / len(liked) / log(len(liked.items) + 1)

    def _parameters(self) -> list[Floats]:
        return [self.users, self.items]


def _expect(starts: Longs, others: Codes, own: Floats, other: Floats, out: Floats) -> float:
    def part(first: int, last: int) -> float:
        return expected_counts(
            starts[first : last + 1], others, own[first:last], other, out[first:last]
        )

    return sum(run_ranges(part, weighted_cuts(starts, 100_000)))
