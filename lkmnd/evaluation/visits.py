"""A fold's queries and their targets. They depend on the fold alone, not on model or length."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from seedbank import derive_seed

from lkmnd.data.log import Log
from lkmnd.data.ordering import group_pairs
from lkmnd.data.window import session_codes
from lkmnd.evaluation.protocol import Protocol
from lkmnd.kernels import Codes, Longs
from lkmnd.splitting.folds import Fold

type Positions = NDArray[np.integer]


@dataclass(frozen=True, eq=False, kw_only=True)
class Visits:
    """
    Queries, by user and then by time.

    Query ``n`` has the targets ``rows[starts[n] : starts[n + 1]]``, at least one, each item once.
    """

    users: Codes
    """Each query's user, by their number in the log."""
    times: Longs
    starts: Longs
    rows: Positions
    """The position in the log of each target."""

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def sizes(self) -> Longs:
        """The number of each query's targets."""
        return np.diff(self.starts)

    @cached_property
    def target_queries(self) -> Codes:
        """The query of each target."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)

    @cached_property
    def user_starts(self) -> Longs:
        """The first query of each tested user, and last the number of queries."""
        return np.append(np.flatnonzero(np.diff(self.users, prepend=-1)), len(self))

    def only(self, is_target: NDArray[np.bool_]) -> Self:
        """The marked targets, and the queries that have one."""
        starts = np.append(0, np.cumsum(is_target))[self.starts]
        queries = np.flatnonzero(np.diff(starts))
        return replace(
            self,
            users=self.users[queries],
            times=self.times[queries],
            starts=np.append(starts[queries], starts[-1]),
            rows=self.rows[is_target],
        )

    def at_most(self, protocol: Protocol, fold: Fold) -> Self:
        """No more than ``max_queries`` queries of each user, drawn with the seed."""
        counts = np.diff(self.user_starts)
        if counts.max(initial=0) <= protocol.max_queries:
            return self
        rng = np.random.default_rng(derive_seed(fold.test_start % 2**64, base=protocol.seed))
        shuffled = np.lexsort((rng.random(len(self)), self.users))
        places = np.empty(len(self), np.int64)
        places[shuffled] = np.arange(len(self)) - np.repeat(self.user_starts[:-1], counts)
        return self.only(places[self.target_queries] < protocol.max_queries)


def find_visits(
    log: Log, fold: Fold, protocol: Protocol, is_target: NDArray[np.bool_] | None = None
) -> Visits:
    """
    The visits of a test period. Served frozen, all of a user's rows are one visit at the cutoff.

    ``is_target`` marks the rows of the log that may be targets. Of those that repeat an item within
    a visit, the latest counts.
    """
    rows = _as_positions(fold.test_rows(log))
    if protocol.is_fresh:
        visits, first_rows = _number_visits(log, rows)
        users = log.user_codes[first_rows]
        times = log.times[first_rows]
    else:
        visits = log.user_codes[rows]
        users = np.arange(len(log.users), dtype=np.int32)
        times = np.full(len(users), fold.test_start)
    if is_target is not None:
        visits = visits[is_target[rows]]
        rows = rows[is_target[rows]]

    pairs = group_pairs(visits, log.item_codes[rows], len(users), len(log.items))
    starts = np.searchsorted(pairs.users, np.arange(len(users) + 1, dtype=np.int32))
    found = Visits(users=users, times=times, starts=starts, rows=rows[pairs.rows])
    return found.only(pairs.is_last)


def _as_positions(rows: slice | Positions) -> Positions:
    return np.arange(rows.start, rows.stop, dtype=np.int32) if isinstance(rows, slice) else rows


def _number_visits(log: Log, rows: Positions) -> tuple[Codes, Positions]:
    """Each row's visit, numbered by user and then by time, and each visit's first row."""
    users = log.user_codes[rows]
    times = log.times[rows]

    # A row's occasion is its session if it has one, and otherwise its time.
    occasions: NDArray[Any] = times.searchsorted(times)
    if "session" in log.columns:
        codes = session_codes(log.columns["session"].take(rows))
        occasions = np.where(codes >= 0, len(rows) + codes, occasions)

    keys = users * np.int64(2 * len(rows)) + occasions
    _, firsts, visits = np.unique(keys, return_index=True, return_inverse=True)
    order = np.lexsort((firsts, users[firsts]))
    numbers = np.empty(len(order), np.int32)
    numbers[order] = np.arange(len(order))
    return numbers[visits], rows[firsts[order]]
