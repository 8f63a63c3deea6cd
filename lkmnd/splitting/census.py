"""Choosing a global split, and counting what falls into each part."""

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
    cutoffs_at,
    given_cutoffs,
    parse_fractions,
    part_sizes,
    quantiles,
    round_cutoffs,
)

_SIZES = np.arange(101)
_CHUNK = 1 << 18


@dataclass(frozen=True, kw_only=True)
class Census(Cutoffs):
    """Cutoffs, and what they make of a log."""

    unit: str = field(compare=False)
    """What the quantiles were rounded to."""
    parts: pd.DataFrame = field(compare=False, repr=False)
    """For each part: its ``quantile``, ``start``, ``target`` and ``share``, and its counts."""
    tested: pd.DataFrame = field(compare=False, repr=False)
    """For the tuning and the test part: who has ``min_train`` training ratings, and who is cold."""
    training_sizes: pd.DataFrame = field(compare=False, repr=False)
    """The users and ratings of those parts for each ``min_train`` up to 100, and the share lost."""


def find_cutoffs(
    data: Data,
    fractions: str | Sequence[float] = (0.7, 0.15, 0.15),
    *,
    round: str | None = None,
    min_train: int = 1,
    dates: Any = None,
    **options: Any,
) -> Census:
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
    """
    shares, chosen = (
        parse_fractions(fractions),
        None if dates is None else given_cutoffs(dates, min_train),
    )
    events, unit, aims = read_events(data, ReadOptions.check(options)), "none", {}
    if chosen is None:
        raw = quantiles(events.times, shares)
        unit, cuts = round_cutoffs(events.times, raw, shares, round)
        chosen = cutoffs_at(cuts, min_train)
        aims = {
            "quantile": pd.to_datetime([None, *raw], unit="ns"),
            "target": np.array(shares, float),
        }

    names, starts = ["train", *chosen.times], [int(events.times.min()), *chosen.times.values()]
    if not (sizes := part_sizes(events.times, starts[1:])).all():
        raise InputError(
            f"cutting at {' and '.join(map(format_time, starts[1:]))} leaves the "
            f"{names[sizes.argmin()]} part empty; the data runs from {format_date(starts[0])} to "
            f"{format_date(events.times.max())}"
        )
    users, items = _counts(events, starts[1:])
    parts = {
        "part": names,
        "start": pd.to_datetime(starts, unit="ns"),
        **aims,
        "share": sizes / len(events),
    }
    parts |= {
        "n_ratings": sizes,
        "n_users": (users > 0).sum(axis=1),
        "n_items": (items > 0).sum(axis=1),
    }
    later = range(1, len(names))
    return Census(
        chosen.tune,
        chosen.test,
        chosen.min_train,
        unit=unit,
        parts=pd.DataFrame(parts),
        tested=pd.concat(
            [
                _eligible(names[n], users, n, np.array([chosen.min_train])).assign(
                    **_cold(users, items, n)
                )
                for n in later
            ],
            ignore_index=True,
        ),
        training_sizes=pd.concat(
            [_eligible(names[n], users, n, _SIZES) for n in later], ignore_index=True
        ),
    )


def _counts(events: Events, cuts: list[int]) -> list[NDArray[np.int64]]:
    """The rows of each user, and of each item, in each part."""
    sides = (events.user_codes, len(events.users)), (events.item_codes, len(events.items))
    counts = [np.zeros((len(cuts) + 1, size), np.int64) for _, size in sides]
    step = max(_CHUNK, 4 * counts[0].size)
    for first in range(0, len(events), step):
        rows = slice(first, first + step)
        parts = np.sum([events.times[rows] >= cut for cut in cuts], axis=0, dtype=np.int8)
        for table, (codes, size) in zip(counts, sides, strict=True):
            table += np.bincount(
                parts * np.int64(size) + codes[rows], minlength=table.size
            ).reshape(table.shape)
    return counts


def _eligible(name: str, users: NDArray[np.int64], part: int, least: NDArray[Any]) -> pd.DataFrame:
    present = users[part] > 0
    trained = users[:part].sum(axis=0)[present]
    order = np.argsort(trained)
    lost = np.searchsorted(trained[order], least)
    lost_rows = np.append(0, np.cumsum(users[part][present][order]))
    table = {"part": name, "min_train": least, "n_users": len(trained) - lost}
    return pd.DataFrame(
        table | {"n_ratings": lost_rows[-1] - lost_rows[lost], "users_lost": lost / len(trained)}
    )


def _cold(users: NDArray[np.int64], items: NDArray[np.int64], part: int) -> dict[str, float]:
    """The shares of a part's users and items, and of its ratings, that training never saw."""
    shares: dict[str, Any] = {}
    for kind, counts in (("user", users), ("item", items)):
        cold = counts[part][counts[:part].sum(axis=0) == 0]
        shares[f"cold_{kind}s"] = np.count_nonzero(cold) / np.count_nonzero(counts[part])
        shares[f"cold_{kind}_ratings"] = cold.sum() / counts[part].sum()
    return shares
