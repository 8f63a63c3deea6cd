"""
Laying out a field's ratings so that every lane of a vector has work, however few a row has.

A bundle is 16 rows with about as many ratings, one in each lane, or a single row whose many ratings
fill all lanes. Its ratings lie in slots, a vector of them for each step. Spare slots hold a filler.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Codes, Longs, frozen, kernel
from lkmnd.kernels.grouping import group_rows
from lkmnd.kernels.simd import LANES

_MANY_RATINGS = 400
"""A row with this many is a bundle of its own. 16 such rows would not stay in a near cache."""


class Part(NamedTuple):
    """A range of bundles, which one thread draws."""

    first: int
    last: int
    n_rows: int
    most_slots: int
    """The slots of its largest bundle."""


class Bundles(NamedTuple):
    """Bundle ``b`` has the slots from ``starts[b]`` up to ``starts[b + 1]``."""

    starts: Longs
    members: Codes
    """For each bundle in turn, the row in each lane."""
    n_single: int
    """So many bundles, which come first, are a single row."""

    def part(self, first: int, last: int) -> Part:
        """The bundles from ``first`` up to ``last``."""
        n_single = max(min(last, self.n_single) - first, 0)
        return Part(
            first=first,
            last=last,
            n_rows=n_single + LANES * (last - first - n_single),
            most_slots=int(np.diff(self.starts[first : last + 1]).max()),
        )


class BundledRatings:
    """Bundles a field's rows, given each rating's row and each row's number of ratings."""

    def __init__(self, codes: Codes, counts: Longs) -> None:
        self._codes = frozen(codes, np.int32)

        # Order the rows by falling count. The first also take what would not fill a bundle.
        shortfalls = np.maximum(_MANY_RATINGS - counts, 0)
        group_starts, order = group_rows(shortfalls.astype(np.int32), _MANY_RATINGS + 1)
        n_single = len(counts) - (len(counts) - int(group_starts[1])) // LANES * LANES
        singles = order[:n_single]
        shared = order[n_single:].reshape(-1, LANES)

        steps = np.append(-(-counts[singles] // LANES), counts[shared[:, 0]])
        starts = np.append(0, np.cumsum(LANES * steps))
        members = np.append(np.repeat(singles, LANES), shared)
        self.bundles = Bundles(frozen(starts, np.int64), frozen(members, np.int32), n_single)

        self._first_slots = np.empty(len(counts), np.int64)
        self._first_slots[singles] = starts[:n_single]
        self._first_slots[shared] = starts[n_single:-1, None] + np.arange(LANES)

    def arrange(self, values: NDArray[Any], filler: int) -> NDArray[Any]:
        """A 32-bit value of each rating, in the order of the slots."""
        slots = np.full(self.bundles.starts[-1], filler, values.dtype)
        _fill_slots(
            codes=self._codes,
            values=frozen(values.view(np.int32), np.int32),
            next_slots=self._first_slots.copy(),
            n_single_slots=self.bundles.starts[self.bundles.n_single],
            slots=slots.view(np.int32),
        )
        return frozen(slots, values.dtype)


@kernel
def _fill_slots(
    codes: Codes, values: Codes, next_slots: Longs, n_single_slots: int, slots: Codes
) -> None:
    """Put each rating's value into the next slot of its row. Mutates ``next_slots`` too."""
    for rating in range(len(codes)):
        row = np.uintp(codes[rating])
        slot = next_slots[row]
        slots[np.uintp(slot)] = values[rating]
        next_slots[row] = slot + (1 if slot < n_single_slots else LANES)
