"""Results as the command line prints them."""

import sys
from typing import TYPE_CHECKING

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from lkmnd.analysis.sentences import cause_sentences
from lkmnd.analysis.uses import use_sentences
from lkmnd.report import cards
from lkmnd.report.answers import by_accuracy
from lkmnd.report.blocks import Card, texts_of
from lkmnd.report.comparison_page import differences_table, models_table
from lkmnd.report.tables import is_numeric, model_table

if TYPE_CHECKING:
    from lkmnd.api.compare import StudyComparison
    from lkmnd.api.result import StudyResult

_STYLES = {"confirmed": "green", "costs too much": "red"}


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


def print_study(result: "StudyResult", paths: cards.Paths) -> None:
    """Print the finding for every model and then, where the eye lands, the report's decisions."""
    console = plain_console()
    for answers in by_accuracy(result.answers).values():
        if len(answers) > 1:
            print_table(console, model_table(answers))
    for sentence in [*use_sentences(result.uses), *cause_sentences(result.causes)]:
        _print(console, f"{sentence}\n")
    for block in cards.opening(result, paths):
        if isinstance(block, Card):
            _print_card(console, block)
        else:
            _print(console, " ".join(texts_of(block)))
        console.print()
    console.print(f"The report is {paths.folder / 'report.html'}", soft_wrap=True)


def print_comparison(comparison: "StudyComparison") -> None:
    """Print the table of models, and that of their differences."""
    console = plain_console()
    for table in (models_table(comparison), differences_table(comparison)):
        if len(table):
            print_table(console, table)


def _print_card(console: Console, card: Card) -> None:
    _print(console, card.about, "dim")
    _print(console, f"{card.title}.", "bold green" if card.deletes else "bold yellow")
    _print(console, " ".join(card.reasons))
    if card.facts and card.facts_title:
        _print(console, card.facts_title)
    for fact in card.facts:
        _print(console, f"  {fact.name + ':':18}{fact.value} ({fact.detail})")
    if card.remarks:
        _print(console, " ".join(card.remarks))
    if card.next_step:
        _print(console, f"Next: {card.next_step}")
    if card.command:
        console.print(Text(f"  {card.command}", "bold"), soft_wrap=True)  # so it can be copied


def _print(console: Console, text: str, style: str = "") -> None:
    console.print(Text(text, style), soft_wrap=not console.is_terminal)
