"""Choosing a global split, and counting what falls into each part."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lkmnd.data.log import Events, format_date, format_time
from lkmnd.data.reading import Data, read_events
from lkmnd.data.reading.options import ReadOptions
from lkmnd.errors import InputError
from lkmnd.splitting.cutoffs import (
    Cutoffs,
    GivenCutoffs,
    cutoffs_at,
    given_cutoffs,
    parse_fractions,
    part_sizes,
    quantiles,
    round_cutoffs,
)

type Counts = NDArray[np.int64]
"""The rows of each user or item (a column) in each part (a row)."""

_TRAINING_SIZES = np.arange(101)
_CHUNK_ROWS = 1 << 18


@dataclass(frozen=True, kw_only=True)
class SplitSummary(Cutoffs):
    """
    Cutoffs, and what they make of a log. :func:`~lkmnd.find_cutoffs` returns one.

    Example:
        >>> summary = lkmnd.find_cutoffs("ratings.csv")
        >>> summary.parts[["part", "start", "share"]]
    """

    unit: str = field(compare=False)
    """What the quantiles were rounded to."""
    parts: pd.DataFrame = field(compare=False, repr=False)
    """For each part: its ``quantile``, ``start``, ``target`` and ``share``, and its counts."""
    tested: pd.DataFrame = field(compare=False, repr=False)
    """For the tuning and the test part: who has ``min_train`` training ratings, and who is cold."""
    training_sizes: pd.DataFrame = field(compare=False, repr=False)
    """The users and ratings of those parts for each ``min_train`` up to 100, and the share lost."""

    def to_json_data(self) -> dict[str, Any]:
        """The cutoffs and the counts."""
        return {
            "cutoffs": {part: format_time(time) for part, time in self.times.items()},
            "round": self.unit,
            "min_train": self.min_train,
            "parts": json.loads(self.parts.to_json(orient="records", date_format="iso")),
            "tested": self.tested.to_dict("records"),
        }


def find_cutoffs(
    data: Data,
    fractions: str | Sequence[float] = (0.7, 0.15, 0.15),
    *,
    round: str | None = None,
    min_train: int = 1,
    dates: GivenCutoffs | None = None,
    **options: Any,
) -> SplitSummary:
    """
    The dates that split a log into training, tuning and test parts.

    Args:
        data: Anything that :func:`~lkmnd.read_log` takes.
        fractions: The parts' shares of the rows. With two, there is no tuning part.
        round: ``none``, ``day``, ``week``, ``month``, ``quarter`` or ``year``. By default the
            coarsest that keeps each part within one percentage point of its share.
        min_train: How many training ratings a user needs to be tested.
        dates: One or two dates, or a ``temporal.toml``, to use instead of the quantiles.
        options: The options of :func:`~lkmnd.read_log`.

    Returns:
        The cutoffs ``tune`` and ``test``, with tables of what each part holds.

    Example:
        >>> summary = lkmnd.find_cutoffs("ratings.csv", "70/15/15", round="month")
        >>> tune, test = lkmnd.split_global("ratings.csv", summary)
    """
    shares = parse_fractions(fractions)
    cutoffs = None if dates is None else given_cutoffs(dates, min_train)
    events = read_events(data, ReadOptions.check(options))
    if cutoffs is not None:
        return _summarize(events, cutoffs, unit="none", aims={})

    exact = quantiles(events.times, shares)
    unit, rounded = round_cutoffs(events.times, exact, shares, round)
    aims = {
        "quantile": pd.to_datetime([None, *exact], unit="ns"),
        "target": np.array(shares, float),
    }
    return _summarize(events, cutoffs_at(rounded, min_train), unit=unit, aims=aims)


def _summarize(events: Events, cutoffs: Cutoffs, unit: str, aims: dict[str, Any]) -> SplitSummary:
    """Count what is in each part. ``aims`` are the columns that say what was asked for."""
    names = ["train", *cutoffs.times]
    cuts = list(cutoffs.times.values())
    first_time = int(events.times.min())
    sizes = part_sizes(events.times, cuts)
    if not sizes.all():
        raise InputError(
            f"cutting at {' and '.join(map(format_time, cuts))} leaves the "
            f"{names[sizes.argmin()]} part empty; the data runs from {format_date(first_time)} to "
            f"{format_date(events.times.max())}"
        )

    users, items = _count_by_part(events, cuts)
    parts = {
        "part": names,
        "start": pd.to_datetime([first_time, *cuts], unit="ns"),
        **aims,
        "share": sizes / len(events),
        "n_ratings": sizes,
        "n_users": np.count_nonzero(users, axis=1),
        "n_items": np.count_nonzero(items, axis=1),
    }
    tested = []
    training_sizes = []
    for part, name in enumerate(cutoffs.times, start=1):
        testable = _testable(name, users, part, min_train=np.array([cutoffs.min_train]))
        tested.append(testable.assign(**_cold_shares(users, items, part)))
        training_sizes.append(_testable(name, users, part, min_train=_TRAINING_SIZES))
    return SplitSummary(
        tune=cutoffs.tune,
        test=cutoffs.test,
        min_train=cutoffs.min_train,
        unit=unit,
        parts=pd.DataFrame(parts),
        tested=pd.concat(tested, ignore_index=True),
        training_sizes=pd.concat(training_sizes, ignore_index=True),
    )


def _count_by_part(events: Events, cuts: list[int]) -> tuple[Counts, Counts]:
    """The counts of the users and of the items, taken in chunks to need little memory."""
    users = np.zeros((len(cuts) + 1, len(events.users)), np.int64)
    items = np.zeros((len(cuts) + 1, len(events.items)), np.int64)
    step = max(_CHUNK_ROWS, 4 * users.size)
    for first in range(0, len(events), step):
        rows = slice(first, first + step)
        parts = np.sum([events.times[rows] >= cut for cut in cuts], axis=0, dtype=np.int8)
        for counts, codes in ((users, events.user_codes), (items, events.item_codes)):
            places = parts * np.int64(counts.shape[1]) + codes[rows]
            counts += np.bincount(places, minlength=counts.size).reshape(counts.shape)
    return users, items


def _testable(name: str, users: Counts, part: int, min_train: NDArray[Any]) -> pd.DataFrame:
    """A part's users who have enough earlier rows, and their ratings, for each ``min_train``."""
    is_present = users[part] > 0
    training_rows = users[:part].sum(axis=0)[is_present]
    test_rows = users[part][is_present]
    order = np.argsort(training_rows)
    n_lost = np.searchsorted(training_rows[order], min_train)
    rows_of_first = np.append(0, np.cumsum(test_rows[order]))
    table = {
        "part": name,
        "min_train": min_train,
        "n_users": len(order) - n_lost,
        "n_ratings": rows_of_first[-1] - rows_of_first[n_lost],
        "users_lost": n_lost / len(order),
    }
    return pd.DataFrame(table)


def _cold_shares(users: Counts, items: Counts, part: int) -> dict[str, float]:
    """The shares of a part's users and items, and of its ratings, that training never saw."""
    shares: dict[str, Any] = {}
    for kind, counts in (("user", users), ("item", items)):
        cold = counts[part][counts[:part].sum(axis=0) == 0]
        shares[f"cold_{kind}s"] = np.count_nonzero(cold) / np.count_nonzero(counts[part])
        shares[f"cold_{kind}_ratings"] = cold.sum() / counts[part].sum()
    return shares
