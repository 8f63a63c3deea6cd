"""What ``time-mf`` holds for each user's days and each item's bins, and reading it at any time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Codes, Floats, Longs, frozen, inline, kernel


class Timeline(NamedTuple):
    """Entity ``e`` was seen in the ``periods[starts[e] : starts[e + 1]]``, which have ``rows``."""

    starts: Longs
    periods: Codes
    rows: Floats

    def frozen(self) -> "Timeline":
        """The one form that kernels are compiled for, also during training and after loading."""
        return Timeline(
            starts=frozen(self.starts, np.int64),
            periods=frozen(self.periods, np.int32),
            rows=frozen(self.rows, np.float32),
        )

    def centre(self, counts: Longs) -> Floats:
        """
        Take from each entity's rows their mean over its ratings, and return those means.

        Added to the static terms, they leave seen times as they were and make an unseen one
        typical. ``counts`` has the number of ratings behind each row.
        """
        return _centre(frozen(self.starts, np.int64), self.rows, frozen(counts, np.int64))


class Clock(NamedTuple):
    """Days count from the first day of the first bin."""

    bin_days: int
    beta: float
    drift_unit: float
    """The root mean square of the training rows' ``d ** beta``."""
    fade_days: float


@kernel
def _centre(starts: Longs, rows: Floats, counts: Longs) -> Floats:
    means = np.zeros((len(starts) - 1, rows.shape[1]), np.float32)
    for column in range(rows.shape[1]):
        values = rows[:, column]
        for entity in range(len(means)):
            mean = _weighted_mean(values, counts, starts[entity], starts[entity + 1])
            means[entity, column] = mean
            for row in range(starts[entity], starts[entity + 1]):
                values[np.uintp(row)] -= mean
    return means


@kernel
def weighted_means(starts: Longs, values: Codes, counts: Longs) -> Floats:
    """The mean of each entity's values, weighted by ``counts``; 0 if it has none."""
    means = np.empty(len(starts) - 1, np.float32)
    for entity in range(len(means)):
        means[entity] = _weighted_mean(values, counts, starts[entity], starts[entity + 1])
    return means


@inline
def _weighted_mean(values: Floats | Codes, counts: Longs, first: int, end: int) -> np.float32:
    weighted_sum = 0.0
    count = 0
    for row in range(np.uintp(first), np.uintp(end)):
        weighted_sum += values[row] * counts[row]
        count += counts[row]
    return np.float32(weighted_sum / max(count, 1))


def day_deviations(starts: Longs, days: Codes, mean_days: Floats, beta: float) -> Floats:
    """``sign(d) * |d| ** beta`` for each of the users' days, ``d`` days from their mean day."""
    offsets = days.astype(np.float32) - np.repeat(mean_days, np.diff(starts))
    return np.asarray(np.copysign(np.abs(offsets) ** np.float32(beta), offsets))


def day_weights(ages: NDArray[np.integer], half_life_days: float | None) -> Floats:
    """The weight of ratings that are so many days older than the end of training."""
    if half_life_days is None:
        return np.ones(len(ages), np.float32)
    return np.asarray(0.5 ** (np.maximum(ages, 0) / half_life_days), np.float32)


@inline
def _latest(timeline: Timeline, entity: int, period: int) -> int:
    """The entity's last row at or before a period; one before its first if there is none."""
    low = timeline.starts[entity]
    high = timeline.starts[entity + 1]
    middle = high - 1  # most questions are about the future
    while low < high:
        if timeline.periods[middle] <= period:
            low = middle + 1
        else:
            high = middle
        middle = (low + high) // 2
    return int(low - 1)


@kernel
def user_terms(
    timeline: Timeline, mean_days: Floats, clock: Clock, users: Codes, days: Longs
) -> tuple[Floats, Floats, Floats]:
    """
    The deviation, the day bias and the day scale of each ``users[n]`` on ``days[n]``.

    Outside the days on which a user rated, the deviation is that of the nearest, and fades.
    """
    deviations = np.zeros(len(users), np.float32)
    day_biases = np.zeros(len(users), np.float32)
    day_scales = np.zeros(len(users), np.float32)
    for n in range(len(users)):
        user = users[n]
        day = days[n]
        if n and user == users[n - 1] and day == days[n - 1]:
            deviations[n] = deviations[n - 1]
            day_biases[n] = day_biases[n - 1]
            day_scales[n] = day_scales[n - 1]
        elif user >= 0 and timeline.starts[user] < timeline.starts[user + 1]:
            first_day = timeline.periods[timeline.starts[user]]
            last_day = timeline.periods[timeline.starts[user + 1] - 1]
            nearest = min(max(day, first_day), last_day)
            offset = nearest - mean_days[user]
            fade = 0.5 ** (abs(day - nearest) / clock.fade_days)
            deviations[n] = fade * np.sign(offset) * abs(offset) ** clock.beta / clock.drift_unit
            row = _latest(timeline, user, nearest)
            if timeline.periods[row] == day:
                day_biases[n] = timeline.rows[row, 0]
                day_scales[n] = timeline.rows[row, 1]
    return deviations, day_biases, day_scales


@kernel
def item_terms(timeline: Timeline, clock: Clock, items: Codes, days: Longs) -> Floats:
    """The bias of the latest bin of each ``items[n]``, faded from its end up to ``days[n]``."""
    biases = np.zeros(len(items), np.float32)
    # A list has few different gaps, so their fading is remembered, in a slot for each bin.
    known_gaps = np.full(256, -1, np.int64)
    known_fades = np.empty(256)
    period = 0
    for n in range(len(items)):
        item = items[n]
        day = days[n]
        if not n or day != days[n - 1]:
            period = day // clock.bin_days
        if item < 0:
            continue
        row = _latest(timeline, item, period)
        if row >= timeline.starts[item]:
            gap = max(day + 1 - (timeline.periods[row] + 1) * clock.bin_days, 0)
            slot = timeline.periods[row] & 255
            if known_gaps[slot] != gap:
                known_gaps[slot] = gap
                known_fades[slot] = 0.5 ** (gap / clock.fade_days)
            biases[n] = timeline.rows[row, 0] * known_fades[slot]
    return biases
