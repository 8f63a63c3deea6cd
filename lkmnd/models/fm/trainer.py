"""Training ``fm-mcmc``."""

from math import sqrt
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from lkmnd.data.entities import Entities
from lkmnd.data.log import DAY
from lkmnd.data.matrix import Matrix
from lkmnd.errors import InputError
from lkmnd.kernels import Codes, Floats, Longs, frozen
from lkmnd.kernels.grouping import count_keys, group_rows
from lkmnd.kernels.threads import run_parts
from lkmnd.models.fm.fields import Field, draw_precision
from lkmnd.models.fm.gibbs import Relaxation
from lkmnd.models.fm.posterior import RATED_ITEMS, FieldDraws
from lkmnd.models.training.attributes import attribute, distinct_values, indicators
from lkmnd.models.training.epochs import EpochTrainer
from lkmnd.models.training.scale import Scale

if TYPE_CHECKING:
    from lkmnd.models.fm.scorer import BayesianFMScorer

_RATERS = " raters"
_WARM_UP_SWEEPS = 5
"""
For so many sweeps the priors stay as they began. A prior that is fitted to factors which have not
found the tastes yet shrinks them before they can.

These sweeps must still be draws. Conditional means fit the noise where items have many ratings and
users few, and the sampler then needs thousands of sweeps to unlearn it.
"""
_PLAIN = Relaxation.of(1.0)
_OVER_RELAXED = Relaxation.of(1.8)
"""Draws that overshoot differ more from one sweep to the next, so fewer sweeps are needed."""


class BayesianFMTrainer(EpochTrainer):
    """One epoch is one Gibbs sweep, after which the scorer's draws are up to date."""

    remedy = "lower embedding_size, or train on more ratings"
    limit = 1e4  # given few ratings, sound draws stray as far as the prior allows

    def __init__(self, scorer: "BayesianFMScorer", matrix: Matrix, rng: np.random.Generator):
        super().__init__(scorer)
        self.scorer = scorer
        self.config = scorer.config
        self.rng = rng
        self.n_ratings = len(matrix)
        self.n_burn_in = int(self.config.burn_in * self.config.epochs)
        self.n_warm_up = max(min(_WARM_UP_SWEEPS, self.n_burn_in), 1)
        self.n_slots = min(self.config.max_draws, self.config.epochs - self.n_burn_in)
        self.noise_precision = np.float32(1)
        self._next_stretch = 0

        scorer.scale = Scale.of(matrix.require_ratings())
        self.fields = self._make_fields(matrix)
        self.row_sums: dict[str, Floats] = {}
        """The sums over all sweeps after the burn-in, unless a draw of each is kept."""
        if self.n_slots < self.config.epochs - self.n_burn_in:
            self.row_sums = {kind: np.zeros_like(field.rows) for kind, field in self.fields.items()}
        if self.config.implicit_features:
            self._add_implicit_features(matrix)

        scorer.n_draws = 0
        scorer.noise_precisions = np.ones(self.n_slots, np.float32)
        scorer.draws = {
            "user": self._make_draws("user", matrix, matrix.users, self.config.user_attributes),
            "item": self._make_draws("item", matrix, matrix.items, self.config.item_attributes),
        }
        if self.config.time_features:
            scorer.draws["day"] = FieldDraws(self.fields["day"], self.n_slots)

    def _make_fields(self, matrix: Matrix) -> dict[str, Field]:
        """The fields, each with the ratings in its own order."""
        size = self.config.embedding_size
        user_rng, item_rng, day_rng = map(np.random.default_rng, self.rng.integers(2**62, size=3))
        fields = {
            "user": Field(matrix.user_codes, len(matrix.users), size, user_rng),
            "item": Field(matrix.item_codes, len(matrix.items), size, item_rng),
        }
        if self.config.time_features:
            self.scorer.days, day_codes = _number_days(matrix)
            fields["day"] = Field(day_codes, len(self.scorer.days), size, day_rng)

        targets = self.scorer.scale.standardise(matrix.require_ratings())
        listed = list(fields.values())

        def connect(number: int) -> None:
            others = listed[:number] + listed[number + 1 :]
            listed[number].connect(others, targets)

        run_parts(connect, len(listed))
        return fields

    def _add_implicit_features(self, matrix: Matrix) -> None:
        """Make each item a feature of its raters, and each user one of the items they rated."""
        users = self.fields["user"]
        items = self.fields["item"]
        item_starts, by_item = group_rows(matrix.item_codes, len(matrix.items))
        raters = frozen(matrix.user_codes[by_item], np.int32)
        users.add_group(RATED_ITEMS, starts=item_starts, members=raters, counts=matrix.user_counts)
        items.add_group(
            _RATERS, starts=matrix.user_starts, members=matrix.item_codes, counts=matrix.item_counts
        )

    def _make_draws(
        self, kind: str, matrix: Matrix, entities: Entities, attributes: list[str]
    ) -> FieldDraws:
        """Give the users or the items a group for each attribute, and room for their draws."""
        field = self.fields[kind]
        features = {
            name: _add_attribute(field, name, attribute(entities, name, kind))
            for name in attributes
        }
        draws = FieldDraws(field, self.n_slots, features)

        rated = entities if kind == "user" else None
        draws.remember_attributes(rated=rated, unrated=matrix.unrated.get(kind))
        return draws

    def _run_epoch(self) -> float:
        for field in self.fields.values():
            if self._epoch < self.n_warm_up:
                squared_error = field.draw_rows(self.noise_precision, _PLAIN)
            else:
                field.draw_prior()
                squared_error = field.draw_rows(self.noise_precision, _OVER_RELAXED)
        with_features = [field for field in self.fields.values() if field.groups]
        if with_features:
            run_parts(lambda number: with_features[number].draw_weights(), len(with_features))
        self.noise_precision = np.float32(draw_precision(self.n_ratings, squared_error, self.rng))
        self._keep_draw()
        return sqrt(squared_error / self.n_ratings)

    def _keep_draw(self) -> None:
        """
        Cut the sweeps after the burn-in into a stretch for each slot, and keep the first of each.

        During the burn-in, the latest sweep stands in. ``lenskit tune`` may run more epochs than
        configured; the slots are then reused in turn.
        """
        sweep = self._epoch - self.n_burn_in
        n_sweeps = self.config.epochs - self.n_burn_in
        if sweep >= 0:
            for kind, sums in self.row_sums.items():
                self.fields[kind].add_rows_to(sums)

        stretch = max(sweep, 0) * self.n_slots // n_sweeps
        if sweep <= 0 or stretch >= self._next_stretch:
            slot = stretch % self.n_slots
            for kind, field in self.fields.items():
                self.scorer.draws[kind].record(slot, field)
            self.scorer.noise_precisions[slot] = self.noise_precision
            self.scorer.n_draws = min(stretch + 1, self.n_slots)
            self._next_stretch = stretch + 1

    def finalize(self) -> None:
        super().finalize()
        n_sweeps = self.config.epochs - self.n_burn_in
        if self._epoch == self.config.epochs:
            for kind, sums in self.row_sums.items():
                self.scorer.draws[kind].centre(self.fields[kind], sums, n_sweeps)

    def _parameters(self) -> list[Floats]:
        return [field.rows for field in self.fields.values()]


def _number_days(matrix: Matrix) -> tuple[Longs, Codes]:
    """The days since 1970 that have a rating, and each rating's place among them."""
    if matrix.times is None:
        raise InputError("time_features needs a timestamp for each rating")
    days = (matrix.times // DAY).astype(np.int32)
    first = days.min()
    days -= first
    is_used = count_keys(days, int(days.max()) + 1) > 0
    places = np.cumsum(is_used, dtype=np.int32) - 1
    return np.flatnonzero(is_used) + first, frozen(places[days], np.int32)


def _add_attribute(field: Field, name: str, values: pa.Array) -> pa.Array:
    """Give the field a group for an attribute, and return the values that are its features."""
    features = distinct_values(values)
    by_row = indicators(values, features)
    by_feature = by_row.tocsc()
    field.add_group(
        name,
        starts=frozen(by_feature.indptr, np.int64),
        members=frozen(by_feature.indices, np.int32),
        counts=np.diff(by_row.indptr),
    )
    return features
