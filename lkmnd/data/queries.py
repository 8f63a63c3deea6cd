"""A batch of requests to a model: who asks, when, and what they did before."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from lenskit.data import ItemList, RecQuery
from numpy.typing import NDArray

from lkmnd.data.log import Rows
from lkmnd.data.window import Window
from lkmnd.kernels import Codes, Longs, frozen
from lkmnd.kernels.grouping import concatenate_ranges


@dataclass(frozen=True, eq=False, kw_only=True)
class Queries:
    """
    A batch of requests to a model.

    A model of your own reads :attr:`users`, :attr:`times` and :attr:`history`. ``len(queries)`` is
    the number of queries.

    Example:
        The item that each query's user had last::

            latest = queries.history.groupby("query")["item_id"].last()
    """

    user_ids: pa.Array
    query_times: Longs
    """Nanoseconds since 1970 UTC."""
    events: Window | None
    """What the histories are cut from. If it is ``None``, the training data has them."""
    starts: Longs
    """Query ``n`` has the events from ``starts[n]`` up to ``ends[n]``, oldest first."""
    ends: Longs

    def __post_init__(self) -> None:
        for name in ("query_times", "starts", "ends"):
            object.__setattr__(self, name, frozen(getattr(self, name), np.int64))

    @classmethod
    def of_users(cls, user_ids: pa.Array, times: int | Longs) -> Self:
        """Queries that bring no history, so that a model goes by what it was trained on."""
        empty = np.zeros(len(user_ids), np.int64)
        return cls(
            user_ids=user_ids, query_times=empty + times, events=None, starts=empty, ends=empty
        )

    def __len__(self) -> int:
        return len(self.user_ids)

    @cached_property
    def users(self) -> NDArray[Any]:
        """The id of each query's user."""
        return np.array(self.user_ids.to_numpy(zero_copy_only=False))

    @cached_property
    def times(self) -> NDArray[np.datetime64]:
        """When each query is made, as a naive UTC time."""
        return self.query_times.astype("datetime64[ns]")

    @cached_property
    def history(self) -> pd.DataFrame:
        """
        The events that each query's user had before it, as far as they are kept.

        The columns are those of the training events, and ``query``, the position in this batch.
        Each query's rows stand together, oldest first.
        """
        isolated = self.isolated()
        assert isolated.events is not None
        return isolated.events.to_frame().assign(query=isolated.event_queries.astype(np.int64))

    @property
    def event_queries(self) -> Codes:
        """The query of each event, once the queries are :meth:`isolated`."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.ends - self.starts)

    def isolated(self) -> Self:
        """The same queries, each with a copy of its own events, and no other events."""
        if self.events is None:
            return self
        sizes = self.ends - self.starts
        ends = np.cumsum(sizes)
        events = self.events.take(concatenate_ranges(self.starts, self.ends))
        return replace(self, events=events, starts=ends - sizes, ends=ends)

    def only(self, is_kept: NDArray[np.bool_]) -> Self:
        """The same queries with only the marked events."""
        assert self.events is not None
        kept_before = np.append(0, np.cumsum(is_kept))
        return replace(
            self,
            events=self.events.take(np.flatnonzero(is_kept)),
            starts=kept_before[self.starts],
            ends=kept_before[self.ends],
        )

    def take(self, numbers: Rows) -> Self:
        """Some of the queries."""
        is_slice = isinstance(numbers, slice)
        return replace(
            self,
            user_ids=self.user_ids[numbers] if is_slice else self.user_ids.take(numbers),
            query_times=self.query_times[numbers],
            starts=self.starts[numbers],
            ends=self.ends[numbers],
        )


@dataclass(kw_only=True)
class EventQuery(RecQuery):
    """LensKit's query, whose history has each item once, with the events behind that history."""

    event_items: ItemList | None = None
    """Every event, oldest first, with repeats."""
