"""The cutoffs of a global temporal split: found from quantiles, or given as dates."""

import json
import os
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from fractions import Fraction
from itertools import accumulate
from math import ceil, isfinite
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lkmnd.data.log import format_date, format_time
from lkmnd.errors import InputError, unknown
from lkmnd.splitting.folds import Fold, Times, end_of

UNITS = {"year": "Y", "quarter": "Q", "month": "M", "week": "W", "day": "D", "none": ""}
"""What cutoffs are rounded to, coarsest first, as pandas periods. A week starts on Monday."""
_SLACK = 0.01
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Cutoffs:
    """Where the tuning and the test part start, as naive UTC times. Two parts have no ``tune``."""

    tune: pd.Timestamp | None
    test: pd.Timestamp
    min_train: int = 1
    """Only users with this many training ratings are tested."""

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
        step, found, end = max(len(times) // segments, 1), [], end_of(times)
        for part, start in reversed(self.times.items()):
            firsts = np.arange(times.searchsorted(start) - step, 0, -step)
            found.append(
                Fold(
                    start,
                    max(end, start),
                    np.unique(times[firsts])[::-1].tolist(),
                    part,
                    self.min_train,
                )
            )
            end = start
        return found

    def to_toml(self, source: str) -> str:
        """The LensKit Codex's ``temporal.toml``."""
        lines = [
            f"source = {json.dumps(source, ensure_ascii=False)}",
            'method = "temporal"',
            "",
            "[temporal]",
        ]
        lines += [f"{part} = {_toml_time(time)}" for part, time in self.times.items()]
        return "\n".join([*lines, f"min_train = {self.min_train}", ""])


def parse_moment(given: Any) -> pd.Timestamp:
    """A date, or a time in ISO 8601, as a naive UTC time."""
    if isinstance(given, date | np.datetime64) or _ISO_DATE.match(str(given).strip()):
        try:
            if not pd.isna(moment := pd.Timestamp(given).as_unit("ns")):
                return pd.Timestamp(moment.value)
        except ValueError:
            pass
    raise InputError(f"{given!r} is not a date from 1678 to 2261; write it as 2015-01-31")


def names_cutoffs(split: Any) -> bool:
    """Whether a study's ``split`` is something that :func:`given_cutoffs` takes."""
    if isinstance(split, str):
        return split.endswith(".toml") or bool(_ISO_DATE.match(split))
    return isinstance(split, Cutoffs | os.PathLike | date | list | tuple)


def given_cutoffs(given: Any, min_train: int = 1) -> Cutoffs:
    """Cutoffs from a ``temporal.toml``, or from one or two dates."""
    if isinstance(given, Cutoffs):
        return given
    if isinstance(given, os.PathLike) or str(given).endswith(".toml"):
        return _read_toml(Path(given))
    dates = given.split(",") if isinstance(given, str) else given
    dates = list(dates) if isinstance(dates, list | tuple) else [dates]
    if len(dates) not in (1, 2):
        raise InputError(f"give one cutoff (test) or two (tune, test), not {len(dates)}")
    return Cutoffs(dates[0] if len(dates) == 2 else None, dates[-1], min_train)


def parse_fractions(given: str | Sequence[float]) -> list[Fraction]:
    """Two or three shares that add up to 1, from such as ``70/15/15`` or ``(0.8, 0.2)``."""
    try:
        numbers = [
            float(str(n).strip(" %"))
            for n in (re.split("[/,]", given) if isinstance(given, str) else given)
        ]
    except (TypeError, ValueError):
        numbers = []
    whole = min(abs(sum(numbers) / total - 1) for total in (1, 100))
    if (
        len(numbers) not in (2, 3)
        or not all(isfinite(n) and n > 0 for n in numbers)
        or whole > 1e-6
    ):
        raise InputError(
            f"fractions {given!r}: give two or three that add up to 100 or to 1, such as 70/15/15"
        )
    shares = [Fraction(n).limit_denominator(10**9) for n in numbers]
    return [share / sum(shares) for share in shares]


def quantiles(times: Times, shares: Sequence[Fraction]) -> list[int]:
    """Where each later part starts, interpolated between neighbouring times as pandas does."""
    places = [share * (len(times) - 1) for share in accumulate(shares[:-1])]
    rest, skipped, found = times.copy(), 0, []
    for place in places:
        rest.partition(int(place) - skipped)
        rest, skipped = rest[int(place) - skipped :], int(place)
        low, high = int(rest[0]), int(rest[len(rest) > 1 :].min())
        found.append(low + ceil((high - low) * (place % 1)))
    return found


def round_cutoffs(
    times: Times, raw: list[int], shares: Sequence[Fraction], unit: str | None
) -> tuple[str, list[int]]:
    """The unit and the cutoffs. By default, the coarsest that keeps each part near its share."""
    if unit is not None and unit not in UNITS:
        raise InputError(unknown("unit", unit, UNITS))
    for name in [unit] if unit else UNITS:
        cuts = [_nearest(time, UNITS[name]) for time in raw]
        sizes = part_sizes(times, cuts)
        if (
            sizes.all()
            and np.abs(sizes / len(times) - np.array(shares, float)).max() <= _SLACK + 1e-12
        ):
            break
    if not sizes.all():
        if part_sizes(times, raw).all():
            dates = " and ".join(map(format_date, cuts))
            raise InputError(
                f"rounding to the {name} gives {dates}, which leaves a part empty; use a finer "
                "--round"
            )
        tied = max(raw, key=lambda time: np.count_nonzero(times == time))
        raise InputError(
            f"too few distinct times for {len(shares)} parts: {np.count_nonzero(times == tied):,} "
            f"of the {len(times):,} rows are at {format_time(tied)}, and rows at one time stay "
            "together"
        )
    return name, cuts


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
    before, after = (
        int(p.start_time.as_unit("s").timestamp()) * 10**9 for p in (period, period + 1)
    )
    return before if time - before <= after - time else after


def _toml_time(time: int) -> str:
    moment = pd.Timestamp(time)
    if moment == moment.normalize():
        return format_date(time)
    return f'"{moment.isoformat()}Z"' if time % 1000 else f"{moment.isoformat()}Z"


def _read_toml(file: Path) -> Cutoffs:
    try:
        content = tomllib.loads(file.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read {file}: {getattr(error, 'strerror', None) or error}"
        ) from None
    table = content.get("temporal")
    if (
        content.get("method", "temporal") != "temporal"
        or not isinstance(table, dict)
        or "test" not in table
    ):
        raise InputError(
            f'{file} needs method = "temporal" and a [temporal] table with a test date'
        )
    if extra := table.keys() - (keys := {"tune", "test", "min_train"}):
        raise InputError(f"{file}: {unknown('key', min(extra), keys)}")
    return Cutoffs(table.get("tune"), table["test"], table.get("min_train", 1))
