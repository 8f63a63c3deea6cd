"""Times in any usual spelling to integer UTC nanoseconds. A time without a zone is UTC."""

import time
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lkmnd.data.log import DAY, SECOND
from lkmnd.data.reading.dates import ORDERS, day_order, read_dates, year_first
from lkmnd.data.reading.engine import identifier
from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.strays import FIRST_LIKELY_DAY
from lkmnd.data.reading.values import NUMBER, Column, decoded, is_text, matches, spread, trimmed
from lkmnd.errors import InputError, unknown

type Times = NDArray[np.int64]

LAST_SECOND = 9_214_646_400
"""The start of 2262. Nanoseconds in 64 bits reach from 1678 to there."""

_UNITS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1, "days": DAY, "excel": DAY}
_UNIT_NAMES = {SECOND: "seconds", 10**6: "milliseconds", 10**3: "microseconds", 1: "nanoseconds"}
_EXCEL_EPOCH = 25_569
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_UNREADABLE = "a missing or unreadable time"


def parse_times(column: pa.ChunkedArray, form: str | None, problems: Problems) -> Times:
    """A column of times. ``form`` is ``--time-format``. A rejected row's time is meaningless."""
    return TimeParser(form).parse(column, problems)


def epoch_unit(numbers: NDArray[Any]) -> int:
    """The nanoseconds in one unit, if the numbers count from 1970 to between 1973 and 5138."""
    sample = np.abs(spread(numbers).astype(np.float64))
    typical = np.median(sample) if len(sample) else 0
    return SECOND // 1000 ** int(np.searchsorted([1e11, 1e14, 1e17], typical, "right"))


def are_numbers(column: Column) -> bool:
    """Whether a column's times are mostly written as numbers, rather than as dates."""
    sample = decoded(spread(column, 1000))
    if not is_text(sample):
        return not pa.types.is_temporal(sample.type)
    sample = trimmed(sample).drop_null()
    return bool(matches(sample, NUMBER + r"|\d[\d,]*").sum() > len(sample) / 2)


class TimeParser:
    """Parses a column of times, whole or in batches. The first batch settles their format."""

    def __init__(self, form: str | None, name: str = "time") -> None:
        if form is not None and "%" not in form and form not in (*_UNITS, *ORDERS):
            raise InputError(f"{unknown('time format', form, [*_UNITS, *ORDERS])}, or a % pattern")
        self._form = form
        self._name = name
        self._pattern = form if form and "%" in form else None
        self._order = form if form in ORDERS else None
        self._numeric: bool | None = None
        self._unit: int | None = None
        self._compact_digits: int | None = None
        self._absolute = False
        """Whether the numbers are Unix times of our days, rather than counts from some start."""

    def parse(self, column: pa.ChunkedArray, problems: Problems) -> Times:
        """The times. That of a rejected row is meaningless."""
        column = decoded(column)
        kind = column.type
        if pa.types.is_date(kind) or pa.types.is_null(kind):
            column = column.cast(pa.timestamp("ms"))
        if pa.types.is_timestamp(column.type):
            counts = column.cast(pa.int64())
            return _scaled(
                self._present(counts, column, problems), _UNITS[column.type.unit], counts, problems
            )
        if self._pattern:
            return self._from_dates(column.cast(pa.string()), problems)
        if pa.types.is_floating(kind) and kind.bit_width < 64:
            raise InputError(
                f"{problems.source}: the times are 32-bit floats, too coarse to be exact"
            )
        numeric = (
            pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        )
        if not (numeric or is_text(column)):
            raise InputError(f"{problems.source}: the times are of type {kind}")

        if self._numeric is None:
            self._numeric = are_numbers(column)
        if not (numeric or self._numeric):
            return self._from_dates(trimmed(column), problems)
        try:
            whole = self._present(column.cast(pa.int64()), column, problems)
        except pa.ArrowInvalid:
            return self._from_decimals(trimmed(column), problems)
        return self._from_numbers(whole, column, problems)

    def _present(self, numbers: Column, written: Column, problems: Problems) -> Times:
        """The numbers, with a valid one standing in for each that is missing and was dropped."""
        if numbers.null_count:
            self._reject_unreadable(np.asarray(numbers.is_null()), written, problems)
            valid = numbers.drop_null()
            numbers = numbers.fill_null(valid[len(valid) // 2] if len(valid) else 10**9)
        return np.asarray(numbers)

    def _from_decimals(self, text: pa.ChunkedArray, problems: Problems) -> Times:
        """Numbers with a fraction, an exponent or grouped digits, taken apart without rounding."""
        if matches(text, r"\d([.,]\d{0,5})?E\+?\d+").sum() > len(text) / 2:
            advice = "; export the times again with all their digits"
            raise problems.error(0, "a time that a spreadsheet has rounded", text, advice)
        grouped = matches(text, r"\d{1,3}(,\d{3}){2,}")
        clean = pc.if_else(grouped, pc.replace_substring(text, ",", ""), text)
        clean = pc.replace_substring(clean, ",", ".")
        clean = pc.if_else(matches(clean, NUMBER), clean, None)
        clean = pc.if_else(pc.less(pc.abs(clean.cast(pa.float64())), 9e18), clean, None)
        exact = clean.cast(pa.decimal128(34, 14), safe=False)
        whole = pc.floor(exact)
        fractions = pc.subtract(exact, whole).cast(pa.float64()).fill_null(0).to_numpy()

        counts = self._present(whole.cast(pa.int64()), text, problems)
        times = self._from_numbers(counts, text, problems)
        unit = self._unit or 0
        tick = SECOND if unit == DAY else 1  # a fraction of a day is no more exact than a second
        return times + np.round(fractions * (unit // tick)).astype(np.int64) * tick

    def _from_numbers(self, counts: Times, written: Column, problems: Problems) -> Times:
        if self._unit is None and self._compact_digits is None:
            self._settle_numbers(counts, written, problems)
        if self._unit is None:
            times, valid = _compact_dates(counts, self._compact_digits or 0)
            self._reject_unreadable(~valid, written, problems)
            return times
        if self._absolute:
            self._refuse_other_units(counts, self._unit, written, problems)
        if self._form == "excel":
            counts = counts - _EXCEL_EPOCH
        return _scaled(counts, self._unit, written, problems)

    def _settle_numbers(self, counts: Times, written: Column, problems: Problems) -> None:
        """Decide by most of the numbers whether they are dates such as 20150102, or their unit."""
        sample = spread(counts)
        if sample.max() >= 100_000:
            sample = sample[np.abs(sample) >= 100_000]
        typical = int(np.sort(sample)[len(sample) // 2])
        digits = len(str(typical))
        if self._form in _UNITS:
            self._unit = _UNITS[self._form]
        elif digits in _COMPACT and _compact_dates(sample, digits)[1].mean() >= 0.5:
            self._compact_digits = digits
        elif counts.max() < 100_000:
            advice = (
                "; name its unit with --time-format s, days, or excel for a spreadsheet's dates"
            )
            raise problems.error(0, "a number too small to be a Unix time", written, advice)
        else:
            self._unit = epoch_unit(sample)
        if self._unit in _UNIT_NAMES:
            self._absolute = self._form is None or bool(_of_our_days(np.array(typical), self._unit))

    def _refuse_other_units(
        self, counts: Times, unit: int, written: Column, problems: Problems
    ) -> None:
        """Rows in another unit are good rows, so they are never dropped."""
        if _of_our_days(np.array([counts.min(), counts.max()]), unit).all():
            return
        for other in (other for other in _UNIT_NAMES if other != unit):
            rows = _of_our_days(counts, other) & problems.valid()
            if rows.any():
                name = identifier(self._name)
                factor = max(unit, other) // min(unit, other)
                limit = 10**11 * (SECOND // max(unit, other))
                raise problems.error(
                    int(rows.argmax()),
                    f"a time in {_UNIT_NAMES[other]}, another unit than the "
                    f"{_UNIT_NAMES[unit]} of most",
                    written,
                    f"; correct such rows, or convert them with --columns "
                    f"'time=if({name} < {limit}, {name} * {factor}, {name})'",
                )

    def _from_dates(self, text: pa.ChunkedArray, problems: Problems) -> Times:
        for kind in () if self._pattern else (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
            with suppress(pa.ArrowInvalid):  # ISO 8601 throughout, which Arrow reads fastest
                return self._present(text.cast(kind).cast(pa.int64()), text, problems)

        column = text.fill_null("").dictionary_encode().combine_chunks()
        dates = column.dictionary
        if self._pattern is None:
            self._order = self._order or day_order(column, problems)
            dates = year_first(dates, self._order)
        times, read = read_dates(dates, self._pattern)
        codes = column.indices.to_numpy()
        self._reject_unreadable(~read[codes], text, problems)
        return times[codes]

    def _reject_unreadable(
        self, rows: NDArray[np.bool_], written: Column, problems: Problems
    ) -> None:
        """Refuse or drop rows, unless they look like good ones that are written in another way."""
        if not rows.any():
            return
        text = written.filter(rows).cast(pa.string())
        among_numbers = self._numeric and self._form not in ORDERS
        other_form = matches(text, r"1\d{9}(\d{3})*(\.\d+)?")
        if among_numbers:
            other_form |= matches(text, r"\d{4}-\d\d-\d\d.*|\d\d?[/.]\d\d?[/.]\d{4}.*")
        if other_form.any() and not (self._pattern and rows.all()):
            row = int(np.flatnonzero(rows)[other_form.argmax()])
            advice = "; write all times as dates, or all as Unix times"
            raise problems.error(row, "a time in another form than most", written, advice)

        dates = text.filter(matches(text, r".*\d.*\d.*"))
        remedy = ""
        if len(dates) == len(rows) or (len(dates) > len(rows) / 100 and len(dates.unique()) > 2):
            remedy = "write all times in one way, and name it with --time-format, as in '%d %b %Y'"
        problems.reject(rows, _UNREADABLE, written, remedy)


def _of_our_days(counts: Times, unit: int) -> NDArray[np.bool_]:
    """Which numbers, in this unit, are times from 1981 to a year from now."""
    return (counts >= FIRST_LIKELY_DAY * DAY // unit) & (
        counts < (time.time_ns() + 365 * DAY) // unit
    )


def _scaled(counts: Times, unit: int, written: Column, problems: Problems) -> Times:
    limit = LAST_SECOND * SECOND // unit
    if counts.min() <= -limit or counts.max() >= limit:
        outside = (counts <= -limit) | (counts >= limit)
        problems.reject(outside, "a time outside the years 1678 to 2261", written)
    return np.multiply(counts, unit, out=counts if counts.flags.writeable else None)


def _compact_dates(numbers: Times, digits: int) -> tuple[Times, NDArray[np.bool_]]:
    """The times of numbers such as 20150102, with or without a time of day, and which are valid."""
    codes, distinct = pd.factorize(numbers)
    years = distinct // 10 ** (digits - 4)
    text = np.where((years >= 1900) & (years <= 2100), distinct.astype(str), "")
    dates = pd.to_datetime(text, format=_COMPACT[digits], errors="coerce")
    return np.asarray(dates.as_unit("ns")).view(np.int64)[codes], dates.notna()[codes]
