"""The ``repeat`` component."""

from dataclasses import replace

import numpy as np

from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Pairs
from lkmnd.data.queries import Queries
from lkmnd.kernels import Codes, Floats, frozen
from lkmnd.kernels.grouping import count_keys
from lkmnd.kernels.simd import LANES
from lkmnd.kernels.threads import run_ranges, weighted_cuts
from lkmnd.models.scoring.inputs import UNKNOWN, numbers_in
from lkmnd.models.scoring.sparse import OwnScores, SparseScores
from lkmnd.models.temporal.config import RepeatConfig
from lkmnd.models.temporal.decay import Doubles, half_lives
from lkmnd.models.temporal.events import ByUser, TrainingEvents, event_strengths
from lkmnd.models.temporal.histories import MAX_EVENTS, NOTHING, QueryEvents
from lkmnd.models.temporal.neighbours import Neighbours
from lkmnd.models.temporal.personal import fit_repeats
from lkmnd.models.temporal.popularity import Popularity
from lkmnd.models.temporal.recency import N_RECENCIES, step_decays
from lkmnd.models.temporal.scoring import (
    PersonalTerms,
    add_to_pairs,
    list_own_scores,
    workspace_for,
)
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

    def _score_items(self, queries: Queries, items: Entities, numbers: Codes) -> SparseScores:
        popular = super()._score_items(queries, items, numbers)
        histories, new_items = self._read_histories(queries)
        terms = self._terms()
        n_items = len(self.items) + len(new_items)
        numbers = self._with_new_items(numbers, items, new_items)
        columns = np.full(n_items + 1, -1, np.int32)  # the last is for the unknown items
        columns[numbers] = np.arange(len(items), dtype=np.int32)

        # The most items that each query can touch.
        sizes = np.minimum(histories.ends - histories.starts, MAX_EVENTS)
        most_neighbours = np.diff(terms.neighbours.starts).max(initial=0)
        n_sources = np.minimum(sizes, len(terms.by_step))
        room = np.minimum(sizes + n_sources * most_neighbours, len(items))

        def own(first: int, last: int) -> OwnScores:
            starts = np.empty(last - first + 1, np.int64)
            listed = np.empty(room[first:last].sum(), np.int32)
            scores = np.empty(len(listed), np.float32)
            list_own_scores(
                histories,
                terms,
                workspace_for(n_items),
                first=first,
                columns=columns,
                popularity=popular.shared,
                rows=popular.rows,
                starts=starts,
                listed=listed,
                scores=scores,
            )
            return OwnScores.of(starts, listed[: starts[-1]], scores[: starts[-1]])

        return popular._replace(own=own)

    def _fit_terms(self, events: TrainingEvents) -> Popularity:
        popularity, self.repeat_weights = fit_repeats(events, self.config)
        self.histories = events.by_user
        return popularity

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

        histories, new_items = self._read_histories(queries)
        terms = self._terms()
        numbers = np.full(len(pairs.items), UNKNOWN, np.int32)
        numbers[pairs.item_codes] = items
        numbers = self._with_new_items(numbers, pairs.items, new_items)
        grouped_items = frozen(numbers[pairs.item_codes[order]], np.int32)
        grouped = scores[order]

        def add(first: int, last: int) -> None:
            workspace = workspace_for(len(self.items) + len(new_items))
            some = starts[first : last + 1]
            add_to_pairs(histories, terms, workspace, first, some, grouped_items, grouped)

        run_ranges(add, weighted_cuts(np.arange(len(starts)), 2000))
        scores[order] = grouped
        return scores

    def _read_histories(self, queries: Queries) -> tuple[QueryEvents, Entities]:
        """
        The events that the queries bring, or else their users' training events.

        Also returns their items that training lacks, which are numbered after the model's own.
        """
        events = queries.events
        if events is None:
            return self._training_histories(queries), Entities(self.items.id_array()[:0])

        used = np.flatnonzero(count_keys(events.item_codes, len(events.items)))
        numbers = np.empty(len(events.items), np.int32)
        numbers[used] = numbers_in(self.items, events.items.ids.take(used))
        new = used[numbers[used] == UNKNOWN]
        numbers[new] = len(self.items) + np.arange(len(new))

        rule = self.config.positives
        is_rated = events.ratings is not None and rule != "all"
        histories = QueryEvents(
            query_times=queries.query_times,
            starts=queries.starts,
            ends=queries.ends,
            items=frozen(numbers.take(events.item_codes), np.int32),
            times=frozen(events.times, np.int64),
            strengths=event_strengths(events, self.typical_weight),
            ratings=frozen(events.ratings, np.float32) if is_rated else NOTHING,
            least_rating=np.nan if isinstance(rule, str) else float(rule),
        )
        return histories, Entities(events.items.ids.take(new))

    def _training_histories(self, queries: Queries) -> QueryEvents:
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

    def _with_new_items(self, numbers: Codes, items: Entities, new_items: Entities) -> Codes:
        """The model's ``numbers`` of some items, and those of the histories' new items too."""
        if not len(new_items):
            return numbers
        unknown = np.flatnonzero(numbers == UNKNOWN)
        places = new_items.numbers(items.ids.take(unknown))
        numbers = numbers.copy()
        numbers[unknown] = np.where(places < 0, UNKNOWN, len(self.items) + places)
        return numbers

    def _terms(self) -> PersonalTerms:
        max_history, recency_weights, neighbours = self._pair_term()
        return PersonalTerms(
            repeat_half_life=half_lives(self.config.repeat_half_life)[0],
            repeat_weights=frozen(self.repeat_weights, np.float64),
            by_step=step_decays(max_history),
            recency_weights=frozen(np.pad(recency_weights, (0, LANES - N_RECENCIES)), np.float32),
            neighbours=Neighbours(
                starts=frozen(neighbours.starts, np.int64),
                items=frozen(neighbours.items, np.int32),
                scores=frozen(neighbours.scores, np.float32),
            ),
        )

    def _pair_term(self) -> tuple[int, Doubles, Neighbours]:
        """How many events of a history count, their weights, and the neighbours; here none."""
        nobody = Neighbours(np.zeros(1, np.int64), np.zeros(0, np.int32), NOTHING)
        return 0, np.zeros(N_RECENCIES), nobody
