"""The ``trending`` component."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from lenskit.data import ItemList, RecQuery, Vocabulary

from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Pairs
from lkmnd.data.queries import Queries
from lkmnd.data.window import Window
from lkmnd.errors import InputError
from lkmnd.kernels import Codes, Floats, Longs, frozen
from lkmnd.kernels.threads import single_blas
from lkmnd.models.registry import RANKS_ONLY
from lkmnd.models.scoring.base import ArrayScorer
from lkmnd.models.scoring.inputs import NO_TIME, UNKNOWN, listed_times, numbers_in
from lkmnd.models.scoring.sparse import SparseScores
from lkmnd.models.temporal.config import TrendingConfig
from lkmnd.models.temporal.events import (
    TrainingEvents,
)
from lkmnd.models.temporal.lenskit_query import as_batch
from lkmnd.models.temporal.popularity import Popularity, fit_popularity, horizons_of


class TrendingScorer(ArrayScorer):
    """
    Popularity in which an event counts less as it ages.

    The score is the item's share of ``Σ_events decay(age)``, plus its events in the same season of
    earlier years. The decay is a blend of half-lives, fitted to the newest training events. Every
    user gets the same list, and an unknown item scores 0.

    Args:
        config: A :class:`~lkmnd.TrendingConfig`; or give its fields as keywords.

    Example:
        Recommend what is popular now::

            pipeline = lenskit.topn_pipeline(lkmnd.TrendingScorer())
            pipeline.train(dataset)
    """

    config: TrendingConfig
    tasks = RANKS_ONLY
    uses_matrix = False

    end: int
    """The time of the latest training event, in nanoseconds."""
    shares: Floats
    """Each item's popularity (column), for a query that long after training (row)."""
    typical_weight: float
    """The weight of an event that counts once."""

    @property
    def uses_time(self) -> bool:
        return True

    def fit(self, window: Window, rng: np.random.Generator) -> None:
        self._forget()
        if window.times is None:
            raise InputError(
                f"{type(self).__name__} weighs events by their age, but the training data has no "
                "timestamp column"
            )
        if self.config.positives == "all":
            window = replace(window, ratings=None)  # they need not be sorted
        window = window.renumbered().sorted()
        events = TrainingEvents(window, self.config)
        with single_blas():
            popularity = self._fit_terms(events)
        self.end = events.end
        self.typical_weight = events.typical_weight
        self.shares = popularity.shares
        self.users = Vocabulary(window.users.ids, "user", reorder=False)
        self.items = Vocabulary(window.items.ids, "item", reorder=False)

    def score_sparse(self, queries: Queries, items: Entities) -> SparseScores:
        self._require_training()
        return self._score_items(queries, items, numbers_in(self.items, items.ids))

    def _score_items(self, queries: Queries, items: Entities, numbers: Codes) -> SparseScores:
        """The scores of some items, given their numbers in this model."""
        horizons, rows = np.unique(horizons_of(self.end, queries.query_times), return_inverse=True)
        shares = self.shares[horizons].take(numbers, axis=1) * (numbers != UNKNOWN)
        return SparseScores(shared=frozen(shares, np.float32), rows=frozen(rows, np.int64))

    def _fit_terms(self, events: TrainingEvents) -> Popularity:
        """Learn and keep the terms that depend on a query's history, and return the other."""
        return fit_popularity(events, self.config)

    def _score_batch(self, users: Codes, items: Codes, pairs: Pairs) -> Floats:
        horizons = horizons_of(self.end, self._times_of(pairs))
        shares: Floats = self.shares[horizons, items] * (items != UNKNOWN)
        return shares

    def _score_query(self, query: RecQuery, user: int, items: Codes, listed: ItemList) -> ItemList:
        ids = listed.ids(format="arrow").dictionary_encode()
        number = pa.array([None if user == UNKNOWN else user], pa.int32())
        user_ids = self.users.id_array().take(number)
        pairs = Pairs(
            users=Entities(user_ids),
            items=Entities(ids.dictionary),
            user_codes=np.zeros(len(listed), np.int32),
            item_codes=ids.indices.to_numpy(),
            times=listed_times(listed, query),
            queries=as_batch(query, user_ids, training_end=self.end),
        )
        users = np.full(len(listed), user, np.int32)
        return ItemList(listed, scores=self._score_batch(users, items, pairs))

    def _times_of(self, pairs: Pairs) -> Longs:
        """When each pair is asked for: at its own time, its query's, or the end of training."""
        times = np.full(len(pairs), self.end)
        if pairs.queries is not None:
            times = pairs.queries.query_times[pairs.user_codes]
        if pairs.times is None:
            return times
        return np.where(pairs.times == NO_TIME, times, pairs.times)
