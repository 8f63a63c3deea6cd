"""Times in any usual spelling to integer UTC nanoseconds. A time without a zone is UTC."""

import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from lkmnd.data.log import DAY, SECOND
from lkmnd.data.reading.problems import Problems
from lkmnd.errors import InputError, unknown

type Times = NDArray[np.int64]

LAST_SECOND = 9_214_646_400
"""The start of 2262. Nanoseconds in 64 bits reach from 1678 to there."""
NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"

_UNITS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1, "days": DAY, "excel": DAY}
_ORDERS = ("day-first", "month-first")
_EXCEL_EPOCH = 25_569
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_DAY_AND_MONTH = r"^(?P<a>\d{1,2})[/.-](?P<b>\d{1,2})[/.-](?P<year>\d{4}|\d{2})\b"
_UNREADABLE = "a missing or unreadable time"
_OUT_OF_RANGE = "a time outside the years 1678 to 2261"


def is_text(values: pa.Array | pa.ChunkedArray) -> bool:
    """Whether Arrow values are strings."""
    return bool(pa.types.is_string(values.type) or pa.types.is_large_string(values.type))


def matches(values: pa.Array | pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    """Which strings match a pattern from end to end."""
    return np.asarray(pc.match_substring_regex(values, f"^(?:{pattern})$").fill_null(False))


def epoch_unit(numbers: NDArray[Any]) -> int:
    """The nanoseconds in one unit, if the numbers count from 1970 to between 1973 and 5138."""
    sample = np.abs(numbers[:: max(len(numbers) // 10_001, 1)].astype(np.float64))
    typical = np.median(sample) if len(sample) else 0
    return SECOND // 1000 ** int(np.searchsorted([1e11, 1e14, 1e17], typical, "right"))


def parse_times(column: pa.ChunkedArray, form: str | None, problems: Problems) -> Times:
    """A column of times. ``form`` is ``--time-format``. A rejected row's time is meaningless."""
    if form is not None and "%" not in form and form not in (*_UNITS, *_ORDERS):
        raise InputError(f"{unknown('time format', form, [*_UNITS, *_ORDERS])}, or a % pattern")
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(column.type):
        counts = column.cast(pa.int64())
        return _scaled(
            _present(counts, column, problems), _UNITS[column.type.unit], counts, problems
        )
    if form is not None and "%" in form:
        return _from_dates(column.cast(pa.string()), form, problems)

    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if not (pa.types.is_floating(column.type) and column.type.bit_width < 64):
            return _from_numbers(_integers(column, problems), None, column, form, problems)
    if pa.types.is_floating(column.type) and column.type.bit_width < 64:
        raise InputError(f"{problems.source}: the times are 32-bit floats, too coarse to be exact")
    if not (
        is_text(column) or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)
    ):
        raise InputError(f"{problems.source}: the times are of type {column.type}")
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    if matches(text[:1000], NUMBER + r"|\d[\d,]*").mean() <= 0.5:
        return _from_dates(text, form, problems)
    return _from_decimals(text, form, problems)


def _integers(column: pa.ChunkedArray, problems: Problems) -> Times:
    """A column as whole numbers, cast chunk by chunk on all cores."""
    if column.null_count:
        return _present(column.cast(pa.int64()), column, problems)
    numbers, ends = (
        np.empty(len(column), np.int64),
        np.cumsum([len(chunk) for chunk in column.chunks]),
    )

    def fill(chunk: pa.Array, end: int) -> None:
        numbers[end - len(chunk) : end] = chunk.cast(pa.int64())

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(fill, column.chunks, ends))
    return numbers


def _present(numbers: pa.ChunkedArray, written: pa.ChunkedArray, problems: Problems) -> Times:
    """The numbers, with a valid one standing in for each that is missing and was dropped."""
    if numbers.null_count:
        problems.reject(np.asarray(numbers.is_null()), _UNREADABLE, written)
        valid = numbers.drop_null()
        numbers = numbers.fill_null(valid[0] if len(valid) else 10**9)
    return np.array(numbers)


def _scaled(counts: Times, unit: int, written: pa.ChunkedArray, problems: Problems) -> Times:
    limit = LAST_SECOND * SECOND // unit
    if counts.min() <= -limit or counts.max() >= limit:
        problems.reject((counts <= -limit) | (counts >= limit), _OUT_OF_RANGE, written)
    return (
        counts
        if unit == 1
        else np.multiply(counts, unit, out=counts if counts.flags.writeable else None)
    )


def _from_decimals(text: pa.ChunkedArray, form: str | None, problems: Problems) -> Times:
    """Numbers with a fraction, an exponent or grouped digits, taken apart without rounding."""
    if matches(text, r"\d(\.\d{0,5})?E\+?\d+").all():
        ending = "; export the times again with all their digits"
        raise problems.error(0, "a time that a spreadsheet has rounded", text, ending)
    grouped = matches(text, r"\d{1,3}(,\d{3}){2,}")
    clean = pc.if_else(grouped, pc.replace_substring(text, ",", ""), text)
    clean = pc.replace_substring(clean, ",", ".")
    clean = pc.if_else(matches(clean, NUMBER), clean, None)
    clean = pc.if_else(pc.less(pc.abs(clean.cast(pa.float64())), 9e18), clean, None)
    exact = clean.cast(pa.decimal128(34, 14), safe=False)
    whole = pc.floor(exact)
    fractions = pc.subtract(exact, whole).cast(pa.float64()).fill_null(0).to_numpy()
    return _from_numbers(
        _present(whole.cast(pa.int64()), text, problems), fractions, text, form, problems
    )


def _from_numbers(
    whole: Times,
    fractions: NDArray[np.float64] | None,
    written: pa.ChunkedArray,
    form: str | None,
    problems: Problems,
) -> Times:
    if form in _UNITS:
        unit = _UNITS[form]
    elif (dates := _compact_dates(whole)) is not None:
        return dates
    elif whole.max() < 100_000:
        ending = "; name its unit with --time-format s, days, or excel for a spreadsheet's dates"
        raise problems.error(0, "a number too small to be a Unix time", written, ending)
    else:
        unit = epoch_unit(whole)
        if unit < SECOND and whole.min() < 10**11 * (10**6 // unit) // 10:
            coarser = (whole >= 10**8) & (whole < 10**10 * (10**6 // unit))
            problems.reject(coarser, "a time in another unit than most", written)
    times = _scaled(whole - _EXCEL_EPOCH if form == "excel" else whole, unit, written, problems)
    if fractions is None:
        return times
    tick = SECOND if unit == DAY else 1  # a fraction of a day is no more exact than a second
    return times + np.round(fractions * (unit // tick)).astype(np.int64) * tick


def _compact_dates(numbers: Times) -> Times | None:
    """The times, if every number is a date such as 20150102, with or without a time of day."""
    digits = len(str(numbers[0]))
    for part in (numbers[:100], numbers):
        years = part // 10 ** max(digits - 4, 0)
        if digits not in _COMPACT or years.min() < 1900 or years.max() > 2100:
            return None
        codes, distinct = pd.factorize(part)
        dates = pd.to_datetime(distinct.astype(str), format=_COMPACT[digits], errors="coerce")
        if dates.hasnans:
            return None
    return np.asarray(dates.as_unit("ns")).view(np.int64)[codes]


def _from_dates(text: pa.ChunkedArray, form: str | None, problems: Problems) -> Times:
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):  # ISO 8601 throughout, which Arrow reads fastest
            if form is None:
                return _present(text.cast(kind).cast(pa.int64()), text, problems)

    encoded = text.fill_null("").dictionary_encode().combine_chunks()
    values, codes = encoded.dictionary, encoded.indices.to_numpy()
    patterns = [form] if form is not None and "%" in form else None
    if patterns is None:
        values = _year_first(values, codes, text, form, problems)
        values = pc.replace_substring_regex(values, r"\s*(UTC|GMT)$", "")
    pending = pd.Series(values.to_pylist(), dtype=object)
    pending = pending[pending.str.contains(r"\d\d" if patterns else r"\d{4}.*\d|\d.*\d{4}")]
    if patterns is None:
        pending = pending[~pending.str.fullmatch(r"\d{4}-\d\d?")]
    times, read = np.zeros(len(values), np.int64), np.zeros(len(values), np.bool_)
    pattern: str | None = patterns[0] if patterns else "ISO8601"
    for _ in range(1 if patterns else 8):
        try:
            parsed = pd.to_datetime(pending, format=pattern, errors="coerce", utc=True).dropna()
        except (ValueError, re.error) as error:
            raise InputError(f"--time-format {form}: {error}") from None
        usable = parsed[(parsed.dt.year > 1677) & (parsed.dt.year < 2262)]
        times[usable.index] = usable.dt.as_unit("ns").astype(np.int64)
        read[usable.index] = True
        pending = pending.drop(parsed.index)
        if (pattern := next(filter(None, map(_pattern_of, pending[:50])), None)) is None:
            break
    hint = "" if patterns else " (--time-format takes a pattern such as '%d %b %Y')"
    if not read.any() and not problems.dropping:
        raise problems.error(0, _UNREADABLE, text, hint)
    problems.reject(~read[codes], _UNREADABLE, text)
    return times[codes]


def _pattern_of(value: str) -> str | None:
    """The pattern of a whole date that starts with its year or spells out its month."""
    with warnings.catch_warnings(action="ignore"):
        pattern = guess_datetime_format(value)
    if pattern and re.search("%Y.%m.%d|%[bB].*%d.*%Y|%d.*%[bB].*%Y", pattern):
        return pattern
    return None


def _year_first(
    values: pa.Array,
    codes: NDArray[np.int32],
    text: pa.ChunkedArray,
    form: str | None,
    problems: Problems,
) -> pa.Array:
    """Rewrite dates such as 31/12/2015 as 2015-12-31, if their order is certain or given."""
    parts = pc.extract_regex(values, _DAY_AND_MONTH)
    found = np.asarray(parts.is_valid())
    if not found.any():
        return values
    first, second, year = (part.fill_null("0000") for part in parts.flatten())
    short_years = np.asarray(pc.binary_length(year)) == 2
    if form not in _ORDERS:
        day_first, month_first = (pc.max(p.cast(pa.int8())).as_py() > 12 for p in (first, second))
        if day_first == month_first or short_years.any():
            cause = "a date that could be day-first or month-first"
            ending = "; choose with --time-format day-first or month-first"
            if short_years.any():
                found, cause = short_years, "a date with a two-digit year, in an unclear order"
                ending += ", or give a pattern such as %y/%m/%d"
            elif day_first:
                found, cause = (
                    np.asarray(second.cast(pa.int8())) > 12,
                    "a month-first date among day-first ones",
                )
                ending = "; write all dates in one order"
            raise problems.error(int(found[codes].argmax()), cause, text, ending)
        form = _ORDERS[month_first]
    century = np.where(
        short_years, np.where(np.asarray(year.cast(pa.int16())) < 69, "20", "19"), ""
    )
    order = r"\3-\2-\1" if form == "day-first" else r"\3-\1-\2"
    rewritten = pc.replace_substring_regex(values, _DAY_AND_MONTH, order)
    return pc.binary_join_element_wise(pa.array(century), rewritten, "")
