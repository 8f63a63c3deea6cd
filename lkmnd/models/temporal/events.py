"""A window's positive events, in the three orders that training reads them in."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lkmnd.data.log import DAY
from lkmnd.data.window import Window
from lkmnd.kernels import Codes, Floats, Longs, frozen, kernel
from lkmnd.kernels.grouping import group_rows
from lkmnd.models.temporal.config import TrendingConfig
from lkmnd.models.temporal.decay import Doubles
from lkmnd.models.training.positives import Positives


class ByUser(NamedTuple):
    """User ``u`` has the events from ``starts[u]`` up to ``starts[u + 1]``, oldest first."""

    starts: Longs
    items: Codes
    times: Longs
    strengths: Floats
    """What each event counts for its own user."""


class ByItem(NamedTuple):
    """Item ``i`` has the events from ``starts[i]`` up to ``starts[i + 1]``, oldest first."""

    starts: Longs
    places: Codes
    """Where each stands in :class:`ByUser`."""
    times: Longs
    votes: Floats
    """What each event counts for other users."""


@dataclass(frozen=True, eq=False)
class TrainingEvents:
    """The events in time order, and grouped by user and by item."""

    users: Codes
    items: Codes
    times: Longs
    places: Codes
    """Where each stands in ``by_user``."""
    activity: Floats
    """How many events its user has within a day of it."""
    votes: Floats
    """What each event counts for other users."""
    by_user: ByUser
    n_items: int
    end: int
    """The time of the window's latest event, positive or not."""

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def by_item(self) -> ByItem:
        starts, order = group_rows(self.items, self.n_items)
        return ByItem(
            starts=starts,
            places=frozen(self.places[order], np.int32),
            times=frozen(self.times[order], np.int64),
            votes=frozen(self.votes[order], np.float32),
        )


def training_events(
    window: Window, config: TrendingConfig, typical_weight: float
) -> TrainingEvents:
    """The positive events of a window that is in time order."""
    assert window.times is not None
    end = int(window.times[-1])
    if window.ratings is not None and config.positives != "all":
        window = window.take(np.flatnonzero(_is_positive(window, config.positives)))
    assert window.times is not None

    starts, order = group_rows(window.user_codes, len(window.users))
    strengths = event_strengths(window, typical_weight)
    if strengths is None:
        strengths = np.ones(len(window), np.float32)
    by_user = ByUser(
        starts=starts,
        items=frozen(window.item_codes[order], np.int32),
        times=frozen(window.times[order], np.int64),
        strengths=frozen(strengths[order], np.float32),
    )
    places = np.empty(len(window), np.int32)
    activity = np.empty(len(window), np.float32)
    _measure_activity(by_user, order, places, activity)
    return TrainingEvents(
        users=frozen(window.user_codes, np.int32),
        items=frozen(window.item_codes, np.int32),
        times=frozen(window.times, np.int64),
        places=places,
        activity=activity,
        votes=frozen(strengths * activity**-config.activity_damping, np.float32),
        by_user=by_user,
        n_items=len(window.items),
        end=end,
    )


def typical_weight(weights: Floats | None) -> float:
    """The weight of an event that counts once: the median of those above 0."""
    if weights is None or not np.any(weights > 0):
        return 1.0
    return float(np.median(weights[weights > 0]))


def event_strengths(events: Window, typical: float) -> Floats | None:
    """
    What each event counts, or ``None`` if each counts once. So does one whose weight is missing.

    Weights are taken on a log scale, so that no single event, such as a bulk order, decides a list.
    """
    weights = events.weights
    if weights is None:
        return None
    relative = np.nan_to_num(weights / np.float32(typical), nan=1)
    return frozen(np.log2(1 + np.maximum(relative, 0)), np.float32)


def running_total(weights: Floats) -> Doubles:
    """The sum of the weights before each event, and of all."""
    totals = np.zeros(len(weights) + 1)
    np.cumsum(weights, dtype=np.float64, out=totals[1:])
    return totals


def _is_positive(window: Window, rule: Positives) -> np.ndarray:
    assert window.ratings is not None
    if rule != "above-mean":
        return window.ratings >= rule
    means = np.bincount(window.user_codes, window.ratings) / np.bincount(window.user_codes)
    above: np.ndarray = window.ratings > means.astype(np.float32)[window.user_codes]
    return above


@kernel
def _measure_activity(by_user: ByUser, order: Codes, places: Codes, activity: Floats) -> None:
    """For the event ``order[p]``, write its place ``p`` and its user's events within a day."""
    times = by_user.times
    for user in range(len(by_user.starts) - 1):
        end = by_user.starts[user + 1]
        first = by_user.starts[user]
        last = first
        for place in range(by_user.starts[user], end):
            while times[first] < times[place] - DAY:
                first += 1
            while last < end and times[last] - DAY <= times[place]:
                last += 1
            places[order[place]] = place
            activity[order[place]] = last - first
