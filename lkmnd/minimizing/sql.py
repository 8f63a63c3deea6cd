"""A rule as the condition of a ``DELETE``, for a log that lives in a database."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lkmnd.data.log import DAY, SECOND, Log
from lkmnd.data.reading import values
from lkmnd.data.reading.conditions import Expression
from lkmnd.data.reading.engine import identifier
from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.scan import Scan
from lkmnd.data.reading.times import are_numbers
from lkmnd.errors import InputError
from lkmnd.splitting.retention import Retention

_USE_OUTPUT = "write the kept rows with -o instead"
_YEAR_FIRST = r" *\d{4}\D?\d\d\D?\d\d.*"


@dataclass(frozen=True)
class _Times:
    """The distinct times of a column, in the order in which a database would sort them."""

    written: pa.Array
    parsed: np.ndarray


def delete_condition(
    scan: Scan, retention: Retention, table: str, where: str | None, studied: Log | None
) -> str:
    """
    What is true of exactly the rows that a rule leaves out, in standard SQL.

    Args:
        scan: An export of the table, which tells how its columns are named and its times written.
        retention: The rule.
        table: The table's name.
        where: The condition for the rows that were studied.
        studied: Those rows, if the rule has a quota.
    """
    if retention.share is not None:
        raise InputError(f"a random sample has no condition in SQL; {_USE_OUTPUT}")
    if scan.roles["time"] not in scan.table.names:
        raise InputError(f"--sql needs the time in one column; {_USE_OUTPUT}")
    time = identifier(scan.roles["time"])
    user = (
        f"TRIM(CAST({identifier(scan.roles['user'])} AS VARCHAR))"  # as the reader tells ids apart
    )
    source = identifier(table)
    start = _time_literal(scan, retention.start)
    is_old = f"{time} < {start}"
    if retention.since is not None:
        return is_old

    no_ids = ["", *(values.NULL_WORDS if scan.options.null_ids != "keep" else ())]
    has_user = f"COALESCE({user}, '') NOT IN ({', '.join(map(_text, no_ids))})"
    if retention.active_since is not None:
        active = f"SELECT {user} FROM {source} WHERE {time} >= {start} AND {has_user}"
        return f"{is_old} AND (NOT ({has_user}) OR {user} NOT IN ({active}))"

    # A quota holds for the studied rows and for the others apart.
    assert studied is not None
    cases = [f"(NOT ({has_user}) AND {is_old})"]
    for kind in _kinds_of_row(scan, where, studied):
        place = f"RANK() OVER (PARTITION BY {user} ORDER BY {time} DESC)"
        ranked = (
            f"SELECT {user} AS who, {time} AS moment, {place} AS place FROM {source} "
            f"WHERE {kind} AND {has_user} AND {time} IS NOT NULL"
        )
        surplus = f"SELECT who, moment FROM ({ranked}) AS ranked WHERE place > {retention.latest}"
        cases.append(f"({kind} AND {has_user} AND ({user}, {time}) IN ({surplus}))")
    return "\nOR ".join(cases)


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _kinds_of_row(scan: Scan, where: str | None, studied: Log) -> list[str]:
    """Conditions for the studied rows and for the others."""
    try:
        condition = None if where is None else Expression(where, scan.table.names)
    except InputError as error:
        raise InputError(f"--sql needs the table's own column names: {error}") from None

    n_chosen = 0
    conditions = [] if condition is None else [condition]
    for _, batch in scan.batches([scan.roles["user"]], conditions):
        users = values.encode(batch[scan.roles["user"]])
        is_chosen = ~values.rows_with(users, scan.names_nobody(users.dictionary))
        if condition is not None:
            is_chosen &= scan.holds(condition, batch)
        n_chosen += int(np.count_nonzero(is_chosen))
    if n_chosen != len(studied):
        raise InputError(f"SQL cannot tell the invalid rows from the studied ones; {_USE_OUTPUT}")
    if where is None:
        return ["TRUE"]
    is_studied = f"COALESCE((\n{where}\n), FALSE)"  # a comment in it ends with its line
    return [is_studied, f"NOT {is_studied}"]


def _time_literal(scan: Scan, start: int) -> str:
    """A time as the column writes its own, so that just the earlier ones compare as less."""
    times = _distinct_times(scan)
    kind = times.written.type
    if pa.types.is_timestamp(kind):
        moment = pd.Timestamp(start).isoformat(" ")
        return _text(moment if kind.tz is None else f"{moment}+00:00")

    first_kept = int(times.parsed.searchsorted(start))
    example = times.written[min(first_kept, len(times.parsed) - 1)].as_py()
    earlier = times.written[first_kept - 1].as_py() if first_kept else None
    later = example if first_kept < len(times.parsed) else None
    for literal in _spellings(start, example):
        separates = (earlier is None or earlier < literal) and (later is None or literal <= later)
        if separates and 0 <= _parsed(scan, literal) - start < DAY:
            break
    else:
        if later is None:
            raise InputError(f"cannot write a time in the form of {example!r}; {_USE_OUTPUT}")
        literal = later
    return _text(literal) if isinstance(literal, str) else repr(literal)


def _spellings(time: int, example: Any) -> Iterator[Any]:
    """Ways in which a column that has some value may write a time, rounded up to its precision."""
    if not isinstance(example, str):
        yield from (-(-time // unit) for unit in (SECOND, 10**6, 10**3, 1))
    for precision in ("s", "min", "h", "D"):
        spelled = _in_the_form_of(str(example), pd.Timestamp(time).ceil(precision))
        if isinstance(example, str):
            yield spelled
        elif spelled.isdecimal():
            yield int(spelled)


def _in_the_form_of(example: str, moment: pd.Timestamp) -> str:
    """An example whose digits, from the year down, are those of a moment."""
    digits = iter(moment.strftime("%Y%m%d%H%M%S%f"))
    return re.sub(r"\d", lambda _: next(digits, "0"), example)


def _parsed(scan: Scan, literal: Any) -> float:
    """The time that a value would stand for in the column, or NaN."""
    problems = Problems(scan.table.name, 1, dropping=True)
    try:
        (time,) = scan.time_parser.parse(pa.chunked_array([[str(literal)]]), problems)
    except InputError:
        return np.nan
    return int(time) if problems.valid().all() else np.nan


def _distinct_times(scan: Scan) -> _Times:
    column = scan.roles["time"]
    parts = [values.decoded(batch[column]).unique() for _, batch in scan.batches([column])]
    written = values.joined([pa.chunked_array([part]) for part in parts]).drop_null()
    if pa.types.is_date(written.type):
        written = written.cast(pa.string())
    problems = Problems(scan.table.name, len(written), dropping=True)
    parsed = scan.time_parser.parse(written, problems)
    if values.is_text(written) and are_numbers(written):
        is_whole = values.matches(values.trimmed(written), r"-?\d+").all()
        written = (
            values.trimmed(written).cast(pa.int64())
            if is_whole
            else values.as_numbers(written, None)
        )

    rows = pa.table({"written": written, "parsed": parsed}).filter(problems.valid())
    rows = rows.group_by(["written", "parsed"]).aggregate([]).sort_by("written")
    times = _Times(rows["written"].combine_chunks(), rows["parsed"].to_numpy())
    if scan.options.drop_invalid:
        cause = "some rows have no valid time"
    elif not _sort_by_time(times, scan.options.time_format or ""):
        cause = f"times such as {times.written[0].as_py()!r} do not sort in the order of time"
    else:
        return times
    raise InputError(f"no condition in SQL is safe, since {cause}; {_USE_OUTPUT}")


def _sort_by_time(times: _Times, time_format: str) -> bool:
    """Whether these do, and later ones will. Dates such as 12/31/2020 do only within a year."""
    if "%" in time_format and not time_format.startswith("%Y"):
        return False
    if values.is_text(times.written) and not values.matches(times.written, _YEAR_FIRST).all():
        return False
    return bool(np.all(np.diff(times.parsed) > 0))
