"""Finished cells, stored one by one so that a study can resume."""

import hashlib
import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from lkmnd.results.folder import CELL_FILE, PRIVATE_FILE, PRIVATE_FOLDER, refuse_link, sync

_DATA_DIGITS = 8
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@dataclass(frozen=True)
class CellResult:
    """What one test of one training gave."""

    users: pa.Table
    summary: dict[str, float]
    outputs: pa.Table | Path | None


def cell_key(fingerprint: str, digest: str) -> str:
    """32 hex digits: some of the data's fingerprint, then a hash of all a cell depends on."""
    return fingerprint[:_DATA_DIGITS] + digest[: 32 - _DATA_DIGITS]


class CellStore:
    """
    The ``cells`` folder, or no folder at all.

    ``KEY.cell`` is a checksum followed by a Parquet table of the users' metrics. That table's
    metadata has the summary, and the checksum of ``KEY-outputs.parquet`` if there is one.
    """

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        if folder is not None:
            refuse_link(folder)

    def get(self, key: str, *, with_outputs: bool) -> CellResult | None:
        """A stored cell, if it is exactly as it was written."""
        if self.folder is None:
            return None
        content = _read(self.folder / f"{key}.cell")
        table_bytes = content[_CHECKSUM_BYTES:]
        if content[:_CHECKSUM_BYTES] != _checksum(key, table_bytes):
            return None
        users = parquet.ParquetFile(pa.BufferReader(table_bytes)).read()
        metadata = users.schema.metadata

        outputs = None
        if with_outputs:
            outputs = self.folder / f"{key}-outputs.parquet"
            if metadata.get(b"outputs") != _checksum(key, _read(outputs)).hex().encode():
                return None
        summary = json.loads(metadata[b"summary"])
        return CellResult(users.replace_schema_metadata(), summary, outputs)

    def put(self, key: str, result: CellResult) -> CellResult:
        """Store a cell, and return it with its outputs on disk instead of in memory."""
        if self.folder is None:
            return result
        metadata = {"summary": json.dumps(result.summary)}
        if result.outputs is not None:
            outputs = self.folder / f"{key}-outputs.parquet"
            output_bytes = _to_parquet(result.outputs)
            _write(outputs, output_bytes)
            metadata["outputs"] = _checksum(key, output_bytes).hex()
            result = replace(result, outputs=outputs)
        table_bytes = _to_parquet(result.users.replace_schema_metadata(metadata))
        _write(self.folder / f"{key}.cell", _checksum(key, table_bytes) + table_bytes)
        return result

    def mark_running(self, model_label: str) -> None:
        """Note that a model is running, so that the next run knows of it if this one dies."""
        if self.folder is not None:
            self.folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
            os.close(_create(self.folder / _mark_name(model_label)))

    def unmark_running(self, model_label: str) -> None:
        """Undo :meth:`mark_running`."""
        if self.folder is not None:
            (self.folder / _mark_name(model_label)).unlink(missing_ok=True)

    def is_marked_running(self, model_label: str) -> bool:
        """Whether a run died while a model was running."""
        return self.folder is not None and (self.folder / _mark_name(model_label)).exists()

    def prune(self, fingerprint: str) -> None:
        """Delete unfinished files and the cells of other data, whose user ids must not linger."""
        if self.folder is None or not self.folder.is_dir():
            return
        self.folder.chmod(PRIVATE_FOLDER)
        for file in self.folder.iterdir():
            if not CELL_FILE.fullmatch(file.name) or file.suffix == ".running":
                continue
            if file.suffix == ".partial" or not file.name.startswith(fingerprint[:_DATA_DIGITS]):
                file.unlink()


def _mark_name(model_label: str) -> str:
    return f"{hashlib.sha256(model_label.encode(errors='replace')).hexdigest()[:32]}.running"


def _checksum(key: str, content: bytes) -> bytes:
    """It covers the key too, so that one cell's file cannot pass for another's."""
    checksum = hashlib.sha256(key.encode())
    checksum.update(content)
    return checksum.digest()


def _to_parquet(table: pa.Table) -> bytes:
    stream = pa.BufferOutputStream()
    parquet.write_table(table, stream, compression="zstd")
    return stream.getvalue().to_pybytes()


def _read(file: Path) -> bytes:
    """A file's content, or nothing if it is missing, unreadable or a link."""
    try:
        return b"" if file.is_symlink() else file.read_bytes()
    except OSError:
        return b""


def _create(file: Path) -> int:
    """Open a new file for its owner alone, in place of any file or link of that name."""
    file.unlink(missing_ok=True)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    return os.open(file, flags, PRIVATE_FILE)


def _write(file: Path, content: bytes) -> None:
    """Write a file whole or not at all."""
    file.parent.mkdir(PRIVATE_FOLDER, exist_ok=True)
    partial = file.with_suffix(".partial")
    try:
        with open(_create(partial), "wb") as stream:
            stream.write(content)
        sync(partial)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
