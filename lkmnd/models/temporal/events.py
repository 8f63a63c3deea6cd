"""A window's positive events, in the three orders that training reads them in."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.log import DAY
from lkmnd.data.window import Window
from lkmnd.kernels import Codes, Floats, Longs, frozen, kernel
from lkmnd.kernels.grouping import group_rows
from lkmnd.models.temporal.config import TrendingConfig
from lkmnd.models.temporal.decay import AGE_EDGES, Doubles, days_between, running_total, sum_by_age
from lkmnd.models.training.positives import Positives


class ByUser(NamedTuple):
    """User ``u`` has the events from ``starts[u]`` up to ``starts[u + 1]``, oldest first."""

    starts: Longs
    items: Codes
    times: Longs
    strengths: Floats


class ByItem(NamedTuple):
    """Item ``i`` has the events from ``starts[i]`` up to ``starts[i + 1]``, oldest first."""

    starts: Longs
    rows: Codes
    """Where each stands in time order."""
    times: Longs
    votes: Floats


class TrainingEvents:
    """
    The positive events of a window that is in time order.

    An event's *strength* is what it counts for its own user, and its *vote* for everyone else.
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

        self.votes = self._strengths_of(slice(None))
        self._is_damped = config.activity_damping > 0
        if self._is_damped:
            damping = self.activity[self.places] ** -config.activity_damping
            self.votes = frozen(self.votes * damping, np.float32)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def span(self) -> float:
        """The days from the first event to the window's end."""
        return days_between(self.times[0], self.end) if len(self) else 0.0

    @cached_property
    def by_user(self) -> ByUser:
        starts, rows = self._user_groups
        return ByUser(
            starts=starts,
            items=frozen(self.items.take(rows), np.int32),
            times=frozen(self.times.take(rows), np.int64),
            strengths=self._strengths_of(rows),
        )

    @cached_property
    def by_item(self) -> ByItem:
        starts, rows = group_rows(self.items, self.n_items)
        times = frozen(self.times.take(rows), np.int64)
        return ByItem(starts=starts, rows=rows, times=times, votes=self._votes_of(rows))

    @cached_property
    def places(self) -> Codes:
        """Where each event stands in :attr:`by_user`."""
        places = np.empty(len(self), np.int32)
        places[self._user_groups[1]] = np.arange(len(self), dtype=np.int32)
        return frozen(places, np.int32)

    @cached_property
    def activity(self) -> Floats:
        """For each event of :attr:`by_user`, how many events its user has within a day of it."""
        activity = np.empty(len(self), np.float32)
        _count_within_a_day(self.by_user.starts, self.by_user.times, activity)
        return activity

    def votes_by_user(self) -> Floats:
        """The votes, in the order of :attr:`by_user`."""
        return self._votes_of(self._user_groups[1])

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
    def _user_groups(self) -> tuple[Longs, Codes]:
        return group_rows(self.users, self.n_users)

    @cached_property
    def _running(self) -> Doubles:
        return running_total(self.votes)

    @cached_property
    def _running_by_item(self) -> Doubles:
        if self._strengths is None and not self._is_damped:
            return self._running
        return running_total(self.by_item.votes)

    def _strengths_of(self, rows: Codes | slice) -> Floats:
        if self._strengths is None:
            return frozen(np.ones(len(self), np.float32), np.float32)
        return frozen(self._strengths[rows], np.float32)

    def _votes_of(self, rows: Codes) -> Floats:
        return frozen(self.votes[rows], np.float32) if self._is_damped else self._strengths_of(rows)


def event_strengths(events: Window, typical_weight: float) -> Floats | None:
    """
    What each row counts, or ``None`` if each counts once. A row with a ``count`` is so many events.

    Weights are taken on a log scale, so that no single event, such as a bulk order, decides a list.
    An event whose weight is missing counts once.
    """
    counts = _counts(events)
    weights = _weights_per_event(events)
    if weights is None:
        return counts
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
def _count_within_a_day(starts: Longs, times: Longs, counts: Floats) -> None:
    for user in range(len(starts) - 1):
        end = starts[user + 1]
        first = starts[user]
        last = first
        for event in range(starts[user], end):
            while times[first] < times[event] - DAY:
                first += 1
            while last < end and times[last] - DAY <= times[event]:
                last += 1
            counts[event] = last - first
