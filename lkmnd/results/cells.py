"""Finished cells, stored one by one so that a study can resume."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from lkmnd.results.folder import sync

_DATA_DIGITS = 8


@dataclass(frozen=True)
class CellResult:
    """What one training gave."""

    users: pa.Table
    summary: dict[str, float]
    outputs: pa.Table | Path | None


def cell_key(fingerprint: str, digest: str) -> str:
    """32 hex digits: some of the data's fingerprint, then a hash of all a cell depends on."""
    return fingerprint[:_DATA_DIGITS] + digest[: 32 - _DATA_DIGITS]


class CellStore:
    """
    The ``cells`` folder, or no folder at all.

    A cell's file is named by its :func:`cell_key`.
    """

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder

    def get(self, key: str, *, with_outputs: bool) -> CellResult | None:
        """A stored cell, if it is whole."""
        if self.folder is None:
            return None
        outputs = self.folder / f"{key}-outputs.parquet"
        try:
            users = parquet.ParquetFile(self.folder / f"{key}.parquet").read()
            summary = json.loads(users.schema.metadata[b"summary"])
            if with_outputs:
                parquet.read_metadata(outputs)
        except (OSError, pa.ArrowException):
            return None
        return CellResult(
            users.replace_schema_metadata(), summary, outputs if with_outputs else None
        )

    def put(self, key: str, result: CellResult) -> CellResult:
        """Store a cell, and return it with its outputs on disk instead of in memory."""
        if self.folder is None:
            return result
        self.folder.mkdir(exist_ok=True)
        if result.outputs is not None:
            outputs = self.folder / f"{key}-outputs.parquet"
            _write(result.outputs, outputs)
            result = replace(result, outputs=outputs)
        users = result.users.replace_schema_metadata({"summary": json.dumps(result.summary)})
        _write(users, self.folder / f"{key}.parquet")
        return result

    def prune(self, fingerprint: str) -> None:
        """Delete unfinished files and the cells of other data, whose user ids must not linger."""
        for file in self.folder.glob("?" * 32 + "*") if self.folder else ():
            if file.suffix == ".partial" or not file.name.startswith(fingerprint[:_DATA_DIGITS]):
                file.unlink()


def _write(table: pa.Table, file: Path) -> None:
    partial = file.with_suffix(".partial")
    try:
        parquet.write_table(table, partial, compression="zstd")
        sync(partial)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
