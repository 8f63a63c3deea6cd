"""Choosing test periods and lengths of history from a log. docs/verdict.md gives the reasons."""

from collections.abc import Sequence
from math import ceil, gcd

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.log import DAY, Log
from lkmnd.splitting.folds import MAX_SEGMENTS, Fold, end_of
from lkmnd.splitting.lengths import Length, parse_history

MIN_FOLDS = 12
MAX_FOLDS = 60
"""A small log gets up to about this many folds, for more test users."""
ENOUGH_ROWS = 20_000
"""Folds are added to the twelve until they hold this many rows."""
ENOUGH_USERS = 500
"""The span grows until this many users are active in it."""
MAX_UNSEEN = 0.1
"""The share of a test period's rows that may be of items which came out after the cutoff."""
N_LENGTHS = 6
"""Besides ``all``."""
FEW_ROWS = 10

_YEAR = 365 * DAY
_STRAY = 0.001
"""So small a share of the rows, at either end of a log, does not count towards its extent."""
_PERIODS = parse_history("1h,3h,6h,12h,1d,3d,7d,14d,30d,90d,6mo,1y,2y")
_ROUND_LENGTHS = parse_history("1h,6h,1d,3d,7d,30d,90d,6mo,1y,2y,4y,8y,16y,32y,64y")
_LENGTHS_BETWEEN = parse_history("3h,12h,2d,14d,60d")


class Calendar:
    """What a log's times allow. All times and spans are in nanoseconds."""

    def __init__(self, log: Log) -> None:
        self.log = log
        stray = int(_STRAY * len(log))
        self.start = int(log.times[stray])
        self.end = end_of(log.times[-1:])
        busy_end = end_of(log.times[[-1 - stray]])
        if self.end - busy_end > (busy_end - self.start) / 20:
            self.end = busy_end
        self.extent = self.end - self.start

    def choose_span(self) -> int:
        """The newest year if a year of history precedes it; at least a third of a shorter log."""
        span = min(_YEAR, max(self.extent // 3, self.extent - _YEAR))
        users = self._active_users(span)
        while users < ENOUGH_USERS and span < self.extent // 2:
            wider = min(2 * span, self.extent // 2)
            more = self._active_users(wider)
            if more < 1.2 * users:
                break
            span = wider
            users = more
        return span

    def choose_period(self, span: int, folds: int) -> Length | None:
        """The longest period that fits so many times, and in which few items are new."""
        fitting = [period for period in _PERIODS if folds * _size(period) <= 1.15 * span]
        if not fitting:
            return None
        ages = self._item_ages(span)
        for period in reversed(fitting[1:]):
            # A row is of an unseen item if the cutoff fell between the item's first row and it.
            unseen = np.maximum(1 - ages / _size(period), 0).sum() / max(len(ages), 1)
            if unseen <= MAX_UNSEEN or period.size <= 1:
                return period
        return fitting[0]

    def spread_folds(self, period: Length, span: int, folds: int | None) -> list[Fold]:
        """Test periods at even steps through a span, newest first. Thin ones are passed over."""
        n_periods = max(round(span / _size(period)), folds or 1)
        if folds is None and n_periods < MIN_FOLDS and MIN_FOLDS * _size(period) <= 1.15 * span:
            n_periods = MIN_FOLDS
        cuts = period.steps_before(self.end, n_periods)
        positions = np.searchsorted(self.log.times, cuts)
        rows = positions[:-1] - positions[1:]
        typical = np.median(rows[rows > 0]) if rows.any() else 1
        is_usable = (rows >= max(typical / 10, min(FEW_ROWS, typical / 2))) & (positions[1:] > 0)

        if folds is None:
            chosen = _at_even_steps(is_usable, _step(period, rows, is_usable))
        else:
            usable = np.flatnonzero(is_usable)
            count = min(folds, len(usable))
            chosen = usable[np.arange(count) * len(usable) // max(count, 1)].tolist()
        return [Fold(test_start=cuts[n + 1], test_end=cuts[n]) for n in chosen[: MAX_SEGMENTS - 1]]

    def choose_lengths(self, period: Length, folds: Sequence[Fold]) -> list[Length]:
        """Round lengths, from under a test period to over half the log, and then ``all``."""
        middle = folds[len(folds) // 2].test_start
        longest = min(0.6 * self.extent, middle - self.start)

        def usable(lengths: list[Length]) -> list[Length]:
            return [n for n in lengths if _size(n) <= longest and self._fills(n, folds)]

        round_ones = usable(_ROUND_LENGTHS)
        chosen = [length for length in round_ones if length.size >= period.size / 5]
        while len(chosen) > N_LENGTHS + 1:
            # A year is kept, since it is the shortest length that holds every season.
            crowded = [n for n in range(1, len(chosen) - 1) if str(chosen[n]) != "1y"]
            del chosen[min(crowded, key=lambda n: chosen[n + 1].size / chosen[n - 1].size)]
        spare = [n for n in round_ones + usable(_LENGTHS_BETWEEN) if n not in chosen]
        spare.sort(key=lambda length: -length.size)
        chosen += spare[: max(N_LENGTHS - len(chosen), 0)]
        return parse_history([*map(str, chosen), "all"])

    def _fills(self, length: Length, folds: Sequence[Fold]) -> bool:
        """Whether a length leaves every fold some rows to train on."""
        windows = [self.log.window(length.start(fold), fold.test_start) for fold in folds]
        return min(window.stop - window.start for window in windows) >= FEW_ROWS

    def _active_users(self, span: int) -> int:
        rows = self.log.window(self.end - span, self.end)
        return int(np.count_nonzero(np.bincount(self.log.user_codes[rows])))

    def _item_ages(self, span: int) -> NDArray[np.int64]:
        """For the span's rows, the time since the item's first row, if that is an earlier one."""
        log = self.log
        first_times = np.full(len(log.items), self.end)
        np.minimum.at(first_times, log.item_codes, log.times)
        rows = log.window(self.end - span, self.end)
        ages = log.times[rows] - first_times[log.item_codes[rows]]
        return np.asarray(ages[ages > 0])


def _size(length: Length) -> int:
    return round(length.size * DAY)


def _step(period: Length, rows: NDArray[np.intp], is_usable: NDArray[np.bool_]) -> int:
    """Every how many periods one is tested."""
    for_folds = int(is_usable.sum()) // MIN_FOLDS
    for_rows = int(rows.sum()) // ENOUGH_ROWS
    step = max(min(for_folds, max(for_rows, ceil(len(rows) / MAX_FOLDS))), 1)

    # A step that shares a factor with the week would always miss the same days, or hours.
    hours_in_week = 7 * 24
    cycle = hours_in_week // gcd(hours_in_week, round(period.size * 24))
    while period.size < 7 and gcd(step, cycle) > 1:
        step -= 1
    while step > 1 and len(_at_even_steps(is_usable, step)) < MIN_FOLDS:
        step -= 1
    return step


def _at_even_steps(is_usable: NDArray[np.bool_], step: int) -> list[int]:
    """The newest usable period of each run of ``step``."""
    usable = np.flatnonzero(is_usable)
    firsts = np.unique(usable // step, return_index=True)[1]
    return [int(number) for number in usable[firsts]]
