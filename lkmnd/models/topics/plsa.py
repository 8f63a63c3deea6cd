"""The ``plsa`` component and its training."""

from math import log

import numpy as np

from lkmnd.data.matrix import Lists, Matrix
from lkmnd.kernels import Floats, frozen
from lkmnd.kernels.grouping import group_rows
from lkmnd.kernels.simd import aligned_zeros
from lkmnd.kernels.threads import run_ranges, weighted_cuts
from lkmnd.models.topics.base import FLOOR, TopicScorer, topic_table
from lkmnd.models.topics.config import PLSAConfig
from lkmnd.models.topics.kernels import expected_counts
from lkmnd.models.training.epochs import EpochScorer, EpochTrainer
from lkmnd.models.training.positives import Liked, positive_rows
from lkmnd.models.training.repeats import Weighting


class PLSAScorer(EpochScorer, TopicScorer):
    """
    Probabilistic latent semantic analysis, trained by tempered EM.

    The E-step shares each positive among the topics in proportion to
    ``(P(topic | user) * P(item | topic)) ** tempering``, and the M-step sets both distributions to
    the shares they got. See :class:`~lkmnd.models.topics.base.TopicScorer` for the score.

    Args:
        config: A :class:`~lkmnd.PLSAConfig`; or give its settings as keywords.

    Example:
        A user's mixture of topics::

            model = lkmnd.PLSAScorer(embedding_size=20, tempering=0.8)
            model.train(split.train)
            model.user_topics[model.users.number(7)]
    """

    config: PLSAConfig

    log_likelihoods: list[float]
    """Of the positives before each epoch. With tempering, of the tempered probabilities."""

    def _trainer(self, matrix: Matrix, rng: np.random.Generator) -> "PLSATrainer":
        return PLSATrainer(self, matrix, rng)

    def _topic_weights(self, counts: Floats) -> Floats:
        return _tempered(self._mixtures(counts), self.config.tempering)

    def _item_weights(self, liked: Lists) -> tuple[Lists, Floats]:
        if self.config.tempering == 1:
            return liked, self.item_rows
        distinct, places = np.unique(liked.items, return_inverse=True)
        weights = _tempered(self.item_rows[distinct], self.config.tempering)
        return Lists.of(liked.starts, places), weights


class PLSATrainer(EpochTrainer):
    """An epoch passes over the positives twice, by user and by item, so threads share no sum."""

    remedy = "lower embedding_size"
    limit = float("inf")

    def __init__(self, scorer: PLSAScorer, matrix: Matrix, rng: np.random.Generator):
        super().__init__(scorer)
        self.scorer = scorer
        n_topics = scorer.config.embedding_size
        scorer.weighting = Weighting.of(matrix, scorer.config.repeats)
        scorer.log_likelihoods = []

        # List the positives by user and by item.
        liked = positive_rows(matrix, scorer.config.positives, scorer.weighting)
        self.by_user = Liked(Lists.of(liked.user_starts, liked.item_codes), liked.weights)
        item_starts, order = group_rows(liked.item_codes, len(liked.items))
        strengths = None if liked.weights is None else frozen(liked.weights[order], np.float32)
        self.by_item = Liked(Lists.of(item_starts, liked.user_codes[order]), strengths)
        user_totals = self.by_user.totals()
        self.total = float(user_totals.sum())
        self.user_shares = (1 / np.where(user_totals, user_totals, 1))[:, None].astype(np.float32)
        self.without_positives = np.flatnonzero(np.append(user_totals, 0) == 0)

        # Start from random mixtures, and from random topics that favour popular items.
        topics = rng.exponential(size=(len(liked.items), n_topics))
        topics *= self.by_item.totals()[:, None] + 0.1
        mixtures = rng.dirichlet(np.ones(n_topics), len(liked.users))
        self.users = scorer.user_rows = topic_table(mixtures)
        self.items = scorer.item_rows = topic_table(topics / topics.sum(axis=0))
        self.users[-1, :n_topics] = 1 / n_topics

        width = self.users.shape[1]
        self.floors = np.where(np.arange(width) < n_topics, FLOOR, np.float32(0))
        self.user_counts = aligned_zeros(len(liked.users), width)
        self.item_counts = aligned_zeros(len(liked.items), width)

    def _run_epoch(self) -> float:
        if not self.total:
            return 1.0
        # The E-step.
        users = _tempered(self.users, self.scorer.config.tempering)
        items = _tempered(self.items, self.scorer.config.tempering)
        likelihood = _expect(self.by_user, own=users, other=items, out=self.user_counts)
        _expect(self.by_item, own=items, other=users, out=self.item_counts)
        self.scorer.log_likelihoods.append(likelihood)

        # The M-step.
        topic_sizes = np.einsum("ik->k", self.item_counts, dtype=np.float64).astype(np.float32)
        np.multiply(self.user_counts, self.user_shares, out=self.users[:-1])
        np.multiply(self.item_counts, 1 / np.maximum(topic_sizes, FLOOR), out=self.items[:-1])
        self.users[self.without_positives] = topic_sizes / self.total
        for rows in self._parameters():
            np.maximum(rows[:-1], self.floors, out=rows[:-1])
        return -likelihood / self.total / log(len(self.item_counts) + 1)

    def _parameters(self) -> list[Floats]:
        return [self.users, self.items]


def _tempered(chances: Floats, tempering: float) -> Floats:
    return chances if tempering == 1 else chances ** np.float32(tempering)


def _expect(liked: Liked, *, own: Floats, other: Floats, out: Floats) -> float:
    """:func:`expected_counts` on all allowed threads."""
    starts, others = liked.lists
    other = frozen(other, np.float32)

    def part(first: int, last: int) -> float:
        lists = Lists(starts[first : last + 1], others)
        return expected_counts(
            lists, liked.strengths, own=own[first:last], other=other, out=out[first:last]
        )

    return sum(run_ranges(part, weighted_cuts(starts, 100_000)))
