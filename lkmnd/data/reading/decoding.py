"""From a scan to events: choosing the rows to study, and checking and converting their values."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lkmnd.data.entities import Entities
from lkmnd.data.log import Events
from lkmnd.data.reading import values
from lkmnd.data.reading.parts import ahead
from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.scan import Scan
from lkmnd.data.reading.strays import DayCounts, are_all_likely
from lkmnd.data.reading.times import TimeParser
from lkmnd.data.sampling import UserSample
from lkmnd.errors import InputError

MAX_ROWS = 2**31 - 1
_MAX_NUMBER = 1e15
_CARRIED = "carried "
"""Sets a carried column's name apart from those of the roles."""
_ENCODED = ("user", "item", "rating", "weight", "event", "session")


@dataclass
class _Chosen:
    """The rows that the scan chose, still as they were written."""

    positions: NDArray[np.int32]
    roles: dict[str, pa.ChunkedArray]
    """Decoding takes these out, to free their memory."""
    carried: dict[str, pa.ChunkedArray]
    marks: dict[str, NDArray[np.bool_]]


def decode(scan: Scan, sample: UserSample) -> Events:
    """The events of a scan, in the order of their source."""
    chosen = _collect(scan, sample)
    roles = [role for role in _ENCODED if role in scan.roles]
    written = chosen.roles
    if "event" in written and pa.types.is_nested(written["event"].type):
        roles.remove("event")
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        columns = pool.map(lambda role: values.encode(written.pop(role)), roles)
        encoded = dict(zip(roles, columns, strict=True))
    pa.default_memory_pool().release_unused()

    # Rows that are no interactions go first, so that their other values need not be valid.
    notes = list(_scan_notes(scan, sample, len(chosen.positions)))
    problems = scan.problems(chosen.positions)
    times = written.pop("time")
    nameless = scan.null_ids("user", encoded["user"], problems)
    nameless |= scan.null_ids("item", encoded["item"], problems)
    if nameless.any():
        notes.append(f"{nameless.sum():,} rows without a user or an item left out")
    present = ~(nameless | empty_rows(encoded["user"], encoded["item"], times))
    if not present.any():
        raise InputError(f"{scan.table.name} has no row with a user and an item")
    rows: NDArray[np.intp] | slice = slice(None)
    if not present.all():
        rows = np.flatnonzero(present)
        times = times.take(rows)
        encoded = {role: column.take(rows) for role, column in encoded.items()}
        problems = scan.problems(chosen.positions[rows])

    for role in ("user", "item"):
        problems.reject(values.is_blank(encoded[role]), f"no {role}", encoded[role])
    numbers = {
        role: _numbers(role, encoded.pop(role), scan.options.decimal, problems)
        for role in ("rating", "weight")
        if role in encoded
    }
    times = _times(times, scan, problems)
    pa.default_memory_pool().release_unused()

    valid: NDArray[np.intp] | slice = slice(None)
    if problems.dropped is not None:
        valid = np.flatnonzero(~problems.dropped)
        rows = np.flatnonzero(present)[valid]
        notes.append(f"{problems.dropped.sum():,} rows with a missing or invalid value left out")
        if not len(valid):
            raise InputError(
                f"{scan.table.name} has no valid row; run without --drop-invalid to see why"
            )

    users, user_codes = _ids(encoded.pop("user"), valid, f"{scan.table.name}: the user ids")
    items, item_codes = _ids(encoded.pop("item"), valid, f"{scan.table.name}: the item ids")
    others = {role: _labels(column, valid) for role, column in encoded.items()}
    if "weight" in numbers:
        others["weight"] = pa.array(numbers["weight"][valid])
    others |= {name: _carried(column, rows, scan) for name, column in chosen.carried.items()}
    return Events(
        users=users,
        items=items,
        user_codes=user_codes,
        item_codes=item_codes,
        times=times[valid],
        ratings=numbers["rating"][valid] if "rating" in numbers else None,
        source_rows=chosen.positions[rows],
        source_size=scan.table.size,
        columns=others,
        marks={text: marked[rows] for text, marked in chosen.marks.items()},
        name=scan.table.name,
        notes=tuple(notes),
    )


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


def _collect(scan: Scan, sample: UserSample) -> _Chosen:
    """Gather the chosen rows. Each batch is made compact while the next is being read."""
    positions = []
    marks = defaultdict(list)

    def marked_batches() -> Iterator[pa.Table]:
        for rows, batch in _chosen_rows(scan, sample):
            positions.append(rows)
            for condition in scan.conditions:
                marks[condition.text].append(scan.holds(condition, batch))
            yield batch

    batches = list(ahead(lambda batch: _compact(batch, scan), marked_batches()))
    check_size(scan)
    if not batches:
        raise nothing_chosen(scan.table.name, scan.options.where, sample)
    columns = {key: values.joined([batch[key] for batch in batches]) for key in batches[0]}
    return _Chosen(
        positions=np.concatenate(positions),
        roles={role: columns[role] for role in scan.roles},
        carried={name: columns[_CARRIED + name] for name in scan.carried},
        marks={text: np.concatenate(chunks) for text, chunks in marks.items()},
    )


def _chosen_rows(scan: Scan, sample: UserSample) -> Iterator[tuple[NDArray[np.int32], pa.Table]]:
    """The positions and columns of the rows that are in the sample and meet ``--where``."""
    conditions = [*filter(None, [scan.where]), *scan.conditions]
    for start, batch in scan.batches([*scan.roles.values(), *scan.carried], conditions):
        check_size(scan)
        rows = np.arange(start, start + len(batch), dtype=np.int32)
        if sample.share < 1:
            users = values.encode(batch[scan.roles["user"]])
            chosen = values.rows_with(users, sample.has(users.dictionary))
            batch = batch.filter(chosen)
            rows = rows[chosen]
        if scan.where and len(batch):
            chosen = scan.holds(scan.where, batch)
            batch = batch.filter(chosen)
            rows = rows[chosen]
        if len(batch):
            yield rows, batch


def _compact(batch: pa.Table, scan: Scan) -> dict[str, values.Column]:
    """Each role's column, and each carried one. Unix times become numbers."""
    columns = {role: batch[name] for role, name in scan.roles.items()}
    times = columns["time"]
    if values.is_text(times) and values.matches(times[:1], r"\d+").all():
        with suppress(pa.ArrowInvalid):
            if "%" not in (scan.options.time_format or ""):
                columns["time"] = times.cast(pa.int64())
    return columns | {_CARRIED + name: batch[name] for name in scan.carried}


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
    days.add(times if problems.dropped is None else times[~problems.dropped])
    span = days.span_without_strays()
    if span:
        span.reject_others(times, written, problems)
    return times


def _ids(
    column: pa.DictionaryArray, rows: NDArray[np.intp] | slice, what: str
) -> tuple[Entities, NDArray[np.int32]]:
    codes = column.indices.to_numpy()[rows]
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


def _labels(column: pa.DictionaryArray, rows: NDArray[np.intp] | slice) -> pa.DictionaryArray:
    """Events or sessions as codes for text, and null for none."""
    text = column.dictionary.cast(pa.string())
    named = np.asarray(text.is_valid()) & ~np.asarray(values.is_null_word(text))
    codes = column.indices.to_numpy()[rows]
    renumbered = (np.cumsum(named, dtype=np.int32) - 1)[codes]
    return pa.DictionaryArray.from_arrays(
        pa.array(renumbered, mask=~named[codes]), text.filter(named)
    )


def _carried(column: pa.ChunkedArray, rows: NDArray[np.intp] | slice, scan: Scan) -> pa.Array:
    column = values.decoded(column if isinstance(rows, slice) else column.take(rows))
    if values.is_text(column):
        text = values.trimmed(column)
        decimal = scan.options.decimal
        column = values.as_type(text, values.written_type(text, decimal), decimal)
    return column.combine_chunks()
