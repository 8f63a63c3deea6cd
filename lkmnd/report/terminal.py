"""Results as the command line prints them."""

import sys

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from lkmnd.report.tables import is_numeric

_WHOLE = ("policy", "users", "status")
_STYLES = {"saturated": "green", "not-saturated": "red", "inconclusive": "yellow"}


def plain_console() -> Console:
    """A console on standard output that prints text as it is."""
    width = None if sys.stdout.isatty() else 200  # a file or a pipe has no edge to wrap at
    return Console(markup=False, highlight=False, emoji=False, width=width)


def print_table(console: Console, frame: pd.DataFrame) -> None:
    """Print a table whose cells are already text."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in frame.columns:
        table.add_column(
            Text(name),
            justify="right" if is_numeric(frame[name]) else "left",
            overflow="fold",
            no_wrap=name in _WHOLE,
        )
    for row in frame.astype(str).itertuples(index=False):
        table.add_row(*(Text(cell, _STYLES.get(cell, "")) for cell in row))
    console.print("", table, "")
