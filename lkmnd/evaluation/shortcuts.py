"""Choosing a model's route. LensKit's simplest models are read off their arrays."""

import numpy as np
from lenskit.als import BiasedMFScorer
from lenskit.basic import BiasModel, BiasScorer, PopScorer
from lenskit.data import ItemList
from lenskit.pipeline import Pipeline

from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Pairs
from lkmnd.evaluation.routes import (
    ArrayRoute,
    ComponentRoute,
    PipelineRoute,
    Predictions,
    Ranker,
    Request,
    Route,
)
from lkmnd.evaluation.window import Window
from lkmnd.kernels import Floats
from lkmnd.models.scoring.base import ArrayScorer
from lkmnd.models.scoring.inputs import UNKNOWN
from lkmnd.study.choice import Recommender


class _BiasRoute(ComponentRoute):
    def predict(self, pairs: Pairs) -> Predictions:
        users, items = _bias_terms(self.model.model, self.window, pairs.users, pairs.items)
        return Predictions(items[pairs.item_codes] + users[pairs.user_codes])

    def ranker(self, request: Request) -> Ranker:
        users, items = _bias_terms(self.model.model, self.window, request.users, request.items)
        return Ranker(lambda first, last: items + users[first:last, None])


class _PopularityRoute(ComponentRoute):
    def ranker(self, request: Request) -> Ranker:
        scores = self.model(ItemList(item_ids=request.items.ids)).scores()
        return Ranker(lambda first, last: np.tile(scores, (last - first, 1)))


class _ALSRoute(ComponentRoute):
    """Like the scorer, it solves for each user's factors again, given the final items'."""

    def predict(self, pairs: Pairs) -> Predictions:
        model, window, matrix = self.model, self.window, self.window.matrix
        factors, config = model.item_embeddings, model.config
        user_biases, item_biases = _bias_terms(model.bias, window, matrix.users, matrix.items)
        numbers, items = (
            window.numbers("user", pairs.users),
            window.numbers("item", pairs.items)[pairs.item_codes],
        )
        starts = np.searchsorted(pairs.user_codes, np.arange(len(numbers) + 1))
        scores, ridge = (
            np.full(len(pairs), np.nan, np.float32),
            config.user_reg * np.eye(factors.shape[1]),
        )
        for place in np.flatnonzero(numbers != UNKNOWN):
            user, asked = numbers[place], slice(*starts[place : place + 2])
            rows = slice(*matrix.user_starts[user : user + 2])
            design, bias = factors[rated := matrix.item_codes[rows]], user_biases[user]
            rests = matrix.require_ratings()[rows] - item_biases[rated] - bias
            own = np.linalg.solve(design.T @ design + len(rated) * ridge, design.T @ rests)
            scores[asked] = factors[items[asked]] @ own + item_biases[items[asked]] + bias
        scores[items == UNKNOWN] = np.nan
        return Predictions(scores)


def route_to(model: Recommender, window: Window) -> Route:
    """The fastest route that gives what the model itself would."""
    if isinstance(model, Pipeline):
        return PipelineRoute(model, window)
    if isinstance(model, ArrayScorer) and model.is_direct():
        return ArrayRoute(model, window)
    if type(model) is BiasedMFScorer and model.config.user_embeddings != "prefer":
        return _ALSRoute(model, window)
    routes: dict[type, type[ComponentRoute]] = {BiasScorer: _BiasRoute, PopScorer: _PopularityRoute}
    return routes.get(type(model), ComponentRoute)(model, window)


def _bias_terms(
    model: BiasModel, window: Window, users: Entities, items: Entities
) -> tuple[Floats, Floats]:
    """The users' biases, and the items' with the mean added."""

    def biases(kind: str, learned: Floats | None, entities: Entities) -> Floats:
        if learned is None:
            return np.zeros(len(entities), np.float32)
        return np.append(learned, np.float32(0))[window.numbers(kind, entities)]

    of_items = np.float32(model.global_bias) + biases("item", model.item_biases, items)
    return biases("user", model.user_biases, users), of_items
