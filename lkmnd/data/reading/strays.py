"""Times that cannot belong to a log, such as a 0 that reads as 1970, or a test row of 2099."""

import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.log import DAY, format_date
from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.values import Column

FIRST_LIKELY_DAY = 4018
"""The start of 1981. Earlier days are where clocks start: 1900, 1970, 1980."""
_EARLY_GAP_DAYS = 3650
_FUTURE_GAP_DAYS = 30
_LEAST_SHARE = 0.05
_ALL_DAYS = np.arange(-(2**63) // DAY, 2**63 // DAY + 1)


def are_all_likely(times: NDArray[np.int64]) -> bool:
    """Whether all times lie between 1981 and now, so that none can be a stray."""
    return bool(times.min() >= FIRST_LIKELY_DAY * DAY and times.max() <= time.time_ns())


@dataclass(frozen=True)
class Span:
    """The days on which a log's rows lie."""

    first_day: int
    last_day: int

    def reject_others(self, times: NDArray[np.int64], written: Column, problems: Problems) -> None:
        """Refuse or drop the rows of other days."""
        days = times // DAY
        stray = ((days < self.first_day) | (days > self.last_day)) & problems.valid()
        if stray.any():
            span = f"{format_date(self.first_day * DAY)} to {format_date(self.last_day * DAY)}"
            date = format_date(times[stray.argmax()])
            problems.reject(stray, f"a time on {date}, far from the log's {span}", written)


class DayCounts:
    """How many rows lie on each day, gathered batch by batch."""

    def __init__(self) -> None:
        self._counts = np.zeros(len(_ALL_DAYS), np.int64)

    def add(self, times: NDArray[np.int64]) -> None:
        """Count some rows."""
        np.add.at(self._counts, times // DAY - _ALL_DAYS[0], 1)

    def span_without_strays(self) -> Span | None:
        """
        The log's true span, if some rows are outside it.

        The days fall into runs, which end at a gap of ten years that starts before 1981, and at
        a gap of a month that ends in the future. The log is the run that overlaps the years from
        1981 until now, unless that holds hardly any rows; then it is the largest run.
        """
        days = _ALL_DAYS[self._counts > 0]
        gaps = np.diff(days)
        tomorrow = time.time_ns() // DAY + 1
        early = (gaps > _EARLY_GAP_DAYS) & (days[:-1] < FIRST_LIKELY_DAY)
        future = (gaps > _FUTURE_GAP_DAYS) & (days[1:] > tomorrow)
        runs = np.split(days, np.flatnonzero(early | future) + 1)
        if len(runs) == 1:
            return None

        def standing(run: NDArray[np.int64]) -> tuple[bool, int]:
            rows = int(self._counts[run - _ALL_DAYS[0]].sum())
            likely = run[-1] >= FIRST_LIKELY_DAY and run[0] <= tomorrow
            return bool(likely and rows >= _LEAST_SHARE * self._counts.sum()), rows

        run = max(runs, key=standing)
        return Span(int(run[0]), int(run[-1]))
