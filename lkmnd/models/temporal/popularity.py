"""The part of a score that is the same for every user: decayed and seasonal counts."""

from typing import NamedTuple

import numpy as np

from lkmnd.data.log import DAY, SECOND
from lkmnd.kernels import Floats, Longs, frozen, kernel
from lkmnd.kernels.threads import run_parts, run_ranges, single_blas, weighted_cuts
from lkmnd.models.temporal.config import TrendingConfig
from lkmnd.models.temporal.decay import (
    NEGLIGIBLE,
    Doubles,
    bin_decays,
    days_between,
    half_lives,
    sum_by_age,
)
from lkmnd.models.temporal.events import ByItem, TrainingEvents, running_total
from lkmnd.models.temporal.fitting import Features, Targets, fit_weights, replay_cutoffs

HORIZONS = np.array([0.25, 2.0, 16.0, 128.0])
"""Days since training. The longer ago it was, the less the last hours before it have to say."""
USUAL_HORIZON = 1
"""The position of the horizon that the personal terms are fitted for."""

_YEAR = 365.25
_SEASON_YEARS = 3
"""How many earlier years the seasonal term looks at."""
_SEASON_DAYS = 10.0
"""How far from the same date an event of those years may be."""
_SEASON_CONFIDENCE = 0.02
"""As a share of the targets. A season that has yet to begin has left no evidence of itself."""
_TIE_BREAK = 1e-15
"""The weight of a slow decay that orders the items whose events have all decayed to nothing."""


class Popularity(NamedTuple):
    """What :func:`fit_popularity` finds."""

    shares: Floats
    """Each item's expected share of events: a row for each horizon, a column for each item."""
    replayed: Doubles
    """For each target, its item's share as it was at the target's cutoff."""


def nearest_horizons(end: int, times: Longs) -> Longs:
    """The row of ``shares`` for a query at each time, if training ended at ``end``."""
    days = (times.astype(np.float64) - end) / DAY
    return frozen(np.searchsorted(np.sqrt(HORIZONS[:-1] * HORIZONS[1:]), days), np.int64)


def fit_popularity(events: TrainingEvents, targets: Targets, config: TrendingConfig) -> Popularity:
    """Fit the weights of the half-lives and the season for each horizon, and count with them."""
    ladder = half_lives(config.half_life)
    counter = _Counter(events, targets)
    decays = bin_decays(ladder)
    latest = counter.all_items(np.array([events.end + SECOND]))[0] @ decays
    past_seasons = counter.features(targets.times, edges=_season_edges())

    def fit_horizon(number: int) -> tuple[Doubles, Doubles, Doubles]:
        by_age = counter.features(replay_cutoffs(events, targets, HORIZONS[number]))
        season = _seasonal_counts(events, HORIZONS[number]) * config.seasonal
        features = Features(
            *(
                np.column_stack([aged @ decays, seasons[:, ::2].sum(axis=1) * config.seasonal])
                for aged, seasons in zip(by_age, past_seasons, strict=True)
            )
        )
        weights = _fit_blend(features, targets, latest=np.append(latest, season.sum()))
        replayed = features.hits @ weights / np.maximum(features.totals @ weights, NEGLIGIBLE)
        return weights[:-1], weights[-1] * season, replayed

    with single_blas():
        weights, seasons, replayed = zip(*run_parts(fit_horizon, len(HORIZONS)), strict=True)
    counts = np.array(seasons)
    by_item = events.by_item
    blends = frozen(weights, np.float64)
    run_ranges(
        lambda first, last: _add_decayed_counts(
            by_item, first, last, events.end, ladder[0], blends, counts
        ),
        weighted_cuts(by_item.starts, 100_000),
    )
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), NEGLIGIBLE)
    return Popularity(shares=frozen(shares, np.float32), replayed=replayed[USUAL_HORIZON])


class _Counter:
    """Counts votes by age, as they stood at moments in the past."""

    def __init__(self, events: TrainingEvents, targets: Targets) -> None:
        self._events = events
        self._targets = targets
        self._running = running_total(events.votes)
        self._running_by_item = running_total(events.by_item.votes)

    def all_items(self, moments: Longs, **bins: Doubles) -> Doubles:
        starts = np.zeros(len(moments), np.int64)
        ends = starts + len(self._events)
        return sum_by_age(
            self._events.times, self._running, starts=starts, ends=ends, moments=moments, **bins
        )

    def features(self, moments: Longs, **bins: Doubles) -> Features:
        by_item = self._events.by_item
        hits = sum_by_age(
            by_item.times,
            self._running_by_item,
            starts=by_item.starts[self._targets.items],
            ends=by_item.starts[self._targets.items + 1],
            moments=moments,
            **bins,
        )
        return Features(hits=hits, totals=self.all_items(moments, **bins))


def _fit_blend(features: Features, targets: Targets, *, latest: Doubles) -> Doubles:
    """The weights of the half-lives and, last, the season. At first each has an equal share."""
    usual = features.totals.sum(axis=0) / max(len(features.totals), 1)
    confidence = np.full(len(latest), 0.2)
    confidence[-1] += _SEASON_CONFIDENCE * targets.importance.sum()
    guess = 1 / np.maximum(np.maximum(usual, latest), 1e-6)
    return fit_weights(features, targets.importance, guess=guess, confidence=confidence)


def _season_edges() -> Doubles:
    """Bins of age, of which every other one is the same season of an earlier year."""
    years = _YEAR * np.arange(1, _SEASON_YEARS + 1)
    return np.column_stack([years - _SEASON_DAYS, years + _SEASON_DAYS]).ravel()


def _seasonal_counts(events: TrainingEvents, horizon: float) -> Doubles:
    """Each item's votes in the season that it will be ``horizon`` days after training."""
    moments = events.end + (horizon - _season_edges()) * DAY
    bounds = np.searchsorted(events.times, np.maximum(moments, -9e18).astype(np.int64))
    counts = np.zeros(events.n_items)
    for last, first in bounds.reshape(-1, 2):
        counts += np.bincount(events.items[first:last], events.votes[first:last], events.n_items)
    return counts


@kernel
def _add_decayed_counts(
    by_item: ByItem,
    first: int,
    last: int,
    end: int,
    longest: float,
    blends: Doubles,
    counts: Doubles,
) -> None:
    """``counts[b, i] += Σ_e Σ_k blends[b, k] * votes[e] * 2 ** (-age_e / h_k)`` for some items."""
    sums = np.empty(blends.shape[1])
    for item in range(first, last):
        sums[:] = 0
        for event in range(by_item.starts[item], by_item.starts[item + 1]):
            age = days_between(by_item.times[event], end) / longest
            vote = by_item.votes[event]
            sums[0] += vote * _TIE_BREAK / (1 + age)
            decay = np.exp2(-age)
            for rung in range(len(sums)):
                if decay < NEGLIGIBLE:
                    break
                sums[rung] += vote * decay
                decay *= decay
                decay *= decay
        for blend in range(len(blends)):
            for rung in range(len(sums)):
                counts[blend, item] += blends[blend, rung] * sums[rung]
