"""What an evaluator asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Pairs
from lkmnd.data.queries import Queries
from lkmnd.data.window import Window
from lkmnd.evaluation.positives import positive_events, positive_histories
from lkmnd.evaluation.protocol import EVERY_ROW, NAMED_RULES
from lkmnd.kernels import Floats, Longs
from lkmnd.models.scoring.sparse import SparseScores

BATCH_SCORES = 1 << 19
"""About how many scores a thread holds at once."""
BATCH_EVENTS = 1 << 19
"""About how many events of history are copied at once."""
_LEAST_BATCH = 16
"""With fewer queries than this, reading the items' parameters takes longer than scoring."""
MANY_ITEMS = 5000
"""Below this, visiting every item is faster than ranking sparsely. The results are the same."""


class Predictions(NamedTuple):
    """A score for each pair. NaN is one that the model could not give."""

    scores: Floats
    is_filled: NDArray[np.bool_] | bool = False
    """The scores that a pipeline's own fallback gave."""


class RankingRequest(NamedTuple):
    """Whom to recommend to, and from what."""

    queries: Queries
    items: Entities
    length: int
    allowed: Callable[[int], NDArray[np.bool_]]
    """From a query's number to the items that its list may have."""


class Ranker(NamedTuple):
    """Scores the items of a request, batch by batch."""

    batches: Sequence[Longs]
    """The numbers of the queries in each batch."""
    score: Callable[[Longs], NDArray[Any]]
    """From a batch to its scores: a row for each query, and a column for each item."""
    is_threaded: bool = False
    """Whether threads may call it at once, and the batches may come in any order."""
    scores_all: bool = True
    """Whether it puts all items in order. If not, minus infinity keeps an item off the list."""


class SparseRanker(NamedTuple):
    """Scores that most items share among the queries, which are taken in time order."""

    queries: Longs
    """The number in the request of each query of ``scores``."""
    scores: SparseScores
    scores_all: bool = True


class ModelAdapter(ABC):
    """
    One model, trained once and tested any number of times.

    Args:
        model: An untrained model, which the adapter takes over.
        positives: The rule for the events that the model gets, in training and in histories.
    """

    remembers_histories = False
    """Whether a query may leave out a history that is just its user's training rows."""
    is_stateless = False
    """Whether scoring is known to leave the model as it was."""
    window: Window
    """What it was trained on, positive or not."""

    def __init__(self, model: Any, positives: str = EVERY_ROW) -> None:
        self.model = model
        self.positives = positives

    @property
    def positives_condition(self) -> str | None:
        """The rule for positives, if the log has it as a mark on each row."""
        return None if self.positives in NAMED_RULES else self.positives

    def fit(self, window: Window, rng: np.random.Generator) -> None:
        """Train the model. Without any positive event, it leaves every score to the fallback."""
        self.window = window
        events = positive_events(window, self.positives)
        self._is_trained = len(events) > 0
        if self._is_trained:
            self._fit(events, rng)

    def for_test(self) -> Self:
        """The trained model for one of several tests, so that no test affects another."""
        if self.is_stateless:
            return self
        twin = copy(self)
        twin.model = deepcopy(self.model)
        return twin

    @abstractmethod
    def predict(self, pairs: Pairs) -> Predictions:
        """Predict the ratings of pairs that are ordered by query."""

    def ranker(self, request: RankingRequest) -> Ranker | SparseRanker:
        """Get ready to rank."""
        if self._is_trained:
            return self._ranker(request)
        return same_for_all(request, np.full(len(request.items), np.nan, np.float32))

    @abstractmethod
    def _fit(self, window: Window, rng: np.random.Generator) -> None:
        """Train the model on positive events."""

    @abstractmethod
    def _ranker(self, request: RankingRequest) -> Ranker | SparseRanker:
        """Get a trained model ready to rank."""

    def _batch(self, queries: Queries, numbers: Longs) -> Queries:
        """Some queries, each with a copy of its own positive events and no others."""
        return positive_histories(queries.take(numbers).isolated(), self.positives)


def by_range(request: RankingRequest, block: Callable[[int, int], Floats]) -> Ranker:
    """A ranker from what scores a range of the queries, and can be shared by threads."""
    n_queries = len(request.queries)
    step = max(BATCH_SCORES // max(len(request.items), 1), _LEAST_BATCH)
    batches = np.split(np.arange(n_queries), range(step, n_queries, step))
    return Ranker(batches, lambda batch: block(int(batch[0]), int(batch[-1]) + 1), is_threaded=True)


def sparsely(
    request: RankingRequest, score: Callable[[Longs], SparseScores | None]
) -> SparseRanker | None:
    """A ranker from what scores the queries in a given order, if that pays and it can."""
    if len(request.items) < MANY_ITEMS:
        return None
    order = np.argsort(request.queries.query_times, kind="stable")
    scores = score(order)
    return None if scores is None else SparseRanker(order, scores)


def same_for_all(request: RankingRequest, scores: Floats) -> Ranker | SparseRanker:
    """A ranker that gives every query the same scores."""
    if scores.dtype == np.float32:
        shared = SparseScores(scores[np.newaxis], np.zeros(len(request.queries), np.int64))
        sparse = sparsely(request, lambda order: shared)
        if sparse is not None:
            return sparse
    return by_range(request, lambda first, last: np.tile(scores, (last - first, 1)))


def cut_batches(queries: Queries, order: Longs, n_scores: int | Longs) -> list[Longs]:
    """Some queries in their given order, in batches that hold a bounded amount of memory."""
    n_events = queries.ends[order] - queries.starts[order]
    loads = n_scores / BATCH_SCORES + n_events / BATCH_EVENTS
    numbers = (np.cumsum(loads) - loads).astype(np.int64)
    return np.split(order, 1 + np.flatnonzero(np.diff(numbers)))
