"""Dates that are written out. Which number is the day and which the month is never guessed."""

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.values import matches, rows_with
from lkmnd.errors import InputError

ORDERS = ("day-first", "month-first")
_DAY_AND_MONTH = r"^(?P<first>\d{1,2})[/.-](?P<second>\d{1,2})[/.-](?P<year>\d{4}|\d{2})\b"
_MAX_PATTERNS = 8


def day_order(column: pa.DictionaryArray, problems: Problems) -> str | None:
    """The order of dates such as 31/12/2015, if the column has any. It must be certain."""
    parts = pc.extract_regex(column.dictionary, _DAY_AND_MONTH)
    doubtful = np.asarray(parts.is_valid())
    if not doubtful.any():
        return None
    first, second, year = (part.fill_null("0000") for part in parts.flatten())
    day_first = np.asarray(first.cast(pa.int8())) > 12
    month_first = np.asarray(second.cast(pa.int8())) > 12
    short_years = np.asarray(pc.binary_length(year)) == 2

    advice = "; choose with --time-format day-first or month-first"
    if short_years.any():
        doubtful = short_years
        cause = "a date with a two-digit year, in an unclear order"
        advice += ", or give a pattern such as %y/%m/%d"
    elif day_first.any() and month_first.any():
        doubtful = month_first
        cause = "a month-first date among day-first ones"
        advice = "; write all dates in one order"
    elif day_first.any() or month_first.any():
        return "day-first" if day_first.any() else "month-first"
    else:
        cause = "a date that could be day-first or month-first"
    raise problems.error(int(rows_with(column, doubtful).argmax()), cause, column, advice)


def year_first(dates: pa.Array, order: str | None) -> pa.Array:
    """Rewrite dates such as 31/12/2015 and 31/12/15 as 2015-12-31."""
    if order is None:
        return dates
    short = matches(dates, r"\d\d?[/.-]\d\d?[/.-]\d\d\b.*")
    last_century = matches(dates, r"\d\d?[/.-]\d\d?[/.-](69|[7-9]\d)\b.*")
    century = np.select([last_century, short], ["19", "20"], "")
    rewriting = r"\3-\2-\1" if order == "day-first" else r"\3-\1-\2"
    rewritten = pc.replace_substring_regex(dates, _DAY_AND_MONTH, rewriting)
    return pc.binary_join_element_wise(pa.array(century), rewritten, "")


def read_dates(dates: pa.Array, pattern: str | None) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The times of dates, in the given pattern or in unmistakable ones, and which were read."""
    if pattern is None:
        dates = pc.replace_substring_regex(dates, r"\s*(UTC|GMT)$", "")
        dates = pc.replace_substring_regex(dates, r"(?i)(\d)[\s\pZ]*a\.?m\b\.?", r"\1 AM")
        dates = pc.replace_substring_regex(dates, r"(?i)(\d)[\s\pZ]*p\.?m\b\.?", r"\1 PM")
        whole = matches(dates, r".*(\d{4}.*\d|\d.*\d{4}).*") & ~matches(dates, r"\d{4}-\d\d?")
    else:
        whole = matches(dates, r".*\d\d.*")
    pending = pd.Series(dates.to_pylist(), dtype=object)[whole]

    times = np.zeros(len(dates), np.int64)
    read = np.zeros(len(dates), np.bool_)
    attempt = pattern or "ISO8601"
    for _ in range(1 if pattern else _MAX_PATTERNS):
        try:
            parsed = pd.to_datetime(pending, format=attempt, errors="coerce", utc=True).dropna()
        except (ValueError, re.error) as error:
            raise InputError(f"--time-format {attempt}: {error}") from None
        usable = parsed[(parsed.dt.year > 1677) & (parsed.dt.year < 2262)]
        times[usable.index] = usable.dt.as_unit("ns").astype(np.int64)
        read[usable.index] = True
        pending = pending.drop(parsed.index)
        attempt = next(filter(None, map(_pattern_of, pending[:50])), "")
        if not attempt:
            break
    return times, read


def _pattern_of(date: str) -> str | None:
    """The pattern of a whole date that starts with its year or spells out its month."""
    # pandas recognises a twelve-hour clock only where the hour is the same on both clocks.
    morning = re.sub(r"\d\d?((:\d\d){1,2}) [AP]M", r"11\1 AM", date)
    with warnings.catch_warnings(action="ignore"):
        pattern = guess_datetime_format(morning)
    if not pattern or re.search("[AP]M", pattern):
        return None
    return pattern if re.search("%Y.%m.%d|%[bB].*%d.*%Y|%d.*%[bB].*%Y", pattern) else None
