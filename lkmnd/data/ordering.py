"""Putting many events into another order, on several cores."""

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Codes, Longs
from lkmnd.kernels.threads import even_cuts, run_ranges

_PART_SIZE = 100_000


def pairs_ascend(users: Codes, items: Codes) -> bool:
    """Whether events are ordered by user and then by item, and no pair repeats."""
    is_next_item = (users[1:] == users[:-1]) & (items[1:] > items[:-1])
    return bool(np.all((users[1:] > users[:-1]) | is_next_item))


def rough_time_order(times: Longs) -> Longs:
    """A stable order by time, in which times less than ``2 * len(times)`` ns apart may tie."""
    # Sorting numbers is faster than sorting an index, so each time's low bits hold its position.
    position_mask = (1 << len(times).bit_length()) - 1
    keys = np.empty_like(times)

    def make_keys(first: int, last: int) -> None:
        np.bitwise_and(times[first:last], ~position_mask, out=keys[first:last])
        keys[first:last] |= np.arange(first, last)

    def sort_keys(first: int, last: int) -> None:
        keys[first:last].sort()
        keys[first:last] &= position_mask

    run_ranges(make_keys, even_cuts(len(keys), _PART_SIZE))
    cuts = [0, len(keys)]
    if len(keys) > _PART_SIZE:
        cuts.insert(1, len(keys) // 2)
        keys.partition(cuts[1])
    run_ranges(sort_keys, cuts)
    return keys


def reordered[T: np.generic](values: NDArray[T], order: Longs) -> NDArray[T]:
    """``values[order]``, for an order of all the values."""
    taken = np.empty(len(order), values.dtype)

    def take(first: int, last: int) -> None:
        values.take(order[first:last], out=taken[first:last], mode="wrap")  # "raise" would copy

    run_ranges(take, even_cuts(len(order), _PART_SIZE))
    return taken
