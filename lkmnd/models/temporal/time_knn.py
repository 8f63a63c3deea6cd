"""The ``time-knn`` component."""

from lkmnd.models.temporal.config import TimeKNNConfig
from lkmnd.models.temporal.decay import Doubles
from lkmnd.models.temporal.events import (
    TrainingEvents,
)
from lkmnd.models.temporal.neighbours import Neighbours
from lkmnd.models.temporal.personal import fit_pairs
from lkmnd.models.temporal.popularity import Popularity
from lkmnd.models.temporal.repeat import RepeatScorer


class TimeKNNScorer(RepeatScorer):
    """
    Item KNN on sequences, on top of :class:`RepeatScorer`.

    The score is ``repeat(j) + Σ recency(e) * follows(item of e, j)`` over the query's latest events
    ``e``. ``follows(i, j)`` is how often ``j`` stands near ``i`` in a user's sequence, weighted by
    the pair's age, order and distance, per event of ``i``. All weights are fitted to the newest
    training events. A session or an unknown user is scored from the items that the query brings.

    Args:
        config: A :class:`~lkmnd.TimeKNNConfig`; or give its fields as keywords.

    Example:
        Score candidates for an anonymous session::

            scorer = lkmnd.TimeKNNScorer()
            scorer.train(dataset)
            scorer(RecQuery(session_items=ItemList([1, 3114])), candidates)
    """

    config: TimeKNNConfig

    recency_weights: Doubles
    """The weight of each product of a decay in steps and one in days, for a history's event."""
    neighbours: Neighbours

    def _fit_terms(self, events: TrainingEvents) -> Popularity:
        popularity, personal = fit_pairs(events, self.config)
        self.histories = events.by_user
        self.repeat_weights = personal.repeat_weights
        self.recency_weights = personal.recency_weights
        self.neighbours = personal.neighbours
        return popularity

    def _pair_term(self) -> tuple[int, Doubles, Neighbours]:
        return self.config.max_history, self.recency_weights, self.neighbours
