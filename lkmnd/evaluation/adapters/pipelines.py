"""LensKit pipelines, run by LensKit."""

from typing import Any

import numpy as np
from lenskit.basic import TopNRanker, TrainingItemsCandidateSelector
from lenskit.data import ItemList
from lenskit.pipeline import Node, Pipeline
from lenskit.pipeline.components import fallback_on_none

from lkmnd.data.entities import Entities
from lkmnd.data.queries import EventQuery
from lkmnd.evaluation.adapters.base import Predictions, Ranker, RankingRequest
from lkmnd.evaluation.adapters.components import ComponentAdapter
from lkmnd.evaluation.tasks import PREDICTING, RANKING
from lkmnd.kernels import Floats
from lkmnd.models.scoring.inputs import scores_of


class PipelineAdapter(ComponentAdapter):
    """
    The study's candidates stand in for LensKit's standard selector. Any other selector runs.

    Where a plain ranker would sort scores, those are ranked. Any other list is taken as it is.
    """

    model: Pipeline

    def _predict(self, query: EventQuery, items: ItemList) -> Predictions:
        def run(query: EventQuery, items: ItemList) -> Any:
            return self.model.run_all(PREDICTING.node, query=query, items=items)

        state = self._minding_unknown_items(run, query, items)
        scores = scores_of(items, state[PREDICTING.node])
        if "fallback-predictor" in state and "scorer" in state:
            return Predictions(scores, np.isnan(scores_of(items, state["scorer"])))
        return Predictions(scores)

    def _ranker(self, request: RankingRequest) -> Ranker:
        selector = self._own_selector()
        scorer = self._node_that_is_sorted()

        def score(query: EventQuery, items: ItemList, number: int) -> Floats:
            offered = items
            is_selected = np.ones(len(items), np.bool_)
            if selector is not None:
                selected = self._run(selector, query, items, request.length)
                places = Entities(items.ids(format="arrow")).numbers(selected.ids(format="arrow"))
                offered = selected[places >= 0]
                is_selected = np.isin(np.arange(len(items)), places)
            elif scorer is None:  # so that the list's ties favour no item
                offered = items[np.random.default_rng(number).permutation(len(items))]

            answer = self._run(scorer or RANKING.node, query, offered, request.length)
            if scorer is None:
                answer = ItemList(answer, scores=np.arange(len(answer), 0.0, -1))
            return np.where(is_selected, scores_of(items, answer), np.float32(-np.inf))

        ranker = self._query_by_query(request, score)
        return ranker._replace(scores_all=selector is None and scorer is not None)

    def _run(self, node: Node[Any] | str, query: EventQuery, items: ItemList, length: int) -> Any:
        def run(query: EventQuery, items: ItemList) -> Any:
            return self.model.run(node, query=query, items=items, n=length)

        return self._minding_unknown_items(run, query, items)

    def _own_selector(self) -> Node[Any] | None:
        """What chooses the candidates if none are given, unless it is the standard selector."""
        for node in self.model.nodes():
            if self.model.component(node) is not fallback_on_none:
                continue
            inputs = self.model.node_input_connections(node)
            if inputs["primary"].name != "items":
                continue
            selector: Any = self.model.component(inputs["fallback"])
            if type(selector) is not TrainingItemsCandidateSelector:
                return inputs["fallback"]
        return None

    def _node_that_is_sorted(self) -> Node[Any] | None:
        """The input of the last node, if that is a plain ranker of as many items as are asked."""
        ranker: Any = self.model.component(RANKING.node)
        if type(ranker) is not TopNRanker:
            return None
        inputs = self.model.node_input_connections(RANKING.node)
        follows_length = inputs["n"].name == "n" if "n" in inputs else ranker.config.n is None
        return inputs["items"] if follows_length else None
