"""Any number of files, in any of the formats, as one table that is read in batches."""

import re
from bisect import bisect_right
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from lkmnd.data.reading.delimited import DelimitedPart
from lkmnd.data.reading.layout import SAMPLE_BYTES, HeaderTest, find_layout
from lkmnd.data.reading.parts import ParquetPart, Part, SheetPart
from lkmnd.data.reading.sources import File, Source, open_bytes
from lkmnd.data.reading.text import JsonPart, NetflixPart
from lkmnd.data.reading.values import joined, simplified
from lkmnd.errors import InputError

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Table:
    """The records of some parts, one after another, with every column that any of them has."""

    def __init__(self, name: str, parts: Sequence[Part], source: Source | None = None) -> None:
        self.name = name
        self.parts = parts
        names = (name for part in parts for name in (*part.names, *partition_of(part)))
        self.names = list(dict.fromkeys(names))
        self.is_folder = source is not None and source.is_folder
        self._files = [] if source is None else list(source.files.values())
        self._versions = self._file_versions()
        self.starts: list[int] = []
        """The position of each part's first record, as far as the last pass has come."""
        self.size = 0
        """How many records the last pass has given."""

    def batches(self, names: Sequence[str]) -> Iterator[tuple[int, pa.Table]]:
        """The position of each batch's first record, and its columns in plain types."""
        self.starts = []
        self.size = 0
        for part in self.parts:
            self.starts.append(self.size)
            partition = partition_of(part)
            stored = [name for name in part.names if name in names] or part.names[:1]
            for batch in part.batches(stored):
                columns = {
                    name: simplified(batch[name])
                    if name in stored
                    else pa.repeat(partition.get(name), len(batch))
                    for name in names
                }
                self.size += len(batch)
                if len(batch):
                    yield self.size - len(batch), pa.table(columns)

    def read(self) -> pa.Table:
        """The whole table."""
        batches = [batch for _, batch in self.batches(self.names)]
        return pa.table({name: joined([batch[name] for batch in batches]) for name in self.names})

    def place(self, position: int) -> str:
        """Where a person finds a record that a pass has given."""
        number = bisect_right(self.starts, position) - 1
        part = self.parts[number]
        place = part.place(position - self.starts[number])
        return place if len(self.parts) == 1 else f"{place} of {part.name}"

    def check_unchanged(self) -> None:
        """Refuse to go on if a file has been written to since the table was opened."""
        if self._file_versions() != self._versions:
            raise self.changed()

    def changed(self) -> InputError:
        """The error for passes that may have seen different records."""
        return InputError(f"{self.name} changed while it was read; work on a copy of it")

    def _file_versions(self) -> list[tuple[int, int]]:
        found = [file.stat() for file in self._files if isinstance(file, Path)]
        return [(status.st_size, status.st_mtime_ns) for status in found]


def open_table(
    source: Source, names_columns: HeaderTest, *, least_width: int = 3, drop_ragged: bool = False
) -> Table:
    """The table in a source's files. Each file's content says what its format is."""

    def open_part(name: str, file: File) -> Part | None:
        if file.name.lower().endswith(".xlsx"):
            return SheetPart(name, file, names_columns)
        with open_bytes(file) as stream:
            start = stream.read(SAMPLE_BYTES)
        content = start.removeprefix(BOM_UTF8).lstrip()
        if not content:
            return None
        if start.startswith(b"PAR1"):
            return ParquetPart(name, file)
        if JsonPart.recognises(content):
            return JsonPart(name, file, start)
        if re.match(rb"\[\s*\{", content):
            raise InputError(f"{name} is one JSON array; save it with an object on each line")
        if NetflixPart.START.match(content):
            return NetflixPart(name, file, start)
        layout = find_layout(name, start, names_columns, least_width)
        return DelimitedPart(name, file, start, layout, drop_ragged=drop_ragged)

    parts = [open_part(name, file) for name, file in source.files.items()]
    if not any(parts):
        raise InputError(f"{source.name} is empty")
    return Table(source.name, [part for part in parts if part is not None], source)


def partition_of(part: Part) -> dict[str, str | None]:
    """The columns that a part's folders give it, as ``country=DE`` does."""
    pairs = [folder.split("=", 1) for folder in part.name.split("/")[:-1] if "=" in folder]
    return {unquote(key): None if text == _NULL_PARTITION else unquote(text) for key, text in pairs}
