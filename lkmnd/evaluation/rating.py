"""Measuring rating prediction."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Matrix, Pairs
from lkmnd.data.window import without_availability
from lkmnd.evaluation.adapters.base import ModelAdapter
from lkmnd.evaluation.evaluator import Evaluator, Measurement, Profile, StudyContext
from lkmnd.evaluation.metrics import Values
from lkmnd.evaluation.protocol import Protocol
from lkmnd.evaluation.tasks import RATING
from lkmnd.kernels import Codes, Floats, Longs
from lkmnd.kernels.grouping import count_keys
from lkmnd.models.training.biases import damped_biases
from lkmnd.models.training.scale import mean_and_spread

FALLBACK_DAMPING = 5.0


class RatingEvaluator(Evaluator):
    """Every test rating is predicted: by the model, or else by the fallback."""

    @classmethod
    def complete(cls, protocol: Protocol, context: StudyContext) -> Protocol:
        protocol = replace(protocol, standard_metrics=RATING.error_metrics)
        if not protocol.is_fresh:
            return protocol
        description = "Ratings are predicted at each visit, from the user's history up to it."
        return replace(protocol, description=description)

    def prepare(self) -> None:
        super().prepare()
        _ = self._scale, self._baseline_errors, self._target_items, self._target_times

    def measure(self, model: ModelAdapter, profile: Profile, *, keep_outputs: bool) -> Measurement:
        items, item_codes = self._target_items
        pairs = Pairs(
            users=Entities(self._query_user_ids),
            items=self._described(items, profile),
            user_codes=self.visits.target_queries,
            item_codes=item_codes,
            times=self._target_times,
            queries=self._queries(model, profile),
        )
        scores, is_filled = model.predict(pairs)
        is_missing = ~np.isfinite(scores)
        if is_missing.any():
            scores[is_missing] = _fallback(model.window.matrix, pairs)[is_missing]
        scores = np.clip(scores, *self._scale)

        ratings = self._target_ratings
        errors = scores.astype(np.float64) - ratings
        metrics = {
            "RMSE": np.sqrt(self._mean_over_targets(errors**2)),
            "MAE": self._mean_over_targets(np.abs(errors)),
        }
        return self._measurement(
            metrics,
            n_fallback=self._sum_over_targets(is_missing | is_filled),
            outputs=self._target_lists(score=scores, rating=ratings) if keep_outputs else None,
            user_columns={"baseline_error": self._baseline_errors},
        )

    @property
    def _ratings(self) -> Floats:
        assert self.log.ratings is not None
        return self.log.ratings

    @cached_property
    def _target_ratings(self) -> Floats:
        return self._ratings[self.visits.rows]

    @cached_property
    def _target_times(self) -> Longs:
        return self.log.times[self.visits.rows]

    @cached_property
    def _scale(self) -> tuple[np.float32, np.float32]:
        """The range of the ratings before the cutoff."""
        earlier = self._ratings[self.past]
        return earlier.min(), earlier.max()

    @cached_property
    def _baseline_errors(self) -> Values:
        """Each user's RMSE if the mean of all ratings before the cutoff is predicted."""
        errors = self._target_ratings - self._ratings[self.past].mean(dtype=np.float64)
        return np.sqrt(self._mean_over_targets(errors**2))

    @cached_property
    def _target_items(self) -> tuple[Entities, Codes]:
        """The items that are rated in the test, and each target's number among them."""
        codes = self.log.item_codes[self.visits.rows]
        items = without_availability(self.log.items)
        return items.renumber(codes, count_keys(codes, len(items)) > 0)


def _fallback(matrix: Matrix, pairs: Pairs) -> Floats:
    """What a damped bias model of the training data predicts."""
    ratings = matrix.require_ratings()
    mean, _ = mean_and_spread(ratings)
    biases = damped_biases(matrix, ratings, mean, FALLBACK_DAMPING)
    users = matrix.users.numbers(pairs.users.ids)[pairs.user_codes]
    items = matrix.items.numbers(pairs.items.ids)[pairs.item_codes]
    return np.float32(mean) + biases.items[items] + biases.users[users]
