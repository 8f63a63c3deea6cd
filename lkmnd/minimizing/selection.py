"""Which of a source's records a retention rule keeps. It holds for every record, studied or not."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lkmnd.data.log import Log
from lkmnd.data.reading import Data, open_data, table_of, values
from lkmnd.data.reading.decoding import check_size, empty_rows
from lkmnd.data.reading.options import ReadOptions
from lkmnd.data.reading.scan import Scan
from lkmnd.data.reading.strays import DayCounts, Span
from lkmnd.data.sampling import id_hashes
from lkmnd.splitting.retention import Retention

type Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Selection:
    """The records to keep, and what that leaves out."""

    kept: Mask | None
    """For each record of the source, unless they were only counted."""
    n_rows_kept: int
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


class _Tally:
    """The rows and users that one rule has kept so far."""

    def __init__(self, kept: Mask | None = None) -> None:
        self.kept = kept
        self.n_rows = 0
        self.users = _UserSet()

    def add(self, batch: _Batch, chosen: Mask) -> None:
        self.n_rows += int(np.count_nonzero(chosen))
        self.users.add(batch.users[batch.has_user & chosen])
        if self.kept is not None:
            self.kept[batch.positions] = chosen


def select(scan: Scan, retention: Retention, studied: Log | None = None) -> Selection:
    """
    Apply a rule to all the records of a source, a batch at a time.

    Args:
        scan: The source.
        retention: The rule.
        studied: The rows of the source that meet ``--where``. A quota needs them all, so that no
            other row takes the place of one; a random share needs those of the study's sample.
    """
    (selection,) = _select_each(scan, [retention], [studied], with_masks=True)
    return selection


def count_each(
    scan: Scan, retentions: Sequence[Retention], studied: Sequence[Log]
) -> list[Selection]:
    """What :func:`select` gives for each of several rules, without marking the records."""
    return _select_each(scan, retentions, studied, with_masks=False)


def scan_of(data: Data, reading: ReadOptions, *, drop_invalid: bool) -> Scan:
    """All the records. That a study could do without a row is no reason to delete it."""
    options = reading.model_copy(update={"where": None, "drop_invalid": drop_invalid})
    return Scan(table_of(open_data(data), options), options)


def select_of_log(log: Log, retention: Retention, studied: Log | None = None) -> Selection:
    """:func:`select` for a log that was read before, and so may lack rows of its source."""
    parts = [log]
    if retention.latest is not None and studied is not None and len(studied) < len(log):
        is_other = np.isin(log.source_rows, studied.source_rows, invert=True)
        parts = [studied, log.take(np.flatnonzero(is_other))]
    kept = np.zeros(log.source_size, np.bool_)
    for part in parts:
        kept[part.source_rows[retention.keep(part)]] = True
    return _selection_of_log(log, log.user_codes[kept[log.source_rows]], kept)


def count_of_log(log: Log, retention: Retention) -> Selection:
    """What :func:`select_of_log` gives for a log that was studied whole, without marking rows."""
    return _selection_of_log(log, log.user_codes[retention.keep(log)], kept=None)


def _selection_of_log(log: Log, users_of_kept: NDArray[np.int32], kept: Mask | None) -> Selection:
    return Selection(
        kept=kept,
        n_rows_kept=len(users_of_kept),
        n_rows=len(log),
        n_invalid=0,
        n_users=len(log.users),
        n_users_kept=int(np.count_nonzero(np.bincount(users_of_kept))),
        first_time=int(log.times[0]),
        last_time=int(log.times[-1]),
    )


def _select_each(
    scan: Scan,
    retentions: Sequence[Retention],
    studied: Sequence[Log | None],
    *,
    with_masks: bool,
    span: Span | None = None,
) -> list[Selection]:
    """One pass for all the rules. If it finds stray times, a second one leaves those out."""
    _ = scan.time_parser  # its pass also counts the records
    check_size(scan)
    if any(log is not None and log.source_size != scan.table.size for log in studied):
        raise scan.table.changed()
    rules = [
        _rule(retention, log, _batches(scan, span))
        for retention, log in zip(retentions, studied, strict=True)
    ]
    everything = _Tally()
    tallies = [_Tally(np.zeros(scan.table.size, np.bool_) if with_masks else None) for _ in rules]
    days = DayCounts()
    extremes = []
    n_invalid = 0
    for batch in _batches(scan, span):
        n_invalid += batch.n_invalid
        if not len(batch.times):
            continue
        everything.add(batch, np.ones(len(batch.times), np.bool_))
        for rule, tally in zip(rules, tallies, strict=True):
            tally.add(batch, rule(batch))
        days.add(batch.times)
        extremes += [int(batch.times.min()), int(batch.times.max())]

    without_strays = days.span_without_strays() if span is None else None
    if without_strays is not None:
        return _select_each(scan, retentions, studied, with_masks=with_masks, span=without_strays)
    return [
        Selection(
            kept=tally.kept,
            n_rows_kept=tally.n_rows,
            n_rows=everything.n_rows,
            n_invalid=n_invalid + sum(part.ragged for part in scan.table.parts),
            n_users=len(everything.users.sorted()),
            n_users_kept=len(tally.users.sorted()),
            first_time=min(extremes, default=0),
            last_time=max(extremes, default=0),
        )
        for tally in tallies
    ]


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

        nobody = scan.names_nobody(users.dictionary)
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
        others = _latest_rows(retention.latest, retention.start, is_studied, batches)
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
    places = pd.concat(frames).groupby("user")["time"].rank(method="min", ascending=False)
    kept = np.zeros(len(is_studied), np.bool_)
    kept[places.index[places <= quota]] = True
    return lambda batch: np.where(batch.has_user, kept[batch.positions], batch.times >= since)


def _random_rows(share: float, seed: int) -> _Rule:
    rng = np.random.default_rng(seed)
    return lambda batch: rng.random(len(batch.times)) < share


def _distinct(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Like ``np.unique``, which hashes where sorting is several times faster."""
    ordered = np.sort(numbers)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
