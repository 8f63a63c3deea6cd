"""What a query's user did before it, in the form that the kernels read."""

from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, frozen, inline
from lkmnd.models.temporal.decay import Doubles, days_between, weight_of

NOTHING: Floats = frozen([], np.float32)

MAX_EVENTS = 5000
"""How many of a query's latest events are read, which bounds the cost of a query."""


class QueryEvents(NamedTuple):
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


class RecentEvents(NamedTuple):
    """Room for one query's positive events, newest first."""

    items: Codes
    ages: Doubles
    strengths: Doubles


def room_for_history() -> RecentEvents:
    return RecentEvents(np.empty(MAX_EVENTS, np.int32), np.empty(MAX_EVENTS), np.empty(MAX_EVENTS))


@inline
def read_recent(histories: QueryEvents, query: int, recent: RecentEvents, limit: int) -> int:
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
        recent.strengths[count] = weight_of(histories.strengths, event)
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
