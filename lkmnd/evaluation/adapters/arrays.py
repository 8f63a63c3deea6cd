"""lkmnd's own models, which take whole batches as arrays."""

import numpy as np

from lkmnd.data.matrix import Pairs
from lkmnd.data.window import Window
from lkmnd.evaluation.adapters.base import (
    ModelAdapter,
    Predictions,
    Ranker,
    RankingRequest,
    SparseRanker,
    by_range,
    cut_batches,
    sparsely,
)
from lkmnd.evaluation.positives import positive_histories
from lkmnd.evaluation.protocol import ABOVE_MEAN
from lkmnd.kernels import Floats, Longs
from lkmnd.models.scoring.base import ArrayScorer


class ArrayAdapter(ModelAdapter):
    """Calls the kernels that the model's LensKit interface would reach."""

    model: ArrayScorer
    remembers_histories = True
    is_stateless = True

    def _fit(self, window: Window, rng: np.random.Generator) -> None:
        self.model.fit(window, rng)

    def predict(self, pairs: Pairs) -> Predictions:
        return Predictions(self.model.score_batch(pairs))

    def _ranker(self, request: RankingRequest) -> Ranker | SparseRanker:
        queries = request.queries
        if self.positives != ABOVE_MEAN or queries.events is None:
            positive = positive_histories(queries, self.positives)
            sparse = sparsely(
                request, lambda order: self.model.score_sparse(positive.take(order), request.items)
            )
            return sparse or by_range(request, self.model.score_grid(positive, request.items))

        # Each query has a mean of its own, so it needs its own copy of its events.
        def score(batch: Longs) -> Floats:
            return self.model.score_grid(self._batch(queries, batch), request.items)(0, len(batch))

        batches = cut_batches(queries, np.arange(len(queries)), len(request.items))
        return Ranker(batches, score, is_threaded=True)
