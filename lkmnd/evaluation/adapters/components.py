"""LensKit components, called as the standard pipeline would call them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from lenskit.data import ItemList
from lenskit.knn import ItemKNNScorer
from lenskit.pipeline import Component, Pipeline
from lenskit.pipeline.components import component_inputs
from lenskit.training import Trainable, TrainingOptions

from lkmnd.data.datasets import to_dataset
from lkmnd.data.matrix import Pairs
from lkmnd.data.queries import EventQuery, Queries
from lkmnd.data.window import Window
from lkmnd.evaluation.adapters.base import (
    ModelAdapter,
    Predictions,
    Ranker,
    RankingRequest,
    SparseRanker,
    cut_batches,
)
from lkmnd.evaluation.adapters.lenskit_inputs import (
    ItemLists,
    known_items,
    lenskit_queries,
    without_unknown_items,
)
from lkmnd.kernels import Floats, Longs
from lkmnd.models.scoring.inputs import scores_of

type Scoring = Callable[[EventQuery, ItemList, int], Floats]
"""From a query, its candidates and its number, to a score for each candidate."""


class ComponentAdapter(ModelAdapter):
    """Calls a scorer once for each query, in time order, without the cost of a pipeline."""

    def _fit(self, window: Window, rng: np.random.Generator) -> None:
        dataset = to_dataset(window)  # each model gets its own, since some alter theirs
        self._vocabulary = dataset.items
        self._takes_query = isinstance(self.model, Component) and "query" in component_inputs(
            self.model, warn_on_missing=False
        )
        self._needs_known_history = _has_implicit_item_knn(self.model)
        if isinstance(self.model, Trainable | Pipeline):
            self.model.train(dataset, TrainingOptions(rng=rng))

    def predict(self, pairs: Pairs) -> Predictions:
        queries = pairs.queries
        assert queries is not None and pairs.times is not None
        lists = ItemLists(pairs.items, self._vocabulary)
        histories = self._history_lists(queries)
        starts = np.searchsorted(pairs.user_codes, np.arange(len(queries) + 1))
        scores = np.empty(len(pairs), np.float32)
        is_filled = np.zeros(len(pairs), np.bool_)
        for batch in _batches(queries, n_scores=1):
            for number, query in self._each_query(queries, batch, histories):
                targets = slice(starts[number], starts[number + 1])
                times = pairs.times[targets].astype("datetime64[ns]")
                items = lists.with_attributes(pairs.item_codes[targets], timestamp=times)
                scores[targets], is_filled[targets] = self._predict(query, items)
        return Predictions(scores, is_filled)

    def _ranker(self, request: RankingRequest) -> Ranker | SparseRanker:
        return self._query_by_query(request, lambda query, items, _: self._score(query, items))

    def _query_by_query(self, request: RankingRequest, scoring: Scoring) -> Ranker:
        """A ranker that offers each query just the items that its list may have."""
        lists = ItemLists(request.items, self._vocabulary)
        histories = self._history_lists(request.queries)

        def score(batch: Longs) -> Floats:
            scores = np.full((len(batch), len(request.items)), np.nan, np.float32)
            each_query = self._each_query(request.queries, batch, histories)
            for row, (number, query) in zip(scores, each_query, strict=True):
                allowed = np.flatnonzero(request.allowed(number))
                if len(allowed):
                    row[allowed] = scoring(query, lists.with_attributes(allowed), number)
            return scores

        return Ranker(_batches(request.queries, len(request.items)), score)

    def _history_lists(self, queries: Queries) -> ItemLists:
        assert queries.events is not None
        return ItemLists(queries.events.items, self._vocabulary)

    def _each_query(
        self, queries: Queries, batch: Longs, histories: ItemLists
    ) -> Iterator[tuple[int, EventQuery]]:
        made = lenskit_queries(self._batch(queries, batch), histories)
        return zip(batch.tolist(), made, strict=True)

    def _predict(self, query: EventQuery, items: ItemList) -> Predictions:
        return Predictions(self._score(query, items))

    def _score(self, query: EventQuery, items: ItemList) -> Floats:
        def call(query: EventQuery, items: ItemList) -> ItemList:
            if self._takes_query:
                return self.model(query=query, items=items)
            return self.model(items=items)

        return scores_of(items, self._minding_unknown_items(call, query, items))

    def _minding_unknown_items[T](
        self, call: Callable[[EventQuery, ItemList], T], query: EventQuery, items: ItemList
    ) -> T:
        """
        Call the model. If it cannot number some item, call it with those that it was trained on.

        LensKit's standard pipeline offers no others, so a component need not expect any.
        """
        if self._needs_known_history:
            query = without_unknown_items(query, self._vocabulary)
        try:
            return call(query, items)
        except (KeyError, RuntimeError):  # what ItemList.numbers() raises
            known_query = without_unknown_items(query, self._vocabulary)
            known = known_items(items, self._vocabulary)
            if known is items and known_query.event_items is query.event_items:
                raise
            return call(known_query, known)


def _has_implicit_item_knn(model: Any) -> bool:
    """LensKit's is meant to pass over a history's unknown items, but its Rust code panics."""
    if isinstance(model, Pipeline):
        components = map(model.component, model.component_names())
        return any(map(_has_implicit_item_knn, components))
    return isinstance(model, ItemKNNScorer) and not model.config.explicit


def _batches(queries: Queries, n_scores: int) -> list[Longs]:
    return cut_batches(queries, np.argsort(queries.query_times, kind="stable"), n_scores)
