"""Applying a verdict, a decision or a plain retention period to a log."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import lkmnd
from lkmnd.data.log import Events, format_date, format_time
from lkmnd.data.reading import Data, read_events
from lkmnd.data.reading.options import ReadOptions
from lkmnd.errors import InputError, RefusalError
from lkmnd.minimizing.grounds import DecisionGrounds, Grounds, PeriodGrounds, StudyGrounds
from lkmnd.minimizing.output import Output
from lkmnd.minimizing.receipt import write_receipt
from lkmnd.minimizing.selection import Selection, scan_of, select, select_of_log
from lkmnd.minimizing.sql import delete_condition
from lkmnd.results.tables import Measurements
from lkmnd.splitting.cutoffs import parse_moment
from lkmnd.splitting.retention import Retention

type PathName = str | os.PathLike[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class Minimized:
    """
    What :func:`minimize_log` keeps of a log. Printing it gives the figures in a sentence.

    Example:
        >>> kept = lkmnd.minimize_log("ratings.csv", keep="2y")
        >>> print(kept.rows_kept, kept.users_left_out, kept.warnings)
    """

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
    grounds: dict[str, Any]
    """What the rule rests on: a period, or a model's verdict, and the time that it counts from."""
    warnings: list[str]
    kept: NDArray[np.bool_] = field(repr=False)
    """For each record of the source, whether it is kept."""
    receipt_file: Path | None = None
    _condition: Callable[[str], str] = field(repr=False)

    @cached_property
    def rows(self) -> NDArray[np.int32]:
        """The positions of the kept rows in the source, in ascending order."""
        return np.flatnonzero(self.kept).astype(np.int32)

    def sql(self, table: str) -> str:
        """
        The rule for a log that lives in a database.

        Args:
            table: The name of the table, whose columns are named and written as the source's are.

        Returns:
            A condition that is true of exactly the rows that are left out.

        Example:
            >>> condition = lkmnd.minimize_log("events.csv", keep="2y").sql("events")
            >>> database.execute(f"DELETE FROM events WHERE {condition}")
        """
        return self._condition(table)

    def receipt(self, **action: Any) -> dict[str, Any]:
        """The record of this run, as JSON data, with what was done about the rows."""
        return {
            "written_by": f"lkmnd {lkmnd.__version__}",
            "date": pd.Timestamp.now("UTC").isoformat(timespec="seconds"),
            "source": self.source,
            **self.grounds,
            "rule": self.rule,
            "rows_kept": self.rows_kept,
            "rows_deleted": self.rows_left_out,
            "rows_invalid": self.rows_invalid,
            "people_kept": self.users_kept,
            "people_deleted": self.users_left_out,
            "warnings": self.warnings,
            **action,
        }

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
    output: PathName | None = None,
    *,
    results: Measurements | PathName | None = None,
    decision: dict[str, Any] | PathName | None = None,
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
        data: The log. It is never altered.
        output: A new file or folder for the kept rows, with all their columns. A receipt is
            written beside it.
        results: A study's results or their folder, for the very log that it studied.
        decision: Instead, a study's ``decision.json``, for the same service's log as it grows.
        model: Whose verdict to apply, if the study had several models.
        policy: The same for policies.
        keep: Instead of a study, a duration such as ``"2y"``.
        as_of: The date from which ``keep`` or a decision counts back; by default, now.
        options: The options of :func:`~lkmnd.read_log`; by default the study's. Rows without a
            valid time are left out only if ``drop_invalid`` is given here.

    Returns:
        The kept rows' positions, and how many rows and users are kept and left out.

    Raises:
        RefusalError: If the evidence does not justify deleting anything from this data.
        InputError: If the data, a setting or the output's name cannot be used.

    Example:
        >>> kept = lkmnd.minimize_log("ratings.csv", "kept.csv", decision="results/decision.json")
        >>> print(kept, kept.rows[:5])
    """
    if sum(given is not None for given in (results, decision, keep)) != 1:
        raise InputError("give one of --decision FILE, --results DIR and --keep DURATION")
    if results is not None and as_of is not None:
        raise InputError("--results counts from the log's end; --as-of goes with --decision")
    if keep is not None and (model or policy or options.get("where")):
        raise InputError("--keep applies to every row, so it takes no --model, --policy or --where")
    if isinstance(data, Events) and output is not None:
        raise InputError("a log no longer has its source's other columns; pass the source itself")

    now = parse_moment(as_of or pd.Timestamp.now("UTC").floor("s")).value
    grounds: Grounds
    if results is not None:
        grounds = StudyGrounds(results, model, policy)
    elif decision is not None:
        grounds = DecisionGrounds(decision, model, policy, now)
    else:
        grounds = PeriodGrounds(str(keep), now)
    reading = ReadOptions.check(grounds.reading.model_dump() | options)
    return _minimize(data, output, grounds, reading, bool(options.get("drop_invalid")))


def _minimize(
    data: Data, output: PathName | None, grounds: Grounds, reading: ReadOptions, drop_invalid: bool
) -> Minimized:
    scan = None if isinstance(data, Events) else scan_of(data, reading, drop_invalid=drop_invalid)
    target = Output(Path(output), data, scan.table) if scan and output is not None else None
    applied = grounds.apply(data, reading)
    retention = applied.rule.at(applied.as_of)
    if scan is None:
        log = read_events(data, ReadOptions()).sorted()
        name = log.name
        selection = select_of_log(log, retention, applied.studied)
    else:
        name = scan.table.name
        selection = select(scan, retention, applied.studied)
    _check_something_is_kept(selection, retention, name)

    def condition(table: str) -> str:
        if scan is None:
            raise InputError("a log no longer has its source's columns; pass the source itself")
        return delete_condition(scan, retention, table, reading.where, applied.studied)

    assert selection.kept is not None
    dates = f"{format_date(selection.first_time)} to {format_date(selection.last_time)}"
    minimized = Minimized(
        rule=retention.description,
        rows_kept=selection.n_rows_kept,
        rows_left_out=selection.n_rows - selection.n_rows_kept,
        rows_invalid=selection.n_invalid,
        users_kept=selection.n_users_kept,
        users_left_out=selection.n_users - selection.n_users_kept,
        source=f"{name}: {selection.n_rows:,} rows, {selection.n_users:,} users, {dates}",
        grounds=grounds.about
        | {"keeps": applied.rule.in_words(), "as_of": format_time(applied.as_of)},
        warnings=applied.warnings,
        kept=selection.kept,
        _condition=condition,
    )
    if target is None:
        return minimized
    target.write(selection.kept)
    receipt = minimized.receipt(output=target.target.name)
    return replace(minimized, receipt_file=write_receipt(receipt, target.target))


def _check_something_is_kept(selection: Selection, retention: Retention, name: str) -> None:
    if not selection.n_rows:
        raise InputError(f"{name} has no row with a valid time")
    if not selection.n_rows_kept:
        raise RefusalError(
            f"nothing would be kept: the rule keeps {retention.description}, and the data ends on "
            f"{format_date(selection.last_time)}; count from another day with --as-of"
        )
