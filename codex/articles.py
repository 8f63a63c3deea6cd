"""What every page of the codex is made of: a question, its answer, the method and the evidence."""

from dataclasses import dataclass
from pathlib import Path

import lkmnd
from lkmnd.analysis.wording import percent
from lkmnd.report import words
from lkmnd.report.answers import Answer, by_accuracy, leading, under_main_policy
from lkmnd.report.elements import Element, Figure, Section, Table
from lkmnd.report.figures import accuracy_figure
from lkmnd.report.tables import MODELS_CAPTION, length_table, model_table

USUAL_MODELS = ["bmf", "fm-mcmc", "time-mf", "popular", "trending", "time-knn", "bpr", "plsa"]
"""These have the same colour on every page."""


@dataclass(frozen=True, kw_only=True)
class Article:
    """One page. Its answer is computed from stored results."""

    question: str
    answer: str
    method: list[str]
    sections: list[Section]


def load_study(folder: Path) -> lkmnd.StudyResult:
    """A study whose models are named only by the settings in which they differ."""
    result = lkmnd.load_results(folder)
    if not result.has_costs:
        result = result.judge()
    names = result.summary[["model", "variant"]].drop_duplicates()
    short = {}
    for model, variants in names.groupby("model")["variant"]:
        common = set.intersection(*(set(variant.split(",")) for variant in variants))
        for variant in variants:
            own = [setting for setting in variant.split(",") if setting not in common]
            short[model, variant] = ",".join(own) or "default"

    tables = {}
    for name in ("summary", "user_metrics", "curves", "verdicts"):
        table = getattr(result, name)
        keys = zip(table["model"], table["variant"], strict=True)
        tables[name] = table.assign(variant=[short[key] for key in keys])
    return lkmnd.StudyResult(study=result.study, **tables)


def colour_order(result: lkmnd.StudyResult) -> list[str]:
    """The order in which a study's models get their colours."""
    labels = [panel.label for panel in result.panels]
    return USUAL_MODELS if set(labels) <= set(USUAL_MODELS) else list(dict.fromkeys(labels))


def curves(result: lkmnd.StudyResult, name: str, caption: str) -> Figure:
    """Each model's accuracy against history."""
    answers = {answer.model: answer for answer in under_main_policy(result)}
    return Figure(name, accuracy_figure(answers, names=colour_order(result)), caption)


def findings(result: lkmnd.StudyResult) -> list[Element]:
    """A row for each model and policy."""
    return [Table(model_table(own), MODELS_CAPTION) for own in by_accuracy(result.answers).values()]


def leading_costs(result: lkmnd.StudyResult) -> list[Element]:
    """Every length of the most accurate model."""
    return [
        Table(length_table(answer), f"Every length of history, for {answer.model}.")
        for answer in leading(result)
    ]


def seems_enough(answer: Answer) -> str:
    """The shortest length whose measured cost, for all users, is within the tolerance."""
    costs = answer.curve()["cost"]
    return str(costs.index[costs <= answer.verdict["tolerance"]][0])


def need(answer: Answer) -> str:
    """How much history one model needs, how sure that is, and what the shortest costs."""
    panel = answer.panel
    verdict = answer.verdict
    within = f"to come within {percent(verdict['tolerance'])} of its best {answer.metric.name}"
    if answer.is_confirmed:
        amount = panel.amount(answer.length)
        text = f"It is confirmed that {answer.model} needs only {amount} {within}."
    elif verdict["status"] == "not-saturated":
        text = f"It takes more than {panel.amount(answer.length)} for {answer.model} {within}."
    else:
        text = (
            f"Over all users, {answer.model} seems to need {panel.amount(seems_enough(answer))} "
            f"{within}. That is not confirmed: {verdict['reason']}."
        )
    shortest = panel.lengths[0]
    cost = answer.curve()["cost"][shortest]
    if cost > 0:
        text += f" With only {panel.amount(shortest)}, {answer.model} is {words.change(cost)}."
    return text


def needs(result: lkmnd.StudyResult) -> str:
    """The same for the most accurate model of each task."""
    return " ".join(map(need, leading(result)))
