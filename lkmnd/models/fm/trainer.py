"""Training ``fm-mcmc``."""

from math import sqrt
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from lkmnd.data.entities import Entities
from lkmnd.data.log import DAY
from lkmnd.data.matrix import Matrix
from lkmnd.errors import InputError
from lkmnd.kernels import Floats, frozen
from lkmnd.kernels.grouping import count_keys
from lkmnd.kernels.threads import run_parts
from lkmnd.models.fm.fields import Field, draw_precision
from lkmnd.models.fm.posterior import RATED_ITEMS, FieldDraws
from lkmnd.models.training.attributes import attribute, distinct_values, indicators
from lkmnd.models.training.epochs import EpochTrainer
from lkmnd.models.training.scale import Scale

if TYPE_CHECKING:
    from lkmnd.models.fm.scorer import BayesianFMScorer

_RATERS = " raters"
_WARM_SWEEPS = 5
"""From small random factors the sampler is slow to find the tastes, so it climbs to them first."""


class BayesianFMTrainer(EpochTrainer):
    """One epoch is one Gibbs sweep, after which the scorer's draws are up to date."""

    remedy = "lower embedding_size, or train on more ratings"
    limit = 1e4  # given few ratings, sound draws stray as far as the prior allows

    def __init__(self, scorer: "BayesianFMScorer", matrix: Matrix, rng: np.random.Generator):
        super().__init__(scorer)
        self.scorer, self.config, self.rng = scorer, scorer.config, rng
        config, self.n_ratings = self.config, len(matrix)
        scorer.scale = Scale.of(matrix.require_ratings())
        targets = scorer.scale.standardise(matrix.require_ratings())

        codes = {"user": (matrix.user_codes, len(matrix.users))}
        codes["item"] = (matrix.item_codes, len(matrix.items))
        if config.time_features:
            codes["day"] = self._number_days(matrix)
        rngs = (np.random.default_rng(seed) for seed in rng.integers(2**62, size=3))
        self.fields = {k: Field(*codes[k], config.embedding_size, next(rngs)) for k in codes}
        for kind, field in self.fields.items():
            others = [other for other in self.fields.values() if other is not field]
            field.connect(others, targets, matrix.user_starts if kind == "user" else None)

        users, items = self.fields["user"], self.fields["item"]
        if config.implicit_features:
            users.add_block(RATED_ITEMS, items.starts, items.partners[0].codes, matrix.user_counts)
            items.add_block(_RATERS, users.starts, matrix.item_codes, matrix.item_counts)

        features = {
            "user": _add_attributes(users, matrix.users, config.user_attributes, "user"),
            "item": _add_attributes(items, matrix.items, config.item_attributes, "item"),
        }

        self.skipped = int(config.burn_in * config.epochs)
        self.capacity = min(config.max_draws, config.epochs - self.skipped)
        self.noise_precision, self._next_stretch = np.float32(1), 0
        self.sums = {kind: np.zeros_like(field.rows) for kind, field in self.fields.items()}
        scorer.n_draws, scorer.noise_precisions = 0, np.ones(self.capacity, np.float32)
        scorer.draws = {
            kind: FieldDraws(field, self.capacity, features.get(kind, {}), matrix.unrated.get(kind))
            for kind, field in self.fields.items()
        }

    def _number_days(self, matrix: Matrix) -> tuple[np.ndarray, int]:
        if matrix.times is None:
            raise InputError("time_features needs a timestamp for each rating")
        days = (matrix.times // DAY).astype(np.int32)
        first = days.min()
        days -= first
        used = count_keys(days, int(days.max()) + 1) > 0
        self.scorer.days = np.flatnonzero(used) + first
        return frozen((np.cumsum(used, dtype=np.int32) - 1)[days], np.int32), int(used.sum())

    def _run_epoch(self) -> float:
        fields = list(self.fields.values())
        for field in fields:
            if self._epoch < (warm := max(min(_WARM_SWEEPS, self.skipped), 1)):
                squares = field.climb(self.noise_precision, last=self._epoch == warm - 1)
            else:
                field.draw_prior()
                squares = field.draw_rows(self.noise_precision)
        if informed := [field for field in fields if field.blocks]:
            run_parts(lambda number: informed[number].draw_weights(), len(informed))
        self.noise_precision = np.float32(draw_precision(self.n_ratings, squares, self.rng))
        self._keep_draw()
        return sqrt(squares / self.n_ratings)

    def _keep_draw(self) -> None:
        """
        Keep the first sweep of each stretch. During the burn-in, the latest sweep stands in.

        ``lenskit tune`` may run more epochs than configured; the slots are then reused in turn.
        """
        kept, span = self._epoch - self.skipped, self.config.epochs - self.skipped
        if kept >= 0 and self.capacity < span:
            for kind, field in self.fields.items():
                self.sums[kind] += field.rows
        stretch = max(kept, 0) * self.capacity // span
        if kept <= 0 or stretch >= self._next_stretch:
            slot, self._next_stretch = stretch % self.capacity, stretch + 1
            for kind, field in self.fields.items():
                self.scorer.draws[kind].record(slot, field)
            self.scorer.noise_precisions[slot] = self.noise_precision
            self.scorer.n_draws = min(stretch + 1, self.capacity)

    def finalize(self) -> None:
        super().finalize()
        if self._epoch == self.config.epochs > self.skipped + self.capacity:
            for kind, sums in self.sums.items():
                self.scorer.draws[kind].centre(sums / np.float32(self._epoch - self.skipped))

    def _parameters(self) -> list[Floats]:
        return [field.rows for field in self.fields.values()]


def _add_attributes(
    field: Field, entities: Entities, names: list[str], kind: str
) -> dict[str, pa.Array]:
    """Give the field a block for each attribute, and return the values that are its features."""
    features = {}
    for name in names:
        values = attribute(entities, name, kind)
        features[name] = distinct_values(values)
        by_row = indicators(values, features[name])
        by_feature = by_row.tocsc()
        starts, members = frozen(by_feature.indptr, np.int64), frozen(by_feature.indices, np.int32)
        field.add_block(name, starts, members, np.diff(by_row.indptr))
    return features
