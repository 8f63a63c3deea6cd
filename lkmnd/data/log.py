"""The columnar log. It is sorted by time once, so that every window is a slice."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from lkmnd.data.entities import Entities
from lkmnd.data.tags import Tags

SECOND = 10**9
"""Every time in lkmnd is a count of nanoseconds since 1970-01-01 UTC."""
DAY = 86_400 * SECOND

type Rows = slice | NDArray[np.integer]


def format_date(time: int | np.integer) -> str:
    """The UTC date of a time."""
    return str(np.datetime64(int(time) // DAY, "D"))


def format_time(time: int | np.integer) -> str:
    """A UTC time in ISO 8601, with no more digits than it needs."""
    return str(np.datetime_as_string(np.datetime64(int(time), "ns"), unit="auto"))


def take_columns(columns: dict[str, pa.Array], rows: Rows) -> dict[str, pa.Array]:
    """Some rows of each column."""
    if isinstance(rows, slice):
        return {name: values[rows] for name, values in columns.items()}
    return {name: values.take(rows) for name, values in columns.items()}


@dataclass(frozen=True, eq=False, kw_only=True)
class Events:
    """Who did what and when, one row for each interaction, in any order."""

    users: Entities
    items: Entities
    user_codes: NDArray[np.int32]
    item_codes: NDArray[np.int32]
    times: NDArray[np.int64]
    ratings: NDArray[np.float32] | None
    source_rows: NDArray[np.int32]
    """Each row's position among the records of its source."""
    source_size: int
    """How many records the source has, valid or not."""
    columns: dict[str, pa.Array] = field(default_factory=dict)
    """The other columns that models get: ``event``, ``weight``, ``session`` and those carried."""
    marks: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    """For each condition that the reader was given, by its text, the rows that meet it."""
    tags: Tags | None = None
    name: str = "data"
    notes: tuple[str, ...] = ()
    """What the reader assumed or left out."""

    def __len__(self) -> int:
        return len(self.times)

    def describe(self) -> str:
        """One line that says what was read."""
        if self.ratings is None:
            kind, scale = "interactions", "no ratings"
        else:
            kind, scale = "ratings", f"scale {self.ratings.min():g} to {self.ratings.max():g}"
        counts = f"{len(self):,} {kind}, {len(self.users):,} users, {len(self.items):,} items"
        span = f"{format_date(self.times.min())} to {format_date(self.times.max())}"
        return "; ".join([f"{self.name}: {counts}, {span}, {scale}", *self.notes])

    def to_frame(self, rows: Rows = slice(None)) -> pd.DataFrame:
        """The rows under LensKit's column names, with naive UTC times as LensKit has them."""
        columns = {
            "user_id": self.users.ids.take(self.user_codes[rows]).to_pandas(),
            "item_id": self.items.ids.take(self.item_codes[rows]).to_pandas(),
        }
        if self.ratings is not None:
            columns["rating"] = self.ratings[rows]
        return pd.DataFrame(columns | {"timestamp": self.times[rows].view("datetime64[ns]")})

    def take(self, rows: Rows) -> Self:
        """Some of the rows, under the same numbering."""
        names = [name for name, value in vars(self).items() if isinstance(value, np.ndarray)]
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            columns = pool.map(lambda name: getattr(self, name)[rows], names)
        return replace(
            self,
            columns=take_columns(self.columns, rows),
            marks={condition: marked[rows] for condition, marked in self.marks.items()},
            **dict(zip(names, columns, strict=True)),
        )

    def sorted(self) -> "Log":
        """The log of these events. Ties in time are ordered by content, never by position."""
        ties: list[NDArray[Any]] = [self.user_codes, self.item_codes]
        if self.ratings is not None:
            ties.append(self.ratings.view(np.uint32))
        return Log(**vars(self.take(_sort_order(self.times, ties))))


@dataclass(frozen=True, eq=False, kw_only=True)
class Log(Events):
    """Events in time order."""

    def sorted(self) -> "Log":
        return self

    def position(self, time: int) -> int:
        """The number of rows before a time."""
        return int(np.searchsorted(self.times, time))

    def window(self, start: int, end: int) -> slice:
        """The rows in ``[start, end)``."""
        return slice(self.position(start), self.position(end))

    def sample_users(self, share: float, seed: int) -> "Log":
        """All the rows of a random share of the users."""
        if share == 1:
            return self
        count = max(round(share * len(self.users)), 1)
        chosen = np.random.default_rng(seed).permutation(len(self.users)) < count
        log = self.take(np.flatnonzero(chosen[self.user_codes]))
        users, user_codes = log.users.renumber(log.user_codes, chosen)
        rated = np.bincount(log.item_codes, minlength=len(log.items)) > 0
        items, item_codes = log.items.renumber(log.item_codes, rated)
        notes = (*self.notes, f"a sample of {100 * share:g}% of the users")
        return replace(
            log, users=users, items=items, user_codes=user_codes, item_codes=item_codes, notes=notes
        )

    def fingerprint(self) -> str:
        """A hash of the interactions, whatever their file format, row order or time unit."""
        digest = hashlib.sha256()
        for entities in (self.users, self.items):
            digest.update("\0".join(entities.ids.cast("string").to_pylist()).encode() + b"\1")
        for column in (self.user_codes, self.item_codes, self.times, self.ratings):
            if column is not None:
                digest.update(np.ascontiguousarray(column).data)
        return digest.hexdigest()


def _sort_order(first: NDArray[np.int64], ties: list[NDArray[Any]]) -> NDArray[np.intp]:
    """Like ``np.lexsort``, but each further 32-bit key sorts only the rows that are still tied."""
    # Sorting numbers is several times faster than sorting an index, so each carries its position.
    # The low bits of a time that make room for it become the first of the further keys.
    keys, width = (first - first.min()).view(np.uint64), len(first).bit_length()
    if cut := max(int(keys.max()).bit_length() + width - 64, 0):
        ties = [(keys & np.uint64(2**cut - 1)).astype(np.uint32), *ties]
    slots = np.arange(len(first))
    keys >>= cut
    keys <<= width
    keys |= slots.view(np.uint64)
    keys.sort()
    order = (keys & np.uint64(2**width - 1)).view(np.int64)
    keys >>= width
    for column in ties:
        repeats = np.concatenate([[False], keys[1:] == keys[:-1], [False]])
        if not repeats.any():
            break
        tied = repeats[:-1] | repeats[1:]
        slots = slots[tied]
        rows = order[slots]
        keys = (np.cumsum(~repeats[:-1][tied]) << 32) | column[rows]
        within = np.argsort(keys)
        order[slots], keys = rows[within], keys[within]
    return order
