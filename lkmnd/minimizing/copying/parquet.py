"""Copying Parquet files and tables in memory, so that no value of a deleted row comes along."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import parquet

from lkmnd.data.reading.parts import FramePart, ParquetPart, Part, from_pandas
from lkmnd.data.reading.tables import partition_of
from lkmnd.data.reading.values import common_type, decoded
from lkmnd.errors import InputError
from lkmnd.minimizing.copying.base import Copier, Piece, same_rows

_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


class ParquetCopier(Copier):
    """Copies batch by batch, under the source's own schema."""

    def check_target(self, parts: Sequence[Part], target: Path) -> None:
        if target.suffix.lower() not in (".parquet", ".pq"):
            raise InputError(f"this data is written as Parquet; end {target.name} in .parquet")

    def write(self, pieces: Sequence[Piece], file: Path, *, merged: bool) -> None:
        try:
            rows = _KeptRows(pieces, merged=merged)
            with parquet.ParquetWriter(
                file, rows.schema, compression="zstd", use_deprecated_int96_timestamps=rows.int96
            ) as writer:
                for batch in rows.batches():
                    writer.write_table(batch)
        except pa.ArrowException as error:
            advice = "; name a folder, and each file keeps its own types" * (len(pieces) > 1)
            raise InputError(f"cannot write {file.name} as Parquet: {error}{advice}") from None

    def reads_back(self, pieces: Sequence[Piece], file: Path, *, merged: bool) -> bool:
        rows = _KeptRows(pieces, merged=merged)
        copy = ParquetPart(file.name, file)
        found = copy.batches(copy.names, rows.int96_unit)
        return copy.schema.names == rows.schema.names and same_rows(rows.batches(), found)


class _KeptRows:
    """The kept records of some pieces, under one schema."""

    def __init__(self, pieces: Sequence[Piece], *, merged: bool) -> None:
        self._pieces = pieces
        self._merged = merged
        files = [piece.part for piece in pieces if isinstance(piece.part, ParquetPart)]
        units = {part.int96_unit(part.names) for part in files}
        self.int96_unit = "us" if "us" in units else "ns"
        schemas = [self._schema_of(piece.part) for piece in pieces]
        self.schema = schemas[0] if len(schemas) == 1 else _union(schemas)
        times = {field.name for field in self.schema if "timestamp" in str(field.type)}
        self.int96 = bool(times) and times <= {name for part in files for name in part.int96}
        """Whether all times were stored as INT96. Arrow cannot write only some that way."""

    def batches(self) -> Iterator[pa.Table]:
        for piece in self._pieces:
            for batch, marks in piece.marked(self._read(piece.part)):
                columns = [
                    _kept_values(batch[field.name], marks, field.type)
                    if field.name in batch.column_names
                    else pa.nulls(int(marks.sum()), field.type)
                    for field in self.schema
                ]
                yield pa.Table.from_arrays(columns, schema=self.schema)

    def _schema_of(self, part: Part) -> pa.Schema:
        if isinstance(part, FramePart):
            return _frame_table(part.frame).schema
        assert isinstance(part, ParquetPart)
        with part.opened(self.int96_unit) as opened:
            schema = opened.schema_arrow
        index = _range_index(schema)
        if index:
            schema = _with_stored_index(schema, index["name"])
        for name in self._partition(part):
            schema = schema.append(pa.field(name, pa.string()))
        return schema

    def _read(self, part: Part) -> Iterator[pa.Table]:
        if isinstance(part, FramePart):
            yield _frame_table(part.frame)
            return
        assert isinstance(part, ParquetPart)
        index = _range_index(part.schema)
        start = 0
        for batch in part.batches(part.names, self.int96_unit):
            batch = batch.rename_columns(part.schema.names)
            if index:
                labels = index["start"] + index["step"] * np.arange(start, start + len(batch))
                batch = batch.append_column(index["name"], pa.array(labels))
            for name, value in self._partition(part).items():
                batch = batch.append_column(name, pa.repeat(pa.scalar(value, "string"), len(batch)))
            start += len(batch)
            yield batch

    def _partition(self, part: Part) -> dict[str, str | None]:
        given = partition_of(part) if self._merged else {}
        return {name: value for name, value in given.items() if name not in part.names}


def _frame_table(frame: pd.DataFrame | pa.Table) -> pa.Table:
    """A table with the frame's index, unless that only counts the rows."""
    if isinstance(frame, pa.Table):
        return frame
    if frame.columns.has_duplicates:
        raise InputError("Parquet cannot hold two columns of one name; rename one")
    mixed = [
        name
        for name, column in frame.items()
        if column.dtype == object and pa.types.is_large_string(from_pandas(column).type)
    ]
    counting = frame.index.names == [None] and frame.index.equals(pd.RangeIndex(len(frame)))
    return pa.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "string")), None, not counting)


def _union(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Every column of any schema, in a type that holds all its values."""
    if all(schema.equals(schemas[0]) for schema in schemas):
        return schemas[0]
    kinds: dict[str, list[pa.DataType]] = {}
    for schema in schemas:
        for field in schema:
            kinds.setdefault(field.name, []).append(field.type)
    return pa.schema({name: common_type(found) for name, found in kinds.items()})


def _kept_values(column: pa.ChunkedArray, marks: NDArray[np.bool_], kind: pa.DataType) -> pa.Array:
    kept = column.cast(_VIEWS.get(column.type, column.type)).filter(marks).combine_chunks()
    if kept.type != kind:
        kept = (kept if pa.types.is_dictionary(kind) else decoded(kept)).cast(kind)
    return _without_unused_values(kept)


def _without_unused_values(array: pa.Array) -> pa.Array:
    """Filtering leaves dictionaries whole, and Parquet would store them so."""
    kind = array.type
    if "dictionary<" not in str(getattr(kind, "storage_type", kind)):
        return array
    if pa.types.is_dictionary(kind):
        used = array.indices.drop_null().unique().sort()
        codes = pc.index_in(array.indices, used).cast(kind.index_type)
        values = array.dictionary.take(used)
        return pa.DictionaryArray.from_arrays(codes, values, ordered=kind.ordered)
    if pa.types.is_struct(kind):
        fields = [_without_unused_values(field) for field in array.flatten()]
        return pa.StructArray.from_arrays(fields, fields=list(kind), mask=array.is_null())
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        offsets = np.append(0, np.cumsum(array.value_lengths().fill_null(0)))
        values = _without_unused_values(array.flatten())
        return type(array).from_arrays(offsets, values, kind, mask=array.is_null())
    raise InputError(f"cannot clear deleted values from a column of {kind}; store it unencoded")


def _range_index(schema: pa.Schema) -> dict[str, Any] | None:
    """An index that pandas stored as a start and a step, if it does more than count the rows."""
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if not isinstance(index, dict):
            continue
        only_counts = index["name"] is None and index["start"] == 0 and index["step"] == 1
        if not only_counts:
            taken = index["name"] is None or index["name"] in schema.names
            return index | {"name": "__index_level_0__" if taken else str(index["name"])}
    return None


def _with_stored_index(schema: pa.Schema, field: str) -> pa.Schema:
    """The schema with the index as a column, since the kept labels are no longer a range."""
    about = schema.pandas_metadata
    name = about["index_columns"][0]["name"]
    about["index_columns"] = [field]
    types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    about["columns"].append({"name": name, "field_name": field, **types})
    metadata = schema.metadata | {b"pandas": json.dumps(about).encode()}
    return schema.append(pa.field(field, pa.int64())).with_metadata(metadata)
