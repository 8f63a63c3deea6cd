"""Sliding folds: fold 0 tests on the newest segment, and each further one slides back by one."""

from collections.abc import Sequence
from itertools import pairwise

from lkmnd.data.log import SECOND, format_time
from lkmnd.errors import InputError
from lkmnd.splitting.folds import MAX_SEGMENTS, Fold, Times, describe_extent, end_of
from lkmnd.splitting.lengths import Length


def equal_counts(times: Times, segments: int, folds: int) -> list[Fold]:
    """Segments that hold equal numbers of rows, as far as ties in time allow."""
    if len(times) < segments:
        raise InputError(f"{len(times):,} rows are too few for {segments:,} segments")
    starts = [int(times[j * len(times) // segments]) for j in range(segments)]
    for earlier, later in pairwise(starts):
        if earlier == later:
            tied = times.searchsorted(earlier, "right") - times.searchsorted(earlier)
            raise InputError(
                f"cannot cut {segments} segments: {tied:,} of the {len(times):,} rows have the "
                f"same time, {format_time(earlier)}; use fewer --segments, or finer times"
            )
    return _slide([*starts, end_of(times)], folds)


def equal_durations(times: Times, segments: int, folds: int) -> list[Fold]:
    """Segments that last equally long, to the second."""
    first = int(times[0]) // SECOND
    last = end_of(times) // SECOND
    if last - first < segments:
        raise InputError(f"the data spans {last - first} seconds, too few for {segments} segments")
    cuts = [first + (last - first) * j // segments for j in range(segments + 1)]
    return _slide([cut * SECOND for cut in cuts], folds)


def calendar_periods(times: Times, period: Length, folds: int) -> list[Fold]:
    """Segments of one calendar duration, counted back from the end of the data."""
    cuts = [end_of(times)]
    while cuts[-1] > times[0] and len(cuts) <= folds + MAX_SEGMENTS:
        cuts.append(period.before(cuts[0], len(cuts)))
    if len(cuts) < folds + 2:
        raise InputError(
            f"{folds} test periods of {period} leave nothing to train on: "
            f"{describe_extent(times)}; shorten --test-period, or use fewer --folds"
        )
    return _slide(cuts[::-1], folds)


def _slide(cuts: Sequence[int], folds: int) -> list[Fold]:
    if folds > len(cuts) - 2:
        raise InputError(f"{folds} folds need at least {folds + 1} segments, not {len(cuts) - 1}")
    newest = list(cuts[::-1])
    return [
        Fold(test_start=newest[n + 1], test_end=newest[n], boundaries=newest[n + 2 :])
        for n in range(folds)
    ]
