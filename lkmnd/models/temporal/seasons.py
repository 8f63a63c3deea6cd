"""The seasonal term: the events on the same dates of earlier years."""

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, kernel
from lkmnd.models.temporal.decay import Doubles, shifted, weight_of
from lkmnd.models.temporal.events import TrainingEvents

_YEAR = 365.25
_N_YEARS = 3
_DAYS_BEHIND = 7.0
_DAYS_AHEAD = 2.0
"""The days before and after the same dates that count too."""
_MOST_OVERLAP = 0.5


def season_edges(first_day: float, last_day: float) -> Doubles:
    """Bins of age, of which every other one holds some coming days' dates in an earlier year."""
    years = _YEAR * np.arange(1, _N_YEARS + 1)
    newest = years - last_day - _DAYS_AHEAD
    oldest = years - first_day + _DAYS_BEHIND
    return np.column_stack([newest, oldest]).ravel()


def add_seasonal_votes(events: TrainingEvents, edges: Doubles, sums: Doubles) -> None:
    """Add to each item's sum its votes in every other bin of age, at the window's end."""
    bounds = np.searchsorted(events.times, shifted(events.end, -edges))
    for last, first in bounds.reshape(-1, 2):
        _add_votes(events.items[first:last], events.votes[first:last], sums)


def votes_in_seasons(
    events: TrainingEvents, items: Codes, moments: Longs, season_bins: list[Doubles]
) -> Doubles:
    """The seasonal votes of ``items[n]`` at ``moments[n]``, with a column for each set of bins."""
    # One search for the edges of all sets is faster than one for each.
    edges = np.unique(season_bins)
    is_counted = [np.searchsorted(own, edges[:-1], side="right") % 2 for own in season_bins]
    return events.item_votes(items, moments, edges) @ np.column_stack(is_counted).astype(float)


def least_season_weight(seasonal: Doubles, current: Doubles) -> float:
    """
    The weight below which the seasonal votes do not go, beside the current ones.

    A season that is about to begin has left no evidence in a window of one year, since its items
    look like retired ones. But where much of last year's demand is today's too, items last, and
    those that are missing may well be back. Among news, or with few events, the overlap is near 0.
    """
    seasonal_total = seasonal.sum()
    current_total = current.sum()
    if not (seasonal_total and current_total):
        return 0.0
    scale = current_total / seasonal_total
    overlap = np.minimum(seasonal * scale, current).sum() / current_total
    return float(min(overlap, _MOST_OVERLAP) ** 2 * scale)


@kernel
def _add_votes(items: Codes, votes: Floats, sums: Doubles) -> None:
    for event in range(len(items)):
        sums[np.uint32(items[event])] += weight_of(votes, event)
