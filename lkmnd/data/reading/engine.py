"""DuckDB, set up so that it never fetches an extension and never spills rows to disk."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import duckdb
import pyarrow as pa

BATCH_ROWS = 1 << 19


def connect(*, files: bool) -> duckdb.DuckDBPyConnection:
    """An empty database. Without ``files`` it can reach only the tables that it is handed."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": "",
            "threads": pa.cpu_count(),
        }
    )
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    connection.execute("SET enable_progress_bar = false")
    if not files:
        connection.execute("SET enable_external_access = false; SET lock_configuration = true")
    return connection


def identifier(name: str) -> str:
    """A column's name in SQL."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """A string in SQL."""
    return "'" + text.replace("'", "''") + "'"


def first_line(error: Exception) -> str:
    """What went wrong, without DuckDB's copy of the query."""
    return str(error).partition("\n")[0]


@contextmanager
def piped(blocks: Iterable[bytes]) -> Iterator[str]:
    """A path from which the blocks can be read once, so that no copy of a log touches the disk."""
    reading_end, writing_end = os.pipe()

    def write() -> None:
        with suppress(BrokenPipeError), open(writing_end, "wb") as pipe:
            pipe.writelines(blocks)

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            yield f"/dev/fd/{reading_end}"
        finally:
            os.close(reading_end)
            writing.result()
