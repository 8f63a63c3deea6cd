"""Users' SQL: one expression over the columns of a row, run where it can reach nothing else."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lkmnd.data.reading.engine import QueryError, query
from lkmnd.data.reading.values import Column, is_text
from lkmnd.errors import InputError

_BEYOND_THE_ROW = ("SUBQUERY", "WINDOW", "STAR", "PARAMETER", "POSITIONAL_REFERENCE")
_ALSO_REFUSED = {
    "age",
    "current_setting",
    "getvariable",
    "getenv",
    "json_serialize_plan",
    "version",
}


class Expression:
    """An SQL expression that gives the same value for the same row, whenever it is run."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        """Check ``text``, which may use the columns ``names``, in any case."""
        self.text = text
        nodes = list(_nodes(self._parse()))
        functions = {node["function_name"].lower() for node in nodes if "function_name" in node}
        if any(node.get("class") in _BEYOND_THE_ROW for node in nodes):
            raise self.error("it may use only the columns of one row")
        if functions and functions & _refused_functions():
            name = min(functions & _refused_functions())
            raise self.error(f"{name}() depends on more than one row's values")

        parameters = {name for node in nodes if "lhs" in node for name in _references(node["lhs"])}
        self.names: list[str] = []
        """The columns that it uses."""
        for used in dict.fromkeys(_references(nodes[0])):
            found = [name for name in names if name.lower() == used.lower()]
            if not found and used not in parameters:
                raise self.error(
                    f"there is no column {used!r} among {', '.join(dict.fromkeys(names))}. Put "
                    "text in 'single quotes', and a name with spaces in \"double quotes\""
                )
            self.names += found[:1]

    def values(self, columns: Mapping[str, Column], n_rows: int) -> pa.ChunkedArray:
        """The expression's value in each row, or null where it has none, as for month 13."""
        return self._run(f"TRY(\n{self.text}\n)", columns, n_rows)

    def holds(self, columns: Mapping[str, Column], n_rows: int) -> NDArray[np.bool_]:
        """The rows in which the expression is true."""
        truth = self._run(f"(\n{self.text}\n)", columns, n_rows)
        if truth.type != pa.bool_() and truth.null_count < n_rows:
            raise self.error(f"it gives {truth.type}, not true or false; compare it with something")
        return np.asarray(truth.cast(pa.bool_()).fill_null(False))

    def error(self, cause: str) -> InputError:
        """An error that quotes the expression."""
        return InputError(f"cannot use {self.text!r}: {cause}")

    def _parse(self) -> dict[str, Any]:
        """The syntax tree, if the text is one expression and nothing more."""
        parsed = _syntax(f"SELECT {self.text}")
        if parsed["error"]:
            raise self.error(f"it must be one expression ({parsed['error_message']})")
        statement = parsed["statements"][0]["node"]
        selected = statement.pop("select_list", [])
        bare = _syntax("SELECT 1")["statements"][0]["node"]
        del bare["select_list"]
        if len(parsed["statements"]) > 1 or statement != bare or len(selected) > 1:
            raise self.error("it must be one expression, such as Quantity > 0")
        return dict(selected[0])

    def _run(self, sql: str, columns: Mapping[str, Column], n_rows: int) -> pa.ChunkedArray:
        table = pa.table(dict(columns) or {"row": pa.nulls(n_rows)})
        try:
            return query(f"SELECT {sql} FROM log", rows=table).column(0)
        except QueryError as error:
            kinds = [
                f"{name} holds {'text' if is_text(values) else values.type}"
                for name, values in columns.items()
            ]
            raise self.error(
                f"{error}. Here {', '.join(kinds) or 'is no column'}; "
                "TRY_CAST(name AS DOUBLE) or name::TEXT changes a type"
            ) from None


def _syntax(sql: str) -> dict[str, Any]:
    tree = query("SELECT json_serialize_sql(?::TEXT)", sql).column(0)[0].as_py()
    return dict(json.loads(tree))


@cache
def _refused_functions() -> frozenset[str]:
    """The functions whose value does not follow from one row, such as ``random`` and ``avg``."""
    found = query(
        """
        SELECT lower(function_name) FROM duckdb_functions() GROUP BY ALL
        HAVING NOT bool_or(CASE function_type
            WHEN 'scalar' THEN stability = 'CONSISTENT'
            WHEN 'macro' THEN NOT regexp_matches(macro_definition, ?, 'i')
            ELSE false END)
        """,
        r"select|current_|random|sleep|(now|avg|sum|min|max|count|list|_agg)\(",
    )
    return frozenset(found.column(0).to_pylist()) | _ALSO_REFUSED


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for child in tree:
            yield from _nodes(child)


def _references(tree: dict[str, Any]) -> list[str]:
    return [node["column_names"][0] for node in _nodes(tree) if node.get("class") == "COLUMN_REF"]
