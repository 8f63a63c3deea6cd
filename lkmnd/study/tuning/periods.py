"""The periods on which settings are tried. They end before every fold."""

from collections.abc import Sequence
from statistics import median_low

from lkmnd.data.log import Log, format_date
from lkmnd.errors import InputError
from lkmnd.splitting.folds import Fold

N_PERIODS = 3
_LARGEST_SHARE = 0.1
"""Of the rows before the folds, one period takes at most this share; the rest is to train on."""


def tuning_periods(log: Log, folds: Sequence[Fold]) -> list[Fold]:
    """
    Adjacent periods that run back from the oldest fold, newest first.

    Each has about as many rows as a typical fold, and segments as large as the oldest fold's.
    """
    oldest = min(folds, key=lambda fold: fold.test_start)
    n_past = log.position(oldest.test_start)
    typical = median_low(log.position(f.test_end) - log.position(f.test_start) for f in folds)
    n_rows = max(min(typical, int(_LARGEST_SHARE * n_past)), 1)
    window_sizes = [n_past - log.position(boundary) for boundary in oldest.boundaries]

    def time_before(end: int, count: int) -> int:
        return int(log.times[max(log.position(end) - count, 0)])

    periods: list[Fold] = []
    end = oldest.test_start
    while len(periods) < N_PERIODS:
        start = time_before(end, n_rows)
        if not log.position(start):
            break
        boundaries = [time_before(start, max(size, 1)) for size in window_sizes]
        period = Fold(start, end, boundaries, part="trial", min_train=oldest.min_train)
        if len(log.times[period.test_rows(log)]):
            periods.append(period)
        end = start
    if not periods:
        raise InputError(
            f"the rows before the oldest fold, which starts on {format_date(oldest.test_start)}, "
            "are too few to tune on; use fewer folds, or leave out --tune"
        )
    return periods
