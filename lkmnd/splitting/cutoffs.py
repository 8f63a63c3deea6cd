"""The cutoffs of a global temporal split: found from quantiles, or given as dates."""

import json
import os
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from fractions import Fraction
from itertools import accumulate
from math import ceil, isclose, isfinite
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lkmnd.data.log import format_date, format_time
from lkmnd.errors import InputError, unknown
from lkmnd.splitting.folds import Fold, Times, end_of

UNITS = {"year": "Y", "quarter": "Q", "month": "M", "week": "W", "day": "D", "none": ""}
"""What cutoffs are rounded to, coarsest first, as pandas periods. A week starts on Monday."""
_SLACK = 0.01 + 1e-12
"""How far rounding may move a part from its share."""
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Cutoffs:
    """
    Where the parts of a global split start, as naive UTC times.

    Args:
        tune: The start of the tuning part, or ``None`` for a split in two.
        test: The start of the test part.
        min_train: Only users with this many training ratings are tested.

    Example:
        >>> cutoffs = lkmnd.Cutoffs(pd.Timestamp("2015-01-01"), pd.Timestamp("2017-04-01"))
        >>> tune, test = lkmnd.split_global("ratings.csv", cutoffs)
    """

    tune: pd.Timestamp | None
    test: pd.Timestamp
    min_train: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "test", parse_moment(self.test))
        if self.tune is not None:
            object.__setattr__(self, "tune", parse_moment(self.tune))
            if self.tune >= self.test:
                raise InputError(f"tune ({self.tune}) must come before test ({self.test})")
        if not isinstance(self.min_train, int) or self.min_train < 0:
            raise InputError(f"min_train = {self.min_train!r}: give a whole number from 0")

    @property
    def times(self) -> dict[str, int]:
        """Each cutoff in nanoseconds, by the part that it starts."""
        parts = {"tune": self.tune, "test": self.test}
        return {part: time.value for part, time in parts.items() if time is not None}

    def folds(self, times: Times, segments: int) -> list[Fold]:
        """The test fold, then the tuning fold. Segments count back from each cutoff."""
        segment_size = max(len(times) // segments, 1)
        end = end_of(times)
        folds = []
        for part, start in reversed(self.times.items()):
            first_rows = np.arange(times.searchsorted(start) - segment_size, 0, -segment_size)
            segment_starts = np.unique(times[first_rows])[::-1].tolist()
            folds.append(
                Fold(start, max(end, start), segment_starts, part=part, min_train=self.min_train)
            )
            end = start
        return folds

    def to_toml(self, source: str) -> str:
        """The LensKit Codex's ``temporal.toml``, for the data at the path ``source``."""
        lines = [
            f"source = {json.dumps(source, ensure_ascii=False)}",
            'method = "temporal"',
            "",
            "[temporal]",
        ]
        lines += [f"{part} = {_toml_time(time)}" for part, time in self.times.items()]
        return "\n".join([*lines, f"min_train = {self.min_train}", ""])

    def codex_warning(self) -> str | None:
        """Why the Codex, which takes exactly two whole dates, would refuse :meth:`to_toml`."""
        if self.tune is None:
            reason = "it needs a tuning part; give three fractions or two dates"
        elif any(moment != moment.normalize() for moment in (self.tune, self.test)):
            reason = "it takes whole days only; use --round day, or dates without a time"
        else:
            return None
        return f"lkmnd reads this temporal.toml, but the LensKit Codex will not: {reason}."


type GivenCutoffs = Cutoffs | str | os.PathLike[str] | date | Sequence[str | date]
"""Cutoffs, the path of a ``temporal.toml``, or one or two dates."""


def parse_moment(given: Any) -> pd.Timestamp:
    """A date, or a time in ISO 8601, as a naive UTC time."""
    if isinstance(given, date | np.datetime64) or _ISO_DATE.match(str(given).strip()):
        with suppress(ValueError):
            moment = pd.Timestamp(given).as_unit("ns")
            if not pd.isna(moment):
                return pd.Timestamp(moment.value)
    raise InputError(f"{given!r} is not a date from 1678 to 2261; write it as 2015-01-31")


def names_cutoffs(split: Any) -> bool:
    """Whether a study's ``split`` is something that :func:`given_cutoffs` takes."""
    if isinstance(split, str):
        return split.endswith(".toml") or bool(_ISO_DATE.match(split))
    return isinstance(split, Cutoffs | os.PathLike | date | list | tuple)


def given_cutoffs(given: GivenCutoffs, min_train: int = 1) -> Cutoffs:
    """Cutoffs from a ``temporal.toml``, or from one or two dates."""
    if isinstance(given, Cutoffs):
        return given
    if isinstance(given, os.PathLike) or (isinstance(given, str) and given.endswith(".toml")):
        return _read_toml(Path(given))
    listed = given.split(",") if isinstance(given, str) else given
    dates: list[Any] = list(listed) if isinstance(listed, list | tuple) else [listed]
    if len(dates) not in (1, 2):
        raise InputError(f"give one cutoff (test) or two (tune, test), not {len(dates)}")
    tune = dates[0] if len(dates) == 2 else None
    return Cutoffs(tune=tune, test=dates[-1], min_train=min_train)


def parse_fractions(given: str | Sequence[float]) -> list[Fraction]:
    """Two or three shares that add up to 1, from such as ``70/15/15`` or ``(0.8, 0.2)``."""
    written = re.split("[/,]", given) if isinstance(given, str) else given
    try:
        numbers = [float(str(number).strip(" %")) for number in written]
    except (TypeError, ValueError):
        numbers = []
    are_positive = all(isfinite(number) and number > 0 for number in numbers)
    add_up = any(isclose(sum(numbers), whole, rel_tol=1e-6) for whole in (1, 100))
    if len(numbers) not in (2, 3) or not are_positive or not add_up:
        raise InputError(
            f"fractions {given!r}: give two or three that add up to 100 or to 1, such as 70/15/15"
        )
    shares = [Fraction(number).limit_denominator(10**9) for number in numbers]
    return [share / sum(shares) for share in shares]


def quantiles(times: Times, shares: Sequence[Fraction]) -> list[int]:
    """Where each later part starts, interpolated between neighbouring times as pandas does."""
    remaining = times.copy()
    n_dropped = 0
    starts = []
    for share in accumulate(shares[:-1]):
        # Without sorting, drop the times that come before this quantile's place.
        place = share * (len(times) - 1)
        remaining.partition(int(place) - n_dropped)
        remaining = remaining[int(place) - n_dropped :]
        n_dropped = int(place)

        low = int(remaining[0])
        high = int(remaining[1:].min()) if len(remaining) > 1 else low
        starts.append(low + ceil((high - low) * (place % 1)))
    return starts


def round_cutoffs(
    times: Times, exact: list[int], shares: Sequence[Fraction], unit: str | None
) -> tuple[str, list[int]]:
    """The unit and the cutoffs. By default, the coarsest that keeps each part near its share."""
    if unit is not None and unit not in UNITS:
        raise InputError(unknown("unit", unit, UNITS))
    for name in [unit] if unit else UNITS:
        cuts = [_nearest(time, UNITS[name]) for time in exact]
        sizes = part_sizes(times, cuts)
        errors = np.abs(sizes / len(times) - np.array(shares, float))
        if sizes.all() and errors.max() <= _SLACK:
            break
    if sizes.all():
        return name, cuts

    if part_sizes(times, exact).all():
        dates = " and ".join(map(format_date, cuts))
        raise InputError(
            f"rounding to the {name} gives {dates}, which leaves a part empty; use a finer --round"
        )
    tied = max(exact, key=lambda time: np.count_nonzero(times == time))
    raise InputError(
        f"too few distinct times for {len(shares)} parts: {np.count_nonzero(times == tied):,} "
        f"of the {len(times):,} rows are at {format_time(tied)}, and rows at one time stay "
        "together"
    )


def cutoffs_at(cuts: Sequence[int], min_train: int) -> Cutoffs:
    """Cutoffs from one or two times in nanoseconds."""
    return given_cutoffs([pd.Timestamp(cut) for cut in cuts], min_train)


def part_sizes(times: Times, cuts: Sequence[int]) -> Times:
    """The number of rows in each part."""
    return np.diff([0, *(np.count_nonzero(times < cut) for cut in cuts), len(times)])


def _nearest(time: int, frequency: str) -> int:
    if not frequency:
        return time
    period = pd.Timestamp(time).to_period(frequency)
    before = _start_of(period)
    after = _start_of(period + 1)
    return before if time - before <= after - time else after


def _start_of(period: pd.Period) -> int:
    return int(period.start_time.as_unit("s").timestamp()) * 10**9


def _toml_time(time: int) -> str:
    moment = pd.Timestamp(time)
    if moment == moment.normalize():
        return format_date(time)
    text = f"{moment.isoformat()}Z"
    return f'"{text}"' if moment.nanosecond else text  # TOML's own times lose nanoseconds


def _read_toml(file: Path) -> Cutoffs:
    try:
        content = tomllib.loads(file.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {file}: {cause}") from None
    table = content.get("temporal")
    is_temporal = content.get("method", "temporal") == "temporal"
    if not is_temporal or not isinstance(table, dict) or "test" not in table:
        raise InputError(
            f'{file} needs method = "temporal" and a [temporal] table with a test date'
        )
    keys = {"tune", "test", "min_train"}
    extra = table.keys() - keys
    if extra:
        raise InputError(f"{file}: {unknown('key', min(extra), keys)}")
    return Cutoffs(tune=table.get("tune"), test=table["test"], min_train=table.get("min_train", 1))
