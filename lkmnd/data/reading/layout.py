"""Finding the delimiter and the header of a text file from its first lines."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from lkmnd.data.reading.columns import looks_like_time
from lkmnd.errors import InputError

type HeaderTest = Callable[[Sequence[str]], bool]
"""Whether a row names the columns that are sought."""

SAMPLE_BYTES = 1 << 17
DOUBLE_COLON = "\x1f"
"""Parsers take delimiters of one character, so ``::`` is turned into this one while reading."""
_DELIMITERS = ("::", "\t", ";", ",", "|", " ")
MAX_TITLE_LINES = 30
_SAMPLE_ROWS = 500


@dataclass(frozen=True)
class Layout:
    """Where and how a text file holds its table."""

    delimiter: str
    skipped: int
    """The lines before the first record: a title, blank lines, the header."""
    header: list[str] | None
    sample: list[list[str]]
    """The first records."""


def find_layout(name: str, start: bytes, names_columns: HeaderTest, least_width: int) -> Layout:
    """The layout of the file that begins with ``start``."""
    if b"\0" in start:
        raise InputError(f"{name} is neither UTF-8 text nor Parquet; save it as UTF-8 CSV")
    text = start.decode("utf-8-sig", "replace")
    lines = io.StringIO(text, newline="").readlines()
    if len(start) == SAMPLE_BYTES and len(lines) > 1:
        lines.pop()

    for delimiter in (delimiter for delimiter in _DELIMITERS if delimiter in text):
        ends = dict(islice(_rows(lines, delimiter), _SAMPLE_ROWS))
        rows = list(ends.values())
        if not rows:
            continue
        width, count = Counter(map(len, rows)).most_common(1)[0]
        top = rows[:MAX_TITLE_LINES]
        first = _named_header(top, width, names_columns)
        if first is None:
            if width < least_width or count <= 0.9 * (len(rows) - len(top)):
                continue
            first = _unnamed_header(top, width, least_width)
        if first is None:
            return Layout(delimiter, 0, None, [row for row in rows if len(row) == width])
        if len(rows[first]) >= least_width:
            return Layout(delimiter, list(ends)[first], rows[first], rows[first + 1 :])
    raise InputError(
        f"{name} is not a table of {least_width} or more columns: {lines[0].strip()[:80]!r}"
    )


def _named_header(top: list[list[str]], width: int, names_columns: HeaderTest) -> int | None:
    """The row that names the columns sought. A title might too, so the full width counts more."""
    found = []
    for position, row in enumerate(top):
        is_full = len(row) == width and all(cell.strip() for cell in row[:3])
        if is_full and any(map(looks_like_time, row)):
            break  # the records have begun, and must not be taken for a title
        if len(row) > 1 and not _is_record(row) and names_columns(row):
            found.append(position)
    return max(found, key=lambda position: len(top[position]) == width, default=None)


def _unnamed_header(top: list[list[str]], width: int, least_width: int) -> int | None:
    """A first full row without numbers, above rows that have some."""
    for position, row in enumerate(top):
        if len(row) == width and sum(bool(cell.strip()) for cell in row) >= least_width:
            below = top[position + 1 : position + 4]
            return position if not _is_record(row) and any(map(_is_record, below)) else None
    return None


def _is_record(row: Sequence[str]) -> bool:
    return any(looks_like_time(cell) or cell.strip().replace(".", "").isdigit() for cell in row)


def _rows(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The last line and the fields of each row that is not blank."""
    if delimiter == "::":
        lines = [line.replace("::", DOUBLE_COLON) for line in lines]
        reader = csv.reader(lines, delimiter=DOUBLE_COLON, quotechar=None)
    else:
        reader = csv.reader(lines, delimiter=delimiter)
    with suppress(csv.Error):
        for fields in reader:
            if "".join(fields).strip():
                yield reader.line_num, fields
