"""From a scan to events: choosing the rows to study, and checking and converting their values."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lkmnd.data.entities import Entities
from lkmnd.data.log import Events
from lkmnd.data.reading import values
from lkmnd.data.reading.columns import REQUIRED
from lkmnd.data.reading.parts import ahead
from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.scan import Scan
from lkmnd.data.reading.strays import DayCounts, are_all_likely
from lkmnd.data.reading.times import TimeParser
from lkmnd.data.sampling import UserSample
from lkmnd.errors import InputError

MAX_ROWS = 2**31 - 1
_MAX_NUMBER = 1e15


@dataclass
class _Rows:
    """The chosen rows. Each step replaces their columns, which frees the memory of the old ones."""

    positions: NDArray[np.int32]
    roles: dict[str, Any]
    """Arrow's columns, until ratings, weights and times become NumPy's numbers."""
    carried: dict[str, values.Column]
    marks: dict[str, values.Column]

    def leave_out(self, unwanted: NDArray[np.bool_]) -> None:
        """Drop the marked rows from every column."""
        if unwanted.any():
            kept = np.flatnonzero(~unwanted)
            self.positions = self.positions[kept]
            for columns in (self.roles, self.carried, self.marks):
                for name, column in columns.items():
                    columns[name] = column.take(kept)


def decode(scan: Scan, sample: UserSample) -> Events:
    """The events of a scan, in the order of their source."""
    rows = _collect(scan, sample)
    notes = list(_scan_notes(scan, sample, len(rows.positions)))
    _encode(rows)

    # Rows that are no interactions go first, so that their other values need not be valid.
    n_nameless = _leave_out_nameless(rows, scan)
    if n_nameless:
        notes.append(f"{n_nameless:,} rows without a user or an item left out")
    n_invalid = _convert(rows, scan)
    if n_invalid:
        notes.append(f"{n_invalid:,} rows with a missing or invalid value left out")
    return _events(rows, scan, notes)


def empty_rows(users: pa.DictionaryArray, *others: values.Column) -> NDArray[np.bool_]:
    """The rows with none of these values. Spreadsheets save an empty row as empty fields."""
    empty = values.is_blank(users)
    for column in others:
        rows = np.flatnonzero(empty)
        if len(rows):
            empty[rows] = values.is_blank(values.encode(values.joined([column.take(rows)])))
    return empty


def check_size(scan: Scan) -> None:
    """Refuse a table that the last pass found empty or too long."""
    if not scan.table.size:
        raise InputError(f"{scan.table.name} has no rows")
    if scan.table.size > MAX_ROWS:
        raise InputError(f"{scan.table.name} has more rows than the limit of {MAX_ROWS:,}")


def _collect(scan: Scan, sample: UserSample) -> _Rows:
    """Gather the chosen rows. Each batch is made compact while the next is being read."""
    compact = partial(_compact, time_format=scan.options.time_format or "")
    batches = list(ahead(compact, _chosen_rows(scan, sample)))
    check_size(scan)
    if not batches:
        raise nothing_chosen(scan.table.name, scan.options.where, sample)

    def joined(groups: list[dict[str, values.Column]]) -> dict[str, values.Column]:
        return {name: values.joined([group[name] for group in groups]) for name in groups[0]}

    return _Rows(
        positions=np.concatenate([batch.positions for batch in batches]),
        roles=joined([batch.roles for batch in batches]),
        carried=joined([batch.carried for batch in batches]),
        marks=joined([batch.marks for batch in batches]),
    )


def _chosen_rows(scan: Scan, sample: UserSample) -> Iterator[_Rows]:
    """Each batch's rows that are in the sample and meet ``--where``, as they were written."""
    conditions = [*filter(None, [scan.where]), *scan.conditions]
    for start, batch in scan.batches([*scan.roles.values(), *scan.carried], conditions):
        check_size(scan)
        positions = np.arange(start, start + len(batch), dtype=np.int32)
        if sample.share < 1:
            users = values.encode(batch[scan.roles["user"]])
            chosen = values.rows_with(users, sample.has(users.dictionary))
            batch = batch.filter(chosen)
            positions = positions[chosen]
        if scan.where and len(batch):
            chosen = scan.holds(scan.where, batch)
            batch = batch.filter(chosen)
            positions = positions[chosen]
        if len(batch):
            yield _Rows(
                positions=positions,
                roles={role: batch[name] for role, name in scan.roles.items()},
                carried={name: batch[name] for name in scan.carried},
                marks={mark.text: pa.array(scan.holds(mark, batch)) for mark in scan.conditions},
            )


def _compact(rows: _Rows, time_format: str) -> _Rows:
    """Unix times become numbers, and dictionaries lose the values of rows that were not chosen."""
    times = rows.roles["time"]
    if values.is_text(times) and "%" not in time_format and values.matches(times[:1], r"\d+").all():
        with suppress(pa.ArrowInvalid):
            rows.roles["time"] = times.cast(pa.int64())
    for role, column in rows.roles.items():
        if pa.types.is_dictionary(column.type) and len(column.chunk(0).dictionary) > len(column):
            rows.roles[role] = values.decoded(column).dictionary_encode()
    return rows


def _encode(rows: _Rows) -> None:
    """Give codes to the values that repeat, so that each is checked and converted once."""
    if "event" in rows.roles and pa.types.is_nested(rows.roles["event"].type):
        del rows.roles["event"]
    roles = [role for role in rows.roles if role != "time"]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        encoded = list(pool.map(lambda role: values.encode(rows.roles.pop(role)), roles))
    rows.roles.update(zip(roles, encoded, strict=True))
    pa.default_memory_pool().release_unused()


def _leave_out_nameless(rows: _Rows, scan: Scan) -> int:
    """Leave out the empty rows, and those with an id such as ``NA``. Count the latter."""
    nameless = np.zeros(len(rows.positions), np.bool_)
    for role in ("user", "item"):
        ids = rows.roles[role]
        nameless |= values.rows_with(ids, scan.is_null_id(ids.dictionary))
        if nameless.any() and scan.options.null_ids is None:
            advice = (
                f". Does it mean no {role}? If so, add --null-ids missing, and such rows are not "
                "studied; if it is an id, add --null-ids keep"
            )
            problems = scan.problems(rows.positions)
            raise problems.error(int(nameless.argmax()), f"a doubtful {role} id", ids, advice)
    rows.leave_out(nameless | empty_rows(*(rows.roles[role] for role in REQUIRED)))
    if not len(rows.positions):
        raise InputError(f"{scan.table.name} has no row with a user and an item")
    return int(np.count_nonzero(nameless))


def _convert(rows: _Rows, scan: Scan) -> int:
    """Turn ratings, weights and times into numbers. Leave out and count the invalid rows."""
    roles = rows.roles
    problems = scan.problems(rows.positions)
    for role in ("user", "item"):
        problems.reject(values.is_blank(roles[role]), f"no {role}", roles[role])
    for role in ("rating", "weight"):
        if role in roles:
            roles[role] = _numbers(role, roles[role], scan.options.decimal, problems)
    roles["time"] = _times(roles["time"], scan, problems)
    pa.default_memory_pool().release_unused()

    invalid = ~problems.valid()
    if invalid.all():
        raise InputError(
            f"{scan.table.name} has no valid row; run without --drop-invalid to see why"
        )
    rows.leave_out(invalid)
    return int(np.count_nonzero(invalid))


def _events(rows: _Rows, scan: Scan, notes: list[str]) -> Events:
    """Number the users and items of valid rows, and give the other columns their types."""
    roles = rows.roles
    users, user_codes = _ids(roles.pop("user"), f"{scan.table.name}: the user ids")
    items, item_codes = _ids(roles.pop("item"), f"{scan.table.name}: the item ids")
    others = {role: _labels(roles[role]) for role in roles if role in ("event", "session")}
    if "weight" in roles:
        others["weight"] = pa.array(roles["weight"])
    for name, column in rows.carried.items():
        others[name] = values.as_written(column.combine_chunks(), scan.options.decimal)
    return Events(
        users=users,
        items=items,
        user_codes=user_codes,
        item_codes=item_codes,
        times=roles["time"],
        ratings=roles.get("rating"),
        source_rows=rows.positions,
        source_size=scan.table.size,
        columns=others,
        marks={text: marked.to_numpy() for text, marked in rows.marks.items()},
        name=scan.table.name,
        notes=tuple(notes),
    )


def nothing_chosen(name: str, where: str | None, sample: UserSample) -> InputError:
    """The error for a condition or a sample that leaves no row."""
    causes = [f"meets --where {where!r}"] if where else []
    if sample.share < 1:
        causes.append(f"is in --user-sample {sample.share:g}")
    return InputError(f"no row of {name} {' and '.join(causes)}")


def _scan_notes(scan: Scan, sample: UserSample, n_chosen: int) -> Iterator[str]:
    table = scan.table
    if len(table.parts) > 1:
        yield f"{len(table.parts):,} files"
    yield from scan.notes
    ragged = sum(part.ragged for part in table.parts)
    if ragged:
        yield f"{ragged:,} rows with too few or too many fields left out"
    if sample.share < 1:
        yield sample.description
    if scan.where:
        yield f"{n_chosen:,} of {table.size:,} rows, where {scan.where.text}"


def _times(written: pa.ChunkedArray, scan: Scan, problems: Problems) -> NDArray[np.int64]:
    times = TimeParser(scan.options.time_format, scan.roles["time"]).parse(written, problems)
    if are_all_likely(times):
        return times
    days = DayCounts()
    days.add(times[problems.valid()])
    span = days.span_without_strays()
    if span:
        span.reject_others(times, written, problems)
    return times


def _ids(column: pa.DictionaryArray, what: str) -> tuple[Entities, NDArray[np.int32]]:
    codes = column.indices.to_numpy()
    used = np.zeros(len(column.dictionary), np.bool_)
    used[codes] = True
    ids = values.as_ids(column.dictionary.filter(used), what)
    spread = ids.take(np.maximum(np.cumsum(used) - 1, 0))  # the unused slots hold any id
    return Entities(spread).renumber(codes, used)


def _numbers(
    role: str, column: pa.DictionaryArray, decimal: str | None, problems: Problems
) -> NDArray[np.float32]:
    """The ratings or the weights."""
    written = column.dictionary
    if values.is_text(written) and decimal is None:
        commas = values.matches(written, r".*\d,\d.*")
        grouped = values.matches(written, r"[+\-\x{2212}]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
        if commas.any() and np.array_equal(grouped, commas):
            row = int(values.rows_with(column, commas).argmax())
            advice = "; say which is the decimal mark with --decimal , or --decimal ."
            raise problems.error(row, f"a {role} whose comma may mark thousands", column, advice)
    try:
        numbers = values.as_numbers(written, decimal).to_numpy(zero_copy_only=False)
    except pa.ArrowNotImplementedError:
        raise InputError(f"{problems.source}: the {role}s are of type {written.type}") from None

    valid = np.abs(numbers) < _MAX_NUMBER
    numbers = np.where(valid, numbers, 0).astype(np.float32) + np.float32(0)  # -0 is 0
    if role == "weight":
        problems.reject(values.rows_with(column, numbers <= 0), "no weight above 0", column)
    else:
        remedy = f"{problems.remedy}; --columns rating=- studies all rows, without ratings"
        invalid = values.rows_with(column, ~valid)
        problems.reject(invalid, "a missing or non-finite rating", column, remedy)
    return numbers[column.indices.to_numpy()]


def _labels(column: pa.DictionaryArray) -> pa.DictionaryArray:
    """Events or sessions as codes for text, and null for none."""
    text = values.without_null_words(column.dictionary.cast(pa.string()))
    return text.dictionary_encode().take(column.indices)
