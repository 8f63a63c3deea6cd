"""Lengths of history: a number of segments, a calendar duration, or everything."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from lkmnd.data.log import DAY
from lkmnd.errors import InputError
from lkmnd.splitting.folds import MAX_SEGMENTS, Fold

type History = str | int | Iterable[str | int]

BEGINNING = pd.Timestamp.min.value
"""A time before any in a log."""

_UNITS = {"h": "hour", "d": "day", "w": "week", "mo": "month", "y": "year"}
_DAYS = {"h": 1 / 24, "d": 1, "w": 7, "mo": 365.25 / 12, "y": 365.25}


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
        if time - times * (self.size + 3) * DAY < BEGINNING:
            return int(BEGINNING)
        offset = pd.DateOffset(**{f"{_UNITS[self.unit]}s": self.count * times})
        return int((pd.Timestamp(time) - offset).value)

    def steps_before(self, time: int, steps: int) -> list[int]:
        """A time, and those that lie 1 to ``steps`` of this duration before it."""
        if self.unit in ("mo", "y"):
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
