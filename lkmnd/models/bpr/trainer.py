"""Training ``bpr``."""

from typing import TYPE_CHECKING

import numpy as np

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Floats
from lkmnd.kernels.grouping import group_rows
from lkmnd.kernels.random import draw_seed
from lkmnd.kernels.simd import aligned_zeros, padded
from lkmnd.kernels.threads import run_parts
from lkmnd.models.bpr.kernels import BIAS, FACTORS, ascend, draw_negatives, remember
from lkmnd.models.training.epochs import EpochTrainer
from lkmnd.models.training.grid import Grid
from lkmnd.models.training.positives import positive_rows

if TYPE_CHECKING:
    from lkmnd.models.bpr.scorer import BPRScorer

_INITIAL_SPREAD = 0.1


class BPRTrainer(EpochTrainer):
    """A negative comes from the positive's group of items, so blocks still share no row."""

    def __init__(self, scorer: "BPRScorer", matrix: Matrix, rng: np.random.Generator):
        super().__init__(scorer)
        self.config, self.rng = scorer.config, rng
        self.remedy = f"lower learning_rate (now {self.config.learning_rate:g})"
        self.liked = liked = positive_rows(matrix, self.config.positives)
        self.users = scorer.user_rows = self._rows(len(matrix.users))
        self.items = scorer.item_rows = self._rows(len(matrix.items))
        self.users[:, BIAS] = 1
        popularity = np.log(np.append(liked.item_counts, 0) + 0.5)
        self.items[:, BIAS] = popularity - popularity.mean()

        self.grid = grid = Grid(liked, [], rng)
        starts, members = group_rows(grid.item_groups, grid.size)
        self.groups = np.split(members, starts[1:-1])
        self.filters = run_parts(
            lambda n: remember(grid.block(*divmod(n, grid.size))), grid.size**2
        )

    def _rows(self, count: int) -> Floats:
        size = self.config.embedding_size
        rows = aligned_zeros(count + 1, padded(FACTORS + size))
        factors = self.rng.standard_normal((count, size), np.float32)
        rows[:-1, FACTORS : FACTORS + size] = _INITIAL_SPREAD * factors
        return rows

    def _run_epoch(self) -> float:
        config, grid, seed = self.config, self.grid, draw_seed(self.rng)
        rate = config.learning_rate * config.learning_rate_decay**self._epoch
        step = np.float32(rate), np.float32(max(1 - rate * config.regularization, 0))

        def update(row: int, column: int) -> float:
            records, number = grid.block(row, column), row * grid.size + column
            negatives = draw_negatives(
                records, self.filters[number], self.groups[column], seed + number
            )
            return ascend(records, negatives, self.users, self.items, *step)

        return 2 * grid.sweep(update) / max(len(self.liked), 1)

    def _parameters(self) -> list[Floats]:
        return [self.users, self.items]

    def finalize(self) -> None:
        super().finalize()
        if len(self.liked):
            active, counts = self.liked.user_counts > 0, self.liked.item_counts
            self.users[np.append(~active, True)] = self.users[:-1][active].mean(axis=0, dtype=float)
            self.items[-1] = self.items[:-1][counts == counts.min()].mean(axis=0, dtype=float)
