"""The sections that look behind a decision: when it costs, whom, and through which use."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lkmnd.analysis.panel import rows_of
from lkmnd.analysis.sentences import TARGET_METRICS, cause_sentences
from lkmnd.analysis.uses import use_sentences
from lkmnd.analysis.wording import date_range, people, percent
from lkmnd.report import figures, words
from lkmnd.report.answers import Answer, ReportedStudy, leading, under_main_policy
from lkmnd.report.elements import Element, Fields, Figure, Folded, Lead, Table
from lkmnd.report.tables import kept, labels, text_table
from lkmnd.splitting.policies import POLICIES, RECENT, Random

_MIN_GROUP = 30
"""A smaller group of users is listed, but no conclusion is drawn from it."""

_POLICY_MEANINGS = {
    "recent": "Keeps the rows of a period. It alone is a retention period.",
    "random": "Keeps as many rows as the period holds, drawn from the whole past.",
    "per-user": "Keeps each user's latest rows, however old, as many in all as the period holds.",
    "active-users": "Keeps the whole past of everyone who has a row in the period.",
    "training-only": "Trains on the period, but reads each user's whole past. It deletes nothing.",
    "profile-only": "Trains on everything, but reads only a user's period. It deletes nothing.",
}


def worst_period(result: ReportedStudy) -> list[Element]:
    """The test period in which the decision's length lost most."""
    elements: list[Element] = []
    for answer in figures.with_periods(result):
        verdict = answer.verdict
        losses = figures.period_losses(answer).dropna()
        n_over = (losses > verdict["tolerance"]).sum()
        dates = date_range(verdict["worst_fold_start"], verdict["worst_fold_end"])
        text = (
            f"{_subject(answer)}, the worst test period for {people(verdict['cost_population'])} "
            f"was {dates}: {words.change(verdict['worst_fold_loss'])} than with "
            f"{answer.yardstick(verdict['cost_against'])}. The cost was over the tolerance in "
            f"{n_over} of {len(losses)} periods."
        )
        if len(losses) < len(answer.panel.periods):
            text += " In the other periods, the two could not be compared."
        elements.append(Lead(text))
    if not elements:
        return []
    caption = (
        "The cost in each test period; a bar below zero is a gain. The dashed line is the "
        "tolerance. The decision rests on all periods together, since one varies much by chance."
    )
    return [*elements, Figure("test-periods", figures.periods_figure(result), caption)]


def who_pays(result: ReportedStudy) -> list[Element]:
    """The loss by how much history a user had, for the leading models and then for every model."""
    elements: list[Element] = []
    for answer in leading(result):
        groups = _groups(answer)
        if len(groups):
            elements += [Lead(_burden_sentence(answer, groups)), _burden_table(answer, groups)]

    rows = []
    for answer in result.answers:
        groups = _groups(answer)
        if len(groups):
            row = {
                "Model": answer.model,
                "Policy": answer.policy if result.summary["policy"].nunique() > 1 else "",
                "Keep": kept(answer, groups["history"].iloc[0]),
            }
            changes = groups["loss"].map(words.change)
            rows.append(row | dict(zip(groups["activity"] + " rows", changes, strict=True)))
    if len(rows) > len(elements) // 2:
        caption = "Every model: the change in accuracy, by the number of rows that a user had."
        elements.append(Table(text_table(rows), caption, colours=figures.model_colours(result)))
    return elements


def uses(result: ReportedStudy) -> list[Element]:
    """Whether it is training or the user's profile that needs the history."""
    if result.uses.empty:
        return []
    text = (
        "History has two uses: a model is trained on it, and it reads a user's own as their "
        "profile. The study cut each use alone. Deleting cuts both, so this shows where the need "
        "lies, but is no ground for deleting."
    )
    return [*map(Lead, use_sentences(result.uses)), text]


def targets(result: ReportedStudy) -> list[Element]:
    """Accuracy and cost apart for the items that a user had before, and for new ones."""
    elements: list[Element] = []
    rows = []
    for answer in under_main_policy(result):
        points = rows_of(result.curves, answer.panel, population="all", history=answer.length)
        points = points.dropna(subset="loss").set_index("metric")
        if not set(TARGET_METRICS) <= set(points.index):
            continue
        row = {"Model": answer.model, "Keep": kept(answer, answer.length)}
        for metric, kind in zip(TARGET_METRICS, ("repeats", "new items"), strict=True):
            point = points.loc[metric]
            row[f"NDCG@10 on {kind}"] = words.score(point["value"])
            row[f"Cost on {kind}"] = words.bounded_cost(point["cost"], point["cost_high"])
        rows.append(row)
        if answer in leading(result):
            repeats, new = (words.cost(points["cost"][metric]) for metric in TARGET_METRICS)
            text = f"{_subject(answer)}, the cost is {repeats} on repeats, and {new} on new items."
            elements.append(Lead(text))
    if not rows:
        return []
    caption = (
        "A repeat is an item that the user had before. If only discovery matters, judge the "
        "results again with --metric NewNDCG@10."
    )
    return [*elements, Table(text_table(rows), caption, colours=figures.model_colours(result))]


def policies(result: ReportedStudy) -> list[Element]:
    """What each policy keeps, how they compare, and what that says of why a curve flattens."""
    names = list(result.summary["policy"].unique())
    if len(names) == 1:
        return []
    meanings = {name: _POLICY_MEANINGS.get(name, POLICIES[name].__doc__ or name) for name in names}
    sentences = [*cause_sentences(result.causes), *_worth_of_recency(result)]
    elements: list[Element] = [*map(Lead, sentences), Fields(meanings)]
    if "data-kept" in figures.available_figures(result):
        caption = "Accuracy for all users, against the rows that each policy leaves of the log."
        elements.append(Figure("data-kept", figures.policies_figure(result), caption))
    if len(result.causes):
        elements.append(Folded("The parts of the change", [_cause_table(result.causes)]))
    return elements


def _worth_of_recency(result: ReportedStudy) -> Iterator[str]:
    """How as many random rows compare with the recent ones, at the shortest length."""
    sampled = {answer.model: answer for answer in result.answers if answer.policy == Random.name}
    for answer in leading(result):
        if answer.policy == RECENT.name and answer.model in sampled:
            length = answer.panel.lengths[0]
            recent = answer.curve()["value"][length]
            random = sampled[answer.model].curve()["value"][length]
            if recent > 0 and random != recent:
                change = words.change(answer.metric.sign * (random / recent - 1))
                yield (
                    f"Against {answer.rule(length)}, as many random rows leave {answer.model} "
                    f"{change}."
                )


def _subject(answer: Answer) -> str:
    return f"For {answer.model} with {answer.rule(answer.length)}"


def _groups(answer: Answer) -> pd.DataFrame:
    """The activity groups of one model and policy."""
    rows = rows_of(answer.result.who_pays, answer.panel)
    return rows[rows["activity"] != "all"]


def _burden_sentence(answer: Answer, groups: pd.DataFrame) -> str:
    large = groups[(groups["n_users"] >= _MIN_GROUP) & np.isfinite(groups["loss"])]
    if large.empty:
        return f"{_subject(answer)}, no group has enough users to tell who pays."
    worst = large.loc[large["loss"].idxmax()]
    whom = f"users who had {worst['activity']} rows"
    if groups["loss"].max() > worst["loss"]:
        whom = f"of the groups of {_MIN_GROUP} or more, {whom}"
    tolerance = answer.verdict["tolerance"]
    if worst["loss"] > tolerance:
        return (
            f"{_subject(answer)}, {whom} pay most: they are served {words.change(worst['loss'])}."
        )
    return (
        f"{_subject(answer)}, no group of {_MIN_GROUP} or more users seems to lose more than the "
        f"tolerance, {percent(tolerance)}."
    )


def _burden_table(answer: Answer, groups: pd.DataFrame) -> Table:
    rows = []
    for group in groups.itertuples():
        by_chance = group.worse_off_by_seed
        rows.append(
            {
                "Rows that a user had": group.activity,
                "Users": f"{group.n_users:,}",
                "Accuracy": words.change(group.loss),
                "Users worse off": words.share(group.worse_off, 1),
                "By chance alone": "" if pd.isna(by_chance) else words.share(by_chance, 1),
            }
        )
    chance = "The last column is that share between two trainings on the same rows."
    if groups["worse_off_by_seed"].isna().all():
        chance = "Chance alone makes some so; a study with --repeats 2 measures how many."
    caption = (
        f"Estimates, against {answer.yardstick(groups['against'].iloc[0])}. A user is worse off if "
        f"their own cost is over the tolerance. {chance}"
    )
    return Table(text_table(rows), caption)


def _cause_table(causes: pd.DataFrame) -> Table:
    parts = {
        "loss": "Against the longest history",
        "volume": "From fewer rows",
        "departed": "From dropping users who left",
        "recency": "From newer rows",
    }
    table = pd.DataFrame(
        {"Model": labels(causes), "Users": causes["population"], "History": causes["history"]}
    )
    for column, heading in parts.items():
        table[heading] = causes[column].map(words.change)
    caption = "The first figure is the sum of the others. These are estimates, without a test."
    return Table(text_table(table.to_dict("records")), caption)
