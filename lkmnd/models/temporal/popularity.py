"""
The part of a score that is the same for every user: decayed and seasonal counts.

Its weights are fitted at many cutoffs in the window, to what followed each. Only the leading items
of a cutoff take part. They are the ones that get listed, and the long tail, which has most of the
events, would ask for a slower decay than suits them.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lkmnd.data.log import DAY, SECOND
from lkmnd.kernels import Codes, Floats, Longs, frozen, kernel
from lkmnd.kernels.simd import peek, prefetch
from lkmnd.models.temporal.config import TrendingConfig
from lkmnd.models.temporal.decay import (
    NEGLIGIBLE,
    Doubles,
    bin_decays,
    days_between,
    half_lives,
    halved,
    shifted,
    weight_of,
)
from lkmnd.models.temporal.events import LOOKAHEAD, TrainingEvents
from lkmnd.models.temporal.fitting import Features, fit_weights
from lkmnd.models.temporal.leaders import find_leaders
from lkmnd.models.temporal.quads import load_quad, quad_of, store_quad
from lkmnd.models.temporal.seasons import (
    add_seasonal_votes,
    least_season_weight,
    season_edges,
    votes_in_seasons,
)

HORIZON_EDGES = np.array([0, 1.0, 8.0, 32.0, 256.0])
"""Days since training. The longer ago it was, the less the last hours before it have to say."""
_N_HORIZONS = len(HORIZON_EDGES) - 1

_PRIOR = 0.8
"""In events, for each half-life. It keeps a window of few events near a broad blend."""
_SEASON_GUESS = 0.2
"""The season's share beside that of a half-life, where nothing speaks for or against it."""
_TIE_BREAK = 1e-15
"""The weight of a slow decay that orders the items whose events have all decayed to nothing."""
_CHUNK = 256
"""How many events are decayed together."""


class Popularity(NamedTuple):
    """What :func:`fit_popularity` finds. Both have a row for each horizon."""

    weights: Doubles
    """A column for each half-life."""
    shares: Floats
    """Each item's expected share of the events."""


def horizons_of(end: int, times: Longs) -> Longs:
    """The row of ``shares`` for a query at each time, if training ended at ``end``."""
    days = (times.astype(np.float64) - end) / DAY
    return np.searchsorted(HORIZON_EDGES[1:-1], days)


def fit_popularity(events: TrainingEvents, config: TrendingConfig) -> Popularity:
    """Fit the weights of the half-lives and the season for each horizon, and count with them."""
    ladder = half_lives(config.half_life)
    season_bins = [season_edges(*days) for days in pairwise(HORIZON_EDGES)]
    seasonal = np.zeros((_N_HORIZONS, events.n_items))
    if config.seasonal:
        for edges, sums in zip(season_bins, seasonal, strict=True):
            add_seasonal_votes(events, edges, sums)
    season_sizes = seasonal.sum(axis=1)
    weights = _fit_blends(events, ladder, season_bins, season_sizes)

    blends = frozen(weights[:, :-1], np.float64)
    by_rung = frozen(blends.T, np.float64)
    by_item = np.zeros((events.n_items, _N_HORIZONS))
    _add_decayed_counts(
        events.items, events.times, events.votes, events.end, ladder[0], by_rung, by_item
    )
    scores = np.ascontiguousarray(by_item.T)
    for horizon in np.flatnonzero(season_sizes):
        least = least_season_weight(seasonal[horizon], current=scores[horizon])
        scores[horizon] += max(weights[horizon, -1], least) * seasonal[horizon]
    scores /= np.maximum(scores.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return Popularity(weights=blends, shares=frozen(scores, np.float32))


def _fit_blends(
    events: TrainingEvents, ladder: Doubles, season_bins: list[Doubles], season_sizes: Doubles
) -> Doubles:
    """For each horizon (row), the weight of each half-life and, last, of the season."""
    decays = bin_decays(ladder)
    newest, oldest = season_bins[1][:2]
    leaders = find_leaders(events, season=(newest, oldest))
    decayed = events.item_votes(leaders.items, leaders.cutoffs) @ decays
    decayed_totals = leaders.totals(decayed)
    latest_totals = events.all_votes(np.array([events.end + SECOND]))[0] @ decays

    # The votes that followed in each horizon, which are those before its far edge by age.
    far_edge = HORIZON_EDGES[-1]
    ages = far_edge - HORIZON_EDGES[::-1]
    followed = events.item_votes(leaders.items, shifted(leaders.cutoffs, far_edge), ages)[:, ::-1]

    in_season = np.zeros((len(decayed), _N_HORIZONS))
    if season_sizes.any():
        in_season = votes_in_seasons(events, leaders.items, leaders.cutoffs, season_bins)
        in_season *= season_sizes > 0

    blends = np.empty((_N_HORIZONS, decays.shape[1] + 1))
    prior_shares = _prior_shares(ladder, events.span)
    guessed_shares = prior_shares.copy()
    for horizon, width in enumerate(np.diff(HORIZON_EDGES)):
        # It says nothing against a season that the window ends before it.
        is_over = shifted(leaders.cutoffs, HORIZON_EDGES[horizon + 1]) <= events.end
        seasonal = (in_season[:, horizon] * is_over)[:, np.newaxis]
        features = Features(
            hits=np.hstack([decayed, seasonal]),
            totals=np.hstack([decayed_totals, leaders.totals(seasonal)]),
        )
        sizes = np.append(latest_totals, season_sizes[horizon])
        sizes = np.maximum(sizes, features.totals.sum(axis=0) / max(len(decayed), 1)).clip(min=1)

        # An event that follows several cutoffs is shared among them.
        counts = followed[:, horizon] * np.minimum(leaders.spacings / width, 1)
        blends[horizon] = fit_weights(
            features, counts, guess=guessed_shares / sizes, prior=_PRIOR * prior_shares
        )

        # A window may be too short to show the next horizon, so this one is the guess for it.
        shares = blends[horizon] * sizes
        shares *= prior_shares.sum() / shares.sum()
        guessed_shares[:-1] = 0.1 * prior_shares[:-1] + 0.9 * shares[:-1]
    return blends


def _prior_shares(ladder: Doubles, span: float) -> Doubles:
    """
    1 for each half-life near the window's span, and then the season's share.

    Those far beyond the span are alike, and count as one. Those far below it rest on so few of the
    events that they need evidence.
    """
    is_flat = ladder > 2 * span
    n_flat = max(int(is_flat.sum()), 1)
    shares = np.clip(16 * ladder / max(span, NEGLIGIBLE), 0.03, 1)
    return np.append(np.where(is_flat, 1 / n_flat, shares), _SEASON_GUESS)


@kernel
def _add_decayed_counts(
    items: Codes,
    times: Longs,
    votes: Floats,
    end: int,
    longest: float,
    weights: Doubles,
    counts: Doubles,
) -> None:
    """
    ``counts[items[e], b] += Σ_k weights[k, b] * votes[e] * 2 ** (-age_e / h_k)``.

    The four horizons ``b`` make a quad.
    """
    decays = np.empty(_CHUNK)
    tie_breaks = np.empty(_CHUNK)
    rate = 1 / longest
    for first in range(0, len(items), _CHUNK):
        # The decays under the longest half-life, in a loop that is vectorised.
        size = min(_CHUNK, len(items) - first)
        for step in range(size):
            age = days_between(peek(times, first + step), end) * rate
            decays[step] = halved(age)
            tie_breaks[step] = _TIE_BREAK / (1 + age)

        # Blend them with those of the other rungs, once for the events at one time.
        blend = quad_of(0.0)
        for step in range(size):
            event = first + step
            if step == 0 or peek(times, event) != peek(times, event - 1):
                blend = load_quad(weights, 0) * quad_of(tie_breaks[step])
                decay = decays[step]
                for rung in range(len(weights)):
                    if decay < NEGLIGIBLE:
                        break
                    blend += load_quad(weights, rung) * quad_of(decay)
                    decay *= decay
                    decay *= decay
            prefetch(counts, _N_HORIZONS * peek(items, min(event + LOOKAHEAD, len(items) - 1)))
            item = peek(items, event)
            vote = quad_of(weight_of(votes, event))
            store_quad(counts, item, load_quad(counts, item) + vote * blend)
