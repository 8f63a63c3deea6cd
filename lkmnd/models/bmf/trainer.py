"""Training ``bmf``."""

from math import sqrt
from typing import TYPE_CHECKING

import numpy as np

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Codes, Floats
from lkmnd.models.bmf.kernels import FACTORS, ITEM_BIAS, USER_BIAS, Side, descend
from lkmnd.models.training.biases import damped_biases
from lkmnd.models.training.epochs import EpochTrainer
from lkmnd.models.training.grid import Grid
from lkmnd.models.training.rows import random_rows
from lkmnd.models.training.scale import Scale
from lkmnd.models.training.steps import CONSTANT, Term, lane_settings

if TYPE_CHECKING:
    from lkmnd.models.bmf.scorer import BiasedSGDScorer

_INITIAL_SPREAD = 0.1
"""For up to 10 factors. More start smaller, since the noise in unneeded ones is slow to fade."""


class BiasedSGDTrainer(EpochTrainer):
    """Starts from damped biases and small random factors, and updates the scorer in place."""

    def __init__(self, scorer: "BiasedSGDScorer", matrix: Matrix, rng: np.random.Generator):
        super().__init__(scorer)
        self.config = scorer.config
        self.remedy = f"lower learning_rate (now {self.config.learning_rate:g})"

        ratings = matrix.require_ratings()
        scorer.scale = Scale.of(ratings)
        targets = scorer.scale.standardise(ratings)
        biases = damped_biases(matrix, targets, mean=0.0, damping=self.config.damping)
        scorer.user_rows = self._initial_rows(biases.users, USER_BIAS, rng)
        scorer.item_rows = self._initial_rows(biases.items, ITEM_BIAS, rng)

        bias = Term(damping=self.config.damping)
        factors = Term(
            regularization=self.config.regularization, damping=self.config.factor_damping
        )
        self.users = Side(
            rows=scorer.user_rows,
            settings=lane_settings(bias, self._user_scale(), others=factors),
            shares=np.reciprocal(matrix.user_counts, dtype=np.float32),
        )
        self.items = Side(
            rows=scorer.item_rows,
            settings=lane_settings(CONSTANT, bias, others=factors),
            shares=np.reciprocal(matrix.item_counts, dtype=np.float32),
        )
        self.grid = Grid(matrix, [targets, *self._further_columns(matrix)], rng)

    def _initial_rows(self, biases: Floats, bias_lane: int, rng: np.random.Generator) -> Floats:
        """A row for each bias. The last, for unknown ids, has no factors."""
        size = self.config.embedding_size
        spread = _INITIAL_SPREAD * 10 / max(size, 10)
        rows = random_rows(len(biases) - 1, slice(FACTORS, FACTORS + size), spread, rng)
        rows[:, :FACTORS] = 1
        rows[:, bias_lane] = biases
        return rows

    def _user_scale(self) -> Term:
        """How the 1 is learned by which a user's row multiplies an item's bias."""
        return CONSTANT

    def _further_columns(self, matrix: Matrix) -> list[Codes]:
        """What a subclass adds to each record."""
        return []

    def _descend(self, records: Codes, rate: np.float32) -> float:
        return descend(records, users=self.users, items=self.items, rate=rate)

    def _run_epoch(self) -> float:
        rate = np.float32(self.config.learning_rate * self.config.learning_rate_decay**self._epoch)

        def update(row: int, column: int) -> float:
            return self._descend(self.grid.block(row, column), rate)

        return sqrt(self.grid.sweep(update) / len(self.grid.records))

    def _parameters(self) -> list[Floats]:
        return [self.users.rows, self.items.rows]

    def finalize(self) -> None:
        super().finalize()
        # The next rating by a stranger is likelier to come from a busy one.
        weights = 1 / np.sqrt(self.users.shares)
        rows = self.users.rows
        rows[-1] = np.einsum("u,uk->k", weights / weights.sum(dtype=float), rows[:-1])
