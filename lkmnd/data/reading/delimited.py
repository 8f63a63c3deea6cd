"""Delimited text: finding the delimiter and the header, and handing the rest to Arrow."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import BinaryIO, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.sources import File, open_bytes
from lkmnd.errors import InputError

_DOUBLE_COLON = "\x1f"
"""Arrow takes delimiters of one character, so ``::`` is turned into this one while reading."""
_DELIMITERS = (_DOUBLE_COLON, "\t", ";", ",", "|", " ")
_SAMPLE_BYTES = 1 << 17
_MAX_TITLE_LINES = 30


@dataclass(frozen=True)
class Layout:
    """Where and how a file holds its table."""

    file: File
    delimiter: str
    skipped: int
    """The lines before the first record: a title, blank lines, the header."""
    header: list[str] | None
    sample: list[list[str]]
    """The first records."""

    @property
    def n_columns(self) -> int:
        return len(self.header or self.sample[0])

    def read(
        self, types: Mapping[int, pa.DataType], *, drop_ragged: bool = False
    ) -> tuple[pa.Table, int]:
        """The columns at these positions, and the number of ragged rows left out."""
        ragged: list[str] = []

        def on_ragged(row: arrow_csv.InvalidRow) -> str:
            if not row.text.strip(f" \t\x1a{self.delimiter}"):
                return "skip"
            ragged.append(row.text)
            return "skip" if drop_ragged else "error"

        names, quoted = [str(n) for n in range(self.n_columns)], self._has_quotes()
        try:
            with pa.OSFile(str(self.file)) if self._is_plain() else self._open() as stream:
                table = arrow_csv.read_csv(
                    stream,
                    arrow_csv.ReadOptions(
                        column_names=names, skip_rows=self.skipped, block_size=1 << 22
                    ),
                    arrow_csv.ParseOptions(
                        delimiter=self.delimiter,
                        quote_char='"' if quoted else False,
                        newlines_in_values=quoted,
                        invalid_row_handler=on_ragged,
                    ),
                    arrow_csv.ConvertOptions(
                        column_types={names[n]: kind for n, kind in types.items()},
                        include_columns=[names[n] for n in types],
                    ),
                )
        except pa.ArrowInvalid as error:
            raise self._explain(error) from None
        return table, len(ragged)

    def line_of(self, row: int) -> str:
        """Where a row of the table stands in the file. It reads the file again, so it is slow."""
        whole = (line for line, fields in self._records() if len(fields) == self.n_columns)
        return f"line {next(islice(whole, row, None), '?')}"

    def copy(self, kept: NDArray[np.bool_]) -> Iterator[str]:
        """The lines above the table and those of the marked rows, a character for each byte."""
        delimiter, marks = self.delimiter.replace(_DOUBLE_COLON, "::"), kept.tobytes()
        row, width, quoted = 0, self.n_columns, _quotes(self.delimiter)
        with open_bytes(self.file) as stream:
            lines = io.TextIOWrapper(stream, "latin-1", newline="")
            yield from islice(lines, self.skipped)
            for record in lines:
                if quoted and '"' in record:
                    record, count = _whole_record(record, lines, delimiter)
                else:
                    count = record.count(delimiter) + 1
                if count == width:
                    if row < len(marks) and marks[row]:
                        yield record
                    row += 1
        if row != len(marks):
            raise InputError(f"{self.file.name} had {len(marks):,} rows and now has {row:,}")

    def _is_plain(self) -> bool:
        """Whether Arrow can read the file's bytes as they are."""
        with self._open() as stream:
            return isinstance(getattr(stream, "raw", None), io.FileIO)

    def _has_quotes(self) -> bool:
        """Whether a record may be quoted. Arrow is a quarter faster if it knows that none is."""
        if not self._is_plain():  # it would take too long to read twice
            return _quotes(self.delimiter)
        with open_bytes(self.file) as stream:
            for _ in range(self.skipped):
                if b"\r" in stream.readline().rstrip(b"\r\n"):
                    return True
            return any(b'"' in block for block in iter(lambda: stream.read(1 << 18), b""))

    def _explain(self, error: Exception) -> InputError:
        name = self.file.name
        if "UTF8" in str(error):
            return InputError(f"{name} is not UTF-8 text; save it as UTF-8")
        for line, fields in self._records():
            if len(fields) != self.n_columns and "".join(fields).strip():
                return InputError(
                    f"{name}: line {line} has {len(fields)} fields, not {self.n_columns} "
                    f"({', '.join(fields)[:80]!r}); {Problems.remedy}"
                )
        return InputError(f"cannot read {name}: {error}")

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        with self._open() as stream:
            text = io.TextIOWrapper(stream, "utf-8-sig", "replace", newline="")
            for line, fields in _parse(islice(text, self.skipped, None), self.delimiter):
                yield self.skipped + line, fields

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        with open_bytes(self.file) as stream:
            if self.delimiter == _DOUBLE_COLON:
                stream = cast(BinaryIO, io.BufferedReader(_Narrowed(stream)))
            yield stream


def find_layout(file: File, is_header: Callable[[Sequence[str]], bool], least: int = 3) -> Layout:
    """The layout of a file whose table has at least ``least`` columns."""
    with open_bytes(file) as stream:
        start = stream.read(_SAMPLE_BYTES)
    if b"\0" in start:
        raise InputError(f"{file.name} is neither UTF-8 text nor Parquet; save it as UTF-8 CSV")
    lines = io.StringIO(start.decode("utf-8-sig", "replace"), newline="").readlines()
    if len(start) == _SAMPLE_BYTES:
        lines.pop()
    tables = {
        delimiter: [
            (line, fields)
            for line, fields in _parse(_as_read(lines, delimiter), delimiter)
            if "".join(fields).strip()
        ]
        for delimiter in _DELIMITERS
        if delimiter == "," or delimiter.replace(_DOUBLE_COLON, "::").encode() in start
    }

    def layout(delimiter: str, first: int, named: bool) -> Layout:
        line, fields = tables[delimiter][first]
        records = [row for _, row in tables[delimiter][first + named :] if len(row) == len(fields)]
        if len(tables[delimiter]) == first + named:
            raise InputError(f"{file.name} has a header but no rows")
        return Layout(file, delimiter, line - (not named), fields if named else None, records)

    for delimiter, table in tables.items():
        width, count = Counter(len(row) for _, row in table).most_common(1)[0] if table else (0, 0)
        if width < least or count <= len(table[_MAX_TITLE_LINES:]) * 0.9:
            continue
        top = [n for n, (_, row) in enumerate(table[:_MAX_TITLE_LINES]) if len(row) >= least]
        headers = [n for n in top if is_header(table[n][1])]
        if headers:
            return layout(delimiter, max(headers, key=lambda n: len(table[n][1]) == width), True)
        for n in top:
            row, after = table[n][1], [cell for _, r in table[n + 1 : n + 4] for cell in r]
            if len(row) == width and sum(bool(cell.strip()) for cell in row) >= least:
                return layout(delimiter, n, not _any_number(row) and _any_number(after))
    if not any(tables.values()):
        raise InputError(f"{file.name} is empty")
    raise InputError(
        f"{file.name} is not a table of {least} or more columns: {lines[0].strip()[:80]!r}"
    )


def _whole_record(first: str, lines: Iterator[str], delimiter: str) -> tuple[str, int]:
    """A record whose quotes may span lines, and its number of fields."""
    taken: list[str] = []

    def taking() -> Iterator[str]:
        for line in chain([first], lines):
            taken.append(line)
            yield line

    count = len(next(_parse(taking(), delimiter), (0, []))[1])
    return "".join(taken), count


def _any_number(cells: Sequence[str]) -> bool:
    return any(cell.strip()[:1].isdigit() for cell in cells)


def _quotes(delimiter: str) -> bool:
    return delimiter != _DOUBLE_COLON


def _as_read(lines: list[str], delimiter: str) -> list[str]:
    return (
        [line.replace("::", delimiter) for line in lines] if delimiter == _DOUBLE_COLON else lines
    )


def _parse(lines: Iterator[str] | list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each record and the number of its last line, as far as the text can be parsed."""
    reader = csv.reader(lines, delimiter=delimiter, quotechar='"' if _quotes(delimiter) else None)
    try:
        for fields in reader:
            yield reader.line_num, fields
    except csv.Error:
        return


class _Narrowed(io.RawIOBase):
    """A stream with each ``::`` replaced by one character."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._held = stream, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if not self._held:
            lines = self._stream.read(len(buffer)) + self._stream.readline()
            self._held = lines.replace(b"::", _DOUBLE_COLON.encode())
        chunk, self._held = self._held[: len(buffer)], self._held[len(buffer) :]
        buffer[: len(chunk)] = chunk
        return len(chunk)
