"""A part is one file or frame of a log. It gives its columns in batches, as they were written."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lkmnd.data.reading.columns import distinct_names
from lkmnd.data.reading.layout import MAX_TITLE_LINES, HeaderTest
from lkmnd.data.reading.sources import File
from lkmnd.errors import InputError

BATCH_ROWS = 1 << 19


def ahead[T, U](work: Callable[[T], U], inputs: Iterable[T]) -> Iterator[U]:
    """Like ``map``, but a few inputs ahead, on all cores."""
    n_threads = min(pa.cpu_count(), 8)
    pending: deque[Future[U]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for given in inputs:
            pending.append(pool.submit(work, given))
            if len(pending) > n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class Part(ABC):
    """One table of records. Each pass over it gives the same records in the same order."""

    name: str
    names: Sequence[str]
    """The names of its columns."""
    repetitive: frozenset[str] = frozenset()
    """The columns whose values repeat, so that a parser may as well give codes for them."""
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
        with self.opened("ns") as parquet:
            self.schema: pa.Schema = parquet.schema_arrow
            self.names = distinct_names(parquet.schema_arrow.names)
            paths = [column.path for column in parquet.schema if column.physical_type == "INT96"]
        self.int96 = {path if path in self.names else path.partition(".")[0] for path in paths}
        """The columns with times in the old form of Spark and Impala."""

    @contextmanager
    def opened(self, int96_unit: str) -> Iterator[Any]:
        """Arrow's reader of the file."""
        from pyarrow.parquet import ParquetFile

        try:
            with ParquetFile(
                self.file if isinstance(self.file, Path) else pa.py_buffer(self.file.read_bytes()),
                pre_buffer=False,
                buffer_size=1 << 20,
                coerce_int96_timestamp_unit=int96_unit,
            ) as parquet:
                yield parquet
        except (OSError, KeyError, pa.ArrowException) as error:
            raise InputError(f"cannot read {self.name}: {error}") from None

    def int96_unit(self, names: Sequence[str]) -> str:
        """The unit that holds these columns' INT96 times. Nanoseconds would turn 9999 into 1816."""
        names = [name for name in names if name in self.int96]
        for batch in self.batches(names, "s") if names else []:
            for times in batch.columns:
                if not pa.types.is_timestamp(times.type):
                    return "us"
                if (pc.max(pc.abs(times.cast(pa.int64()))).as_py() or 0) >= 2**63 // 10**9:
                    return "us"
        return "ns"

    def batches(self, names: Sequence[str], int96_unit: str | None = None) -> Iterator[pa.Table]:
        with self.opened(int96_unit or self.int96_unit(names)) as parquet:
            stored = [parquet.schema_arrow.names[self.names.index(name)] for name in names]
            # Some releases of Arrow read nested dictionaries only a whole row group at a time.
            kinds = [parquet.schema_arrow.field(name).type for name in stored]
            whole = any(pa.types.is_nested(kind) and "dictionary<" in str(kind) for kind in kinds)
            for group in range(parquet.num_row_groups):
                size = parquet.metadata.row_group(group).num_rows + 1 if whole else BATCH_ROWS
                for batch in parquet.iter_batches(size, [group], stored):
                    yield pa.table(batch.select(stored).columns, names=list(names))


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
    """The sheet of a workbook that has the columns sought."""

    def __init__(self, name: str, file: File, names_columns: HeaderTest) -> None:
        try:
            with file.open("rb") as stream:
                sheets = pd.read_excel(
                    stream, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
                )
        except (OSError, ValueError, KeyError, BadZipFile, ParseError) as error:
            raise InputError(f"cannot read {name}: {error}") from None
        tops = {title: _top_rows(cells) for title, cells in sheets.items() if len(cells)}
        titles = [title for title in tops if any(map(names_columns, tops[title]))] or list(tops)
        if len(titles) != 1:
            raise InputError(
                f"{name} has {len(titles)} sheets that may hold the log; save each as its own file"
            )
        self.title = titles[0]
        self.cells = sheets[self.title].mask(sheets[self.title] == "", None)
        top = tops[self.title]
        self.skipped = next((n for n, row in enumerate(top, 1) if names_columns(row)), 1)
        """The rows down to the header."""
        if any(isinstance(cell, int | float) for cell in self.cells.iloc[self.skipped - 1]):
            raise InputError(f"{name} needs a header row that names its columns")
        super().__init__(name, self.cells[self.skipped :].set_axis(top[self.skipped - 1], axis=1))

    def place(self, record: int) -> str:
        return f"row {self.skipped + record + 1}"


def _top_rows(cells: pd.DataFrame) -> list[list[str]]:
    return [list(map(str, row)) for row in cells[:MAX_TITLE_LINES].to_numpy()]


def from_pandas(column: pd.Series | pd.Index | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A column for Arrow; as text if its values are of several types."""
    if isinstance(column, pa.ChunkedArray):
        return column
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(column.astype("string"), from_pandas=True)
