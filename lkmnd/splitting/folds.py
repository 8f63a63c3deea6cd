"""A fold: one test period, and the segments of history before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.log import SECOND, Log, format_date, format_time
from lkmnd.errors import InputError

type Times = NDArray[np.int64]

MAX_SEGMENTS = 1000


@dataclass(frozen=True)
class Fold:
    """
    Tests the rows in ``[test_start, test_end)``. Times are nanoseconds since 1970 UTC.

    Example:
        A splitter that tests the newer half of the rows::

            def halves(times, segments, folds):
                return [lkmnd.Fold(times[len(times) // 2], times[-1] + 1)]
    """

    test_start: int
    test_end: int
    boundaries: Sequence[int] = ()
    """Where each segment of history starts, newest first. A longer history takes everything."""
    part: str = "test"
    min_train: int = 0
    """Only users with this many rows before ``test_start`` are tested."""

    def __post_init__(self) -> None:
        for name in ("test_start", "test_end"):
            object.__setattr__(self, name, int(getattr(self, name)))
        object.__setattr__(self, "boundaries", tuple(map(int, self.boundaries)))

    def test_rows(self, log: Log) -> slice | NDArray[np.intp]:
        """The rows to be tested."""
        rows = log.window(self.test_start, self.test_end)
        if not self.min_train:
            return rows
        counts = np.bincount(log.user_codes[: rows.start], minlength=len(log.users))
        return rows.start + np.flatnonzero(counts[log.user_codes[rows]] >= self.min_train)


def end_of(times: Times) -> int:
    """The first whole second after every time."""
    return (int(times.max()) // SECOND + 1) * SECOND


def describe_extent(times: Times) -> str:
    """When some sorted times start and end, for a message."""
    return f"the data runs from {format_date(times[0])} to {format_date(times[-1])}"


def check_folds(folds: Sequence[Fold], log: Log) -> list[Fold]:
    """The folds, newest first, if each has rows to train and to test on and none overlap."""
    folds = sorted(folds, key=lambda fold: -fold.test_start)
    span = describe_extent(log.times)
    if not folds:
        raise InputError("the splitter made no fold")
    for number, fold in enumerate(folds):
        period = f"{format_time(fold.test_start)} to {format_time(fold.test_end)}"
        if not log.position(fold.test_start):
            raise InputError(f"fold {number} ({period}) has nothing before it to train on; {span}")
        if not len(log.times[fold.test_rows(log)]):
            whose = f" of users with {fold.min_train} earlier ones" if fold.min_train else ""
            raise InputError(f"fold {number} ({period}) has no rows{whose} to test on; {span}")
        if any(older >= newer for newer, older in pairwise([fold.test_start, *fold.boundaries])):
            raise InputError(f"the segments of fold {number} do not run back from its test period")
    if any(older.test_end > newer.test_start for newer, older in pairwise(folds)):
        raise InputError("the folds' test periods overlap, so some rows would count twice")
    return folds
