"""
The ways in which the harness reaches a model.

lkmnd's models are called on arrays. Other components are called once for each user, and pipelines
are run by LensKit. Tests hold the routes equal.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from lenskit.basic import TopNRanker
from lenskit.data import ItemList, RecQuery
from lenskit.pipeline import Component, Pipeline
from lenskit.pipeline.components import component_inputs
from lenskit.training import Trainable, TrainingOptions
from numpy.typing import NDArray

from lkmnd.data import window as data_window
from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Lists, Pairs
from lkmnd.data.queries import Queries
from lkmnd.evaluation.window import Window
from lkmnd.kernels import Floats
from lkmnd.models.scoring.base import ArrayScorer, Block
from lkmnd.models.scoring.inputs import scores_of

_RESERVED = ("rating", "timestamp", "score", "scores", "rank", "ordered", "source", "vocabulary")


class Predictions(NamedTuple):
    """A score for each pair. NaN is one that the model could not give."""

    scores: Floats
    filled: NDArray[np.bool_] | bool = False
    """The scores that a pipeline's own fallback gave."""


class Request(NamedTuple):
    """Whom to recommend to, and from what."""

    users: Entities
    items: Entities
    time: int
    length: int
    hidden: Lists
    """The items that each user's list must not have."""


class Ranker(NamedTuple):
    """Scores the items of a request."""

    block: Block
    threaded: bool = True
    """Whether threads may call it at once."""
    whole: bool = True
    """Whether it scores all items, and not only those of the list."""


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

    @abstractmethod
    def ranker(self, request: Request) -> Ranker:
        """Get ready to rank."""


class ArrayRoute(Route):
    model: ArrayScorer

    def train(self, rng: np.random.Generator) -> None:
        self.model.fit(data_window.Window.of_matrix(self.window.matrix), rng)

    def predict(self, pairs: Pairs) -> Predictions:
        return Predictions(self.model.score_batch(pairs))

    def ranker(self, request: Request) -> Ranker:
        return Ranker(
            self.model.score_grid(Queries.of_users(request.users.ids, request.time), request.items)
        )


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

    def ranker(self, request: Request) -> Ranker:
        items = _item_list(request.items, slice(None))
        return self._user_by_user(request, lambda query, _: self._score(query, items))

    def _user_by_user(self, request: Request, score: Callable[[RecQuery, int], Floats]) -> Ranker:
        ids, numbers = request.users.ids.to_pylist(), self.window.numbers("user", request.users)
        now = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=request.time // 1000)

        def row(user: int) -> Floats:
            query = self._query(ids[user], numbers[user])
            query.query_time = now
            return score(query, user)

        return Ranker(lambda first, last: np.stack([*map(row, range(first, last))]), threaded=False)

    def _query(self, user_id: int | str, number: int) -> RecQuery:
        return self.window.query(user_id, number, self.dataset)

    def _predict(self, query: RecQuery, items: ItemList) -> Predictions:
        return Predictions(self._score(query, items))

    def _score(self, query: RecQuery, items: ItemList) -> Floats:
        asked = {"query": query} if self._asks_query else {}
        return scores_of(items, self.model(items=items, **asked))


class PipelineRoute(ComponentRoute):
    """Ranks by the scores that a plain ranker would sort, and otherwise takes the list as it is."""

    model: Pipeline

    def ranker(self, request: Request) -> Ranker:
        last = self.model.node("recommender")
        if type(self.model.component(last)) is TopNRanker:
            self._scorer = self.model.node_input_connections(last)["items"]
            return super().ranker(request)
        items, (starts, hidden) = _item_list(request.items, slice(None)), request.hidden

        def recommend(query: RecQuery, user: int) -> Floats:
            allowed = np.delete(np.arange(len(items)), hidden[starts[user] : starts[user + 1]])
            np.random.default_rng(user).shuffle(allowed)  # so that its ties favour no one
            listed: Any = self.model.run(last, query=query, items=items[allowed], n=request.length)
            return scores_of(items, ItemList(listed, scores=np.arange(len(listed), 0.0, -1)))

        return self._user_by_user(request, recommend)._replace(whole=False)

    def _query(self, user_id: int | str, number: int) -> RecQuery:
        return RecQuery(user_id=user_id)  # a new one each time, since the history lookup alters it

    def _predict(self, query: RecQuery, items: ItemList) -> Predictions:
        state = self.model.run_all("rating-predictor", query=query, items=items)
        scores = scores_of(items, state["rating-predictor"])
        if "fallback-predictor" in state and "scorer" in state:
            return Predictions(scores, np.isnan(scores_of(items, state["scorer"])))
        return Predictions(scores)

    def _score(self, query: RecQuery, items: ItemList) -> Floats:
        return scores_of(items, self.model.run(self._scorer, query=query, items=items))


def _item_list(items: Entities, rows: slice, **fields: Any) -> ItemList:
    """Some items, with their attributes as fields."""
    attributes = {
        name: values[rows] for name, values in items.attributes.items() if name not in _RESERVED
    }
    return ItemList(item_ids=items.ids[rows], **attributes, **fields)
