"""Showing accuracy beside time: in pytest-benchmark's table, and in a short one by length."""

from collections.abc import Generator
from dataclasses import dataclass
from io import StringIO
from itertools import groupby
from pathlib import PurePath
from typing import Any

import pytest

from lkmnd.pytest_plugin.internals import saved_row

_NO_EDGE = 1000
_OTHER_TEST = "*"
_OTHER_TEST_NOTE = f"{_OTHER_TEST} The saved run had other data, test periods or test settings."


@dataclass(frozen=True, kw_only=True)
class Row:
    """One model at one length of history, in this run or in a saved one."""

    fullname: str
    about: dict[str, Any]
    """What the fixture put into ``extra_info``."""
    seconds: float
    """Of the fastest round."""
    saved_as: str = ""
    """The name of the saved run; empty for this one."""

    @property
    def test(self) -> str:
        """The node id of its test."""
        return str(self.about["test"])

    def accuracy(self, metric: str) -> str:
        value = self.about["metrics"].get(metric)
        return "-" if value is None else f"{value:.4f}"

    def mark_against(self, other: "Row") -> str:
        """A mark if the two did not take the same test, so that their figures do not compare."""
        return "" if self.about["test_identity"] == other.about["test_identity"] else _OTHER_TEST


class AccuracyTables:
    """The hooks that a run of the benchmarks adds."""

    def __init__(self) -> None:
        self._rows: list[Row] = []
        self._saved_rows: dict[str, list[Row]] = {}
        """By their full name."""

    @pytest.hookimpl(hookwrapper=True, optionalhook=True)
    def pytest_benchmark_group_stats(
        self, config: pytest.Config, benchmarks: list[dict[str, Any]]
    ) -> Generator[None]:
        """Put the accuracy after each name, since the table takes no column of ours."""
        yield  # the groups are made from the plain names, which the JSON has too
        ours = [line for line in benchmarks if "lkmnd" in line["extra_info"]]
        width = max((len(line["name"]) for line in ours), default=0)
        for line in ours:
            about = line["extra_info"]["lkmnd"]
            row = Row(fullname=line["fullname"], about=about, seconds=line["min"])
            if line["path"] is None:
                self._rows.append(row)
                accuracy = row.accuracy(about["metric"])
            else:
                saved = _saved(config, line)
                self._saved_rows.setdefault(row.fullname, []).append(saved)
                accuracy = saved.accuracy(about["metric"]) + saved.mark_against(row)
            line["name"] = f"{line['name']:{width}} {about['metric']} {accuracy}"

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Print a table for each test."""
        if not self._rows:
            return
        terminalreporter.section("accuracy and time by length of history")
        tables = groupby(self._rows, key=lambda row: (row.test, row.about["task"]))
        for _, rows in tables:
            for text in self._table(list(rows)):
                terminalreporter.line(text.rstrip())
            terminalreporter.line("")

    def _table(self, rows: list[Row]) -> list[str]:
        """The lines for one test and task."""
        about = rows[0].about
        title = (
            f"{rows[0].test} on {about['data']}: "
            f"time for one fold of {about['folds']}, in the fastest round"
        )
        has_policies = any(row.about["policy"] != "recent" for row in rows)
        cells = [self._cells(row, with_policy=has_policies) for row in rows]
        lines = [title, _as_text(cells)]
        pairs = [(row, saved) for row in rows for saved in self._saved_rows.get(row.fullname, [])]
        if any(saved.mark_against(row) for row, saved in pairs):
            lines.append(_OTHER_TEST_NOTE)
        return lines

    def _cells(self, row: Row, *, with_policy: bool) -> dict[str, str]:
        about = row.about
        metric = about["metric"]
        cells = {"Model": about["model"]}
        if with_policy:
            cells["Policy"] = about["policy"]
        cells |= {
            "History": about["history"],
            "Rows": f"{about['train_ratings']:,.0f}",
            "Train ms": _milliseconds(about["train_time"]),
            "Score ms": _milliseconds(about["infer_time"]),
            "Total ms": _milliseconds(row.seconds),
            metric: row.accuracy(metric),
        }
        for saved in self._saved_rows.get(row.fullname, []):
            cells[f"ms in {saved.saved_as}"] = _milliseconds(saved.seconds)
            accuracy = saved.accuracy(metric) + saved.mark_against(row)
            cells[f"{metric} in {saved.saved_as}"] = accuracy
        return cells


def _saved(config: pytest.Config, line: dict[str, Any]) -> Row:
    """The row behind a saved run's line, which has the saved times but today's ``extra_info``."""
    saved = saved_row(config, line["path"], line["fullname"])
    number, _, _ = PurePath(line["path"]).name.partition("_")
    return Row(
        fullname=line["fullname"],
        about=saved["extra_info"].get("lkmnd", {"metrics": {}, "test_identity": None}),
        seconds=line["min"],
        saved_as=number,
    )


def _milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.1f}"


def _as_text(rows: list[dict[str, str]]) -> str:
    """A table in the form of the command line's."""
    import pandas as pd
    from rich.console import Console

    from lkmnd.report.plain_text import print_table

    text = StringIO()
    print_table(Console(file=text, width=_NO_EDGE), pd.DataFrame(rows).fillna(""))
    return text.getvalue()
