"""Policies: which of the rows before a cutoff are kept, given a window."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from seedbank import derive_seed

from lkmnd.data.log import Log, Rows
from lkmnd.kernels import Codes, Longs
from lkmnd.kernels.grouping import count_keys, count_later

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
