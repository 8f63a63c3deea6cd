"""Training ``bpr``."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Floats
from lkmnd.kernels.grouping import group_rows
from lkmnd.kernels.random import draw_seed
from lkmnd.kernels.threads import run_parts
from lkmnd.models.bpr.kernels import BIAS, FACTORS, ascend
from lkmnd.models.bpr.negatives import draw_negatives, remember
from lkmnd.models.training.epochs import EpochTrainer
from lkmnd.models.training.grid import Grid
from lkmnd.models.training.positives import positive_rows
from lkmnd.models.training.repeats import Weighting
from lkmnd.models.training.rows import random_rows

if TYPE_CHECKING:
    from lkmnd.models.bpr.scorer import BPRScorer

_INITIAL_SPREAD = 0.1
_MOST_COPIES = 8
"""How many steps of an epoch a positive gets on average, at the most."""


class BPRTrainer(EpochTrainer):
    """A negative comes from the positive's group of items, so blocks still share no row."""

    def __init__(self, scorer: "BPRScorer", matrix: Matrix, rng: np.random.Generator):
        super().__init__(scorer)
        self.config = scorer.config
        self.rng = rng
        self.remedy = f"lower learning_rate (now {self.config.learning_rate:g})"
        scorer.weighting = Weighting.of(matrix, self.config.repeats)
        self.liked = _copied(positive_rows(matrix, self.config.positives, scorer.weighting), rng)

        # Start from small random factors, and from biases that rank by popularity.
        factors = slice(FACTORS, FACTORS + self.config.embedding_size)
        self.users = scorer.user_rows = random_rows(
            len(matrix.users), factors, _INITIAL_SPREAD, rng
        )
        self.items = scorer.item_rows = random_rows(
            len(matrix.items), factors, _INITIAL_SPREAD, rng
        )
        self.users[:, BIAS] = 1
        popularity = np.log(np.append(self.liked.item_counts, 0) + 0.5)
        self.items[:, BIAS] = popularity - popularity.mean()

        # Each block draws negatives from its group of items, and has a filter of its positives.
        self.grid = Grid(self.liked, [], rng)
        size = self.grid.size
        starts, members = group_rows(self.grid.item_groups, size)
        self.groups = np.split(members, starts[1:-1])
        self.filters = run_parts(lambda n: remember(self.grid.block(n // size, n % size)), size**2)

    def _run_epoch(self) -> float:
        seed = draw_seed(self.rng)
        rate = self.config.learning_rate * self.config.learning_rate_decay**self._epoch
        keep = max(1 - rate * self.config.regularization, 0)

        def update(row: int, column: int) -> float:
            records = self.grid.block(row, column)
            block = row * self.grid.size + column
            negatives = draw_negatives(
                records, known=self.filters[block], items=self.groups[column], seed=seed + block
            )
            return ascend(
                records,
                negatives,
                users=self.users,
                items=self.items,
                rate=np.float32(rate),
                keep=np.float32(keep),
            )

        return 2 * self.grid.sweep(update) / max(len(self.liked), 1)

    def _parameters(self) -> list[Floats]:
        return [self.users, self.items]

    def finalize(self) -> None:
        super().finalize()
        if not len(self.liked):
            return
        has_positives = self.liked.user_counts > 0
        weights = has_positives / has_positives.sum()
        average_user = np.einsum("u,uk->k", weights, self.users[:-1])
        self.users[np.append(~has_positives, True)] = average_user
        is_least_popular = self.liked.item_counts == self.liked.item_counts.min()
        self.items[-1] = self.items[:-1][is_least_popular].mean(axis=0, dtype=float)


def _copied(liked: Matrix, rng: np.random.Generator) -> Matrix:
    """
    Each positive as often as its strength says, rounded at random, and at least once.

    More steps are safe where larger ones could diverge.
    """
    if liked.weights is None or (liked.weights == 1).all():
        return liked
    expected = liked.weights * min(_MOST_COPIES / liked.weights.mean(dtype=float), 1)
    copies = np.maximum((expected + rng.random(len(liked))).astype(np.int64), 1)
    return replace(
        liked,
        user_codes=np.repeat(liked.user_codes, copies),
        item_codes=np.repeat(liked.item_codes, copies),
        weights=None,
    )
