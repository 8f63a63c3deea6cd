"""Text files with a record on each line: what they all share, JSON lines and the Netflix Prize."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from itertools import islice
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from lkmnd.data.reading.engine import query
from lkmnd.data.reading.layout import MAX_TITLE_LINES
from lkmnd.data.reading.parts import Part
from lkmnd.data.reading.sources import File, open_bytes
from lkmnd.data.reading.values import matches
from lkmnd.errors import InputError

type Lines = tuple[bytes, bool]
"""Some whole lines, and whether they are a record of the table."""

BLOCK_BYTES = 4 << 20
BLANK = b" \t\r\n\x1a"


class TextPart(Part):
    """A text file. ``batches`` parses its records, and ``divided`` finds each one's own bytes."""

    def __init__(self, name: str, file: File, start: bytes, skipped: int = 0) -> None:
        """The file begins with ``start``, and has ``skipped`` lines above its first record."""
        self.name = name
        self.file = file
        mark = BOM_UTF8 if start.startswith(BOM_UTF8) else b""
        self.above = b"".join(start.splitlines(keepends=True)[:skipped]) or mark
        """All that precedes the first record."""

    @property
    def dialect(self) -> object:
        """What files must share for their records to stand in one."""
        return type(self)

    def divided(self) -> Iterator[Lines]:
        """What is below the header, divided into records and the rest."""
        for block in self._blocks():
            for line in block.splitlines(keepends=True):
                yield line, bool(line.strip(BLANK))

    def exact_batches(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """Batches for comparing a copy with its source."""
        return self.batches(names)

    def in_file(self, file: Path) -> Self:
        """Another file, which is written as this one is."""
        other = copy(self)
        other.file = file
        return other

    def place(self, record: int) -> str:
        numbers = (number for number, _, is_record in self._numbered() if is_record)
        return f"line {next(islice(numbers, record, None), '?')}"

    def _numbered(self) -> Iterator[tuple[int, bytes, bool]]:
        number = count_lines(self.above) + 1
        for text, is_record in self.divided():
            yield number, text, is_record
            number += count_lines(text)

    def _blocks(self) -> Iterator[bytes]:
        """What is below the header, in pieces of whole lines."""
        with open_bytes(self.file) as stream:
            stream.read(len(self.above))
            while block := stream.read(BLOCK_BYTES) + stream.readline():
                yield block

    def _line_batches(self) -> Iterator[pa.Array]:
        """The lines that are not blank."""
        for block in self._blocks():
            try:
                text = pa.array([block.replace(b"\r", b"\n")]).cast(pa.string())
            except pa.ArrowInvalid:
                raise self._not_utf8() from None
            lines = pc.utf8_trim(pc.split_pattern(text, "\n").flatten(), BLANK.decode())
            yield lines.filter(pc.not_equal(lines, ""))

    def _not_utf8(self) -> InputError:
        return InputError(f"{self.name} is not UTF-8 text; save it as UTF-8")


def count_lines(text: bytes) -> int:
    """How many lines end in some text."""
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


class JsonPart(TextPart):
    """A file with a JSON object on each line. Every value is read as text."""

    def __init__(self, name: str, file: File, start: bytes) -> None:
        super().__init__(name, file, start)
        keys: dict[str, None] = {}
        count = 0
        for lines in self._line_batches():
            found = query(
                "SELECT min(row) AS row, CASE WHEN json_valid(line) AND line LIKE '{%' THEN "
                "json_keys(line) END AS keys FROM log GROUP BY keys ORDER BY 1",
                rows=pa.table({"line": lines, "row": range(count, count + len(lines))}),
            )
            for entry in found.to_pylist():
                if entry["keys"] is None:
                    raise InputError(f"{name}: {self.place(entry['row'])} is not one JSON object")
                keys |= dict.fromkeys(filter(None, entry["keys"]))
            count += len(lines)
        self.names = list(keys)

    @staticmethod
    def recognises(start: bytes) -> bool:
        """Whether a file begins with an object, or has one on a line below a stray heading."""
        for number, line in enumerate(start.splitlines()[:MAX_TITLE_LINES]):
            with suppress(ValueError, RecursionError):
                if re.match(rb'\{\s*"', line) and (number == 0 or json.loads(line)):
                    return True
        return False

    def batches(self, names: Sequence[str]) -> Iterator[pa.Table]:
        pointers = ["/" + name.replace("~", "~0").replace("/", "~1") for name in names]
        sql = "SELECT json_extract_string(line, ?::TEXT[]) FROM log"
        for lines in filter(len, self._line_batches()):
            found = query(sql, pointers, rows=pa.table({"line": lines})).column(0)
            yield pa.table({name: pc.list_element(found, n) for n, name in enumerate(names)})

    def exact_batches(self, names: Sequence[str]) -> Iterator[pa.Table]:
        return (pa.table({"line": lines}) for lines in self._line_batches())


class NetflixPart(TextPart):
    """A file of the Netflix Prize: a line ``film:``, and then that film's ``user,rating,date``."""

    START = re.compile(rb"\d+:\r?\n\d+,\d,\d{4}-")
    names = ("item", "user", "rating", "time")

    def batches(self, names: Sequence[str]) -> Iterator[pa.Table]:
        film = pa.scalar(None, pa.string())
        for lines in filter(len, self._line_batches()):
            is_film = matches(lines, ".*:")
            films = pc.if_else(is_film, pc.utf8_rtrim(lines, ":"), None)
            films = pc.coalesce(pc.fill_null_forward(films), film)
            film = films[-1]
            padded = pc.binary_join_element_wise(lines.filter(~is_film), ",,", "")
            fields = pc.split_pattern(padded, ",")
            columns = [films.filter(~is_film), *(pc.list_element(fields, n) for n in range(3))]
            yield pa.table(columns, names=self.names).select(names)

    def divided(self) -> Iterator[Lines]:
        """A film's line is no record. Whoever copies its ratings must put it before them."""
        for line, has_text in super().divided():
            yield line, has_text and not line.rstrip(BLANK).endswith(b":")
