"""Scoring a user from the history that a query brings, when it is not what training saw."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from lenskit.data import ItemList, RecQuery
from numpy.typing import NDArray

from lkmnd.data.entities import Entities
from lkmnd.data.log import DAY
from lkmnd.data.matrix import Matrix, Pairs
from lkmnd.data.queries import Queries
from lkmnd.kernels import Codes, Floats, Longs, frozen
from lkmnd.kernels.grouping import concatenate_ranges, group_rows
from lkmnd.kernels.threads import run_ranges, use_threads, weighted_cuts
from lkmnd.models.scoring.base import ArrayScorer, Block
from lkmnd.models.scoring.histories import (
    Digests,
    Histories,
    HistoryEvents,
    digest_of,
    listed_history,
    listed_rows,
)
from lkmnd.models.scoring.inputs import UNKNOWN, numbers_in
from lkmnd.models.training.repeats import Weighting

type Profiles = Any
"""What a model scores users from, such as a table with a row of factors for each."""


class HistoryScorer(ArrayScorer):
    """
    A model that reacts to a query's history.

    A query without a history, or whose history equals its user's training rows, gets the profile
    that training made. Any other history, an empty one too, is folded in: it gets a profile of its
    own, to which the user's training rows add nothing. Items that the model does not know count
    for neither.
    """

    digests: dict[str, Digests]
    """Of each user's training rows: a digest of each aspect that the model reads."""
    weighting: Weighting = Weighting()
    """How strongly a row with repeats or a weight counts."""

    @property
    def needs_ratings(self) -> bool:
        """Whether a history without ratings is of no use, and so is treated as none."""
        return False

    @abstractmethod
    def _trained_profiles(self) -> Profiles:
        """The profiles that training made, by user number. ``UNKNOWN`` must find one too."""

    @abstractmethod
    def _fold_in(self, histories: Histories) -> Profiles:
        """A profile for each of the histories, by position."""

    @abstractmethod
    def _score_profiles(
        self, profiles: Profiles, users: Codes, items: Codes, pairs: Pairs
    ) -> Floats:
        """Score the pairs, given each row's number among ``profiles``, and its item's number."""

    def score_batch(self, pairs: Pairs) -> Floats:
        queries = pairs.queries
        if queries is None or queries.events is None:
            return super().score_batch(pairs)
        users, items = self._pair_numbers(pairs)
        reader = self._history_reader(queries)
        starts, order = group_rows(pairs.user_codes, len(queries))
        scores = np.empty(len(pairs), np.float32)
        is_folded_in = np.zeros(len(queries), np.bool_)

        def score_changed(first: int, last: int) -> None:
            for offsets, histories in reader.changed(first, last):
                changed = first + offsets
                rows = order[concatenate_ranges(starts[changed], starts[changed + 1])]
                sizes = starts[changed + 1] - starts[changed]
                asked = Pairs(
                    users=pairs.users.take(changed),
                    items=pairs.items,
                    user_codes=np.repeat(np.arange(len(changed), dtype=np.int32), sizes),
                    item_codes=pairs.item_codes[rows],
                    times=None if pairs.times is None else pairs.times[rows],
                    queries=queries.take(changed),
                )
                with use_threads(1):  # the other threads have blocks of their own
                    scores[rows] = self._score_profiles(
                        self._fold_in(histories),
                        asked.user_codes,
                        frozen(items[rows], np.int32),
                        asked,
                    )
                is_folded_in[changed] = True

        costs = np.append(0, np.cumsum(1 + queries.ends - queries.starts))
        run_ranges(score_changed, weighted_cuts(costs, 20_000))

        rows = np.flatnonzero(~is_folded_in[pairs.user_codes])
        if len(rows):
            unchanged = Pairs(
                users=pairs.users,
                items=pairs.items,
                user_codes=pairs.user_codes[rows],
                item_codes=pairs.item_codes[rows],
                times=None if pairs.times is None else pairs.times[rows],
                queries=queries,
            )
            scores[rows] = self._score_batch(
                frozen(users[rows], np.int32), frozen(items[rows], np.int32), unchanged
            )
        return scores

    def _score_batch(self, users: Codes, items: Codes, pairs: Pairs) -> Floats:
        return self._score_profiles(self._trained_profiles(), users, items, pairs)

    def _profile_grid(
        self, queries: Queries, items: Entities, score_all: Callable[[Profiles, Codes], Floats]
    ) -> Block:
        """:meth:`score_grid`, given what scores every item for some of a table of profiles."""
        reader = self._history_reader(queries)

        def block(first: int, last: int) -> Floats:
            scores = np.empty((last - first, len(items)), np.float32)
            is_unchanged = np.ones(last - first, np.bool_)
            for offsets, histories in reader.changed(first, last):
                everyone = np.arange(len(histories), dtype=np.int32)
                if len(offsets) == len(scores):  # one part is the whole, and needs no copy
                    return score_all(self._fold_in(histories), everyone)
                scores[offsets] = score_all(self._fold_in(histories), everyone)
                is_unchanged[offsets] = False
            users = reader.users[first:last][is_unchanged]
            if len(users) == len(scores):
                return score_all(self._trained_profiles(), users)
            scores[is_unchanged] = score_all(self._trained_profiles(), users)
            return scores

        return block

    def _query_profile(self, query: RecQuery, user: int) -> tuple[Profiles, int]:
        """Profiles that have the one to score a query from, and its number among them."""
        listed = _history_of(query, user)
        if listed is not None and not self._lists_training_rows(listed, user):
            history = listed_history(listed, self.items)
            if self._differs(np.array([user]), history)[0]:
                return self._fold_in(history), 0
        return self._trained_profiles(), user

    def _lists_training_rows(self, listed: ItemList, user: int) -> bool:
        """Whether a list has just a user's training rows, as a pipeline's own lookup gives them."""
        if user == UNKNOWN:
            return False
        rows = listed_rows(listed, self.items, with_times=self.uses_time)
        return all(
            digest_of(rows.items, values) == self.digests[aspect].item(user)
            for aspect, values in self._aspects(rows).items()
            if aspect in self.digests
        )

    def _history_reader(self, queries: Queries) -> "HistoryReader":
        self._require_training()
        events = (
            None if queries.events is None else HistoryEvents.of_window(queries.events, self.items)
        )
        return HistoryReader(
            queries=queries,
            users=numbers_in(self.users, queries.user_ids),
            events=events,
            differs=self._differs,
        )

    def _differs(self, users: Codes, histories: Histories) -> NDArray[np.bool_]:
        """Which of the histories must be folded in. An aspect that they lack is not compared."""
        is_empty = np.diff(histories.starts) == 0
        differs = np.zeros(len(users), np.bool_)
        for aspect, digests in self._digests(histories).items():
            if aspect in self.digests:
                differs |= digests != self.digests[aspect][users]
        differs = np.where(users == UNKNOWN, ~is_empty, differs)
        if self.needs_ratings and histories.ratings is None:
            differs &= is_empty
        return differs

    def _digests(self, histories: Histories) -> dict[str, Digests]:
        aspects = self._aspects(histories)
        return {aspect: histories.digests(values) for aspect, values in aspects.items()}

    def _aspects(self, histories: Histories) -> dict[str, NDArray[Any] | None]:
        """What the model reads of each row beside its item, as a digest takes it."""
        aspects: dict[str, NDArray[Any] | None] = {"items": self.weighting.strengths(histories)}
        if histories.ratings is not None:
            aspects["ratings"] = histories.ratings
        if histories.times is not None and self.uses_time:
            aspects["days"] = (histories.times // DAY).astype(np.int32)
        return aspects

    def _adopt(self, matrix: Matrix) -> None:
        self.digests = self._digests(Histories.of_matrix(matrix))
        super()._adopt(matrix)


@dataclass(frozen=True, eq=False, kw_only=True)
class HistoryReader:
    """Finds the histories of a batch that a model must fold in. Threads may share it."""

    queries: Queries
    users: Codes
    """The model's number for each query's user."""
    events: HistoryEvents | None
    differs: Callable[[Codes, Histories], NDArray[np.bool_]]

    def changed(self, first: int, last: int) -> Iterator[tuple[Longs, Histories]]:
        """Those in a range of queries, in blocks, with their queries' offsets from ``first``."""
        if self.events is None:
            return
        users = self.users[first:last]
        starts = self.queries.starts[first:last]
        ends = self.queries.ends[first:last]
        for offset, histories in self.events.blocks(starts, ends):
            block_users = users[offset : offset + len(histories)]
            changed = np.flatnonzero(self.differs(block_users, histories))
            if len(changed) == len(histories):
                yield offset + changed, histories
            elif len(changed):
                yield offset + changed, histories.take(changed)


def _history_of(query: RecQuery, user: int) -> ItemList | None:
    """
    The items that stand for a query's user.

    They are LensKit's ``query_items``, except that a session does not displace what is known of
    the user, since these models learn lasting tastes.
    """
    is_chosen = query.query_source is not None or query.context_items is not None
    if is_chosen or (query.history_items is None and user == UNKNOWN):
        return query.query_items
    return query.history_items
