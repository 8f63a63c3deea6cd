"""Which of a source's records a retention rule keeps. It holds for every record, studied or not."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lkmnd.data.log import Log
from lkmnd.data.reading import values
from lkmnd.data.reading.decoding import check_size, empty_rows
from lkmnd.data.reading.scan import Scan
from lkmnd.data.reading.strays import DayCounts, Span
from lkmnd.data.sampling import id_hashes
from lkmnd.splitting.policies import Retention

type Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Selection:
    """The records to keep, and what that leaves out."""

    kept: Mask
    """For each record of the source."""
    n_rows: int
    """The records that have a valid time."""
    n_invalid: int
    """The records that have none, and the ragged lines. No rule keeps them."""
    n_users: int
    n_users_kept: int
    first_time: int
    last_time: int


@dataclass(frozen=True)
class _Batch:
    """What a rule needs to know of the records in a batch that have a valid time."""

    positions: NDArray[np.intp]
    times: NDArray[np.int64]
    users: NDArray[np.uint64]
    """A hash of each record's user."""
    has_user: Mask
    n_invalid: int


type _Rule = Callable[[_Batch], Mask]


class _UserSet:
    """Distinct users, in eight bytes each."""

    def __init__(self) -> None:
        self._merged = np.empty(0, np.uint64)
        self._waiting: list[NDArray[np.uint64]] = []

    def add(self, users: NDArray[np.uint64]) -> None:
        self._waiting.append(_distinct(users))
        if sum(map(len, self._waiting)) > max(len(self._merged), 1 << 20):
            self.sorted()

    def sorted(self) -> NDArray[np.uint64]:
        self._merged = _distinct(np.concatenate([self._merged, *self._waiting]))
        self._waiting = []
        return self._merged


def select(scan: Scan, retention: Retention, studied: Log | None = None) -> Selection:
    """
    Apply a rule to all the records of a source, a batch at a time.

    Args:
        scan: The source.
        retention: The rule.
        studied: The rows of the source that meet ``--where``. A quota needs them all, so that no
            other row takes the place of one; a random share needs those of the study's sample.
    """
    days = DayCounts()
    selection = _select(scan, retention, studied, None, days)
    span = days.span_without_strays()
    return selection if span is None else _select(scan, retention, studied, span, DayCounts())


def select_of_log(log: Log, retention: Retention) -> Selection:
    """Apply a rule to a log that was read before, and so may lack rows of its source."""
    rows = retention.keep(log)
    kept = np.zeros(log.source_size, np.bool_)
    kept[log.source_rows[rows]] = True
    return Selection(
        kept=kept,
        n_rows=len(log),
        n_invalid=0,
        n_users=len(log.users),
        n_users_kept=int(np.count_nonzero(np.bincount(log.user_codes[rows]))),
        first_time=int(log.times[0]),
        last_time=int(log.times[-1]),
    )


def _select(
    scan: Scan, retention: Retention, studied: Log | None, span: Span | None, days: DayCounts
) -> Selection:
    if scan.time_parser.failure:
        raise scan.time_parser.failure
    check_size(scan)
    if studied is not None and studied.source_size != scan.table.size:
        raise scan.table.changed()
    rule = _rule(retention, studied, _batches(scan, span))
    everyone = _UserSet()
    remaining = _UserSet()
    kept = np.zeros(scan.table.size, np.bool_)
    extremes = []
    n_rows = 0
    n_invalid = 0
    for batch in _batches(scan, span):
        n_rows += len(batch.times)
        n_invalid += batch.n_invalid
        if not len(batch.times):
            continue
        chosen = rule(batch)
        kept[batch.positions] = chosen
        everyone.add(batch.users[batch.has_user])
        remaining.add(batch.users[batch.has_user & chosen])
        days.add(batch.times)
        extremes += [int(batch.times.min()), int(batch.times.max())]
    return Selection(
        kept=kept,
        n_rows=n_rows,
        n_invalid=n_invalid + sum(part.ragged for part in scan.table.parts),
        n_users=len(everyone.sorted()),
        n_users_kept=len(remaining.sorted()),
        first_time=min(extremes, default=0),
        last_time=max(extremes, default=0),
    )


def _batches(scan: Scan, span: Span | None) -> Iterator[_Batch]:
    """One pass. A record needs only a time: a missing rating is no reason to delete it."""
    user, item, time = (scan.roles[role] for role in ("user", "item", "time"))
    size = scan.table.size
    for start, batch in scan.batches([user, item, time]):
        if start + len(batch) > size:
            raise scan.table.changed()
        users = values.encode(batch[user])
        rows = np.flatnonzero(~empty_rows(users, batch[item], batch[time]))
        if not len(rows):
            continue
        written = batch[time] if len(rows) == len(batch) else batch[time].take(rows)
        problems = scan.problems(start + rows)
        times = scan.time_parser.parse(written, problems)
        if span:
            span.reject_others(times, written, problems)

        nobody = np.asarray(users.dictionary.is_null())
        if values.is_text(users.dictionary) and scan.options.null_ids != "keep":
            nobody = nobody | np.asarray(values.is_null_word(users.dictionary))
        valid = problems.valid()
        codes = users.indices.to_numpy()[rows[valid]]
        yield _Batch(
            positions=start + rows[valid],
            times=times[valid],
            users=id_hashes(users.dictionary)[codes],
            has_user=~nobody[codes],
            n_invalid=len(rows) - len(codes),
        )


def _rule(retention: Retention, studied: Log | None, batches: Iterator[_Batch]) -> _Rule:
    """The test for a batch. A rule that must first see all records goes through ``batches``."""
    since = retention.since
    if since is not None:
        return lambda batch: batch.times >= since
    if retention.active_since is not None:
        return _active_users(retention.active_since, batches)

    # The studied rows are chosen by the study's own code, as those in its report are.
    assert studied is not None
    is_studied = np.zeros(studied.source_size, np.bool_)
    is_studied[studied.source_rows] = True
    kept = np.zeros(studied.source_size, np.bool_)
    kept[studied.source_rows[retention.keep(studied)]] = True
    if retention.latest is not None:
        as_large = int(studied.times[-int(kept.sum())])
        others = _latest_rows(retention.latest, as_large, is_studied, batches)
    else:
        others = _random_rows(retention.share or 0.0, retention.seed)
    return lambda batch: np.where(is_studied[batch.positions], kept[batch.positions], others(batch))


def _active_users(since: int, batches: Iterator[_Batch]) -> _Rule:
    """The users with any row since a time. A row without a user stands for itself."""
    found = _UserSet()
    for batch in batches:
        found.add(batch.users[batch.has_user & (batch.times >= since)])
    active = pd.Index(found.sorted())
    return lambda batch: (batch.times >= since) | (active.get_indexer(batch.users) >= 0)


def _latest_rows(quota: int, since: int, is_studied: Mask, batches: Iterator[_Batch]) -> _Rule:
    """Each user's latest rows among those not studied, and the rows without a user since a time."""
    frames = []
    for batch in batches:
        rows = batch.has_user & ~is_studied[batch.positions]
        columns = {"user": batch.users[rows], "time": batch.times[rows]}
        frames.append(pd.DataFrame(columns, index=batch.positions[rows]))
    latest = pd.concat(frames).sort_values("time", kind="stable").groupby("user").tail(quota)
    kept = np.zeros(len(is_studied), np.bool_)
    kept[latest.index] = True
    return lambda batch: np.where(batch.has_user, kept[batch.positions], batch.times >= since)


def _random_rows(share: float, seed: int) -> _Rule:
    rng = np.random.default_rng(seed)
    return lambda batch: rng.random(len(batch.times)) < share


def _distinct(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Like ``np.unique``, which hashes where sorting is several times faster."""
    ordered = np.sort(numbers)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
