"""The histories of a fold's queries, as ranges of one array, so that no row is stored twice."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.log import Log
from lkmnd.kernels import Codes, Longs
from lkmnd.splitting.lengths import BEGINNING, Length


@dataclass(frozen=True, eq=False, kw_only=True)
class HistoryRanges:
    """Query ``n`` knows the log's rows ``rows[starts[n] : ends[n]]``, all before its time."""

    log: Log
    rows: Codes
    """The positions in the log of the tested users' rows, by user and then by time."""
    keys: Longs
    """``user * len(log) + position`` for each of ``rows``, which therefore ascend."""
    query_users: Codes
    query_times: Longs
    starts: Longs
    ends: Longs

    @classmethod
    def whole(cls, log: Log, rows: Codes, query_users: Codes, query_times: Longs) -> Self:
        """Everything that each query's user did before it."""
        keys = log.user_codes[rows] * np.int64(len(log)) + rows
        user_keys = query_users * np.int64(len(log))
        return cls(
            log=log,
            rows=rows,
            keys=keys,
            query_users=query_users,
            query_times=query_times,
            starts=keys.searchsorted(user_keys),
            ends=keys.searchsorted(user_keys + log.times.searchsorted(query_times)),
        )

    def offsets_at(self, times: Longs | int) -> Longs:
        """Where in ``rows`` each query's user has their first row from some time on."""
        user_keys = self.query_users * np.int64(len(self.log))
        return self.keys.searchsorted(user_keys + self.log.times.searchsorted(times))

    def starting_at(self, starts: Longs) -> Self:
        """The histories without what lies before these offsets."""
        return replace(self, starts=np.clip(starts, self.starts, self.ends))

    def only(self, is_kept: NDArray[np.bool_]) -> Self:
        """The histories with only the marked ones of ``rows``."""
        kept_before = np.append(0, np.cumsum(is_kept))
        return replace(
            self,
            rows=self.rows[is_kept],
            keys=self.keys[is_kept],
            starts=kept_before[self.starts],
            ends=kept_before[self.ends],
        )


@dataclass(frozen=True)
class RollingWindow:
    """A window as it stands at a cutoff. It moves on with the time of a query."""

    length: Length
    start: int
    cutoff: int
    first: int
    """The position in the log of its first row."""

    def starts_at(self, times: Longs) -> Longs:
        """When it starts at each of some times. Segments keep the duration that they had."""
        if self.start == BEGINNING:
            return np.full(len(times), BEGINNING)
        if not self.length.is_duration:
            return times - (self.cutoff - self.start)
        return np.maximum(self.length.before_each(times), self.start)
