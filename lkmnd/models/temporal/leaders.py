"""Cutoffs in a window, and the items that led at each, which popularity's weights are fitted to."""

from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Codes, Longs, frozen, kernel
from lkmnd.kernels.selection import move_largest_first
from lkmnd.models.temporal.decay import Doubles, shifted
from lkmnd.models.temporal.events import TrainingEvents

_CUTOFF_SCALE = 0.25
_CUTOFF_GROWTH = 1.06
"""The cutoffs lie ``_CUTOFF_SCALE * (_CUTOFF_GROWTH ** n - 1)`` days before the window's end."""
_REACH = 2 / 3
"""The newest share of the window's time, in which they lie."""
_N_LEADERS = 50
_DRAWS = 1500
"""At most so many events before a cutoff are looked at to find its leading items."""
_SEASON_DRAWS = 400
_NEWEST = 100
"""About so many of the newest events before a cutoff count alike, and older ones ever less."""
_UNIT = 2**20
"""Tallies are whole numbers of this fraction of 1."""


class Leaders(NamedTuple):
    """The leading items of each cutoff, one to a row."""

    items: Codes
    cutoffs: Longs
    groups: Longs
    """The number of the row's cutoff."""
    spacings: Doubles
    """The days between that cutoff and the next."""

    def totals(self, values: Doubles) -> Doubles:
        """For each row and column, the sum over all leaders of the row's cutoff."""
        sums = np.zeros((self.groups.max(initial=0) + 1, values.shape[1]))
        _add_by_group(frozen(values, np.float64), self.groups, sums)
        return sums.take(self.groups, axis=0)


def find_leaders(events: TrainingEvents, season: tuple[float, float]) -> Leaders:
    """
    The leaders of each cutoff, among the events before it and those of the ages in ``season``.

    The cutoffs are counted back from the window's end, so a longer window has the same ones, and a
    few more.
    """
    n_cutoffs = int(np.log1p(events.span * _REACH / _CUTOFF_SCALE) / np.log(_CUTOFF_GROWTH))
    ages = _CUTOFF_SCALE * (_CUTOFF_GROWTH ** np.arange(n_cutoffs + 1) - 1)
    cutoffs = shifted(events.end, -ages[1:])

    leaders = np.full((n_cutoffs, _N_LEADERS), -1, np.int32)
    _draw_leaders(
        events.items,
        events.n_items,
        np.searchsorted(events.times, cutoffs),
        np.searchsorted(events.times, shifted(cutoffs, -max(season))),
        np.searchsorted(events.times, shifted(cutoffs, -min(season))),
        leaders,
    )

    # In the order of their items, the rows find that item's events in the processor's cache.
    keys = np.sort(leaders.astype(np.int64) << 32 | np.arange(n_cutoffs)[:, np.newaxis], axis=None)
    keys = keys[keys >= 0]
    groups = keys & 0xFFFFFFFF
    return Leaders(
        items=(keys >> 32).astype(np.int32),
        cutoffs=cutoffs[groups],
        groups=groups,
        spacings=np.diff(ages)[groups],
    )


@kernel
def _add_by_group(values: Doubles, groups: Longs, sums: Doubles) -> None:
    for row in range(len(values)):
        for column in range(values.shape[1]):
            sums[np.uintp(groups[row]), column] += values[row, column]


@kernel
def _draw_leaders(
    items: Codes,
    n_items: int,
    ends: Longs,
    season_starts: Longs,
    season_ends: Longs,
    leaders: Codes,
) -> None:
    """Write the items with the highest tallies before ``ends[n]`` into ``leaders[n]``."""
    tallies = np.zeros(n_items, np.int64)
    met = np.empty(_DRAWS + _SEASON_DRAWS + 1, np.int64)
    for cutoff in range(len(ends)):
        # Each doubling of the steps back counts alike, so the leaders of every half-life are met.
        n_met = 0
        growth = np.log1p(ends[cutoff] / _NEWEST) / _DRAWS
        back = 0
        while back < ends[cutoff]:
            item = items[ends[cutoff] - 1 - back]
            met[n_met] = item
            n_met += tallies[item] == 0
            step = int((back + _NEWEST) * growth) + 1
            tallies[item] += int(_UNIT * step / (back + _NEWEST)) + 1
            back += step

        # The same season a year before counts as much as two doublings.
        size = season_ends[cutoff] - season_starts[cutoff]
        step = size // _SEASON_DRAWS + 1
        for event in range(season_starts[cutoff], season_ends[cutoff], step):
            item = items[event]
            met[n_met] = item
            n_met += tallies[item] == 0
            tallies[item] += int(_UNIT * np.log(4) * step / (size + _NEWEST)) + 1

        # Keep the highest. Each key is a tally, and then the item.
        for slot in range(n_met):
            item = met[slot]
            met[slot] |= tallies[item] << 32
            tallies[item] = 0
        if n_met > _N_LEADERS:
            move_largest_first(met[:n_met], _N_LEADERS)
        for slot in range(min(n_met, _N_LEADERS)):
            leaders[cutoff, slot] = np.uint32(met[slot])
