"""Lengths of history: a number of segments, a calendar duration, or everything."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lkmnd.data.log import DAY
from lkmnd.errors import InputError
from lkmnd.splitting.folds import MAX_SEGMENTS, Fold

type History = str | int | Iterable[str | int]

BEGINNING = pd.Timestamp.min.value
"""A time before any in a log."""

_UNITS = {"h": "hour", "d": "day", "w": "week", "mo": "month", "y": "year"}
_DAYS = {"h": 1 / 24, "d": 1, "w": 7, "mo": 365.25 / 12, "y": 365.25}
_MONTHS = {"mo": 1, "y": 12}


@dataclass(frozen=True)
class Length:
    """``count`` of a ``unit``: ``""`` for segments, a key of ``_UNITS``, or ``"all"``."""

    count: int
    unit: str

    @classmethod
    def parse(cls, text: str | int) -> "Length":
        """Read ``3``, ``90d``, ``6 months`` or ``all``."""
        word = str(text).strip().lower()
        if word == "all":
            return cls(0, "all")
        units = {"": ""} | {
            spelling: unit for unit, name in _UNITS.items() for spelling in (unit, name, f"{name}s")
        }
        found = re.fullmatch(r"([0-9]{1,6}) ?([a-z]*)", word)
        if not found or found[2] not in units or not int(found[1]):
            raise InputError(
                f"{text!r} is not a length; write a number of segments from 1, "
                "a duration such as 12h, 90d, 4w, 6mo or 2y, or all"
            )
        return cls(int(found[1]), units[found[2]])

    @classmethod
    def duration(cls, text: str) -> "Length":
        """Read a length that must be a duration."""
        length = cls.parse(text)
        if not length.is_duration:
            raise InputError(f"{text!r} is not a duration such as 12h, 90d, 4w, 6mo or 2y")
        return length

    def __str__(self) -> str:
        return f"{self.count or ''}{self.unit}"

    @property
    def is_duration(self) -> bool:
        return self.unit in _UNITS

    @property
    def size(self) -> float:
        """What orders lengths of one kind: segments, or days."""
        return float("inf") if self.unit == "all" else self.count * _DAYS.get(self.unit, 1)

    def in_words(self) -> str:
        """Such as ``4 segments`` or ``1 year``."""
        if self.unit == "all":
            return "all history"
        return f"{self.count} {_UNITS.get(self.unit, 'segment')}{'s' * (self.count > 1)}"

    def before(self, time: int, times: int = 1) -> int:
        """The time that lies this duration before another. Months and years follow the calendar."""
        return int(replace(self, count=self.count * times).before_each(np.array([time]))[0])

    def before_each(self, times: NDArray[np.int64]) -> NDArray[np.int64]:
        """The same for many times."""
        days, time_of_day = np.divmod(times, DAY)
        if self.unit in _MONTHS:
            days = _months_before(days, self.count * _MONTHS[self.unit])
        else:
            whole_days, hours = divmod(round(self.size * 24), 24)
            days -= whole_days
            time_of_day -= hours * (DAY // 24)
        is_too_early = days <= BEGINNING // DAY + 1
        return np.where(is_too_early, BEGINNING, days * DAY + time_of_day)

    def steps_before(self, time: int, steps: int) -> list[int]:
        """A time, and those that lie 1 to ``steps`` of this duration before it."""
        if self.unit in _MONTHS:
            return [self.before(time, step) for step in range(steps + 1)]
        size = round(self.size * 24) * DAY // 24
        return [max(time - step * size, BEGINNING) for step in range(steps + 1)]

    def start(self, fold: Fold) -> int:
        """Where a fold's window of this length starts."""
        if self.is_duration:
            return self.before(fold.test_start)
        if self.unit == "all" or self.count > len(fold.boundaries):
            return int(BEGINNING)
        return fold.boundaries[self.count - 1]


def _months_before(days: NDArray[np.int64], n_months: int) -> NDArray[np.int64]:
    """The same day of an earlier month, or the last day of a month that is too short."""
    earliest = int(days.min(initial=days.max(initial=0)))
    dates = np.arange(earliest, days.max(initial=earliest) + 1).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    earlier_months = months - np.timedelta64(n_months, "M")
    last_days = earlier_months + np.timedelta64(1, "M") - np.timedelta64(1, "D")
    earlier_dates = np.minimum(earlier_months + (dates - months), last_days)
    return np.asarray(earlier_dates.astype(np.int64)[days - earliest])


def parse_history(history: History) -> list[Length]:
    """The lengths of a list such as ``1..7,all`` or ``90d,6mo,all``, shortest first."""
    text = str(history) if isinstance(history, str | int) else ",".join(map(str, history))
    lengths = []
    for word in text.split(","):
        first, dots, last = word.partition("..")
        if not dots:
            lengths.append(Length.parse(word))
            continue
        low = Length.parse(first)
        high = Length.parse(last)
        if "all" in (low.unit, high.unit) or low.unit not in ("", high.unit):
            raise InputError(f"history {word!r}: write a range as 1..7 or 1..6mo")
        if not 0 <= high.count - low.count < MAX_SEGMENTS:
            raise InputError(f"history {word!r}: a range rises, by under {MAX_SEGMENTS:,} steps")
        lengths += [Length(count, high.unit) for count in range(low.count, high.count + 1)]
    if len({length.is_duration for length in lengths if length.unit != "all"}) > 1:
        raise InputError(f"history {text!r} mixes segments and durations; use one kind")
    return sorted({length.size: length for length in lengths}.values(), key=lambda n: n.size)
