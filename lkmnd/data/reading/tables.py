"""From a file or a frame to the three or four columns of a log, still as they were written."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from lkmnd.data.reading import columns
from lkmnd.data.reading.delimited import Layout, find_layout
from lkmnd.data.reading.options import ReadOptions
from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.sources import File, open_bytes
from lkmnd.errors import InputError

_REPEATED_TEXT = pa.dictionary(pa.int32(), pa.string())


@dataclass
class RawTable:
    """The columns of a log by role. Decoding takes them out, to free their memory."""

    name: str
    columns: dict[str, pa.ChunkedArray]
    where: Callable[[int], str] = Problems.where
    notes: tuple[str, ...] = ()


def read_table(file: File, options: ReadOptions) -> RawTable:
    """The columns of a Parquet or text file."""
    if is_parquet(file):
        with _parquet(file) as dataset:
            names = dataset.schema.names
        roles = _roles(names, options, file.name)
        table = read_parquet(file, [names[n] for n in roles.values()])
        found = {role: table[names[n]] for role, n in roles.items()}
        return RawTable(file.name, found, notes=_unused(names, roles, options))

    given, layout = columns.parse_columns(options.columns), log_layout(file, options)
    if layout.header is not None:
        roles = _roles(layout.header, options, file.name)
        notes = _unused(layout.header, roles, options)
    elif isinstance(given, list):
        roles, notes = columns.listed_roles(given, layout.n_columns, file.name), ()
    elif given:
        raise InputError(
            f"{file.name} has no header; list its columns, as in --columns user,item,time"
        )
    else:
        roles = columns.headerless_roles(layout.sample, file.name)
        notes = (f"no header, read as {', '.join(roles)}",)
    types = {n: pa.string() if role == "time" else _REPEATED_TEXT for role, n in roles.items()}
    table, ragged = layout.read(types, drop_ragged=options.drop_invalid)
    if ragged:
        notes += (f"{ragged:,} rows with too few or too many fields left out",)
    return RawTable(
        file.name, {role: table[str(n)] for role, n in roles.items()}, layout.line_of, notes
    )


def log_layout(file: File, options: ReadOptions) -> Layout:
    """Where a text file holds its log."""
    given = columns.parse_columns(options.columns)
    return find_layout(
        file, lambda row: columns.is_header(row, {} if isinstance(given, list) else given)
    )


def frame_table(
    frame: pd.DataFrame | pa.Table, options: ReadOptions, name: str = "data"
) -> RawTable:
    """The columns of a table in memory."""
    if isinstance(frame, pd.DataFrame) and any(n and n not in frame for n in frame.index.names):
        frame = frame.reset_index()
    names = list(map(str, frame.column_names if isinstance(frame, pa.Table) else frame.columns))
    roles = _roles(names, options, name)
    found = {
        role: frame.column(n) if isinstance(frame, pa.Table) else _from_pandas(frame.iloc[:, n])
        for role, n in roles.items()
    }
    return RawTable(name, found, notes=_unused(names, roles, options))


def is_parquet(file: File) -> bool:
    """Whether a file, or a folder of parts, is Parquet."""
    if file.is_dir():
        return True
    with open_bytes(file) as stream:
        return stream.read(4) == b"PAR1"


def read_parquet(file: File, names: list[str] | None = None) -> pa.Table:
    """Some or all columns of a Parquet file."""
    with _parquet(file) as dataset:
        return dataset.read(names)


@contextmanager
def _parquet(file: File) -> Iterator[Any]:
    from pyarrow import parquet

    try:
        yield parquet.ParquetDataset(
            file if isinstance(file, Path) else pa.BufferReader(file.read_bytes())
        )
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"cannot read {file.name}: {error}") from None


def _roles(header: Sequence[str], options: ReadOptions, source: str) -> columns.Roles:
    given = columns.parse_columns(options.columns)
    if isinstance(given, list):
        roles = columns.listed_roles(given, len(header), source)
    else:
        roles = columns.named_roles(header, given, source)
    if len(set(roles.values())) < len(roles):
        raise InputError(f"--columns gives one column of {source} two roles")
    return roles


def _unused(header: Sequence[str], roles: columns.Roles, options: ReadOptions) -> tuple[str, ...]:
    """A note on the columns that might be the ratings, if none was taken for them."""
    spare = [name for n, name in enumerate(header) if n not in roles.values() and name.strip()]
    if "rating" in roles or options.columns or not spare:
        return ()
    return (
        f"if one of {', '.join(map(repr, spare[:8]))} is the rating, add --columns rating=NAME",
    )


def _from_pandas(column: pd.Series) -> pa.ChunkedArray:
    try:
        return pa.table({"values": pa.array(column, from_pandas=True)})["values"]
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):  # values of several types
        return _from_pandas(column.astype("string"))
