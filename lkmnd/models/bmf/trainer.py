"""Training ``bmf``."""

from math import sqrt
from typing import TYPE_CHECKING

import numpy as np

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Codes, Floats
from lkmnd.models.bmf.config import BiasedSGDConfig
from lkmnd.models.bmf.kernels import FACTORS, ITEM_BIAS, USER_BIAS, Penalties, descend
from lkmnd.models.training.biases import damped_biases
from lkmnd.models.training.epochs import EpochTrainer
from lkmnd.models.training.grid import Grid
from lkmnd.models.training.rows import random_rows
from lkmnd.models.training.scale import Scale

if TYPE_CHECKING:
    from lkmnd.models.bmf.scorer import BiasedSGDScorer

_INITIAL_SPREAD = 0.1
"""For up to 10 factors. More start smaller, since the noise in unneeded ones is slow to fade."""


def penalties_of(config: BiasedSGDConfig) -> Penalties:
    """The penalties as kernels take them."""
    return Penalties(
        regularization=np.float32(config.regularization),
        factor_damping=np.float32(config.factor_damping),
        damping=np.float32(config.damping),
    )


class BiasedSGDTrainer(EpochTrainer):
    """Starts from damped biases and small random factors, and updates the scorer in place."""

    def __init__(self, scorer: "BiasedSGDScorer", matrix: Matrix, rng: np.random.Generator):
        super().__init__(scorer)
        self.config = scorer.config
        self.remedy = f"lower learning_rate (now {self.config.learning_rate:g})"
        self.penalties = penalties_of(self.config)

        ratings = matrix.require_ratings()
        scorer.scale = Scale.of(ratings)
        targets = scorer.scale.standardise(ratings)
        biases = damped_biases(matrix, targets, mean=0.0, damping=self.config.damping)
        self.users = scorer.user_rows = self._initial_rows(biases.users, USER_BIAS, rng)
        self.items = scorer.item_rows = self._initial_rows(biases.items, ITEM_BIAS, rng)
        self.user_shares = (1 / matrix.user_counts).astype(np.float32)
        self.item_shares = (1 / matrix.item_counts).astype(np.float32)
        self.grid = Grid(matrix, [targets, *self._further_columns(matrix)], rng)

    def _initial_rows(self, biases: Floats, bias_lane: int, rng: np.random.Generator) -> Floats:
        """A row for each bias. The last, for unknown ids, has no factors."""
        size = self.config.embedding_size
        spread = _INITIAL_SPREAD * 10 / max(size, 10)
        rows = random_rows(len(biases) - 1, slice(FACTORS, FACTORS + size), spread, rng)
        rows[:, :FACTORS] = 1
        rows[:, bias_lane] = biases
        return rows

    def _further_columns(self, matrix: Matrix) -> list[Codes]:
        """What a subclass adds to each record."""
        return []

    def _descend(self, records: Codes, rate: np.float32) -> float:
        return descend(
            records,
            users=self.users,
            items=self.items,
            user_shares=self.user_shares,
            item_shares=self.item_shares,
            rate=rate,
            penalties=self.penalties,
        )

    def _run_epoch(self) -> float:
        rate = np.float32(self.config.learning_rate * self.config.learning_rate_decay**self._epoch)

        def update(row: int, column: int) -> float:
            return self._descend(self.grid.block(row, column), rate)

        return sqrt(self.grid.sweep(update) / len(self.grid.records))

    def _parameters(self) -> list[Floats]:
        return [self.users, self.items]

    def finalize(self) -> None:
        super().finalize()
        # The next rating by a stranger is likelier to come from a busy one.
        weights = 1 / np.sqrt(self.user_shares)
        self.users[-1] = np.einsum("u,uk->k", weights / weights.sum(dtype=float), self.users[:-1])
