"""
Exponential decay, for a ladder of half-lives at once.

A blend of half-lives can follow any steady decline, and its weights move smoothly with the data,
where the best single half-life would jump. Each rung of a ladder is a quarter of the one before,
so one exponential and some squaring give the whole ladder.
"""

from math import factorial, log

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.log import DAY
from lkmnd.kernels import Floats, Longs, frozen, inline, kernel
from lkmnd.kernels.threads import even_cuts, run_ranges
from lkmnd.models.temporal.config import HalfLife

type Doubles = NDArray[np.float64]

NEGLIGIBLE = 1e-20
"""A weight below this counts as none."""

_EXP2_SERIES = tuple(log(2) ** power / factorial(power) for power in range(12, -1, -1))
"""Taylor's coefficients of ``2 ** x``, the highest first, as exact as a double within ±1/2."""
_MOST_HALVINGS = 300.0
"""More would leave nothing either, and their products would be subnormal, which is slow."""
_EXPONENT_BIAS = 1023
_FRACTION_BITS = 52

_EARLIEST = int(np.iinfo(np.int64).min)
_LATEST = int(np.iinfo(np.int64).max)
_LADDER = np.logspace(7, -3, 11, base=4, dtype=np.float64)
"""In days, from 45 years down to 22 minutes."""
AGE_EDGES = np.append(0, 2.0 ** np.arange(-7, 17))
"""Fitting counts events in bins of age, each twice as wide as the one before."""


def half_lives(setting: HalfLife) -> Doubles:
    """The ladder that a setting stands for, longest first."""
    return _LADDER if setting == "auto" else np.array([setting], np.float64)


def shifted(times: int | Longs, days: float | Doubles) -> Longs:
    """Times in nanoseconds, that many days later, as far as 64 bits reach."""
    moved: Doubles = np.clip(times + np.multiply(days, float(DAY)), -9.2e18, 9.2e18)
    return moved.astype(np.int64)


@inline
def days_between(earlier: int, later: int) -> float:
    """The days from one time in nanoseconds to another, and 0 if they are the other way round."""
    return max(float(later) - float(earlier), 0.0) * (1 / DAY)


@inline
def halved(times: float) -> float:
    """``2 ** -times``, for 0 or more times. Unlike ``np.exp2``, it lets a loop be vectorised."""
    times = min(times, _MOST_HALVINGS)
    whole = np.int32(times + 0.5)
    rest = whole - times
    power = 0.0
    for coefficient in _EXP2_SERIES:
        power = power * rest + coefficient
    exponent = (_EXPONENT_BIAS - np.int64(whole)) << _FRACTION_BITS
    return float(power * np.int64(exponent).view(np.float64))


@inline
def blend_decays(
    ages: Doubles, count: int, longest: float, weights: Doubles, decays: Doubles, blends: Doubles
) -> None:
    """
    ``blends[e] = Σ_k weights[k] * 2 ** (-ages[e] / h_k)``, for the ladder from ``longest`` down.

    The first ``count`` ages are read, which ascend. ``decays`` is room for as many numbers.
    """
    rate = 1 / longest
    for event in range(count):
        decays[event] = halved(ages[event] * rate)
        blends[event] = 0
    for rung in range(len(weights)):
        weight = weights[rung]
        for event in range(count):
            decay = decays[event]
            blends[event] += weight * decay
            squared = decay * decay if decay >= NEGLIGIBLE else 0.0
            decays[event] = squared * squared
        if count == 0 or decays[0] == 0:
            break


def bin_decays(ladder: Doubles) -> Doubles:
    """The mean decay within each bin of age: a row for each bin, a column for each half-life."""
    rates = np.log(2) / ladder
    widths = np.diff(AGE_EDGES)[:, None] * rates
    means: Doubles = np.exp(-AGE_EDGES[:-1, None] * rates) * -np.expm1(-widths) / widths
    return np.where(means < NEGLIGIBLE, 0, means)


@inline
def weight_of(weights: Floats, event: int) -> np.float32:
    """An event's weight, where no weights at all mean that each event counts once."""
    return np.float32(weights[np.uintp(event)] if len(weights) else 1)


def running_total(weights: Floats) -> Doubles:
    """The sum of the weights before each event, and of all. Without weights, it is empty too."""
    if not len(weights):
        return np.empty(0)
    totals = np.empty(len(weights) + 1)
    _accumulate(frozen(weights, np.float32), totals)
    return totals


def sum_by_age(
    times: Longs,
    running: Doubles,
    *,
    starts: Longs,
    ends: Longs,
    moments: Longs,
    edges: Doubles = AGE_EDGES,
) -> Doubles:
    """
    The weight of the events in each bin of age: a row for each moment, a column for each bin.

    At ``moments[n]``, the events from ``starts[n]`` up to ``ends[n]`` count, if they are earlier.
    Their ``times`` ascend, and ``running[e]`` is the total weight of all events before ``e``.
    If that is empty, each event counts once.
    """
    sums = np.empty((len(moments), len(edges) - 1))
    times = frozen(times, np.int64)
    starts = frozen(starts, np.int64)
    ends = frozen(ends, np.int64)
    moments = frozen(moments, np.int64)
    running = frozen(running, np.float64)
    ages = frozen(shifted(0, edges), np.int64)

    def count(first: int, last: int) -> None:
        _sum_by_age(times, starts, ends, moments, running, ages, first, last, sums)

    run_ranges(count, even_cuts(len(moments), 2000))
    return sums


@inline
def first_from(times: Longs, start: int, end: int, moment: int) -> int:
    """The first of the events from ``start`` up to ``end`` that is not before the moment."""
    size = end - start
    while size > 1:
        half = size >> 1
        start += half * int(times[np.uintp(start + half - 1)] < moment)
        size -= half
    return start + int(size == 1 and times[start] < moment)


@kernel
def _accumulate(weights: Floats, totals: Doubles) -> None:
    total = 0.0
    totals[0] = total
    for event in range(len(weights)):
        total += weights[event]
        totals[event + 1] = total


@kernel
def _sum_by_age(
    times: Longs,
    starts: Longs,
    ends: Longs,
    moments: Longs,
    running: Doubles,
    edges: Longs,
    first_row: int,
    last_row: int,
    sums: Doubles,
) -> None:
    bounds = np.empty(len(edges), np.int64)
    firsts = np.empty(len(edges), np.int64)
    for row in range(first_row, last_row):
        start = starts[row]
        size = ends[row] - start
        oldest = times[start] if size else _LATEST
        newest = times[start + size - 1] if size else _LATEST

        # Only the edges that fall among the events need a search.
        first_edge = 0
        last_edge = 0
        for edge in range(len(edges)):
            bound = _before(moments[row], edges[edge])
            bounds[edge] = bound
            firsts[edge] = start + size * (bound > newest)
            first_edge += bound > newest
            last_edge += bound > oldest

        # Bisect for all of them in step, so that no search waits for memory alone.
        while size:
            half = max(size >> 1, 1)
            for edge in range(np.uintp(first_edge), np.uintp(last_edge)):
                is_earlier = times[np.uintp(firsts[edge] + half - 1)] < bounds[edge]
                firsts[edge] += half * is_earlier
            size -= half

        for column in range(len(edges) - 1):
            newer = firsts[column]
            older = firsts[column + 1]
            sums[row, column] = running[newer] - running[older] if len(running) else newer - older


@inline
def _before(moment: int, age: int) -> int:
    """The difference, or the earliest time that there is."""
    return max(moment, _EARLIEST + age) - age
