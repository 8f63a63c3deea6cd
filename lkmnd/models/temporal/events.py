"""A window's positive events, in the three orders that training reads them in."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.log import DAY
from lkmnd.data.window import Window
from lkmnd.kernels import Codes, Floats, Longs, frozen, kernel
from lkmnd.kernels.grouping import count_keys
from lkmnd.kernels.simd import prefetch
from lkmnd.models.temporal.config import TrendingConfig
from lkmnd.models.temporal.decay import AGE_EDGES, Doubles, running_total, sum_by_age
from lkmnd.models.temporal.histories import NOTHING
from lkmnd.models.training.positives import Positives

LOOKAHEAD = 32
"""How many events ahead the memory of a place is asked for."""


class ByUser(NamedTuple):
    """User ``u`` has the events from ``starts[u]`` up to ``starts[u + 1]``, oldest first."""

    starts: Longs
    items: Codes
    times: Longs
    strengths: Floats
    """Empty if each event counts once."""


class ByItem(NamedTuple):
    """Item ``i`` has the events from ``starts[i]`` up to ``starts[i + 1]``, oldest first."""

    starts: Longs
    times: Longs
    votes: Floats
    """Empty if each event counts once."""


class Grouping(NamedTuple):
    """Group ``g`` has the places from ``starts[g]`` up to ``starts[g + 1]``, in time order."""

    starts: Longs
    places: Codes
    """Each event's place."""

    @classmethod
    def by(cls, keys: Codes, n_keys: int) -> "Grouping":
        starts = np.append(0, np.cumsum(count_keys(keys, n_keys)))
        places = np.empty(len(keys), np.int32)
        _give_places(keys, starts.astype(np.int32), places)
        return cls(frozen(starts, np.int64), frozen(places, np.int32))

    def arranged[T: np.generic](self, values: NDArray[T]) -> NDArray[T]:
        """The events' values, each at its place. No values stay none."""
        arranged = np.empty_like(values)
        _move_to_places(values, self.places, arranged)
        return frozen(arranged, values.dtype)


class TrainingEvents:
    """
    The positive events of a window that is in time order.

    An event's *strength* is what it counts for its own user, and its *vote* for everyone else.
    Either array is empty if each event counts once.
    """

    def __init__(self, window: Window, config: TrendingConfig) -> None:
        self.end = int(frozen(window.times, np.int64)[-1])
        self.typical_weight = _typical_weight(window)
        if window.ratings is not None and config.positives != "all":
            window = window.take(np.flatnonzero(_is_positive(window, config.positives)))

        self.n_users = len(window.users)
        self.n_items = len(window.items)
        self.users: Codes = frozen(window.user_codes, np.int32)
        self.items: Codes = frozen(window.item_codes, np.int32)
        self.times: Longs = frozen(window.times, np.int64)
        self._strengths = event_strengths(window, self.typical_weight)

        self.votes = self._strengths
        if config.activity_damping > 0 and len(self):
            activity = self.activity(since=self.times[0])[self.user_groups.places]
            votes = activity.astype(np.float32) ** -config.activity_damping
            if len(self._strengths):
                votes *= self._strengths
            self.votes = frozen(votes, np.float32)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def span(self) -> float:
        """The days from the first event to the window's end."""
        return (self.end - int(self.times[0])) / DAY if len(self) else 0.0

    @cached_property
    def user_groups(self) -> Grouping:
        return Grouping.by(self.users, self.n_users)

    @cached_property
    def item_groups(self) -> Grouping:
        return Grouping.by(self.items, self.n_items)

    @cached_property
    def by_user(self) -> ByUser:
        groups = self.user_groups
        return ByUser(
            starts=groups.starts,
            items=groups.arranged(self.items),
            times=groups.arranged(self.times),
            strengths=groups.arranged(self._strengths),
        )

    @cached_property
    def by_item(self) -> ByItem:
        groups = self.item_groups
        return ByItem(
            starts=groups.starts,
            times=groups.arranged(self.times),
            votes=groups.arranged(self.votes),
        )

    @cached_property
    def user_places(self) -> Codes:
        """For each event of :attr:`by_item`, where it stands in :attr:`by_user`."""
        return self.item_groups.arranged(self.user_groups.places)

    def activity(self, since: int) -> Codes:
        """
        For each event of :attr:`by_user`, how many events its user has within a day of it.

        Events before ``since`` get 0.
        """
        activity = np.zeros(len(self), np.int32)
        _count_within_a_day(self.by_user.starts, self.by_user.times, since, activity)
        return activity

    def item_votes(self, items: Codes, moments: Longs, edges: Doubles = AGE_EDGES) -> Doubles:
        """The votes of ``items[n]`` at ``moments[n]``, with a column for each bin of age."""
        starts = self.by_item.starts
        return sum_by_age(
            self.by_item.times,
            self._running_by_item,
            starts=starts[items],
            ends=starts[items + 1],
            moments=moments,
            edges=edges,
        )

    def all_votes(self, moments: Longs) -> Doubles:
        """The votes of all items together at each moment, with a column for each bin of age."""
        starts = np.zeros(len(moments), np.int64)
        ends = starts + len(self)
        return sum_by_age(self.times, self._running, starts=starts, ends=ends, moments=moments)

    @cached_property
    def _running(self) -> Doubles:
        return running_total(self.votes)

    @cached_property
    def _running_by_item(self) -> Doubles:
        return running_total(self.by_item.votes)


def event_strengths(events: Window, typical_weight: float) -> Floats:
    """
    What each row counts, or nothing if each counts once. A row with a ``count`` is so many events.

    Weights are taken on a log scale, so that no single event, such as a bulk order, decides a list.
    An event whose weight is missing counts once.
    """
    counts = _counts(events)
    weights = _weights_per_event(events)
    if weights is None:
        return NOTHING if counts is None else counts
    relative = np.nan_to_num(weights / np.float32(typical_weight), nan=1)
    strengths = np.log2(1 + np.maximum(relative, 0))
    return frozen(strengths if counts is None else strengths * counts, np.float32)


def _counts(events: Window) -> Floats | None:
    if "count" not in events.columns:
        return None
    return frozen(np.fmax(events.columns["count"].to_numpy(zero_copy_only=False), 1), np.float32)


def _weights_per_event(events: Window) -> Floats | None:
    weights = events.weights
    counts = _counts(events)
    return weights if weights is None or counts is None else weights / counts


def _typical_weight(events: Window) -> float:
    """The weight of an event that counts once: the median of those above 0."""
    weights = _weights_per_event(events)
    if weights is None or not np.any(weights > 0):
        return 1.0
    return float(np.median(weights[weights > 0]))


def _is_positive(events: Window, rule: Positives) -> NDArray[np.bool_]:
    assert events.ratings is not None
    if not isinstance(rule, str):
        return events.ratings >= rule
    means = np.bincount(events.user_codes, events.ratings) / np.bincount(events.user_codes)
    return np.greater(events.ratings, means.astype(np.float32)[events.user_codes])


@kernel
def _give_places(keys: Codes, next_places: Codes, places: Codes) -> None:
    for event in range(len(keys)):
        key = np.uint32(keys[event])
        place = next_places[key]
        next_places[key] = place + 1
        places[event] = place


@kernel
def _move_to_places(values: NDArray[Any], places: Codes, arranged: NDArray[Any]) -> None:
    for event in range(len(values)):
        prefetch(arranged, places[np.uintp(min(event + LOOKAHEAD, len(values) - 1))])
        arranged[np.uint32(places[event])] = values[event]


@kernel
def _count_within_a_day(starts: Longs, times: Longs, since: int, counts: Codes) -> None:
    for user in range(len(starts) - 1):
        start = starts[user]
        end = starts[user + 1]

        # Go back in time, with the first event of the day before and the last of the day after.
        event = end - 1
        first = event
        last = event
        while event >= start and times[np.uintp(event)] >= since:
            time = times[np.uintp(event)]
            while first > start and times[np.uintp(first - 1)] >= time - DAY:
                first -= 1
            while times[np.uintp(last)] - DAY > time:
                last -= 1
            counts[np.uintp(event)] = last + 1 - first
            event -= 1
