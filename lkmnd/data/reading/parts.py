"""A part is one file or frame of a log. It gives its columns in batches, as they were written."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa

from lkmnd.data.reading.columns import distinct_names
from lkmnd.data.reading.engine import BATCH_ROWS
from lkmnd.data.reading.layout import HeaderTest
from lkmnd.data.reading.sources import File
from lkmnd.errors import InputError


class Part(ABC):
    """One table of records. Each pass over it gives the same records in the same order."""

    name: str
    names: list[str]
    """The names of its columns."""
    ragged = 0
    """How many lines the last pass left out for having too few or too many fields."""

    @abstractmethod
    def batches(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """Some of the columns, for all the records."""

    def place(self, record: int) -> str:
        """Where a person finds a record."""
        return f"row {record + 1}"


class ParquetPart(Part):
    """A Parquet file."""

    def __init__(self, name: str, file: File) -> None:
        self.name = name
        self.file = file
        with self.opened() as parquet:
            self.schema: pa.Schema = parquet.schema_arrow
        self.names = distinct_names(self.schema.names)

    @contextmanager
    def opened(self, **settings: Any) -> Iterator[Any]:
        """Arrow's reader of the file."""
        from pyarrow.parquet import ParquetFile

        file = self.file if isinstance(self.file, Path) else pa.BufferReader(self.file.read_bytes())
        try:
            parquet = ParquetFile(file, pre_buffer=False, buffer_size=1 << 20, **settings)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"cannot read {self.name}: {error}") from None
        with parquet:
            yield parquet

    def batches(self, names: Sequence[str], **settings: Any) -> Iterator[pa.Table]:
        stored = [self.schema.names[self.names.index(name)] for name in names]
        with self.opened(**settings) as parquet:
            try:
                for group in range(parquet.num_row_groups):
                    for batch in parquet.iter_batches(BATCH_ROWS, [group], stored):
                        yield pa.table(batch.select(stored).columns, names=list(names))
            except (OSError, KeyError, pa.ArrowException) as error:
                raise InputError(f"cannot read {self.name}: {error}") from None


class FramePart(Part):
    """A table in memory. The named levels of a frame's index count as columns."""

    def __init__(self, name: str, frame: pd.DataFrame | pa.Table) -> None:
        self.name = name
        self.frame = frame
        if isinstance(frame, pa.Table):
            header = frame.column_names
            columns = frame.columns
        else:
            levels = [level for level in frame.index.names if level and level not in frame]
            header = [*levels, *frame.columns]
            columns = [*map(frame.index.get_level_values, levels), *(c for _, c in frame.items())]
        self.names = distinct_names(header)
        self._columns = dict(zip(self.names, columns, strict=True))

    def batches(self, names: Sequence[str]) -> Iterator[pa.Table]:
        yield pa.table({name: from_pandas(self._columns[name]) for name in names})


class SheetPart(FramePart):
    """The one sheet of a workbook."""

    def __init__(self, name: str, file: File, names_columns: HeaderTest) -> None:
        try:
            with file.open("rb") as stream:
                sheets = pd.read_excel(
                    stream, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
                )
        except (OSError, ValueError, KeyError, BadZipFile, ParseError) as error:
            raise InputError(f"cannot read {name}: {error}") from None
        titles = [title for title, cells in sheets.items() if len(cells)]
        if len(titles) != 1:
            raise InputError(
                f"{name} has {len(titles)} sheets with data; save each of the log's as its own file"
            )
        self.title = titles[0]
        self.cells = sheets[self.title].mask(sheets[self.title] == "", None)
        top = self.cells[:30].fillna("").astype(str).to_numpy().tolist()
        self.skipped = next((n for n, row in enumerate(top, 1) if names_columns(row)), 1)
        """The rows down to the header."""
        if any(isinstance(cell, int | float) for cell in self.cells.iloc[self.skipped - 1]):
            raise InputError(f"{name} needs a header row that names its columns")
        super().__init__(name, self.cells[self.skipped :].set_axis(top[self.skipped - 1], axis=1))

    def place(self, record: int) -> str:
        return f"row {self.skipped + record + 1}"


def from_pandas(column: pd.Series | pd.Index | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A column for Arrow; as text if its values are of several types."""
    if isinstance(column, pa.ChunkedArray):
        return column
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(column.astype("string"), from_pandas=True)
