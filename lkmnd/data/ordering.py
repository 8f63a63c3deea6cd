"""Putting many events into another order, on several cores."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Codes, Longs, frozen, kernel
from lkmnd.kernels.grouping import count_keys, group_rows
from lkmnd.kernels.threads import even_cuts, run_ranges

_PART_SIZE = 100_000


def pairs_ascend(users: Codes, items: Codes) -> bool:
    """Whether events are ordered by user and then by item, and no pair repeats."""
    is_next_item = (users[1:] == users[:-1]) & (items[1:] > items[:-1])
    return bool(np.all((users[1:] > users[:-1]) | is_next_item))


class PairOrder(NamedTuple):
    """Events by user and then by item. Those of one pair keep their order."""

    rows: Codes
    users: Codes
    items: Codes
    is_last: NDArray[np.bool_]
    """Whether each is the last of its pair."""


def group_pairs(users: Codes, items: Codes, n_users: int, n_items: int) -> PairOrder:
    """Order events by user and item, in linear time."""
    users = frozen(users, np.int32)
    counts = count_keys(users, n_users)
    order = PairOrder(
        rows=np.empty(len(users), np.int32),
        users=np.repeat(np.arange(n_users, dtype=np.int32), counts),
        items=np.empty(len(users), np.int32),
        is_last=np.ones(len(users), np.bool_),
    )
    item_starts, by_item = group_rows(items, n_items)
    owners = frozen(reordered(users, by_item), np.int32)
    _deal_to_users(item_starts, by_item, owners, np.cumsum(counts) - counts, order)
    order.is_last[:-1] = order.items[1:] != order.items[:-1]
    order.is_last[:-1] |= order.users[1:] != order.users[:-1]
    return order


@kernel
def _deal_to_users(
    item_starts: Longs, by_item: Codes, owners: Codes, next_slots: Longs, out: PairOrder
) -> None:
    """Go through the items in order, and append each one's events to those of their users."""
    for item in range(len(item_starts) - 1):
        for at in range(np.uintp(item_starts[item]), np.uintp(item_starts[item + 1])):
            user = np.uint32(owners[at])
            slot = np.uintp(next_slots[user])
            next_slots[user] += 1
            out.rows[slot] = by_item[at]
            out.items[slot] = item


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


def reordered[T: np.generic](values: NDArray[T], order: Codes | Longs) -> NDArray[T]:
    """``values[order]``."""
    taken = np.empty(len(order), values.dtype)

    def take(first: int, last: int) -> None:
        values.take(order[first:last], out=taken[first:last], mode="wrap")  # "raise" would copy

    run_ranges(take, even_cuts(len(order), _PART_SIZE))
    return taken
