"""DuckDB, set up so that it can reach only the table that it is handed: no file, no extension."""

from functools import cache
from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class QueryError(Exception):
    """DuckDB's reason for refusing a query, without its copy of the query."""


def query(sql: str, *parameters: Any, rows: pa.Table | None = None) -> pa.Table:
    """Run a query, in which ``rows`` is the table ``log``."""
    import duckdb

    try:
        with _database().cursor() as cursor:
            cursor.execute("PRAGMA disable_progress_bar")
            if rows is not None:
                cursor.register("log", rows)
            return cursor.sql(sql, params=parameters or None).to_arrow_table()
    except duckdb.Error as error:
        raise QueryError(str(error).partition("\n")[0].rstrip(".")) from None


def identifier(name: str) -> str:
    """A column's name in SQL."""
    return '"' + name.replace('"', '""') + '"'


@cache
def _database() -> "DuckDBPyConnection":
    import duckdb

    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": "",
            "threads": 1,
        }
    )
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_external_access = false")
    return database
