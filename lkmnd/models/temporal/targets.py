"""The newest events of a window, replayed as queries in order to fit the personal terms."""

from typing import NamedTuple

import numpy as np

from lkmnd.data.log import DAY
from lkmnd.kernels import Codes, Floats, Longs, frozen, kernel
from lkmnd.kernels.simd import peek, prefetch
from lkmnd.models.temporal.decay import Doubles, first_from
from lkmnd.models.temporal.events import LOOKAHEAD, ByUser, TrainingEvents
from lkmnd.models.temporal.histories import MAX_EVENTS, NOTHING, QueryEvents

LAG = 0.5
"""How many days before a target its model was trained."""

_NEWEST = 3000
"""The sample's density halves over this many of the newest events, and goes on falling."""
_DENSITY = 2000
"""How many targets there are for each factor of *e* that it falls by."""
_SHARING = 8
"""How many neighbouring targets have one cutoff."""


class Targets(NamedTuple):
    """The events that are replayed, newest first."""

    items: Codes
    counts: Doubles
    """How often each was drawn."""
    histories: QueryEvents
    """Its user's events strictly before it."""
    cutoffs: Longs
    """When its model was trained. None is later than the one before."""


def sample_targets(events: TrainingEvents) -> Targets:
    """
    Events from the newer half of the window, of users who had one before.

    They are counted back from its end, so a longer window replays the same ones, and a few more.
    An event of a busy user is drawn less often, since accuracy is a mean over users.
    """
    newer_half = events.user_groups.places[len(events) // 2 + 1 :]
    running = np.empty(len(newer_half))
    if len(newer_half):
        activity = events.activity(since=events.times[-len(newer_half)])
        chances = np.arange(1, activity.max() + 1, dtype=np.float32) ** -0.5
        _add_up_chances(newer_half, activity, chances, running)
    total = running[-1] if len(running) else 0
    n_draws = int(_DENSITY * np.log1p(total / _NEWEST))
    draws = _NEWEST * np.expm1(np.arange(n_draws) / _DENSITY)
    steps_back, counts = np.unique(np.searchsorted(running, draws), return_counts=True)
    rows = len(events) - 1 - steps_back

    by_user = events.by_user
    users = frozen(events.users[rows], np.int32)
    ends = np.empty(len(rows), np.int64)
    _find_history_ends(by_user, users, frozen(events.times[rows], np.int64), ends)
    starts = np.maximum(by_user.starts[users], ends - MAX_EVENTS)

    kept = np.flatnonzero(ends > starts)
    histories = QueryEvents(
        query_times=frozen(events.times[rows[kept]], np.int64),
        starts=frozen(starts[kept], np.int64),
        ends=frozen(ends[kept], np.int64),
        items=by_user.items,
        times=by_user.times,
        strengths=by_user.strengths,
        ratings=NOTHING,
        least_rating=np.nan,
    )
    return Targets(
        items=frozen(events.items[rows[kept]], np.int32),
        counts=counts[kept].astype(np.float64),
        histories=histories,
        cutoffs=frozen(_cutoffs(events, rows)[kept], np.int64),
    )


def _cutoffs(events: TrainingEvents, rows: Longs) -> Longs:
    """In a window too short for the lag, most of the time before a target is still trained on."""
    oldest_sharing = np.minimum(np.arange(len(rows)) | (_SHARING - 1), len(rows) - 1)
    times = events.times[rows[oldest_sharing]]
    available = times.astype(np.float64) - events.times[:1]
    return times - np.minimum(LAG * DAY, available / 3).astype(np.int64)


@kernel
def _add_up_chances(places: Codes, activity: Codes, chances: Floats, running: Doubles) -> None:
    """The running total of ``chances[activity - 1]``, from the last of the places to the first."""
    total = 0.0
    for back in range(len(places)):
        event = len(places) - 1 - back
        prefetch(activity, peek(places, max(event - LOOKAHEAD, 0)))
        place = np.uint32(peek(places, event))
        total += chances[np.uint32(activity[place] - 1)]
        running[back] = total


@kernel
def _find_history_ends(by_user: ByUser, users: Codes, times: Longs, ends: Longs) -> None:
    for target in range(len(users)):
        start = by_user.starts[users[target]]
        end = by_user.starts[users[target] + 1]
        ends[target] = first_from(by_user.times, start, end, times[target])
