"""The ``trending``, ``repeat`` and ``time-knn`` components."""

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
from lkmnd.kernels.grouping import count_keys
from lkmnd.kernels.threads import run_ranges, single_blas, weighted_cuts
from lkmnd.models.registry import RANKING
from lkmnd.models.scoring.base import ArrayScorer, Block
from lkmnd.models.scoring.inputs import NO_TIME, UNKNOWN, listed_times, numbers_in
from lkmnd.models.temporal.config import RepeatConfig, TimeKNNConfig, TrendingConfig
from lkmnd.models.temporal.decay import Doubles, half_lives
from lkmnd.models.temporal.events import (
    ByUser,
    TrainingEvents,
    event_strengths,
)
from lkmnd.models.temporal.histories import (
    NOTHING,
    Histories,
    query_events,
    room_for_history,
)
from lkmnd.models.temporal.neighbours import Neighbours
from lkmnd.models.temporal.personal import fit_pairs, fit_repeats
from lkmnd.models.temporal.popularity import Popularity, fit_popularity, horizons_of
from lkmnd.models.temporal.recency import N_RECENCIES, step_decays
from lkmnd.models.temporal.scoring import Terms, add_to_pairs, add_to_rows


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
    tasks = RANKING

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
        window = _numbered_in_time_order(window)
        events = TrainingEvents(window, self.config)
        with single_blas():
            popularity = fit_popularity(events, self.config)
            self._fit_personal(events, popularity)
        self.end = events.end
        self.typical_weight = events.typical_weight
        self.shares = popularity.shares
        self.users = Vocabulary(window.users.ids, "user", reorder=False)
        self.items = Vocabulary(window.items.ids, "item", reorder=False)

    def score_grid(self, queries: Queries, items: Entities) -> Block:
        self._require_training()
        shares = self._shares_of(slice(None), numbers_in(self.items, items.ids))
        horizons = horizons_of(self.end, queries.query_times)

        def block(first: int, last: int) -> Floats:
            return shares.take(horizons[first:last], axis=0)

        return block

    def _fit_personal(self, events: TrainingEvents, popularity: Popularity) -> None:
        """Learn the terms that depend on a query's history."""

    def _score_batch(self, users: Codes, items: Codes, pairs: Pairs) -> Floats:
        return self._shares_of(horizons_of(self.end, self._times_of(pairs)), items)

    def _score_query(self, query: RecQuery, user: int, items: Codes, listed: ItemList) -> ItemList:
        ids = listed.ids(format="arrow").dictionary_encode()
        pairs = Pairs(
            users=Entities(self.users.id_array()[:1]),
            items=Entities(ids.dictionary),
            user_codes=np.zeros(len(listed), np.int32),
            item_codes=ids.indices.to_numpy(),
            times=listed_times(listed, query),
            queries=self._as_batch(query, user),
        )
        users = np.full(len(listed), user, np.int32)
        return ItemList(listed, scores=self._score_batch(users, items, pairs))

    def _as_batch(self, query: RecQuery, user: int) -> Queries:
        """A LensKit query as a batch of one. Without a time, it follows all that is known."""
        time = listed_times(ItemList([0]), query)[0]
        events = query_events(query, training_end=self.end, time=time)
        if time == NO_TIME:
            time = self.end
            if events is not None and events.times is not None:
                time = events.times.max(initial=self.end)
        return Queries(
            user_ids=pa.nulls(1, pa.int64())
            if user == UNKNOWN
            else self.users.id_array()[user:][:1],
            query_times=np.array([time]),
            events=events,
            starts=np.array([0]),
            ends=np.array([0 if events is None else len(events)]),
        )

    def _times_of(self, pairs: Pairs) -> Longs:
        """When each pair is asked for: at its own time, its query's, or the end of training."""
        times = np.full(len(pairs), self.end)
        if pairs.queries is not None:
            times = pairs.queries.query_times[pairs.user_codes]
        if pairs.times is None:
            return times
        return np.where(pairs.times == NO_TIME, times, pairs.times)

    def _shares_of(self, horizons: Longs | slice, items: Codes) -> Floats:
        return np.ascontiguousarray(self.shares[horizons, items] * (items != UNKNOWN))


class RepeatScorer(TrendingScorer):
    """
    The items that the user had before, filled up by :class:`TrendingScorer`.

    The score is ``trending(i) + Σ decay(age)`` over the user's own events with the item. That decay
    is a blend of half-lives, whose weights also say how much a repeat outweighs popularity. An item
    of the history can be recommended even if training never saw it. A query that brings no history
    has the user's training events, and an unknown user without one gets ``trending``.

    Args:
        config: A :class:`~lkmnd.RepeatConfig`; or give its fields as keywords.

    Example:
        Score two items for a customer::

            scorer = lkmnd.RepeatScorer()
            scorer.train(dataset)
            scorer(17850, ItemList(["85123A", "71053"])).scores()
    """

    config: RepeatConfig

    histories: ByUser
    """Each user's positive training events."""
    repeat_weights: Doubles
    """The weight of each half-life of the user's own counts, longest first."""

    def score_grid(self, queries: Queries, items: Entities) -> Block:
        popular = super().score_grid(queries, items)
        histories = self._read_histories(queries)
        terms = self._terms(queries, items)

        def block(first: int, last: int) -> Floats:
            rows = popular(first, last)
            add_to_rows(histories, terms, room_for_history(), first, rows)
            return rows

        return block

    def _fit_personal(self, events: TrainingEvents, popularity: Popularity) -> None:
        self.histories = events.by_user
        self.repeat_weights = fit_repeats(events, popularity, self.config)

    def _score_batch(self, users: Codes, items: Codes, pairs: Pairs) -> Floats:
        scores = super()._score_batch(users, items, pairs)
        if not len(pairs):
            return scores

        # The pairs of one user and time make one query.
        times = self._times_of(pairs)
        order = np.lexsort((times, pairs.user_codes))
        is_first = np.append(True, np.diff(pairs.user_codes[order]) | np.diff(times[order]))
        firsts = np.flatnonzero(is_first)
        starts = frozen(np.append(firsts, len(pairs)), np.int64)
        asked = pairs.queries or Queries.of_users(pairs.users.ids, 0)
        asked = asked.take(pairs.user_codes[order[firsts]])
        queries = replace(asked, query_times=times[order[firsts]])

        histories = self._read_histories(queries)
        terms = self._terms(queries, pairs.items)
        columns = frozen(pairs.item_codes[order], np.int32)
        grouped = scores[order]

        def add(first: int, last: int) -> None:
            room = room_for_history()
            some = starts[first : last + 1]
            add_to_pairs(histories, terms, room, first, some, columns, len(pairs.items), grouped)

        run_ranges(add, weighted_cuts(np.arange(len(starts)), 2000))
        scores[order] = grouped
        return scores

    def _read_histories(self, queries: Queries) -> Histories:
        """The events that the queries bring, or else their users' training events."""
        events = queries.events
        if events is None:
            users = numbers_in(self.users, queries.user_ids)
            is_known = users != UNKNOWN
            return Histories(
                query_times=queries.query_times,
                starts=frozen(self.histories.starts[users] * is_known, np.int64),
                ends=frozen(self.histories.starts[users + 1] * is_known, np.int64),
                items=frozen(self.histories.items, np.int32),
                times=frozen(self.histories.times, np.int64),
                strengths=frozen(self.histories.strengths, np.float32),
                ratings=NOTHING,
                least_rating=np.nan,
            )
        rule = self.config.positives
        is_rated = events.ratings is not None and rule != "all"
        strengths = event_strengths(events, self.typical_weight)
        return Histories(
            query_times=queries.query_times,
            starts=queries.starts,
            ends=queries.ends,
            items=frozen(events.item_codes, np.int32),
            times=frozen(events.times, np.int64),
            strengths=NOTHING if strengths is None else strengths,
            ratings=frozen(events.ratings, np.float32) if is_rated else NOTHING,
            least_rating=np.nan if isinstance(rule, str) else float(rule),
        )

    def _terms(self, queries: Queries, items: Entities) -> Terms:
        model_columns = frozen(items.numbers(self.items.id_array()), np.int32)
        history_numbers = frozen(np.arange(len(self.items)), np.int32)
        history_columns = model_columns
        if queries.events is not None:
            history_numbers = numbers_in(self.items, queries.events.items.ids)
            history_columns = frozen(items.numbers(queries.events.items.ids), np.int32)
        max_history, recency_weights, neighbours = self._pair_term()
        return Terms(
            repeat_half_life=half_lives(self.config.repeat_half_life)[0],
            repeat_weights=frozen(self.repeat_weights, np.float64),
            by_step=step_decays(max_history),
            recency_weights=frozen(recency_weights, np.float64),
            neighbours=Neighbours(
                starts=frozen(neighbours.starts, np.int64),
                items=frozen(neighbours.items, np.int32),
                scores=frozen(neighbours.scores, np.float32),
            ),
            history_numbers=history_numbers,
            history_columns=history_columns,
            model_columns=model_columns,
        )

    def _pair_term(self) -> tuple[int, Doubles, Neighbours]:
        """How many events of a history count, their weights, and the neighbours; here none."""
        nobody = Neighbours(np.zeros(1, np.int64), np.zeros(0, np.int32), NOTHING)
        return 0, np.zeros(N_RECENCIES), nobody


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

    def _fit_personal(self, events: TrainingEvents, popularity: Popularity) -> None:
        personal = fit_pairs(events, popularity, self.config)
        self.histories = events.by_user
        self.repeat_weights = personal.repeat_weights
        self.recency_weights = personal.recency_weights
        self.neighbours = personal.neighbours

    def _pair_term(self) -> tuple[int, Doubles, Neighbours]:
        return self.config.max_history, self.recency_weights, self.neighbours


def _numbered_in_time_order(window: Window) -> Window:
    """The events in time order, with numbers only for the users and items that have one."""
    users, user_codes = window.users.renumber(
        window.user_codes, count_keys(window.user_codes, len(window.users)) > 0
    )
    items, item_codes = window.items.renumber(
        window.item_codes, count_keys(window.item_codes, len(window.items)) > 0
    )
    numbered = replace(
        window, users=users, items=items, user_codes=user_codes, item_codes=item_codes
    )
    return numbered.sorted()
