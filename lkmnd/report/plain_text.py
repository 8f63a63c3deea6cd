"""Numbers and tables as plain text. It imports little, so that ``lkmnd cutoffs`` starts quickly."""

import sys
from math import inf

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_NUMBER = r"([-+]?[\d,.]*[%x]?|none|no change|(under|over) .*%)( \(.*\)| better| worse)?|all"
_STYLES = {"confirmed": "green", "costs too much": "red"}


def written(values: pd.Series, form: str) -> pd.Series:
    """Numbers in a format, with nothing for one that is missing or infinite."""
    known = values.notna() & ~values.isin([inf, -inf])
    return pd.Series(
        [format(value, form) if shown else "" for value, shown in zip(values, known, strict=True)],
        values.index,
    )


def is_numeric(column: pd.Series) -> bool:
    """Whether a column of text is aligned to the right."""
    return bool(column.astype(str).str.fullmatch(_NUMBER).all())


def plain_console() -> Console:
    """A console on standard output that prints text as it is."""
    width = None if sys.stdout.isatty() else 200  # a file or a pipe has no edge to wrap at
    return Console(markup=False, highlight=False, emoji=False, width=width)


def print_table(console: Console, frame: pd.DataFrame) -> None:
    """Print a table whose cells are already text."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in frame.columns:
        is_number = is_numeric(frame[name])
        table.add_column(Text(name), justify="right" if is_number else "left", overflow="fold")
    for row in frame.astype(str).itertuples(index=False):
        table.add_row(*(Text(cell, _STYLES.get(cell, "")) for cell in row))
    console.print("", table, "")
