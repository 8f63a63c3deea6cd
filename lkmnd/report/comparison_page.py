"""The page that puts several studies side by side."""

from collections import Counter
from collections.abc import Mapping
from math import isfinite
from typing import Protocol

import pandas as pd
import plotnine as pn

from lkmnd.analysis.wording import in_words, percent
from lkmnd.report import figures, words
from lkmnd.report.answers import Answer, ReportedStudy, under_main_policy
from lkmnd.report.elements import Element, Fields, Figure, Links, Page, Section, Table
from lkmnd.report.evidence import outline
from lkmnd.report.tables import MODELS_CAPTION, model_row, text_table
from lkmnd.report.terms import with_terms
from lkmnd.splitting.policies import RECENT

_FILES = {
    "models.csv": "The verdict of each study, model and policy.",
    "differences.csv": "Every pair of models, at their best lengths and at each that they share.",
}


class ReportedComparison(Protocol):
    """What the page reads of a :class:`~lkmnd.StudyComparison`."""

    @property
    def studies(self) -> Mapping[str, ReportedStudy]: ...
    @property
    def differences(self) -> pd.DataFrame: ...


def comparison_page(comparison: ReportedComparison) -> Page:
    """One figure, the table of models, and their differences."""
    caption = "Accuracy for all users, against the history that is kept, on a logarithmic axis."
    if len(_curves(comparison)) > figures.MAX_MODELS:
        caption += f" It shows the first {figures.MAX_MODELS} models."
    if not comparison.differences["paired"].all():
        caption += " Some of them took different tests, so compare their shapes, not their heights."
    opening: list[Element] = [
        Figure("history", comparison_figure(comparison), caption),
        Table(models_table(comparison), MODELS_CAPTION),
    ]
    studies = {
        name: f"{result.study['data']['name']}: {outline(result)} The tolerance is "
        f"{percent(result.criteria.tolerance)}. {result.study.get('design', '')}"
        for name, result in comparison.studies.items()
    }
    sections = [
        Section("Differences", difference_elements(comparison)),
        Section("The studies", [Fields(studies), Links(_FILES)]),
    ]
    subtitle = words.listed(list(comparison.studies))
    return with_terms(Page("Studies compared", subtitle, opening, sections))


def comparison_figure(comparison: ReportedComparison) -> pn.ggplot:
    """Every study's models on one axis, with a panel for each task and metric."""
    curves = list(_curves(comparison).items())
    return figures.accuracy_figure(dict(curves[: figures.MAX_MODELS]))


def models_table(comparison: ReportedComparison) -> pd.DataFrame:
    """The finding for each study, model and policy."""
    answers = [answer for result in comparison.studies.values() for answer in result.answers]
    has_policies = any(answer.policy != RECENT.name for answer in answers)
    rows = [
        {"Study": name} | model_row(answer, with_policy=has_policies, with_metric=True)
        for name, result in comparison.studies.items()
        for answer in result.answers
    ]
    return text_table(rows)


def differences_table(comparison: ReportedComparison) -> pd.DataFrame:
    """Each model against the most accurate that took the same tests, or else of its task."""
    best = comparison.differences[comparison.differences["at"] == "best"]
    has_policies = (best["policy"] != RECENT.name).any()
    rows = []
    paired_first = best.sort_values("paired", ascending=False, kind="stable")
    chosen = paired_first.drop_duplicates(["study", "model", "policy", "task"]).sort_index()
    for pair in chosen.itertuples():
        interval = ""
        if isfinite(pair.loss_low) and isfinite(pair.loss_high):
            interval = f"{words.change(pair.loss_low)} to {words.change(pair.loss_high)}"
        against = f"{pair.other_model} in {pair.other_study}, {in_words(pair.other_history)}"
        rows.append(
            {
                "Model": f"{pair.model} in {pair.study}, {in_words(pair.history)}",
                "Against": against,
                "Policy": pair.policy if has_policies else "",
                "Metric": pair.metric,
                "Difference": words.change(pair.loss),
                f"{percent(pair.confidence)} interval": interval,
                "Note": pair.note,
            }
        )
    return text_table(rows)


def difference_elements(comparison: ReportedComparison) -> list[Element]:
    """The table of differences, or why there is none."""
    if comparison.differences.empty:
        return ["No two models share a task, a policy and a metric, so there are no differences."]
    caption = (
        "Each model against the most accurate that took the same tests, both at their best "
        "lengths. The interval does not allow for picking the best. A difference that is not "
        "paired has none, and may come from the tests alone."
    )
    return [Table(differences_table(comparison), caption)]


def _curves(comparison: ReportedComparison) -> dict[str, Answer]:
    """By name. A model that is in several studies has the study's name too."""
    pairs = [
        (name, answer)
        for name, result in comparison.studies.items()
        for answer in under_main_policy(result)
    ]
    counts = Counter(answer.model for _, answer in pairs)
    curves = {}
    for name, answer in pairs:
        label = answer.model if counts[answer.model] == 1 else f"{answer.model} in {name}"
        curves[label if answer.policy == RECENT.name else f"{label} ({answer.policy})"] = answer
    return curves
