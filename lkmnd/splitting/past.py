"""The rows before a cutoff, which a policy chooses from."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from seedbank import derive_seed

from lkmnd.data.log import Log
from lkmnd.kernels import Codes, Longs
from lkmnd.kernels.grouping import count_keys, count_later


class Past:
    """The first ``size`` rows of a log. A window is those of them from some row ``first`` on."""

    def __init__(self, log: Log, cutoff: int, seed: int, repeat: int = 0) -> None:
        self.log = log
        self.cutoff = cutoff
        self.size = log.position(cutoff)
        self.seed = seed
        self._repeat = repeat

    def random_rows(self, count: int) -> NDArray[np.intp]:
        """Some rows drawn with the seed. A larger draw holds every row of a smaller one."""
        return np.flatnonzero(self._lots < count)

    def later_lots(self, count: int) -> NDArray[np.float64]:
        """A random number from 0 to 1 for each of the first rows after the cutoff."""
        return self._generator(1).random(count)

    def quota(self, first: int) -> int:
        """The most rows of each user that fit the number of rows in the window."""
        return int(np.searchsorted(self._quota_sizes, self.size - first, "right"))

    def latest_rows(self, quota: int) -> NDArray[np.intp]:
        """Each user's latest rows."""
        return np.flatnonzero(self._ages < quota)

    def rows_of_active_users(self, first: int) -> NDArray[np.intp]:
        """Every row of the users who have one in the window."""
        is_active = count_keys(self._users[first:], len(self.log.users)) > 0
        return np.flatnonzero(is_active[self._users])

    def _generator(self, *keys: int) -> np.random.Generator:
        seed = derive_seed(int(self.cutoff) % 2**64, self._repeat, *keys, base=self.seed)
        return np.random.default_rng(seed)

    @property
    def _users(self) -> Codes:
        return self.log.user_codes[: self.size]

    @cached_property
    def _lots(self) -> Codes:
        return self._generator().permutation(np.arange(self.size, dtype=np.int32))

    @cached_property
    def _ages(self) -> Codes:
        """How many later rows each row's user has."""
        return count_later(self._users, len(self.log.users))

    @cached_property
    def _quota_sizes(self) -> Longs:
        """The number of rows kept with a quota of 1, 2, and so on."""
        return np.cumsum(np.bincount(self._ages))
