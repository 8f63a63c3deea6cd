"""The items that each query may be offered. They are the same at every length of history."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lkmnd.data.entities import Entities
from lkmnd.data.log import Log
from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.times import parse_times
from lkmnd.data.window import AVAILABLE_FROM, AVAILABLE_UNTIL, without_availability
from lkmnd.evaluation.index import LogIndex
from lkmnd.kernels import Codes, Longs, frozen
from lkmnd.splitting.lengths import Length

type Integers = NDArray[np.integer]


class Absences(NamedTuple):
    """``items[n]`` is absent at the moments from ``starts[n]`` up to ``ends[n]``."""

    items: Codes
    starts: Codes
    ends: Codes

    @classmethod
    def of(cls, items: Integers, starts: Integers, ends: Integers) -> "Absences":
        """Those that are not empty, in the one form that kernels are compiled for."""
        lasts = (items >= 0) & (starts < ends)
        return cls(*(frozen(values[lasts], np.int32) for values in (items, starts, ends)))

    @classmethod
    def joined(cls, *parts: "Absences") -> "Absences":
        """All of several."""
        return cls.of(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))

    def renumbered(self, numbers: Codes) -> "Absences":
        """The same under other numbers, without the items whose number is -1."""
        return Absences.of(numbers[self.items], self.starts, self.ends)


class Changes(NamedTuple):
    """Absences in time order: at ``moments[n]``, one of ``items[n]`` starts (1) or ends (-1)."""

    moments: Codes
    items: Codes
    steps: Codes

    @classmethod
    def of(cls, absences: Absences) -> "Changes":
        moments = np.concatenate([absences.starts, absences.ends])
        items = np.tile(absences.items, 2)
        steps = np.repeat([1, -1], len(absences.items))
        order = np.argsort(moments, kind="stable")
        return cls(*(frozen(values[order], np.int32) for values in (moments, items, steps)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidates:
    """A fold's catalogue, and when each of its items is left out."""

    items: Entities
    numbers: Codes
    """The number in the catalogue of each item of the log, or -1."""
    moments: Codes
    """The place of each query's time among the distinct ones."""
    absent: Absences
    retired: Absences
    """When items are retired, whether or not they are left out for it."""

    @cached_property
    def changes(self) -> tuple[Changes, Changes]:
        """Those of ``absent``, and those of ``retired``."""
        return Changes.of(self.absent), Changes.of(self.retired)

    def of_query(self, query: int) -> NDArray[np.bool_]:
        """Which items of the catalogue are one query's candidates."""
        moment = self.moments[query]
        absent = self.absent
        is_candidate = np.ones(len(self.items), np.bool_)
        is_candidate[absent.items[(absent.starts <= moment) & (moment < absent.ends)]] = False
        return is_candidate


def find_candidates(index: LogIndex, query_times: Longs, rule: str) -> Candidates:
    """The items with a row before each query, as far as ``all``, ``live`` or a duration allows."""
    log = index.log
    times, moments = np.unique(query_times, return_inverse=True)
    positions = log.times.searchsorted(times)
    every_item = np.arange(len(log.items))
    arrivals = positions.searchsorted(index.first_item_rows, "right")
    absent = Absences.of(every_item, np.zeros_like(arrivals), arrivals)

    # Each of these rows is its item's latest at some moment. Its silence ends with the next one.
    links = index.item_links
    rows = np.flatnonzero(links.next[: positions[-1]] >= positions[0])
    items = log.item_codes[rows]
    returns = positions.searchsorted(links.next[rows], "right")
    silent = Absences.of(items, positions.searchsorted(links.live_until[rows], "right"), returns)
    retired = _overruled(silent, log, times)
    if rule == "live":
        absent = Absences.joined(absent, retired)
        retired = Absences.of(*(column[:0] for column in retired))
    elif rule != "all":
        oldest = np.maximum.accumulate(Length.duration(rule).before_each(times))
        stale = Absences.of(items, oldest.searchsorted(log.times[rows], "right"), returns)
        absent = Absences.joined(absent, stale)

    is_offered = np.ones(len(log.items), np.bool_)
    is_offered[absent.items[(absent.starts == 0) & (absent.ends == len(times))]] = False
    numbers = np.where(is_offered, np.cumsum(is_offered) - 1, -1).astype(np.int32)
    return Candidates(
        items=without_availability(log.items).take(np.flatnonzero(is_offered)),
        numbers=numbers,
        moments=frozen(moments, np.int32),
        absent=absent.renumbered(numbers),
        retired=retired.renumbered(numbers),
    )


def availability(log: Log, name: str) -> tuple[NDArray[np.intp], Longs]:
    """The items for which the item file gives one of the two dates, and those dates."""
    values = log.items.attributes.get(name)
    if values is None or values.null_count == len(values):
        return np.empty(0, np.intp), np.empty(0, np.int64)
    items = np.flatnonzero(values.is_valid())
    ids = log.items.ids.take(items)
    problems = Problems(f"the item attribute {name}", len(items), remedy="correct the item file")
    problems.where = lambda row: f"item {ids[row].as_py()!r}"
    return items, parse_times(pa.chunked_array([values.take(items)]), None, problems)


def _overruled(silent: Absences, log: Log, times: Longs) -> Absences:
    """When items are retired: by their dates if they have any, and otherwise by their silence."""
    released, releases = availability(log, AVAILABLE_FROM)
    withdrawn, withdrawals = availability(log, AVAILABLE_UNTIL)
    undated = np.arange(len(log.items), dtype=np.int32)
    undated[released] = -1
    undated[withdrawn] = -1
    return Absences.joined(
        silent.renumbered(undated),
        Absences.of(released, np.zeros_like(releases), times.searchsorted(releases)),
        Absences.of(
            withdrawn, times.searchsorted(withdrawals), np.full_like(withdrawals, len(times))
        ),
    )
