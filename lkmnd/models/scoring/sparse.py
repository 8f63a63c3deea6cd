"""Scores that are the same for many queries, except for the few items that a history touches."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, frozen, kernel


class OwnScores(NamedTuple):
    """
    Query ``n`` of a range gives ``items[starts[n] : starts[n + 1]]`` these scores.

    They replace the shared scores. A query lists an item at most once, in any order.
    """

    starts: Longs
    items: Codes
    scores: Floats

    @classmethod
    def of(cls, starts: Longs, items: Codes, scores: Floats) -> "OwnScores":
        """The one form that kernels are compiled for."""
        return cls(frozen(starts, np.int64), frozen(items, np.int32), frozen(scores, np.float32))

    @classmethod
    def none(cls, first: int, last: int) -> "OwnScores":
        """Those of a range of queries that have only the shared scores."""
        starts = np.zeros(last - first + 1, np.int64)
        return cls.of(starts, np.empty(0, np.int32), np.empty(0, np.float32))


class SparseScores(NamedTuple):
    """Every item's score for some queries, in a form that can be ranked without visiting each."""

    shared: Floats
    """A few rows of scores, with a column for each item. NaN is no score."""
    rows: Longs
    """Each query's row of ``shared``."""
    own: Callable[[int, int], OwnScores] = OwnScores.none
    """
    From a range of the queries to their own scores.

    Threads may share it, and the time of a call must not grow with the number of items.
    """

    def dense(self, first: int, last: int) -> Floats:
        """The scores of a range of the queries, a row for each query and a column for each item."""
        scores = self.shared.take(self.rows[first:last], axis=0)
        write_own_scores(self.own(first, last), scores)
        return scores


@kernel
def write_own_scores(own: OwnScores, scores: Floats) -> None:
    """Write each query's own scores into its row of ``scores``."""
    for query in range(len(scores)):
        for at in range(np.uintp(own.starts[query]), np.uintp(own.starts[query + 1])):
            scores[query, np.uint32(own.items[at])] = own.scores[at]
