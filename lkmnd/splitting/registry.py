"""The splitters that can be named."""

from collections.abc import Callable, Sequence
from typing import Any

from lkmnd.data.log import Log
from lkmnd.errors import InputError, LkmndError, unknown
from lkmnd.splitting.cutoffs import (
    cutoffs_at,
    given_cutoffs,
    names_cutoffs,
    parse_fractions,
    quantiles,
    round_cutoffs,
)
from lkmnd.splitting.folds import MAX_SEGMENTS, Fold, Times, check_folds
from lkmnd.splitting.lengths import Length
from lkmnd.splitting.sliding import calendar_periods, equal_counts, equal_durations
from lkmnd.support.plugins import load_plugin, plugins

type Splitter = Callable[[Times, int, int], Sequence[Fold]]
"""From a log's sorted times and the numbers of segments and folds, to the folds."""


def _global(times: Times, segments: int, folds: int) -> list[Fold]:
    """The test and the tuning part of 70/15/15, with every user tested."""
    shares = parse_fractions("70/15/15")
    cuts = round_cutoffs(times, quantiles(times, shares), shares, None)[1]
    return cutoffs_at(cuts, 0).folds(times, segments)[:folds]


SPLITTERS: dict[str, Splitter] = {
    "sliding": equal_counts,
    "equal-duration": equal_durations,
    "global": _global,
}


def make_folds(
    log: Log,
    split: Any,
    segments: int,
    folds: int,
    test_period: str | None = None,
    *,
    skip_empty: bool = False,
) -> list[Fold]:
    """The checked folds of a log, newest first. ``skip_empty`` passes over calendar periods."""
    if not (2 <= segments <= MAX_SEGMENTS and 1 <= folds < MAX_SEGMENTS):
        raise InputError(
            f"{segments} segments, {folds} folds: lkmnd takes 2 to {MAX_SEGMENTS:,} segments, "
            "and at least 1 fold"
        )
    times = log.times.view()
    times.flags.writeable = False
    if test_period is not None:
        if split != "sliding":
            raise InputError("--test-period sets the length of sliding folds; drop it or --split")
        periods = calendar_periods(times, Length.duration(test_period), folds)
        if skip_empty:
            periods = [fold for fold in periods if len(times[fold.test_rows(log)])]
        return check_folds(periods, log)
    if names_cutoffs(split):
        return check_folds(given_cutoffs(split, 0).folds(times, segments)[:folds], log)
    splitter = _find(split) if isinstance(split, str) else split
    try:
        return check_folds(splitter(times, segments, folds), log)
    except LkmndError:
        raise
    except Exception as error:
        raise InputError(f"the splitter {split} failed: {error!r}") from error


def _find(name: str) -> Splitter:
    if name in SPLITTERS:
        return SPLITTERS[name]
    others = plugins("splitters")
    if name in others:
        return load_plugin(others[name])
    raise InputError(unknown("splitter", name, [*SPLITTERS, *others]))
