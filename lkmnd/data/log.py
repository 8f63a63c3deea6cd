"""The columnar log. It is sorted by time once, so that every window is a slice."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lkmnd.data.entities import Entities, decoded
from lkmnd.data.sampling import UserSample
from lkmnd.data.tags import Tags
from lkmnd.errors import InputError

SECOND = 10**9
"""Every time in lkmnd is a count of nanoseconds since 1970-01-01 UTC."""
DAY = 86_400 * SECOND

type Rows = slice | NDArray[np.integer]
type _Key = NDArray[Any] | pa.Array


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
            kind = "interactions"
            scale = "no ratings"
        else:
            kind = "ratings"
            scale = f"scale {self.ratings.min():g} to {self.ratings.max():g}"
        counts = f"{len(self):,} {kind}, {len(self.users):,} users, {len(self.items):,} items"
        span = f"{format_date(self.times.min())} to {format_date(self.times.max())}"
        return "; ".join([f"{self.name}: {counts}, {span}, {scale}", *self.notes])

    def to_arrow(self, rows: Rows = slice(None)) -> pa.Table:
        """The rows under LensKit's column names, with naive UTC times as LensKit has them."""
        columns = {
            "user_id": self.users.ids.take(self.user_codes[rows]),
            "item_id": self.items.ids.take(self.item_codes[rows]),
        }
        if self.ratings is not None:
            columns["rating"] = self.ratings[rows]
        columns["timestamp"] = self.times[rows].view("datetime64[ns]")
        others = take_columns(self.columns, rows)
        return pa.table(columns | {name: decoded(values) for name, values in others.items()})

    def to_frame(self, rows: Rows = slice(None)) -> pd.DataFrame:
        """
        The rows as a DataFrame.

        Args:
            rows: Their positions; by default all.

        Returns:
            ``user_id``, ``item_id``, ``rating`` if there is one, ``timestamp`` in naive UTC, and
            the log's other columns.

        Example:
            >>> lkmnd.read_log("ratings.csv").to_frame().groupby("user_id").size()
        """
        return self.to_arrow(rows).to_pandas()

    def take(self, rows: Rows) -> Self:
        """Some of the rows, under the same numbering."""
        names = [name for name, value in vars(self).items() if isinstance(value, np.ndarray)]
        arrays = [getattr(self, name) for name in names]
        if isinstance(rows, slice) or np.asarray(rows).dtype == np.bool_:
            columns = [array[rows] for array in arrays]
        else:
            with ThreadPoolExecutor(pa.cpu_count()) as pool:
                columns = list(pool.map(lambda array: array.take(rows), arrays))
        return replace(
            self,
            columns=take_columns(self.columns, rows),
            marks={condition: marked[rows] for condition, marked in self.marks.items()},
            **dict(zip(names, columns, strict=True)),
        )

    def only(self, rows: Rows, note: str) -> Self:
        """Some of the rows, without the users and items that have none of them."""
        events = self.take(rows)
        users, user_codes = events.users.renumber(events.user_codes)
        items, item_codes = events.items.renumber(events.item_codes)
        return replace(
            events,
            users=users,
            items=items,
            user_codes=user_codes,
            item_codes=item_codes,
            notes=(*self.notes, note),
        )

    def sample_users(self, share: float, seed: int) -> Self:
        """All the rows of a random share of the users: those whom a scan would choose."""
        if share == 1:
            return self
        sample = UserSample(share, seed)
        chosen = sample.has(self.users.ids)
        if not chosen.any():
            raise InputError(f"no row of {self.name} is in --user-sample {share:g}")
        return self.only(np.flatnonzero(chosen[self.user_codes]), sample.description)

    def sorted(self) -> "Log":
        """The log of these events. Ties in time are ordered by content, never by position."""
        ties: list[_Key] = [self.user_codes, self.item_codes]
        if self.ratings is not None:
            ties.append(self.ratings.view(np.uint32))
        ties += [self.columns[name] for name in sorted(self.columns)]
        ties += [self.marks[condition] for condition in sorted(self.marks)]
        return Log(**vars(self.take(sort_order(self.times, ties))))


@dataclass(frozen=True, eq=False, kw_only=True)
class Log(Events):
    """
    Events in time order, as :func:`~lkmnd.read_log` returns them.

    Example:
        >>> log = lkmnd.read_log("ratings.csv")
        >>> print(len(log), log.describe(), log.to_frame().head())
    """

    def sorted(self) -> "Log":
        return self

    def position(self, time: int) -> int:
        """The number of rows before a time."""
        return int(np.searchsorted(self.times, time))

    def window(self, start: int, end: int) -> slice:
        """The rows in ``[start, end)``."""
        return slice(self.position(start), self.position(end))

    def fingerprint(self) -> str:
        """A hash of the interactions, whatever their file format, row order or time unit."""
        digest = hashlib.sha256()
        for entities in (self.users, self.items):
            digest.update("\0".join(entities.ids.cast("string").to_pylist()).encode() + b"\1")
        for column in (self.user_codes, self.item_codes, self.times, self.ratings):
            if column is not None:
                digest.update(np.ascontiguousarray(column).data)
        return digest.hexdigest()

    def column_fingerprint(self) -> str:
        """A hash of the other columns, which :meth:`fingerprint` leaves out."""
        digest = hashlib.sha256()
        for name in sorted(self.columns):
            values = self.columns[name]
            ranks = _ranks(values)
            examples = np.zeros(ranks.max() + 1, np.intp)
            examples[ranks] = np.arange(len(ranks))
            digest.update(repr((name, values.take(examples).to_pylist())).encode())
            digest.update(ranks.data)
        return digest.hexdigest()


def _ranks(values: pa.Array) -> NDArray[np.int64]:
    """For each value, how many distinct values are smaller."""
    values = decoded(values)
    if pa.types.is_nested(values.type):
        values = pa.array(map(repr, values.to_pylist()))
    if pa.types.is_null(values.type):
        return np.zeros(len(values), np.int64)
    encoded = values.dictionary_encode(null_encoding="encode")
    ranks = pc.rank(encoded.dictionary, tiebreaker="dense").to_numpy().astype(np.int64) - 1
    return ranks[encoded.indices.to_numpy()]


def sort_order(times: NDArray[np.int64], ties: list[_Key]) -> NDArray[np.intp]:
    """Like ``np.lexsort``, but each further 32-bit key sorts only the rows that are still tied."""
    # Sorting numbers is several times faster than sorting an index, so each carries its position.
    # The low bits of a time that make room for it become the first of the further keys.
    keys = (times - times.min()).view(np.uint64)
    position_bits = len(times).bit_length()
    lost_bits = max(int(keys.max()).bit_length() + position_bits - 64, 0)
    if lost_bits:
        ties = [(keys & np.uint64(2**lost_bits - 1)).astype(np.uint32), *ties]
    slots = np.arange(len(times))
    keys >>= lost_bits
    keys <<= position_bits
    keys |= slots.view(np.uint64)
    keys.sort()
    order = (keys & np.uint64(2**position_bits - 1)).view(np.int64)
    keys >>= position_bits

    # Each run of equal keys gets a number, and is sorted by that number and the next column.
    for column in ties:
        repeats = np.concatenate([[False], keys[1:] == keys[:-1], [False]])
        if not repeats.any():
            break
        tied = repeats[:-1] | repeats[1:]
        slots = slots[tied]
        rows = order[slots]
        values = column[rows] if isinstance(column, np.ndarray) else _ranks(column.take(rows))
        keys = (np.cumsum(~repeats[:-1][tied]) << 32) | values
        within = np.argsort(keys)
        order[slots] = rows[within]
        keys = keys[within]
    return order
