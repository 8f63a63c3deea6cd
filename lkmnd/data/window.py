"""A window: the events that a model is trained on, and the forms that derive from them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import getitem
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from lkmnd.data.entities import Entities, decoded
from lkmnd.data.log import Log, Rows, sort_order, take_columns
from lkmnd.data.matrix import Matrix
from lkmnd.data.ordering import pairs_ascend, reordered, rough_time_order
from lkmnd.kernels import Codes, Floats, Longs, frozen
from lkmnd.kernels.grouping import count_keys, group_rows

AVAILABLE_FROM = "available_from"
AVAILABLE_UNTIL = "available_until"
"""The item attributes that say when an item can be recommended."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Window:
    """
    Events, with their repeats. The events of one user and item are always in time order.

    ``users`` and ``items`` may number more than have an event here, so a model takes its numbering
    from :attr:`matrix` or :attr:`sequences`, which tell nothing about the rest of the log.
    """

    users: Entities
    items: Entities
    user_codes: Codes
    item_codes: Codes
    times: Longs | None
    ratings: Floats | None
    columns: dict[str, pa.Array] = field(default_factory=dict)
    """``event``, ``weight``, ``session`` and the carried columns, where the log has them."""
    meets_condition: NDArray[np.bool_] | None = None
    """Which events are positive, if a condition in SQL says so."""
    in_time_order: bool = True
    """Whether all events are, as those of a log."""
    describes_unrated: bool = False
    """Whether a model may know the attributes of the users and items that have no event."""

    @classmethod
    def of_log(cls, log: Log, rows: Rows = slice(None), condition: str | None = None) -> Self:
        """Some rows of a log, given in ascending order, and one of its marks."""
        return cls(
            users=log.users,
            items=log.items,
            user_codes=log.user_codes[rows],
            item_codes=log.item_codes[rows],
            times=log.times[rows],
            ratings=None if log.ratings is None else log.ratings[rows],
            columns=take_columns(log.columns, rows),
            meets_condition=None if condition is None else log.marks[condition][rows],
        )

    @classmethod
    def of_matrix(cls, matrix: Matrix) -> Self:
        """A window with one event for each pair of a matrix."""
        window = cls(
            users=matrix.users,
            items=matrix.items,
            user_codes=matrix.user_codes,
            item_codes=matrix.item_codes,
            times=matrix.times,
            ratings=matrix.ratings,
            in_time_order=False,
        )
        return window.with_matrix(matrix)

    def __len__(self) -> int:
        return len(self.user_codes)

    @property
    def weights(self) -> Floats | None:
        """Each event's weight, if the log has weights."""
        if "weight" not in self.columns:
            return None
        return frozen(self.columns["weight"].to_numpy(zero_copy_only=False), np.float32)

    def take(self, rows: Rows) -> Self:
        """Some of the events, under the same numbering."""
        return self._take(rows, getitem)

    def _take(self, rows: Rows, pick: Callable[[Any, Any], Any]) -> Self:
        return replace(
            self,
            user_codes=pick(self.user_codes, rows),
            item_codes=pick(self.item_codes, rows),
            times=None if self.times is None else pick(self.times, rows),
            ratings=None if self.ratings is None else pick(self.ratings, rows),
            columns=take_columns(self.columns, rows),
            meets_condition=None if self.meets_condition is None else self.meets_condition[rows],
        )

    def since(self, time: int) -> Self:
        """The events from some time on, of a window in time order."""
        assert self.times is not None
        later = self.take(slice(int(self.times.searchsorted(time)), len(self)))
        if self.has_plain_matrix:  # cutting it is faster than sorting the events again
            assert self.matrix.times is not None
            return later.with_matrix(self.matrix.take(self.matrix.times >= time))
        return later

    @property
    def has_plain_matrix(self) -> bool:
        """Whether the matrix is at hand, and has a row for each event and nothing more."""
        return "matrix" in vars(self) and self.matrix.counts is None and not self.columns

    def sorted(self) -> Self:
        """The events in time order. Ties are ordered by content, as in a log."""
        if self.in_time_order or self.times is None or not len(self):
            return self
        if pairs_ascend(self.user_codes, self.item_codes):  # as in LensKit's data sets
            events = self._take(rough_time_order(self.times), reordered)
            assert events.times is not None
            if np.all(events.times[1:] >= events.times[:-1]):
                return replace(events, in_time_order=True)
        ties: list[NDArray[Any]] = [self.user_codes, self.item_codes]
        if self.ratings is not None:
            ties.append(self.ratings.view(np.uint32))
        return replace(self.take(sort_order(self.times, ties)), in_time_order=True)

    def renumbered(self) -> Self:
        """The same events, with numbers only for the users and items that have one."""
        users, user_codes = _renumbered(self.users, self.user_codes)
        items, item_codes = _renumbered(self.items, self.item_codes)
        return replace(self, users=users, items=items, user_codes=user_codes, item_codes=item_codes)

    def with_matrix(self, matrix: Matrix) -> Self:
        """This window, spared the work of deriving a matrix that is already at hand."""
        vars(self)["matrix"] = matrix
        return self

    @cached_property
    def matrix(self) -> Matrix:
        """For each user and item: the latest rating and time, the count and the summed weight."""
        matrix = Matrix.from_columns(
            self.users,
            self.items,
            user_codes=self.user_codes,
            item_codes=self.item_codes,
            ratings=self.ratings,
            times=self.times,
            weights=self.weights,
            with_latest=bool(self.columns),
        )
        if self.describes_unrated:
            _add_unrated(matrix, "user", listed=self.users, rated=matrix.users)
            _add_unrated(matrix, "item", listed=self.items, rated=matrix.items)
        return matrix

    @cached_property
    def sequences(self) -> "Sequences":
        """Each user's events in time order, numbered as in :attr:`matrix`."""
        events = self.sorted().renumbered()
        starts, order = group_rows(events.user_codes, len(events.users))
        return Sequences(starts, replace(events.take(order), in_time_order=False))

    def to_frame(self) -> pd.DataFrame:
        """The events under LensKit's column names, with naive UTC times as LensKit has them."""
        columns = {
            "user_id": self.users.ids.take(self.user_codes),
            "item_id": self.items.ids.take(self.item_codes),
        }
        if self.ratings is not None:
            columns["rating"] = self.ratings
        if self.times is not None:
            columns["timestamp"] = self.times.view("datetime64[ns]")
        others = {name: decoded(values) for name, values in self.columns.items()}
        frame: pd.DataFrame = pa.table(columns | others).to_pandas()
        return frame


@dataclass(frozen=True, eq=False)
class Sequences:
    """User ``u`` has the events from ``starts[u]`` up to ``starts[u + 1]``, oldest first."""

    starts: Longs
    events: Window


def training_window(
    log: Log, rows: Rows, start: int, cutoff: int, condition: str | None = None
) -> Window:
    """Some rows of a log, whose items have the tags that were given in ``[start, cutoff)``."""
    items = without_availability(log.items)
    if log.tags is not None:
        items = log.tags.describe(items, start, cutoff)
    return replace(Window.of_log(log, rows, condition), items=items)


def without_availability(items: Entities) -> Entities:
    """Items as a model may know them. When one will be withdrawn lies in the future."""
    dates = (AVAILABLE_FROM, AVAILABLE_UNTIL)
    attributes = {name: values for name, values in items.attributes.items() if name not in dates}
    return replace(items, attributes=attributes)


def session_codes(sessions: pa.Array) -> Codes:
    """A number for each event's session, or -1 if it has none."""
    if pa.types.is_dictionary(sessions.type):
        sessions = sessions.indices
    return np.asarray(sessions.dictionary_encode().indices.fill_null(-1))


def _renumbered(entities: Entities, codes: Codes) -> tuple[Entities, Codes]:
    return entities.renumber(codes, count_keys(codes, len(entities)) > 0)


def _add_unrated(matrix: Matrix, kind: str, *, listed: Entities, rated: Entities) -> None:
    if listed.attributes and len(listed) > len(rated):
        matrix.unrated[kind] = listed.take(np.flatnonzero(rated.find(listed.ids).is_null()))
