"""From values as they were written to ids, numbers and typed columns."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lkmnd.data.entities import decoded as decoded
from lkmnd.errors import InputError

type Column = pa.Array | pa.ChunkedArray

NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
NULL_WORDS = ("NA", "N/A", "#N/A", "<NA>", "NULL", "null", r"\N", "NaN", "nan", "None", "undefined")
"""What programs write in place of a missing value."""

# A longer number with a leading zero is a code, such as a postcode. "05" may well be a month.
_WHOLE = r"[+-]?(\d\d?|[1-9]\d*)"
_FRACTIONAL = r"[+-]?((\d\d?|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][+-]?\d+)?"


def is_text(values: Column) -> bool:
    """Whether Arrow values are strings."""
    return bool(pa.types.is_string(values.type) or pa.types.is_large_string(values.type))


def matches(values: Column, pattern: str) -> NDArray[np.bool_]:
    """Which strings match a pattern from end to end."""
    return np.asarray(pc.match_substring_regex(values, f"^(?:{pattern})$").fill_null(False))


def spread[T: (Column, NDArray[Any])](values: T, count: int = 10_001) -> T:
    """About ``count`` values, from all over a column."""
    return values[:: max(len(values) // count, 1)]


def trimmed(text: Column) -> Column:
    """Text without the space around it, and null where nothing is left."""
    text = pc.utf8_trim_whitespace(text.cast(pa.string()))
    return pc.if_else(pc.equal(text, ""), None, text)


def is_null_word(text: Column) -> Column:
    """Which strings are one of ``NULL_WORDS``."""
    return pc.is_in(text, pa.array(NULL_WORDS))


def without_null_words(text: Column) -> Column:
    """Text with null in place of ``NULL_WORDS``."""
    return pc.if_else(is_null_word(text), None, text)


def simplified(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column in a type that all of Arrow's functions take. Bytes become text."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return simplified(column.cast(kind.storage_type))
    if pa.types.is_string_view(kind):
        return column.cast(pa.string())
    if "binary" not in str(kind) or pa.types.is_nested(kind):
        return column
    encoded = decoded(column).cast(pa.binary()).combine_chunks().dictionary_encode()
    texts = [
        str(UUID(bytes=value)) if kind == pa.binary(16) else value.decode(errors="backslashreplace")
        for value in encoded.dictionary.to_pylist()
    ]
    return pa.chunked_array([pa.array(texts, pa.string()).take(encoded.indices)])


def common_type(kinds: Sequence[pa.DataType]) -> pa.DataType:
    """A type for values of all these types; text if there is no other."""
    with suppress(pa.ArrowException):
        schemas = [pa.schema({"values": kind}) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return pa.string()


def joined(columns: Sequence[Column]) -> pa.ChunkedArray:
    """One column from those of several batches, whose types may differ."""
    if len({column.type for column in columns}) != 1:
        columns = [decoded(column) for column in columns] or [pa.nulls(0)]
        try:
            kind = common_type([column.type for column in columns])
            columns = [column.cast(kind) for column in columns]
        except pa.ArrowException:
            columns = [column.cast(pa.string()) for column in columns]
    chunks = [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
    return pa.chunked_array(chunks, columns[0].type)


def encode(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """A column as codes for its distinct values. Text is trimmed, and an empty value is null."""
    if pa.types.is_nested(column.type):
        raise InputError(f"a column of {column.type} cannot be an id, a rating or a time")
    if pa.types.is_dictionary(column.type) and (
        column.null_count or any(chunk.dictionary.null_count for chunk in column.chunks)
    ):
        column = decoded(column)
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode(null_encoding="encode")
    whole = column.cast(pa.dictionary(pa.int32(), column.type.value_type)).combine_chunks()
    values = whole.dictionary
    if is_text(values):
        values = trimmed(values)
    elif pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_finite(values), values, None)
    if not values.equals(whole.dictionary):
        return values.dictionary_encode(null_encoding="encode").take(whole.indices)
    return whole


def rows_with(column: pa.DictionaryArray, marks: Column | NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The rows that have one of the marked values of the dictionary."""
    marked = np.asarray(marks, np.bool_)
    return marked[column.indices.to_numpy()] if marked.any() else np.zeros(len(column), np.bool_)


def is_blank(column: pa.DictionaryArray) -> NDArray[np.bool_]:
    """The rows of an encoded column that have no value."""
    return rows_with(column, column.dictionary.is_null())


def as_ids(values: pa.Array, what: str) -> pa.Array:
    """Ids as integers if that loses nothing of how they were written, and otherwise as text."""
    if pa.types.is_floating(values.type):
        exact = 2 ** (np.finfo(values.type.to_pandas_dtype()).nmant + 1)
        if pc.max(pc.abs(values)).as_py() >= exact:
            raise InputError(f"{what} are floats too large to be exact; load them as text")
    if not pa.types.is_signed_integer(values.type):
        values = values.cast(pa.string())
        if not matches(values, r"0|-?[1-9]\d{0,17}").all():
            _refuse_damaged_ids(values, what)
            return values
    return values.cast(pa.int64())


def _refuse_damaged_ids(ids: pa.Array, what: str) -> None:
    rounded = ids.filter(matches(ids, r"\d([.,]\d+)?E\+\d+|\d\.\d+e\+(1[6-9]|[2-9]\d)"))
    if len(rounded):
        raise InputError(
            f"{what} include {rounded[0]}, which a program has rounded, so that several may have "
            "become one; export them again as text"
        )
    floats = ids.filter(matches(ids, r"-?\d+\.0"))
    if len(floats) and matches(ids, NUMBER).all():
        twins = floats.filter(pc.is_in(pc.utf8_slice_codeunits(floats, 0, -2), ids))
        if len(twins):
            raise InputError(
                f"{what} include both {twins[0]} and {twins[0].as_py()[:-2]}, as if some had been "
                "saved as floats; write them all in one way"
            )


def as_numbers(values: Column, decimal: str | None) -> Column:
    """Floats, and null for text that is no number. By default a comma is a decimal mark."""
    if is_text(values):
        values = pc.replace_substring(values, "\N{MINUS SIGN}", "-")
        if decimal is not None:
            thousands = "," if decimal == "." else r"\."
            grouped = matches(values, rf"[+-]?\d{{1,3}}({thousands}\d{{3}})+(\{decimal}\d*)?")
            values = pc.if_else(grouped, pc.replace_substring_regex(values, thousands, ""), values)
        if decimal != ".":
            values = pc.replace_substring(values, ",", ".")
        values = pc.if_else(matches(values, NUMBER), values, None)
    return values.cast(pa.float64(), safe=False)


def written_type(text: Column, decimal: str | None = None) -> pa.DataType:
    """The type that all of some trimmed text spells: null, truth values, numbers, or just text."""
    values = without_null_words(text.unique()).drop_null()
    if not len(values):
        return pa.null()
    if matches(values, "(?i)true|false").all():
        return pa.bool_()
    if matches(values, _WHOLE).all() and decimal != ",":
        with suppress(pa.ArrowInvalid):
            return pc.utf8_ltrim(values, "+").cast(pa.int64()).type
    if decimal == ",":
        values = pc.replace_substring(values, ",", ".")
    return pa.float64() if matches(values, _FRACTIONAL).all() else pa.string()


def as_type(text: Column, kind: pa.DataType, decimal: str | None = None) -> Column:
    """Trimmed text in the type that :func:`written_type` found for it."""
    if kind in (pa.string(), pa.null()):
        return text
    text = without_null_words(text)
    if kind == pa.float64():
        return as_numbers(text, decimal)
    return pc.utf8_ltrim(text, "+").cast(kind)


def as_written(column: Column, decimal: str | None = None) -> Column:
    """A whole column, whose text has become numbers or truth values if it all spells them."""
    column = decoded(column)
    if not is_text(column):
        return column
    text = trimmed(column)
    return as_type(text, written_type(text, decimal), decimal)
