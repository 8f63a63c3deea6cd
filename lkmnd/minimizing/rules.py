"""The rule by which a length of history keeps rows of the whole log, today and as it grows."""

from typing import Literal, Self

import pandas as pd
from pydantic import Field, field_validator, model_validator

from lkmnd.data.log import DAY, SECOND, Log
from lkmnd.splitting.folds import end_of
from lkmnd.splitting.lengths import BEGINNING, Length
from lkmnd.splitting.past import Past
from lkmnd.splitting.policies import POLICIES
from lkmnd.splitting.retention import Retention
from lkmnd.support.settings import Settings


class Period(Settings):
    """How far back rows are kept: a duration of the calendar, or else so many seconds."""

    duration: str | None = None
    seconds: int | None = Field(default=None, ge=1)

    @field_validator("duration")
    @classmethod
    def _check_duration(cls, text: str | None) -> str | None:
        return None if text is None else str(Length.duration(text))

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if (self.duration is None) == (self.seconds is None):
            raise ValueError("a period has either a duration or seconds")
        return self

    def before(self, time: int) -> int:
        """When it starts, if it ends at some time."""
        if self.seconds is None:
            return Length.duration(str(self.duration)).before(time)
        return int(max(time - self.seconds * SECOND, BEGINNING))

    def in_words(self) -> str:
        """Such as ``30 days``."""
        if self.seconds is None:
            return Length.duration(str(self.duration)).in_words()
        days = self.seconds * SECOND / DAY
        return f"{days:,.1f} days" if days >= 2 else f"{24 * days:.1f} hours"


class Rule(Settings):
    """A rule that can be applied again at any time."""

    keeps: Literal["rows", "users", "latest", "sample"]
    """The rows of the period, its users, each user's ``latest`` rows, or a random ``share``."""
    period: Period
    latest: int | None = Field(default=None, ge=1)
    share: float | None = Field(default=None, gt=0, le=1)
    seed: int = 0

    @model_validator(mode="after")
    def _check_amount(self) -> Self:
        if self.keeps == "latest" and self.latest is None:
            raise ValueError("the rule lacks its number of latest rows")
        return self

    @classmethod
    def of(cls, retention: Retention, period: Period) -> Self:
        """The rule of which a retention is today's case."""
        if retention.latest is not None:
            return cls(keeps="latest", period=period, latest=retention.latest)
        if retention.share is not None:
            return cls(keeps="sample", period=period, share=retention.share, seed=retention.seed)
        return cls(keeps="rows" if retention.since is not None else "users", period=period)

    def at(self, time: int) -> Retention:
        """What it keeps at some time."""
        start = self.period.before(time)
        if self.keeps == "rows":
            return Retention.of_rows(start)
        if self.keeps == "users":
            return Retention.of_users(start)
        if self.latest is not None:
            return Retention.of_latest(self.latest, start)
        return Retention.of_sample(self.share or 1.0, self.seed)

    def in_words(self) -> str:
        """What it keeps, such as ``the rows of the last 30 days``."""
        last = f"the last {self.period.in_words().removeprefix('1 ')}"
        return {
            "rows": f"the rows of {last}",
            "users": f"every row of the users who were active in {last}",
            "latest": f"each user's latest {self.latest or 0:,} rows",
            "sample": f"a random {self.share or 1:.1%} of the rows",
        }[self.keeps]


def studied_rule(log: Log, cells: pd.DataFrame, seed: int, *, is_of_format_1: bool = False) -> Rule:
    """
    The rule for the cells of one policy and length. ``log`` has the rows that were studied.

    A duration stands as it was tested, unless it now holds under half the rows of the study's
    smallest window. Segments, and any length of format 1, become a period that is as long and as
    large as the study's window ever was.
    """
    cells = cells.drop_duplicates("fold")
    length = Length.parse(cells["history"].iloc[0])
    starts = [time.value for time in cells["train_start"]]
    cutoffs = [time.value for time in cells["test_start"]]
    windows = [log.window(start, cutoff) for start, cutoff in zip(starts, cutoffs, strict=True)]
    sizes = [window.stop - window.start for window in windows]

    end = end_of(log.times)
    named_start = length.before(end) if length.is_duration else end
    if length.is_duration and not is_of_format_1:
        start = min(named_start, int(log.times[-max(min(sizes) // 2, 1)]))
    else:
        longest = max(cutoff - start for start, cutoff in zip(starts, cutoffs, strict=True))
        start = min(named_start, end - longest, int(log.times[-max(*sizes, 1)]))
    if start == named_start:
        period = Period(duration=str(length))
    else:
        period = Period(seconds=-((start - end) // SECOND))

    studied = [
        (Past(log, cutoff, seed), window.start)
        for cutoff, window in zip(cutoffs, windows, strict=True)
    ]
    policy = POLICIES[cells["policy"].iloc[0]]
    return Rule.of(policy.retention(Past(log, end, seed), period.before(end), studied), period)
