"""The ``repeat`` component."""

from dataclasses import replace

import numpy as np

from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Pairs
from lkmnd.data.queries import Queries
from lkmnd.kernels import Codes, Floats, frozen
from lkmnd.kernels.threads import run_ranges, weighted_cuts
from lkmnd.models.scoring.base import Block
from lkmnd.models.scoring.inputs import UNKNOWN, numbers_in
from lkmnd.models.temporal.config import RepeatConfig
from lkmnd.models.temporal.decay import Doubles, half_lives
from lkmnd.models.temporal.events import (
    ByUser,
    TrainingEvents,
    event_strengths,
)
from lkmnd.models.temporal.histories import (
    NOTHING,
    QueryEvents,
    room_for_history,
)
from lkmnd.models.temporal.neighbours import Neighbours
from lkmnd.models.temporal.personal import fit_repeats
from lkmnd.models.temporal.popularity import Popularity
from lkmnd.models.temporal.recency import N_RECENCIES, step_decays
from lkmnd.models.temporal.scoring import Terms, add_to_pairs, add_to_rows
from lkmnd.models.temporal.trending import TrendingScorer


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
        changes = (np.diff(pairs.user_codes[order]) != 0) | (np.diff(times[order]) != 0)
        firsts = np.flatnonzero(np.append(True, changes))
        starts = frozen(np.append(firsts, len(pairs)), np.int64)
        asked = pairs.queries
        if asked is None:
            asked = Queries.of_users(pairs.users.ids, self.end)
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

    def _read_histories(self, queries: Queries) -> QueryEvents:
        """The events that the queries bring, or else their users' training events."""
        events = queries.events
        if events is None:
            users = numbers_in(self.users, queries.user_ids)
            is_known = users != UNKNOWN
            return QueryEvents(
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
        return QueryEvents(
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
