"""From columns as they were written to checked ids, ratings and times."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lkmnd.data.entities import Entities
from lkmnd.data.log import Events
from lkmnd.data.reading.options import ReadOptions
from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.tables import RawTable
from lkmnd.data.reading.times import NUMBER, is_text, matches, parse_times
from lkmnd.errors import InputError

MAX_ROWS = 2**31 - 1
_MAX_RATING = 1e15


def decode(table: RawTable, options: ReadOptions) -> Events:
    """Check and convert a table's columns, which are taken out of it."""
    columns, n_rows = table.columns, len(table.columns["user"])
    if not 0 < n_rows <= MAX_ROWS:
        raise InputError(f"{table.name} has {n_rows:,} rows; lkmnd takes 1 to {MAX_ROWS:,}")
    problems = Problems(table.name, n_rows, where=table.where, dropping=options.drop_invalid)
    roles = [role for role in ("user", "item", "rating") if role in columns]
    with ThreadPoolExecutor(2) as pool:
        encoded = dict(zip(roles, pool.map(lambda r: encode(columns.pop(r)), roles), strict=True))
    pa.default_memory_pool().release_unused()
    times, rows = columns.pop("time"), np.arange(n_rows, dtype=np.int32)

    blank = _mark(encoded["user"], encoded["user"].dictionary.is_null())
    if blank.any():  # spreadsheets save an empty row as a row of empty fields
        for column in [*encoded.values(), encode(times)]:
            blank &= _mark(column, column.dictionary.is_null())
        if blank.all():
            raise InputError(f"{table.name} has only empty rows")
        rows, times = rows[~blank], times.filter(~blank)
        encoded = {role: column.filter(~blank) for role, column in encoded.items()}
        problems.where = lambda row: table.where(int(rows[row]))

    for role in ("user", "item"):
        problems.reject(
            _mark(encoded[role], encoded[role].dictionary.is_null()), f"no {role}", encoded[role]
        )
    ratings = (
        _ratings(encoded["rating"], options.decimal, problems) if "rating" in encoded else None
    )
    times = parse_times(times, options.time_format, problems)
    pa.default_memory_pool().release_unused()

    notes, kept = table.notes, slice(None) if problems.dropped is None else ~problems.dropped
    if problems.dropped is not None:
        if problems.dropped.all():
            raise InputError(
                f"{table.name} has no valid row; run without --drop-invalid to see why"
            )
        notes += (f"{problems.dropped.sum():,} rows with a missing or invalid value left out",)
    with ThreadPoolExecutor() as pool:
        (users, user_codes), (items, item_codes) = pool.map(
            lambda role: _ids(encoded.pop(role), kept, f"{table.name}: the {role} ids"), roles[:2]
        )
    return Events(
        users=users,
        items=items,
        user_codes=user_codes,
        item_codes=item_codes,
        times=times[kept],
        ratings=None if ratings is None else ratings[kept],
        source_rows=rows[kept],
        source_size=n_rows,
        name=table.name,
        notes=notes,
    )


def encode(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """A column as codes for its distinct values. Text is trimmed, and an empty value is null."""
    if pa.types.is_nested(column.type):
        raise InputError(f"a column of {column.type} cannot be an id, a rating or a time")
    if pa.types.is_dictionary(column.type) and column.null_count:
        column = column.cast(column.type.value_type)
    if pa.types.is_null(column.type) or pa.types.is_string_view(column.type):
        column = column.cast(pa.string())
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode(null_encoding="encode")
    whole = column.combine_chunks()
    values, codes = whole.dictionary, whole.indices.cast(pa.int32())
    if is_text(values):
        values = pc.utf8_trim_whitespace(values.cast(pa.string()))
        values = pc.if_else(pc.equal(values, ""), None, values)
    elif pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_finite(values), values, None)
    if len(values.unique()) < len(values):
        merged = values.dictionary_encode(null_encoding="encode")
        values, codes = merged.dictionary, merged.indices.take(codes)
    return pa.DictionaryArray.from_arrays(codes, values, safe=False)


def as_ids(values: pa.Array, what: str) -> pa.Array:
    """Ids as integers if that loses nothing of how they were written, and otherwise as text."""
    if pa.types.is_floating(values.type):
        exact = 2 ** (np.finfo(values.type.to_pandas_dtype()).nmant + 1)
        if pc.max(pc.abs(values)).as_py() >= exact:
            raise InputError(f"{what} are floats too large to be exact; load them as text")
    if not pa.types.is_signed_integer(values.type):
        values = values.cast(pa.string())
        if not matches(values, r"0|-?[1-9]\d{0,17}").all():
            return values
    return values.cast(pa.int64())


def _mark(column: pa.DictionaryArray, marks: pa.Array | NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The rows that have a marked value."""
    marked = np.asarray(marks, np.bool_)
    return marked[column.indices.to_numpy()] if marked.any() else np.zeros(len(column), np.bool_)


def _ids(
    column: pa.DictionaryArray, kept: slice | NDArray[np.bool_], what: str
) -> tuple[Entities, NDArray[np.int32]]:
    codes = column.indices.to_numpy()[kept]
    used = np.zeros(len(column.dictionary), np.bool_)
    used[codes] = True
    ids = as_ids(column.dictionary.filter(used), what)
    spread = ids.take(np.maximum(np.cumsum(used) - 1, 0))  # the unused slots hold any id
    return Entities(spread).renumber(codes, used)


def _ratings(
    column: pa.DictionaryArray, decimal: str | None, problems: Problems
) -> NDArray[np.float32]:
    values = column.dictionary
    if is_text(values):
        values = pc.replace_substring(values, "\N{MINUS SIGN}", "-")
        commas = matches(values, r".*\d,\d.*")
        if decimal is None and commas.any():
            grouped = matches(values, r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
            if np.array_equal(grouped, commas):
                row = int(_mark(column, commas).argmax())
                ending = "; say which is the decimal mark with --decimal , or --decimal ."
                raise problems.error(row, "a rating whose comma may mark thousands", column, ending)
        if decimal is not None:
            thousands = "," if decimal == "." else r"\."
            grouped = matches(values, rf"[+-]?\d{{1,3}}({thousands}\d{{3}})+(\{decimal}\d*)?")
            values = pc.if_else(grouped, pc.replace_substring_regex(values, thousands, ""), values)
        if decimal != ".":
            values = pc.replace_substring(values, ",", ".")
        values = pc.if_else(matches(values, NUMBER), values, None)
    try:
        numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowNotImplementedError:
        raise InputError(f"{problems.source}: the ratings are of type {values.type}") from None
    valid = np.abs(numbers) < _MAX_RATING
    problems.reject(_mark(column, ~valid), "a missing or non-finite rating", column)
    ratings = np.where(valid, numbers, 0).astype(np.float32) + np.float32(0)  # -0 is 0
    return ratings[column.indices.to_numpy()]
