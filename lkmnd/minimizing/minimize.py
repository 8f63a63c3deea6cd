"""Applying a verdict, or a plain retention period, to a log."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lkmnd.data.log import Events, Log, format_date
from lkmnd.data.reading import Data, open_data, read_events, table_of
from lkmnd.data.reading.options import FILE_OPTIONS, ReadOptions
from lkmnd.data.reading.scan import Scan
from lkmnd.errors import InputError
from lkmnd.minimizing.evidence import check_data, choose_panel, sufficient_history
from lkmnd.minimizing.output import Output
from lkmnd.minimizing.retention import retention_rule
from lkmnd.minimizing.selection import Selection, select, select_of_log
from lkmnd.results.storage import read_measurements
from lkmnd.results.tables import Measurements
from lkmnd.splitting.cutoffs import parse_moment
from lkmnd.splitting.lengths import Length
from lkmnd.splitting.policies import Retention


@dataclass(frozen=True, eq=False)
class Minimized:
    """What is kept of a log."""

    rule: str
    rows_kept: int
    rows_left_out: int
    """The rows that the rule does not keep."""
    rows_invalid: int
    """The rows that ``drop_invalid`` left out, as no rule can be applied to them."""
    users_kept: int
    users_left_out: int
    source: str
    """What was read."""
    kept: NDArray[np.bool_] = field(repr=False)
    """For each record of the source, whether it is kept."""

    @cached_property
    def rows(self) -> NDArray[np.int32]:
        """The positions of the kept rows in the source, in ascending order."""
        return np.flatnonzero(self.kept).astype(np.int32)

    def __str__(self) -> str:
        share = self.rows_kept / (self.rows_kept + self.rows_left_out)
        text = (
            f"Kept {self.rule}: {self.rows_kept:,} rows ({share:.1%}) of {self.users_kept:,} "
            f"users. Left out {self.rows_left_out:,} rows, and {self.users_left_out:,} users "
            "entirely."
        )
        if self.rows_invalid:
            text += f" Also left out {self.rows_invalid:,} invalid rows, whose time is unknown."
        return text


def minimize_log(
    data: Data,
    output: str | os.PathLike[str] | None = None,
    *,
    results: Measurements | str | os.PathLike[str] | None = None,
    model: str | None = None,
    policy: str | None = None,
    keep: str | None = None,
    as_of: Any = None,
    **options: Any,
) -> Minimized:
    """
    Choose the rows that a study found necessary, or those of a retention period.

    The rule applies to every row of the data, also to those that the study left out.

    Args:
        data: The study's data. It is never altered.
        output: A new file or folder for the kept rows, with all their columns.
        results: A study's results or their folder.
        model: Whose verdict to apply, if the study had several models.
        policy: The same for policies.
        keep: Instead of ``results``, a duration such as ``"2y"``.
        as_of: The date from which ``keep`` counts back; by default, now.
        options: The options of :func:`~lkmnd.read_log`; by default the study's. Rows without a
            valid time are left out only if ``drop_invalid`` is given here.

    Returns:
        The kept rows' positions, and how many rows and users are kept and left out.

    Raises:
        InputError: If the verdict does not justify deleting anything from this data.

    Example:
        >>> kept = lkmnd.minimize_log("ratings.csv", "kept.csv", keep="2y")
        >>> print(kept, kept.rows[:5])
    """
    if (results is None) == (keep is None):
        raise InputError("give either --results DIR or --keep DURATION")
    if (keep is None and as_of is not None) or (results is None and (model or policy)):
        raise InputError("--as-of goes with --keep, and --model and --policy go with --results")
    if results is None and options.get("where"):
        raise InputError("--keep applies to every row, so it takes no --where")
    if isinstance(data, Events) and output is not None:
        raise InputError("a log no longer has its source's other columns; pass the source itself")

    found = None
    if results is not None:
        found = results if isinstance(results, Measurements) else read_measurements(results)
    reading = ReadOptions.check(_stored_options(found) | options)
    scan = None if isinstance(data, Events) else _scan(data, reading, options.get("drop_invalid"))
    target = Output(Path(output), data, scan.table) if scan and output is not None else None

    if found is None:
        retention = _period(str(keep), as_of)
        studied = None
    else:
        retention, studied = _verdict(found, model, policy, data, reading)
    if scan is None:
        log = read_events(data, ReadOptions()).sorted()
        selection = select_of_log(log, retention)
    else:
        selection = select(scan, retention, studied)

    minimized = _summary(selection, retention, scan.table.name if scan else log.name)
    if target:
        target.write(selection.kept)
    return minimized


def _stored_options(found: Measurements | None) -> dict[str, Any]:
    """How a study read its log. What only its models needed is left out."""
    if found is None:
        return {}
    settings = found.study["study"]
    wanted = ReadOptions.model_fields.keys() - {*FILE_OPTIONS, "carry"}
    # Format 1 had no such setting, and took every word for an id.
    return {"null_ids": "keep"} | {key: settings[key] for key in wanted if key in settings}


def _scan(data: Data, reading: ReadOptions, drop_invalid: bool | None) -> Scan:
    """All the records. That a study could do without a row is no reason to delete it."""
    options = reading.model_copy(update={"where": None, "drop_invalid": bool(drop_invalid)})
    return Scan(table_of(open_data(data), options), options)


def _period(keep: str, as_of: Any) -> Retention:
    now = parse_moment(as_of or pd.Timestamp.now("UTC")).value
    since = Length.duration(keep).before(now)
    return Retention(f"the rows from {format_date(since)} on", since=since)


def _verdict(
    found: Measurements, model: str | None, policy: str | None, data: Data, reading: ReadOptions
) -> tuple[Retention, Log]:
    """A verdict's rule, and the log that :func:`select` needs with it."""
    panel = choose_panel(found, model, policy)
    length = sufficient_history(found, panel)
    settings = found.study["study"]
    share = settings["user_sample"]
    seed = settings["seed"]

    # Format 1, which knew no `where`, read the whole log, and then drew its sample by position.
    is_format_1 = "where" not in settings
    log = read_events(data, reading, user_sample=1 if is_format_1 else share, seed=seed).sorted()
    if log.fingerprint() != found.study["data"]["fingerprint"]:
        raise InputError(
            f"this is not the study's data, which was {found.study['data']['description']}. "
            f"This is {log.describe()}. Run the study on it, or use --keep"
        )
    studied = _format_1_sample(log, share, seed) if is_format_1 else log
    check_data(found, panel, studied)

    retention = retention_rule(studied, panel, length, settings)
    if retention.latest is not None and share < 1 and not is_format_1:
        log = read_events(data, reading).sorted()
    return retention, log


def _format_1_sample(log: Log, share: float, seed: int) -> Log:
    count = max(round(share * len(log.users)), 1)
    chosen = np.random.default_rng(seed).permutation(len(log.users)) < count
    return log if share == 1 else log.only(np.flatnonzero(chosen[log.user_codes]), "a sample")


def _summary(selection: Selection, retention: Retention, name: str) -> Minimized:
    """The selection in figures. One that keeps nothing is refused."""
    if not selection.n_rows:
        raise InputError(f"{name} has no row with a valid time")
    rows_kept = int(np.count_nonzero(selection.kept))
    last_date = format_date(selection.last_time)
    if not rows_kept:
        raise InputError(
            f"nothing would be kept: the rule keeps {retention.description}, and the data ends on "
            f"{last_date}; count from another day with --as-of"
        )
    return Minimized(
        rule=retention.description,
        rows_kept=rows_kept,
        rows_left_out=selection.n_rows - rows_kept,
        rows_invalid=selection.n_invalid,
        users_kept=selection.n_users_kept,
        users_left_out=selection.n_users - selection.n_users_kept,
        source=f"{name}: {selection.n_rows:,} rows, {selection.n_users:,} users, "
        f"{format_date(selection.first_time)} to {last_date}",
        kept=selection.kept,
    )
