"""Policies: which of the rows before a cutoff are kept, given a window."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from seedbank import derive_seed

from lkmnd.data.log import Log, Rows
from lkmnd.kernels import Codes, Longs
from lkmnd.kernels.grouping import count_keys, count_later
from lkmnd.splitting.folds import end_of

POLICIES = ("recent", "random", "per-user", "active-users")


class Past:
    """
    The rows of a log before a cutoff.

    Under every policy, a longer window keeps all that a shorter one does. So two choices of one
    policy are the same if they are equally large.
    """

    def __init__(self, log: Log, cutoff: int, seed: int, repeat: int = 0) -> None:
        self.log, self.size = log, log.position(cutoff)
        self._seed = derive_seed(int(cutoff) % 2**64, repeat, base=seed)

    def keep(self, policy: str, first: int) -> Rows:
        """The rows, in ascending order, that a policy keeps if the window starts at ``first``."""
        if policy == "recent" or first == 0:
            return slice(first, self.size)
        if policy == "random":
            return np.flatnonzero(self._lots < self.size - first)
        if policy == "per-user":
            return self.latest(self.quota(first))
        active = count_keys(self._users[first:], len(self.log.users)) > 0
        return np.flatnonzero(active[self._users])

    def count(self, policy: str, first: int) -> int:
        """How many rows :meth:`keep` returns."""
        if policy in ("recent", "random"):
            return self.size - first
        return len(self._users[self.keep(policy, first)])

    def quota(self, first: int) -> int:
        """The most rows of each user that fit the number of rows in the window."""
        return int(np.searchsorted(self._quota_sizes, self.size - first, "right"))

    def latest(self, quota: int) -> NDArray[np.intp]:
        """Each user's latest rows."""
        return np.flatnonzero(self._ages < quota)

    @property
    def _users(self) -> Codes:
        return self.log.user_codes[: self.size]

    @cached_property
    def _lots(self) -> Codes:
        return np.random.default_rng(self._seed).permutation(np.arange(self.size, dtype=np.int32))

    @cached_property
    def _ages(self) -> Codes:
        """How many later rows each row's user has."""
        return count_later(self._users, len(self.log.users))

    @cached_property
    def _quota_sizes(self) -> Longs:
        """The number of rows kept with a quota of 1, 2, and so on."""
        return np.cumsum(np.bincount(self._ages))


@dataclass(frozen=True)
class Retention:
    """A rule for the rows to keep of a whole log. One of its four forms is set."""

    description: str
    since: int | None = None
    """Keep the rows at or after this time."""
    active_since: int | None = None
    """Keep every row of the users who have one at or after this time."""
    latest: int | None = None
    """Keep so many of each user's latest rows."""
    share: float | None = None
    """Keep this share of the rows, drawn with ``seed``."""
    seed: int = 0

    def keep(self, log: Log) -> Rows:
        """The kept rows of a log, in ascending order."""
        if self.since is not None:
            return slice(log.position(self.since), len(log))
        past = Past(log, end_of(log.times), self.seed)
        if self.active_since is not None:
            return past.keep("active-users", log.position(self.active_since))
        if self.latest is not None:
            return past.latest(self.latest)
        assert self.share is not None
        return past.keep("random", len(log) - round(self.share * len(log)))
