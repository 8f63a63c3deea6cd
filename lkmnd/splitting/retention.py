"""What a policy keeps of a whole log at one time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lkmnd.data.log import Log, Rows, format_date
from lkmnd.splitting.folds import end_of
from lkmnd.splitting.lengths import BEGINNING
from lkmnd.splitting.past import Past


@dataclass(frozen=True, kw_only=True)
class Retention:
    """One of ``since``, ``active_since``, ``latest`` and ``share`` is set."""

    description: str
    start: int = BEGINNING
    """Where its period starts. A row without a user is kept from then on."""
    since: int | None = None
    active_since: int | None = None
    latest: int | None = None
    share: float | None = None
    seed: int = 0

    @classmethod
    def of_rows(cls, start: int) -> Self:
        """The rows at or after a time."""
        return cls(description=f"the rows from {format_date(start)} on", start=start, since=start)

    @classmethod
    def of_users(cls, start: int) -> Self:
        """Every row of the users who have one at or after a time."""
        description = f"the users who have a row from {format_date(start)} on"
        return cls(description=description, start=start, active_since=start)

    @classmethod
    def of_latest(cls, quota: int, start: int) -> Self:
        """So many of each user's latest rows, and any others at the same time as one of them."""
        return cls(description=f"each user's latest {quota:,} rows", start=start, latest=quota)

    @classmethod
    def of_sample(cls, share: float, seed: int) -> Self:
        """A share of the rows, drawn with a seed."""
        return cls(description="a random sample", share=share, seed=seed)

    def keep(self, log: Log) -> Rows:
        """The kept rows of a log, in ascending order."""
        if self.since is not None:
            return slice(log.position(self.since), len(log))
        past = Past(log, end_of(log.times), self.seed)
        if self.active_since is not None:
            return past.rows_of_active_users(log.position(self.active_since))
        if self.latest is None:
            assert self.share is not None
            return past.random_rows(round(self.share * len(log)))

        rows = past.latest_rows(self.latest)
        oldest_kept = np.full(len(log.users), log.times[-1])
        np.minimum.at(oldest_kept, log.user_codes[rows], log.times[rows])
        return np.flatnonzero(log.times >= oldest_kept[log.user_codes])
