"""Results as the command line prints them."""

from rich.console import Console
from rich.text import Text

from lkmnd.analysis.sentences import cause_sentences
from lkmnd.analysis.uses import use_sentences
from lkmnd.report import cards
from lkmnd.report.answers import ReportedStudy, by_accuracy
from lkmnd.report.comparison_page import ReportedComparison, differences_table, models_table
from lkmnd.report.elements import Card, texts_of
from lkmnd.report.plain_text import plain_console, print_table
from lkmnd.report.tables import model_table


def print_study(result: ReportedStudy, paths: cards.Paths) -> None:
    """Print the finding for every model and then, where the eye lands, the report's decisions."""
    console = plain_console()
    for answers in by_accuracy(result.answers).values():
        if len(answers) > 1:
            print_table(console, model_table(answers))
    for sentence in [*use_sentences(result.uses), *cause_sentences(result.causes)]:
        _print(console, f"{sentence}\n")
    for element in cards.opening(result, paths):
        if isinstance(element, Card):
            _print_card(console, element)
        else:
            _print(console, " ".join(texts_of(element)))
        console.print()
    console.print(f"The report is {paths.folder / 'report.html'}", soft_wrap=True)


def print_comparison(comparison: ReportedComparison) -> None:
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
