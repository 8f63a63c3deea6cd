"""Tables for people to read: short headings, and cells that are already text."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from lkmnd.analysis.panel import DECIDING
from lkmnd.analysis.wording import in_words
from lkmnd.report import words
from lkmnd.report.answers import Answer
from lkmnd.report.plain_text import written
from lkmnd.results.tables import TIME_COLUMNS, series_label
from lkmnd.splitting.policies import RECENT

MODELS_CAPTION = (
    "Each model at its shortest confirmed history, or else at the nearest to it. The cost is that "
    "for all users or for returning users, whichever decided the finding."
)


def labels(table: pd.DataFrame) -> list[str]:
    """The model of each row, as a user would type it."""
    return list(map(series_label, table["model"], table["variant"]))


def text_table(rows: Sequence[dict[str, str]]) -> pd.DataFrame:
    """Rows of text, some of which may lack some cells. A column with no text is left out."""
    table = pd.DataFrame(rows).fillna("")
    return table.loc[:, (table != "").any()]


def length_table(answer: Answer) -> pd.DataFrame:
    """Every length of one model and policy: what it costs, and what it deletes."""
    curves = {population: answer.curve(population) for population in DECIDING}
    rows = []
    for length in answer.panel.lengths:
        row = {"Keep": kept(answer, length), "Finding": answer.finding(length)}
        is_tested = length not in answer.panel.untested
        for population, curve in curves.items():
            cost = ""
            if length in curve.index and curve["cost_against"][length]:
                cost = words.bounded_cost(curve["cost"][length], curve["cost_high"][length])
            row[f"Cost for {population} users"] = cost
        row |= _deleted(answer, length)
        row[answer.metric.name] = words.score(curves["all"]["value"][length]) if is_tested else ""
        rows.append(row)
    return text_table(rows)


def model_table(answers: Sequence[Answer]) -> pd.DataFrame:
    """The decision for each of one task's models and policies."""
    has_policies = any(answer.policy != RECENT.name for answer in answers)
    return text_table([model_row(answer, with_policy=has_policies) for answer in answers])


def model_row(answer: Answer, *, with_policy: bool, with_metric: bool = False) -> dict[str, str]:
    """One model and policy. In a table of several metrics, the metric needs its own column."""
    verdict = answer.verdict
    length = answer.length
    return {
        "Model": answer.model,
        "Policy": answer.policy if with_policy else "",
        "Metric": answer.metric.name if with_metric else "",
        "Best" if with_metric else f"Best {answer.metric.name}": words.score(answer.best_value),
        "History": kept(answer, length) if length else "",
        "Finding": _outcome(answer),
        "Cost": words.bounded_cost(verdict["cost"], verdict["cost_high"]),
    } | _deleted(answer, length)


def kept(answer: Answer, length: str) -> str:
    """A length as a table names it: by its rule, unless that is just the period that it names."""
    rule = answer.rule(length)
    name = in_words(length)
    if rule == f"the rows of the last {name.removeprefix('1 ')}":
        return name
    is_counted = length in answer.deletions.index
    return f"{name}: {rule}" if is_counted and length.isdecimal() else rule


def cell_table(cells: pd.DataFrame) -> pd.DataFrame:
    """The cells of a plan."""
    table = pd.DataFrame({"model": labels(cells)}, cells.index)
    if set(cells["policy"]) != {RECENT.name}:
        table["policy"] = cells["policy"]
    for name in ("task", "fold", "history", "repeat"):
        table[name] = cells[name]
    for name in TIME_COLUMNS:
        table[name] = written(cells[name], "%Y-%m-%d")
    table["train_ratings"] = written(cells["train_ratings"], ",")
    table["stored"] = cells["stored"].map({True: "yes", False: "no"})
    return table


def settings_table(settings: dict[str, Any]) -> pd.DataFrame:
    """Names and values."""
    values = [", ".join(map(str, v)) if isinstance(v, list) else str(v) for v in settings.values()]
    return pd.DataFrame({"Setting": list(settings), "Value": values})


def _outcome(answer: Answer) -> str:
    if answer.is_confirmed and answer.choice is None:
        return "confirmed, but no ground for deleting"
    if answer.is_confirmed:
        return "confirmed"
    if answer.verdict["status"] == "not-saturated":
        return "costs too much"
    return answer.finding(answer.length) if answer.length else "cannot tell"


def _deleted(answer: Answer, length: str) -> dict[str, str]:
    if length not in answer.deletions.index:
        return {"Rows deleted": "", "People deleted": ""}
    counts = answer.deletions.loc[length]
    return {
        "Rows deleted": words.share(counts["rows_deleted"], counts["rows"]),
        "People deleted": words.share(counts["people_deleted"], counts["people"]),
    }
