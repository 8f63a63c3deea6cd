"""Training ``bmf``."""

from math import sqrt
from typing import TYPE_CHECKING

import numpy as np

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Codes, Floats
from lkmnd.kernels.simd import aligned_zeros, padded
from lkmnd.models.bmf.kernels import FACTORS, ITEM_BIAS, USER_BIAS, Step, descend
from lkmnd.models.training.biases import damped_biases
from lkmnd.models.training.epochs import EpochTrainer
from lkmnd.models.training.grid import Grid
from lkmnd.models.training.scale import Scale

if TYPE_CHECKING:
    from lkmnd.models.bmf.scorer import BiasedSGDScorer

_INITIAL_SPREAD = 0.1
"""For up to 10 factors. More start smaller, since the noise in unneeded ones is slow to fade."""


class BiasedSGDTrainer(EpochTrainer):
    """Starts from damped biases and small random factors, and updates the scorer in place."""

    def __init__(self, scorer: "BiasedSGDScorer", matrix: Matrix, rng: np.random.Generator):
        super().__init__(scorer)
        self.config = config = scorer.config
        self.remedy = f"lower learning_rate (now {config.learning_rate:g})"

        scorer.scale = Scale.of(matrix.require_ratings())
        targets, size = scorer.scale.standardise(matrix.require_ratings()), config.embedding_size
        biases = damped_biases(matrix, targets, 0.0, config.damping)
        self.users = scorer.user_rows = _rows(biases.users, USER_BIAS, size, rng)
        self.items = scorer.item_rows = _rows(biases.items, ITEM_BIAS, size, rng)
        self.user_shares = (1 / matrix.user_counts).astype(np.float32)
        self.item_shares = (1 / matrix.item_counts).astype(np.float32)
        self.grid = Grid(matrix, [targets, *self._further_columns(matrix)], rng)

    def _further_columns(self, matrix: Matrix) -> list[Codes]:
        """What a subclass adds to each record."""
        return []

    def _descend(self, records: Codes, rate: float) -> float:
        config = self.config
        settings = (rate, config.regularization, config.factor_damping, config.damping)
        tables = (self.users, self.items, self.user_shares, self.item_shares)
        return descend(records, *tables, Step(*map(np.float32, settings)))

    def _run_epoch(self) -> float:
        rate = self.config.learning_rate * self.config.learning_rate_decay**self._epoch
        squares = self.grid.sweep(lambda *block: self._descend(self.grid.block(*block), rate))
        return sqrt(squares / len(self.grid.records))

    def _parameters(self) -> list[Floats]:
        return [self.users, self.items]

    def finalize(self) -> None:
        super().finalize()
        # The next rating by a stranger is likelier to come from a busy one.
        weights = 1 / np.sqrt(self.user_shares)
        self.users[-1] = np.einsum("u,uk->k", weights / weights.sum(dtype=float), self.users[:-1])


def _rows(biases: Floats, bias_lane: int, size: int, rng: np.random.Generator) -> Floats:
    """A row for each bias. The last, for unknown ids, has no factors."""
    rows = aligned_zeros(len(biases), padded(FACTORS + size))
    rows[:, :FACTORS] = 1
    rows[:, bias_lane] = biases
    factors = rng.standard_normal((len(biases) - 1, size), np.float32)
    rows[:-1, FACTORS : FACTORS + size] = _INITIAL_SPREAD * 10 / max(size, 10) * factors
    return rows
