"""
The ways in which the harness reaches a model.

lkmnd's models are called on arrays. Other components are called once for each user, and pipelines
are run by LensKit. Tests hold the three equal.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from lenskit.basic import BiasScorer
from lenskit.data import ItemList, RecQuery
from lenskit.pipeline import Component, Pipeline
from lenskit.pipeline.components import component_inputs
from lenskit.training import Trainable, TrainingOptions
from numpy.typing import NDArray

from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Pairs
from lkmnd.errors import ModelError
from lkmnd.evaluation.window import Window
from lkmnd.kernels import Floats
from lkmnd.models.base import ArrayScorer
from lkmnd.models.choice import Recommender


class Predictions(NamedTuple):
    """A score for each pair. NaN is one that the model could not give."""

    scores: Floats
    filled: NDArray[np.bool_] | bool = False
    """The scores that a pipeline's own fallback gave."""


class Route(ABC):
    """One model on one window."""

    def __init__(self, model: Any, window: Window) -> None:
        self.model, self.window = model, window

    @abstractmethod
    def train(self, rng: np.random.Generator) -> None:
        """Train the model on the window."""

    @abstractmethod
    def predict(self, pairs: Pairs) -> Predictions:
        """Predict the ratings of pairs that are ordered by user."""


class ArrayRoute(Route):
    model: ArrayScorer

    def train(self, rng: np.random.Generator) -> None:
        self.model.fit(self.window.matrix, rng)

    def predict(self, pairs: Pairs) -> Predictions:
        return Predictions(self.model.score_batch(pairs))


class ComponentRoute(Route):
    """Calls a scorer as the standard pipeline would, without the cost of running one."""

    def __init__(self, model: Any, window: Window) -> None:
        super().__init__(model, window)
        self.dataset = window.dataset()
        is_component = isinstance(model, Component)
        self._asks_query = is_component and "query" in component_inputs(
            model, warn_on_missing=False
        )

    def train(self, rng: np.random.Generator) -> None:
        if isinstance(self.model, Trainable | Pipeline):
            self.model.train(self.dataset, TrainingOptions(rng=rng))

    def predict(self, pairs: Pairs) -> Predictions:
        assert pairs.times is not None
        scores, filled = np.empty(len(pairs), np.float32), np.zeros(len(pairs), np.bool_)
        starts = np.searchsorted(pairs.user_codes, np.arange(len(pairs.users) + 1))
        listed, times = pairs.items.take(pairs.item_codes), pairs.times.astype("datetime64[ns]")
        numbers = self.window.numbers("user", pairs.users).tolist()
        for user, user_id in enumerate(pairs.users.ids.to_pylist()):
            rows = slice(*starts[user : user + 2])
            items = _item_list(listed, rows, timestamp=times[rows].copy())
            scores[rows], filled[rows] = self._predict(self._query(user_id, numbers[user]), items)
        return Predictions(scores, filled)

    def _query(self, user_id: int | str, number: int) -> RecQuery:
        return self.window.query(user_id, number, self.dataset)

    def _predict(self, query: RecQuery, items: ItemList) -> Predictions:
        scored = (
            self.model(query=query, items=items) if self._asks_query else self.model(items=items)
        )
        return Predictions(_scores_of(items, scored))


class BiasRoute(ComponentRoute):
    """LensKit's bias model, read off its arrays."""

    def predict(self, pairs: Pairs) -> Predictions:
        users, items = self._terms(pairs.users, pairs.items)
        return Predictions(items[pairs.item_codes] + users[pairs.user_codes])

    def _terms(self, users: Entities, items: Entities) -> tuple[Floats, Floats]:
        def biases(kind: str, learned: Floats | None, entities: Entities) -> Floats:
            if learned is None:
                return np.zeros(len(entities), np.float32)
            return np.append(learned, np.float32(0))[self.window.numbers(kind, entities)]

        model = self.model.model
        of_items = np.float32(model.global_bias) + biases("item", model.item_biases, items)
        return biases("user", model.user_biases, users), of_items


class PipelineRoute(ComponentRoute):
    model: Pipeline

    def _query(self, user_id: int | str, number: int) -> RecQuery:
        return RecQuery(user_id=user_id)  # a new one each time, since the history lookup alters it

    def _predict(self, query: RecQuery, items: ItemList) -> Predictions:
        state = self.model.run_all("rating-predictor", query=query, items=items)
        scores = _scores_of(items, state["rating-predictor"])
        if "fallback-predictor" in state and "scorer" in state:
            return Predictions(scores, np.isnan(_scores_of(items, state["scorer"])))
        return Predictions(scores)


def route_to(model: Recommender, window: Window) -> Route:
    """The fastest route that gives what the model itself would."""
    if isinstance(model, Pipeline):
        return PipelineRoute(model, window)
    if isinstance(model, ArrayScorer) and model.is_direct():
        return ArrayRoute(model, window)
    return (BiasRoute if type(model) is BiasScorer else ComponentRoute)(model, window)


def _item_list(items: Entities, rows: slice, **fields: Any) -> ItemList:
    """Some items, with their static attributes as fields."""
    attributes = {
        name: values[rows] for name, values in items.attributes.items() if name not in _RESERVED
    }
    return ItemList(item_ids=items.ids[rows], **attributes, **fields)


_RESERVED = ("rating", "timestamp", "score", "scores", "rank", "ordered", "source", "vocabulary")


def _scores_of(asked: ItemList, answer: Any) -> Floats:
    """The score of each item asked for, whatever the answer leaves out or reorders."""
    if not isinstance(answer, ItemList):
        raise ModelError(f"the model returned {type(answer).__name__}, not an ItemList")
    if (scores := answer.scores()) is None or not len(answer):
        return np.full(len(asked), np.nan, np.float32)
    wanted, given = asked.ids(format="arrow"), answer.ids(format="arrow")
    if wanted.equals(given):
        return np.asarray(scores, np.float32)
    places = Entities(given).find(wanted).fill_null(-1).to_numpy()
    return np.append(scores, np.nan).astype(np.float32)[places]
