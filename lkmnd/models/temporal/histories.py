"""What a query's user did before it, in the form that the kernels read."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from lenskit.data import ItemList, RecQuery

from lkmnd.data.entities import Entities
from lkmnd.data.log import SECOND
from lkmnd.data.queries import EventQuery
from lkmnd.data.window import Window
from lkmnd.kernels import Codes, Floats, Longs, frozen, inline
from lkmnd.models.scoring.inputs import NO_TIME, listed_times
from lkmnd.models.temporal.decay import Doubles, days_between

NOTHING: Floats = frozen([], np.float32)

_SESSION_GAP = 3600 * SECOND
"""How long after all that is known a session without any time takes place."""

MAX_EVENTS = 5000
"""How many of a query's latest events are read, which bounds the cost of a query."""


class Histories(NamedTuple):
    """Query ``n``, at ``query_times[n]``, has the events from ``starts[n]`` up to ``ends[n]``."""

    query_times: Longs
    starts: Longs
    ends: Longs
    items: Codes
    times: Longs
    strengths: Floats
    """Empty if each event counts once."""
    ratings: Floats
    """Empty if every event is positive."""
    least_rating: float
    """The least that is positive, or NaN for those above the mean of the query's ratings."""


class Recent(NamedTuple):
    """Room for one query's positive events, newest first."""

    items: Codes
    ages: Doubles
    strengths: Doubles


def room_for_history() -> Recent:
    return Recent(np.empty(MAX_EVENTS, np.int32), np.empty(MAX_EVENTS), np.empty(MAX_EVENTS))


@inline
def read_recent(histories: Histories, query: int, recent: Recent, limit: int) -> int:
    """Copy up to ``limit`` of a query's positive events into ``recent``, and return how many."""
    end = histories.ends[query]
    start = max(histories.starts[query], end - MAX_EVENTS)
    is_rated = len(histories.ratings) > 0
    least = np.float32(histories.least_rating)
    if is_rated and np.isnan(least):
        least = _just_above_mean(histories.ratings, start, end)

    count = 0
    for event in range(end - 1, start - 1, -1):
        if is_rated and histories.ratings[event] < least:  # an event without a rating stays
            continue
        recent.items[count] = histories.items[event]
        recent.ages[count] = days_between(histories.times[event], histories.query_times[query])
        recent.strengths[count] = histories.strengths[event] if len(histories.strengths) else 1.0
        count += 1
        if count == limit:
            break
    return count


@inline
def _just_above_mean(ratings: Floats, start: int, end: int) -> np.float32:
    total = 0.0
    count = 0
    for event in range(start, end):
        if not np.isnan(ratings[event]):
            total += ratings[event]
            count += 1
    return np.nextafter(np.float32(total / count), np.float32(np.inf))


def query_events(query: RecQuery, *, training_end: int, time: int) -> Window | None:
    """
    The events that a LensKit query brings, oldest first, or ``None`` if it brings no list.

    History without times counts as of the end of training. A session or a context without times
    has just happened, in the order listed.
    """
    lists = {
        "history": query.history_items,
        "session": query.session_items,
        "context": query.context_items,
    }
    wanted = query.query_source or set(lists)
    if isinstance(query, EventQuery) and query.event_items is not None:
        lists = {"history": query.event_items}
        wanted = "history"
    now = time
    if time == NO_TIME:
        given = [listed_times(listed) for listed in lists.values() if listed is not None]
        now = np.concatenate([[training_end], *given]).max() + _SESSION_GAP
    tables = []
    for source, listed in lists.items():
        if listed is None or source not in ({wanted} if isinstance(wanted, str) else wanted):
            continue
        just_now = now - SECOND * np.arange(len(listed), 0, -1)
        tables.append(_event_table(listed, training_end if source == "history" else just_now))
    if not tables:
        return None

    table = pa.concat_tables(tables).sort_by("time").combine_chunks()
    items = table["item"].combine_chunks().dictionary_encode()
    return Window(
        users=Entities(pa.array([0])),
        items=Entities(items.dictionary),
        user_codes=np.zeros(len(table), np.int32),
        item_codes=items.indices.to_numpy(),
        times=table["time"].to_numpy(),
        ratings=table["rating"].to_numpy(),
        columns={name: table[name].combine_chunks() for name in ("weight", "count")},
    )


def _event_table(listed: ItemList, default_times: int | Longs) -> pa.Table:
    """A list's items as text, so that lists with any type of id can be joined."""
    times = listed_times(listed)
    columns = {
        "item": listed.ids(format="arrow").cast(pa.string()),
        "time": np.where(times == NO_TIME, default_times, times),
    }
    for name in ("rating", "weight", "count"):
        given = listed.field(name)
        columns[name] = np.full(len(listed), np.nan if given is None else given, np.float32)
    return pa.table(columns)
