"""From LensKit's query, with its lists of items, to a batch of one query with its events."""

import numpy as np
import pyarrow as pa
from lenskit.data import ItemList, RecQuery

from lkmnd.data.entities import Entities
from lkmnd.data.log import SECOND
from lkmnd.data.queries import EventQuery, Queries
from lkmnd.data.window import Window
from lkmnd.kernels import Floats, Longs
from lkmnd.models.scoring.inputs import NO_TIME, listed_times

_FIELDS = ("rating", "weight", "count")
_PAUSE = 3600 * SECOND
"""A query without a time comes so long after all that is known, if it has a session to date."""


def as_batch(query: RecQuery, user_ids: pa.Array, *, training_end: int) -> Queries:
    """
    A batch of this one query, for a user whose id is null if training lacks it.

    A query without a time is made at the latest time known. History without times counts as of the
    end of training. A session or a context without times has just happened, in the order listed.
    """
    lists = _chosen_lists(query)
    if not lists and user_ids.null_count:
        lists = {"history": ItemList()}
    times = {source: listed_times(listed) for source, listed in lists.items()}
    now = listed_times(ItemList([0]), query)[0]
    if now == NO_TIME:
        now = np.concatenate([[training_end], *times.values()]).max()
        if any(NO_TIME in times[source] for source in lists if source != "history"):
            now += _PAUSE
    if not lists:
        return Queries.of_users(user_ids, now)

    for source, given in times.items():
        just_now = now - SECOND * np.arange(len(given), 0, -1)
        default = min(training_end, now) if source == "history" else just_now
        times[source] = np.where(given == NO_TIME, default, given)
    events = _join(list(lists.values()), np.concatenate(list(times.values())), user_ids)
    return Queries(
        user_ids=user_ids,
        query_times=np.array([now]),
        events=events,
        starts=np.array([0]),
        ends=np.array([len(events)]),
    )


def _chosen_lists(query: RecQuery) -> dict[str, ItemList]:
    """The lists that ``query_source`` names, and by default all that the query has."""
    if isinstance(query, EventQuery) and query.event_items is not None:
        return {"history": query.event_items}
    lists = {
        "history": query.history_items,
        "session": query.session_items,
        "context": query.context_items,
    }
    source = query.query_source
    wanted = {source} if isinstance(source, str) else source
    return {
        name: items
        for name, items in lists.items()
        if items is not None and (not wanted or name in wanted)
    }


def _join(lists: list[ItemList], times: Longs, user_ids: pa.Array) -> Window:
    """The entries of some lists as events, oldest first. A field that a list lacks is NaN."""
    ids = [listed.ids(format="arrow") for listed in lists if len(listed)]
    if len({part.type for part in ids}) > 1:
        ids = [part.cast(pa.string()) for part in ids]
    items = pa.concat_arrays(ids or [pa.array([], pa.int64())]).dictionary_encode()
    fields = {name: np.concatenate([_field(listed, name) for listed in lists]) for name in _FIELDS}
    events = Window(
        users=Entities(user_ids),
        items=Entities(items.dictionary),
        user_codes=np.zeros(len(times), np.int32),
        item_codes=items.indices.to_numpy(),
        times=times,
        ratings=fields.pop("rating"),
        columns={name: pa.array(values) for name, values in fields.items()},
    )
    return events.take(np.argsort(times, kind="stable"))


def _field(listed: ItemList, name: str) -> Floats:
    given = listed.field(name)
    return np.full(len(listed), np.nan if given is None else given, np.float32)
