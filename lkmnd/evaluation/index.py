"""Links between the rows of a log, found once and shared by all folds."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.log import Log
from lkmnd.kernels import Codes, Floats, Longs, frozen, kernel
from lkmnd.kernels.grouping import concatenate_ranges, count_keys, group_rows

NEVER = np.iinfo(np.int32).max
"""The position of a row that does not come."""
SILENCE = 20
GAPS = 10
"""An item is retired while its silence is over ``SILENCE`` times the mean of so many last gaps."""


class PairLinks(NamedTuple):
    """For each row, the positions of other rows with the same user and item."""

    first: Codes
    next: Codes


class ItemLinks(NamedTuple):
    """For each row, what became of its item."""

    next: Codes
    """The position of the item's next row."""
    live_until: Codes
    """The most rows that the log can have before the item is retired, if it gets no other."""


class LogIndex:
    """Each part is computed when it is first asked for. None lets a row depend on a later one."""

    def __init__(self, log: Log) -> None:
        self.log = log

    def __reduce__(self) -> tuple[type, tuple[Log]]:
        return LogIndex, (self.log,)

    def rows_of(self, users: Codes, end: int) -> Codes:
        """The positions before ``end`` of some users' rows, by user and then by time."""
        starts, order = self._by_user
        rows = order[concatenate_ranges(starts[users], starts[users + 1])]
        return rows[rows < end]

    def user_means(self, end: int) -> Floats:
        """
        Each user's mean rating before a position, or the overall mean if they have none.

        Of a repeated pair, the latest rating counts.
        """
        log = self.log
        assert log.ratings is not None
        is_latest = self.pair_links.next[:end] >= end
        users = log.user_codes[:end][is_latest]
        sums = np.bincount(users, log.ratings[:end][is_latest], len(log.users))
        counts = count_keys(users, len(log.users))
        means = np.where(counts > 0, sums / np.maximum(counts, 1), sums.sum() / len(users))
        return means.astype(np.float32)

    def had_before(self, rows: NDArray[np.integer], times: Longs) -> NDArray[np.bool_]:
        """Whether each row's user already had its item before some time."""
        return np.asarray(self.log.times[self.pair_links.first[rows]] < times)

    @cached_property
    def pair_links(self) -> PairLinks:
        log = self.log
        links = PairLinks(np.empty(len(log), np.int32), np.full(len(log), NEVER, np.int32))
        _link_pairs(*self._by_user, frozen(log.item_codes, np.int32), len(log.items), links)
        return links

    @cached_property
    def item_links(self) -> ItemLinks:
        log = self.log
        links = ItemLinks(np.full(len(log), NEVER, np.int32), np.full(len(log), NEVER, np.int32))
        _link_items(*self._by_item, frozen(log.times, np.int64), links)
        return links

    @cached_property
    def first_item_rows(self) -> Codes:
        """The position of each item's first row."""
        starts, order = self._by_item
        has_rows = starts[1:] > starts[:-1]
        return np.where(has_rows, order[np.minimum(starts[:-1], len(order) - 1)], NEVER)

    @cached_property
    def _by_user(self) -> tuple[Longs, Codes]:
        return group_rows(self.log.user_codes, len(self.log.users))

    @cached_property
    def _by_item(self) -> tuple[Longs, Codes]:
        return group_rows(self.log.item_codes, len(self.log.items))


@kernel
def _link_pairs(starts: Longs, order: Codes, items: Codes, n_items: int, out: PairLinks) -> None:
    """Fill ``out``, given each user's rows in time order."""
    latest_row = np.empty(n_items, np.int32)
    latest_user = np.full(n_items, -1, np.int32)
    for user in range(len(starts) - 1):
        for row in order[starts[user] : starts[user + 1]]:
            item = items[row]
            if latest_user[item] == user:
                out.next[latest_row[item]] = row
                out.first[row] = out.first[latest_row[item]]
            else:
                out.first[row] = row
            latest_user[item] = user
            latest_row[item] = row


@kernel
def _link_items(starts: Longs, order: Codes, times: Longs, out: ItemLinks) -> None:
    """
    Fill ``out``, given each item's rows in time order.

    Rows at one time have no order, so each counts as standing at the end of them all, and a gap is
    between two distinct times. An item with fewer than ``GAPS`` gaps is never retired.
    """
    # Where each row's time ends.
    time_ends = np.empty(len(times), np.int32)
    end = len(times)
    for row in range(len(times) - 1, -1, -1):
        time_ends[row] = end
        if row > 0 and times[row - 1] != times[row]:
            end = row

    # Each item's latest places, in a ring.
    places = np.empty(GAPS + 1, np.int64)
    for item in range(len(starts) - 1):
        n_places = 0
        for at in range(starts[item], starts[item + 1]):
            row = order[at]
            if at + 1 < starts[item + 1]:
                out.next[row] = order[at + 1]
            place = np.int64(time_ends[row])
            if n_places == 0 or place != places[(n_places - 1) % len(places)]:
                places[n_places % len(places)] = place
                n_places += 1
            if n_places > GAPS:
                all_gaps = place - places[n_places % len(places)]
                out.live_until[row] = min(place + SILENCE * all_gaps // GAPS, NEVER)
