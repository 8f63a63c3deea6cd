"""Plain classes, which take DataFrames and arrays of ids. docs/extending.md has the interface."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.matrix import Pairs
from lkmnd.data.queries import Queries
from lkmnd.data.window import Window
from lkmnd.errors import ModelError
from lkmnd.evaluation.adapters.base import (
    ModelAdapter,
    Predictions,
    Ranker,
    RankingRequest,
    cut_batches,
)
from lkmnd.kernels import Longs
from lkmnd.kernels.grouping import concatenate_ranges

_SEEDS = 2**31
"""Every library takes a seed below this."""


class PlainAdapter(ModelAdapter):
    """
    Calls ``fit``, and then ``score`` or ``predict``.

    A batch has at most one visit of each user, and a user's visits come in time order. So a model
    that groups a batch's history by user still sees nothing of a query's future.
    """

    def _fit(self, window: Window, rng: np.random.Generator) -> None:
        self.model.fit(window.to_frame(), int(rng.integers(_SEEDS)))

    def predict(self, pairs: Pairs) -> Predictions:
        queries = pairs.queries
        assert queries is not None and pairs.times is not None
        item_ids = pairs.items.ids.to_numpy(zero_copy_only=False)
        starts = np.searchsorted(pairs.user_codes, np.arange(len(queries) + 1))
        scores = np.empty(len(pairs), np.float32)
        for batch in _batches(queries, n_scores=1):
            # The model gets a query for each rating, at the time of that rating.
            targets = concatenate_ranges(starts[batch], starts[batch + 1])
            owners = np.repeat(np.arange(len(batch)), starts[batch + 1] - starts[batch])
            asked = self._batch(queries, batch).take(owners)
            asked = replace(asked, query_times=pairs.times[targets])
            for part in cut_batches(asked, np.arange(len(asked)), n_scores=1):
                items = item_ids[pairs.item_codes[targets[part]]]
                answer = self.model.predict(asked.take(part), items)
                scores[targets[part]] = _checked(answer, "predict", (len(part),))
        return Predictions(scores)

    def _ranker(self, request: RankingRequest) -> Ranker:
        item_ids = request.items.ids.to_numpy(zero_copy_only=False)

        def score(batch: Longs) -> NDArray[Any]:
            answer = self.model.score(self._batch(request.queries, batch), item_ids.copy())
            return _checked(answer, "score", (len(batch), len(item_ids)))

        return Ranker(_batches(request.queries, n_scores=len(item_ids)), score)


def _batches(queries: Queries, n_scores: int) -> list[Longs]:
    """Every user's first query, then every user's second, and so on."""
    is_first = np.append(True, queries.users[1:] != queries.users[:-1])
    numbers = np.arange(len(queries))
    visit_numbers = numbers - np.maximum.accumulate(np.where(is_first, numbers, 0))
    order = np.argsort(visit_numbers, kind="stable")
    rounds = np.split(order, np.cumsum(np.bincount(visit_numbers))[:-1])
    return [batch for one_round in rounds for batch in cut_batches(queries, one_round, n_scores)]


def _checked(answer: Any, method: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """A model's answer as floats, with no less precision than it came in."""
    scores = np.asarray(answer)
    if scores.dtype.kind not in "biuf":
        raise ModelError(f"{method}() must return an array of numbers, not {type(answer).__name__}")
    if scores.shape != shape:
        raise ModelError(f"{method}() returned the shape {scores.shape}, where {shape} is needed")
    return scores if scores.dtype == np.float32 else scores.astype(np.float64, copy=False)
