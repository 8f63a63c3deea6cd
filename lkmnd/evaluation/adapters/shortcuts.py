"""Choosing a model's adapter. LensKit's simplest models are read off their arrays."""

from typing import Any

import numpy as np
from lenskit.als import BiasedMFScorer
from lenskit.basic import BiasModel, BiasScorer, PopScorer
from lenskit.data import ItemList, Vocabulary
from lenskit.pipeline import Component, Pipeline

from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Matrix, Pairs
from lkmnd.data.window import Window
from lkmnd.evaluation.adapters.arrays import ArrayAdapter
from lkmnd.evaluation.adapters.base import (
    ModelAdapter,
    Predictions,
    Ranker,
    RankingRequest,
    SparseRanker,
    by_range,
    same_for_all,
)
from lkmnd.evaluation.adapters.components import ComponentAdapter
from lkmnd.evaluation.adapters.pipelines import PipelineAdapter
from lkmnd.evaluation.adapters.plain import PlainAdapter
from lkmnd.evaluation.tasks import PREDICTING, Ability
from lkmnd.kernels import Floats
from lkmnd.models.scoring.base import ArrayScorer
from lkmnd.models.scoring.inputs import UNKNOWN
from lkmnd.models.training.biases import damped_biases


def adapter_class(model: Any, ability: Ability) -> type[ModelAdapter]:
    """The fastest adapter that gives what the model itself would. No subclass gets a shortcut."""
    if isinstance(model, Pipeline):
        return PipelineAdapter
    if not isinstance(model, Component):
        return PlainAdapter
    if isinstance(model, ArrayScorer) and model.is_direct():
        return ArrayAdapter
    if type(model) is PopScorer:
        return _PopularityAdapter
    if type(model) is BiasScorer:
        return _BiasAdapter
    if type(model) is BiasedMFScorer and model.config.user_embeddings != "prefer":
        return _ALSAdapter if ability == PREDICTING else ComponentAdapter
    return ComponentAdapter


class _PopularityAdapter(ComponentAdapter):
    """It scores each item alone, and takes no query."""

    remembers_histories = True
    is_stateless = True

    def _ranker(self, request: RankingRequest) -> Ranker | SparseRanker:
        return same_for_all(request, self.model(ItemList(item_ids=request.items.ids)).scores())


class _BiasAdapter(ComponentAdapter):
    """The bias that it would compute from a user's training rows is the one that it learned."""

    remembers_histories = True
    is_stateless = True

    def _fit(self, window: Window, rng: np.random.Generator) -> None:
        """Learn what LensKit would, without the data set and the slow sums that it needs."""
        config = self.model.config
        matrix = window.matrix
        is_usual = set(config.entities) == {"user", "item"} and not isinstance(config.damping, dict)
        if matrix.ratings is None or not is_usual:
            super()._fit(window, rng)
            return
        biases = damped_biases(matrix, matrix.ratings, float(matrix.ratings.mean()), config.damping)
        self._vocabulary = Vocabulary(matrix.items.ids, "item", reorder=False)
        self._takes_query = True
        self._needs_known_history = False
        self.model.model = BiasModel(
            damping=config.damping,
            global_bias=biases.mean,
            items=self._vocabulary,
            item_biases=biases.items[:-1],
            users=Vocabulary(matrix.users.ids, "user", reorder=False),
            user_biases=biases.users[:-1],
        )

    def predict(self, pairs: Pairs) -> Predictions:
        if _brings_histories(pairs):
            return super().predict(pairs)
        users, items = _bias_terms(self.model.model, self.window.matrix, pairs.users, pairs.items)
        return Predictions(items[pairs.item_codes] + users[pairs.user_codes])

    def _ranker(self, request: RankingRequest) -> Ranker | SparseRanker:
        if request.queries.events is not None:
            return super()._ranker(request)
        asking = Entities(request.queries.user_ids)
        users, items = _bias_terms(self.model.model, self.window.matrix, asking, request.items)
        return by_range(request, lambda first, last: items + users[first:last, None])


class _ALSAdapter(ComponentAdapter):
    """Like the scorer, it solves for each user's factors again, given the final items'."""

    remembers_histories = True
    is_stateless = True

    def predict(self, pairs: Pairs) -> Predictions:
        if _brings_histories(pairs):
            return super().predict(pairs)
        matrix = self.window.matrix
        ratings = matrix.require_ratings()
        factors = self.model.item_embeddings
        ridge = self.model.config.user_reg * np.eye(factors.shape[1])
        user_biases, item_biases = _bias_terms(self.model.bias, matrix, matrix.users, matrix.items)
        users = matrix.users.numbers(pairs.users.ids)
        items = matrix.items.numbers(pairs.items.ids)[pairs.item_codes]
        starts = np.searchsorted(pairs.user_codes, np.arange(len(users) + 1))

        scores = np.full(len(pairs), np.nan, np.float32)
        for query in np.flatnonzero(users != UNKNOWN):
            user = users[query]
            rows = slice(matrix.user_starts[user], matrix.user_starts[user + 1])
            rated = matrix.item_codes[rows]
            design = factors[rated]
            residuals = ratings[rows] - item_biases[rated] - user_biases[user]
            own = np.linalg.solve(design.T @ design + len(rated) * ridge, design.T @ residuals)
            targets = slice(starts[query], starts[query + 1])
            asked = items[targets]
            scores[targets] = factors[asked] @ own + item_biases[asked] + user_biases[user]
        scores[items == UNKNOWN] = np.nan
        return Predictions(scores)


def _brings_histories(pairs: Pairs) -> bool:
    return pairs.queries is not None and pairs.queries.events is not None


def _bias_terms(
    model: BiasModel, matrix: Matrix, users: Entities, items: Entities
) -> tuple[Floats, Floats]:
    """The users' biases, and the items' with the mean added."""

    def look_up(biases: Floats | None, trained: Entities, asked: Entities) -> Floats:
        if biases is None:
            return np.zeros(len(asked), np.float32)
        return np.append(biases, np.float32(0))[trained.numbers(asked.ids)]

    user_terms = look_up(model.user_biases, matrix.users, users)
    item_terms = look_up(model.item_biases, matrix.items, items)
    return user_terms, np.float32(model.global_bias) + item_terms
