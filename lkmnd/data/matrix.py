"""The sparse user-by-item matrix that models train on and are tested on."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lkmnd.data.entities import Entities
from lkmnd.data.log import Log, Rows
from lkmnd.data.ordering import group_pairs, pairs_ascend, reordered
from lkmnd.errors import InputError
from lkmnd.kernels import Codes, Floats, Longs, frozen
from lkmnd.kernels.grouping import count_keys

if TYPE_CHECKING:
    from lkmnd.data.queries import Queries

_DTYPES = {
    "user_codes": np.int32,
    "item_codes": np.int32,
    "ratings": np.float32,
    "times": np.int64,
    "counts": np.int32,
    "weights": np.float32,
}


class Lists(NamedTuple):
    """List ``n`` is ``items[starts[n] : starts[n + 1]]``."""

    starts: Longs
    items: Codes

    @classmethod
    def of(cls, starts: Any, items: Any) -> "Lists":
        """The one form that kernels are compiled for."""
        return cls(frozen(starts, np.int64), frozen(items, np.int32))


@dataclass(frozen=True, eq=False, kw_only=True)
class Pairs:
    """(user, item) pairs to be scored. All arrays are read-only."""

    users: Entities
    items: Entities
    user_codes: Codes
    item_codes: Codes
    times: Longs | None
    queries: "Queries | None" = None
    """If given, ``users`` has an entry for each of these, so a user may be listed repeatedly."""

    def __post_init__(self) -> None:
        for name, dtype in _DTYPES.items():
            column = getattr(self, name, None)
            if column is not None:
                object.__setattr__(self, name, frozen(column, dtype))

    def __len__(self) -> int:
        return len(self.user_codes)


@dataclass(frozen=True, eq=False, kw_only=True)
class Matrix(Pairs):
    """
    One row for each (user, item) pair, ordered by user and then by item.

    Only users and items that have a row are numbered, so a matrix cut from a window tells nothing
    about the rest of the log.
    """

    ratings: Floats | None
    counts: Codes | None = None
    """How many events each pair stands for, if any stands for several."""
    weights: Floats | None = None
    """The sum of their weights, if the events have any."""
    latest: Codes | None = None
    """The position of each pair's latest event, if the events have other columns."""
    unrated: dict[str, Entities] = field(default_factory=dict)
    """By ``"user"`` and ``"item"``: those that a data set describes but has no row for."""

    @classmethod
    def from_log(cls, log: Log, rows: Rows) -> Self:
        """The matrix of some rows, given in ascending order. Of repeats, the latest counts."""
        return cls.from_columns(
            log.users,
            log.items,
            log.user_codes[rows],
            log.item_codes[rows],
            None if log.ratings is None else log.ratings[rows],
            log.times[rows],
        )

    @classmethod
    def from_columns(
        cls,
        users: Entities,
        items: Entities,
        user_codes: Codes,
        item_codes: Codes,
        ratings: Floats | None,
        times: Longs | None,
        weights: Floats | None = None,
        *,
        with_latest: bool = False,
    ) -> Self:
        """The matrix of events in any order. Of repeated pairs, the last gives rating and time."""
        users, user_codes = users.renumber(user_codes, count_keys(user_codes, len(users)) > 0)
        items, item_codes = items.renumber(item_codes, count_keys(item_codes, len(items)) > 0)
        if pairs_ascend(user_codes, item_codes):
            return cls(
                users=users,
                items=items,
                user_codes=user_codes,
                item_codes=item_codes,
                ratings=ratings,
                times=times,
                weights=weights,
                latest=np.arange(len(user_codes), dtype=np.int32) if with_latest else None,
            )

        rows, user_codes, item_codes, is_last = group_pairs(
            user_codes, item_codes, len(users), len(items)
        )
        weights = None if weights is None else reordered(weights, rows)
        counts = None
        if not is_last.all():
            lasts = np.flatnonzero(is_last)
            counts = np.diff(lasts, prepend=-1)
            if weights is not None:
                weights = np.add.reduceat(weights, lasts + 1 - counts, dtype=np.float64)
            rows = rows[lasts]
            user_codes = user_codes[lasts]
            item_codes = item_codes[lasts]
        return cls(
            users=users,
            items=items,
            user_codes=user_codes,
            item_codes=item_codes,
            ratings=None if ratings is None else reordered(ratings, rows),
            times=None if times is None else reordered(times, rows),
            counts=counts,
            weights=weights,
            latest=rows if with_latest else None,
        )

    def take(self, marked: NDArray[np.bool_]) -> Self:
        """The matrix of the marked rows alone, without sorting them again."""
        rows = np.flatnonzero(marked)

        def taken(column: NDArray[Any] | None) -> Any:
            return None if column is None else reordered(column, rows)

        matrix = self.from_columns(
            self.users,
            self.items,
            user_codes=taken(self.user_codes),
            item_codes=taken(self.item_codes),
            ratings=taken(self.ratings),
            times=taken(self.times),
            weights=taken(self.weights),
        )
        return replace(matrix, counts=taken(self.counts), latest=taken(self.latest))

    def blinded(self) -> Pairs:
        """What a model may know of test rows: users, times, and items with their attributes."""
        return Pairs(
            users=Entities(self.users.ids),
            items=self.items,
            user_codes=self.user_codes,
            item_codes=self.item_codes,
            times=self.times,
        )

    def require_ratings(self) -> Floats:
        """The ratings, for code that cannot do without them."""
        if self.ratings is None:
            raise InputError("this model predicts ratings, but the data has no rating column")
        return self.ratings

    @cached_property
    def user_starts(self) -> Longs:
        """User ``u`` has the rows from ``user_starts[u]`` up to ``user_starts[u + 1]``."""
        numbers = np.arange(len(self.users) + 1, dtype=np.int32)
        return frozen(np.searchsorted(self.user_codes, numbers), np.int64)

    @cached_property
    def user_counts(self) -> Longs:
        """The number of rows of each user."""
        return np.diff(self.user_starts)

    @cached_property
    def user_means(self) -> Floats:
        """The mean rating of each user."""
        sums = np.add.reduceat(self.require_ratings(), self.user_starts[:-1], dtype=np.float64)
        return (sums / self.user_counts).astype(np.float32)

    @cached_property
    def item_counts(self) -> Longs:
        """The number of rows of each item."""
        return count_keys(self.item_codes, len(self.items))

    def test_lists(self) -> pa.Table:
        """Each user's items, with the ratings and times that the matrix has."""
        fields: dict[str, Any] = {"item_id": self.items.ids.take(self.item_codes)}
        if self.ratings is not None:
            fields["rating"] = self.ratings
        if self.times is not None:
            fields["timestamp"] = self.times.view("datetime64[ns]")
        return list_table({"user_id": self.users.ids}, self.user_starts, fields)


def list_table(keys: dict[str, Any], starts: Longs, fields: dict[str, Any]) -> pa.Table:
    """A list of rows for each key, laid out as ``ItemListCollection`` saves and loads it."""
    rows = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    lists = pa.ListArray.from_arrays(starts.astype(np.int32), rows)
    return pa.table(keys | {"items": lists})
