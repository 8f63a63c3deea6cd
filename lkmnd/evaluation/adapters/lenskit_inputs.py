"""Queries and candidates as the objects that LensKit's components take."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
from lenskit.data import ItemList, Vocabulary
from numpy.typing import NDArray

from lkmnd.data.entities import Entities, decoded
from lkmnd.data.ordering import group_pairs
from lkmnd.data.queries import EventQuery, Queries
from lkmnd.data.window import Window, session_codes
from lkmnd.kernels import Codes

_LIST_ARGUMENTS = (
    "score",
    "scores",
    "rank",
    "ordered",
    "source",
    "vocabulary",
    "item_ids",
    "item_nums",
)
"""Names that mean something else to an ``ItemList``, and so cannot be its fields."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class ItemLists:
    """
    Makes lists of some items.

    A list is numbered by the training data, as in LensKit's own pipelines, if that has all of it.
    """

    def __init__(self, items: Entities, vocabulary: Vocabulary) -> None:
        self.items = items
        self._vocabulary = vocabulary
        self._numbers = Entities(vocabulary.id_array()).numbers(items.ids)

    def with_attributes(self, codes: NDArray[np.integer], **fields: Any) -> ItemList:
        """Some of the items, with their attributes as fields."""
        attributes = {
            name: values.take(codes)
            for name, values in self.items.attributes.items()
            if name not in ("rating", "timestamp")
        }
        return self.with_fields(codes, attributes | fields)

    def with_fields(self, codes: NDArray[np.integer], fields: dict[str, Any]) -> ItemList:
        """Some of the items, with these fields alone."""
        fields = {name: values for name, values in fields.items() if name not in _LIST_ARGUMENTS}
        numbers = self._numbers[codes]
        if numbers.min(initial=0) >= 0:
            fields |= {"item_nums": numbers, "vocabulary": self._vocabulary}
        return ItemList(item_ids=self.items.ids.take(codes), **fields)


def lenskit_queries(queries: Queries, lists: ItemLists) -> Iterator[EventQuery]:
    """
    Isolated queries as LensKit's. ``lists`` must be for the items of their events.

    ``history_items`` has each item once, in the order of their latest events. ``session_items`` is
    the user's latest visit. Components that ask for "the query's items" get the history.
    """
    events = queries.events
    assert events is not None
    owners = queries.event_queries
    fields = _fields(events)
    latest, totals = _latest_of_each_item(events, owners, len(queries))
    history_starts = np.searchsorted(owners[latest], np.arange(len(queries) + 1))
    in_last_visit = _in_last_visit(queries, owners)

    def listed(rows: NDArray[np.integer], **replaced: NDArray[Any]) -> ItemList:
        own = {name: values.take(rows) for name, values in fields.items()}
        return lists.with_fields(events.item_codes[rows], own | replaced)

    for number, user_id in enumerate(queries.user_ids.to_pylist()):
        rows = np.arange(queries.starts[number], queries.ends[number])
        distinct = slice(history_starts[number], history_starts[number + 1])
        own_totals = {name: values[distinct] for name, values in totals.items()}
        history = listed(latest[distinct], **own_totals)
        yield EventQuery(
            user_id=user_id,
            query_time=_EPOCH + timedelta(microseconds=int(queries.query_times[number]) // 1000),
            query_source="history",
            history_items=history,
            session_items=listed(rows[in_last_visit[rows]]) if len(rows) else None,
            event_items=history if len(history) == len(rows) else listed(rows),
        )


def without_unknown_items(query: EventQuery, vocabulary: Vocabulary) -> EventQuery:
    """A query whose lists have only the items of the training data."""

    def known(items: ItemList | None) -> ItemList | None:
        return None if items is None else known_items(items, vocabulary)

    return replace(
        query,
        history_items=known(query.history_items),
        session_items=known(query.session_items),
        event_items=known(query.event_items),
    )


def known_items(items: ItemList, vocabulary: Vocabulary) -> ItemList:
    """Those of a list's items that the training data has, numbered by it."""
    if items.vocabulary is vocabulary:
        return items
    numbers = items.numbers(vocabulary=vocabulary, missing="negative")
    is_known = numbers >= 0
    if not is_known.any():
        return ItemList(item_nums=numbers[is_known], vocabulary=vocabulary)
    rows = items.to_arrow(ids=True, numbers=False).filter(is_known)
    rows = rows.append_column("item_num", pa.array(numbers[is_known]))
    return ItemList.from_arrow(rows, vocabulary=vocabulary)


def _fields(events: Window) -> dict[str, Any]:
    """The columns of events, as the fields of a list."""
    assert events.times is not None
    fields: dict[str, Any] = {"timestamp": events.times.view("datetime64[ns]")}
    if events.ratings is not None:
        fields["rating"] = events.ratings
    return fields | {name: decoded(values) for name, values in events.columns.items()}


def _latest_of_each_item(
    events: Window, owners: Codes, n_queries: int
) -> tuple[Codes, dict[str, NDArray[Any]]]:
    """Each query's latest event with each item, in time order, and the totals behind each."""
    order, _, _, is_last = group_pairs(owners, events.item_codes, n_queries, len(events.items))
    pairs = np.cumsum(is_last) - is_last
    totals: dict[str, NDArray[Any]] = {}
    if events.ratings is None or not is_last.all():
        totals["count"] = np.bincount(pairs).astype(np.int32)
    if events.weights is not None:
        totals["weight"] = np.bincount(pairs, events.weights[order]).astype(np.float32)
    by_time = np.argsort(order[is_last])
    return order[is_last][by_time], {name: values[by_time] for name, values in totals.items()}


def _in_last_visit(queries: Queries, owners: Codes) -> NDArray[np.bool_]:
    """Which events share the session of their query's last one or, without a session, its time."""
    events = queries.events
    assert events is not None and events.times is not None
    last = queries.ends[owners] - 1
    same_time = events.times == events.times[last]
    if "session" not in events.columns:
        return np.asarray(same_time)
    sessions = session_codes(events.columns["session"])
    return np.asarray((sessions == sessions[last]) & (same_time | (sessions >= 0)))
