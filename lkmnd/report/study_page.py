"""The sections of a study's report. Every number and conclusion in them is computed."""

import json
from typing import TYPE_CHECKING

from lkmnd.analysis.sentences import TARGET_METRICS, cause_sentences, ranking_sentence
from lkmnd.analysis.uses import use_sentences
from lkmnd.analysis.wording import percent
from lkmnd.evaluation.tasks import RANKING
from lkmnd.report import cost_figures, tables
from lkmnd.report.curve_figures import (
    MAX_MODELS,
    accuracy_figure,
    main_policy,
    metric_figure,
    population_figure,
)
from lkmnd.report.page import Block, Code, Figure, Lead, Page, Section
from lkmnd.results.tables import series_label

if TYPE_CHECKING:
    from lkmnd.api.result import StudyResult


_RULE = (
    "Every length took the same tests, and was compared with every longer one, user by user. It "
    "passes if the upper bound of its loss against each of them is within the tolerance, and rests "
    "on enough users. The bound is the wider of one over users and one over "
    "folds, and it covers the newest fold or a rising trend. The lengths share the risk."
)


def study_page(found: "StudyResult") -> Page:
    """The whole report, without the sections that the study has nothing for."""
    makers = {
        "Verdicts": verdicts,
        "Accuracy against history": accuracy,
        "Returning and new users": populations,
        "Repeat and new targets": targets,
        "Who pays": burden,
        "Which use needs the history": uses,
        "Policies": policies,
        "Which model needs the least data": ranking,
        "Training time": training_time,
        "Method": method,
    }
    sections = [Section(title, make(found)) for title, make in makers.items()]
    sections = [section for section in sections if section.blocks]
    data = found.study["data"]
    return Page(f"How much history is needed: {data['name']}", data["description"], sections)


def leads(found: "StudyResult") -> list[Block]:
    """The headlines, and the models that failed."""
    statuses = found.verdicts.query("population == 'headline'")["status"]
    failed = [
        Lead(
            f"{series_label(model['model'], model['variant'])} has no verdict: {model['error']}",
            "failed",
        )
        for model in found.study["study"]["models"]
        if "error" in model
    ]
    return [*map(Lead, found.headlines, statuses), *failed]


def verdicts(found: "StudyResult") -> list[Block]:
    criteria = found.criteria
    blocks = [*leads(found), tables.verdict_table(found)]
    costs = tables.cost_table(found)
    if len(costs):
        blocks += [
            "The cost of a length is the accuracy that it loses against the best longer one. "
            f"Saturated means that a length is confirmed, with {percent(criteria.confidence)} "
            f"confidence, to cost at most {percent(criteria.tolerance)}, both for all users and "
            "for those who return. Not saturated means that every length short of the longest "
            "costs more. Inconclusive means that the data cannot tell. An estimate is no ground "
            "for deleting anything. Below, each cost has its upper bound in brackets, and a "
            "negative one is a gain.",
            costs,
        ]
    return [*blocks, *(f"Note: {note}." for note in found.study["notes"])]


def main_figure(found: "StudyResult") -> Figure:
    """Accuracy against history."""
    yardstick = "the best longer history" if "cost" in found.curves else "the longest history"
    caption = (
        f"Accuracy for all users under the {main_policy(found.curves)} policy. The green band is "
        f"what lies within the tolerance of {yardstick}, and each bar spans the bounds of the "
        "difference from it. For RMSE and MAE lower is better; for ranking metrics, higher."
    )
    if len({panel.label for panel in found.panels}) > MAX_MODELS:
        caption += f" Figures show the first {MAX_MODELS} models."
    return Figure("history", accuracy_figure(found), caption)


def accuracy(found: "StudyResult") -> list[Block]:
    by_time = "The same by calendar time, as the mean over the folds."
    blocks: list[Block] = [
        main_figure(found),
        Figure("calendar-time", accuracy_figure(found, "time"), by_time),
    ]
    if found.summary["policy"].nunique() == 1:
        blocks.append(
            Figure(
                "data-kept",
                accuracy_figure(found, "data"),
                "The same by the share of the data kept.",
            )
        )
    return blocks


def populations(found: "StudyResult") -> list[Block]:
    blocks: list[Block] = []
    for panel in {panel.task: panel for panel in found.panels}.values():
        share = panel.n_test[panel.members("returning")].sum() / panel.n_test.sum()
        text = (
            f"Returning users, who have a row before the cutoff, account for {share:.0%} of the "
            f"{panel.task.target_noun}."
        )
        cells = panel.cells
        if "unlisted_share" in cells and cells["unlisted_share"].notna().any():
            tests = cells["test_ratings"]
            unlisted = (cells["unlisted_share"] * tests).sum() / tests.sum()
            text += (
                f" Of all relevant items, {unlisted:.0%} were not candidates, and count as misses."
            )
        blocks.append(text)
    if (found.curves["value"] > 0).any():
        caption = (
            "The cost for each kind of user. It is the returning ones whose history is dropped."
        )
        blocks.append(Figure("populations", population_figure(found), caption))
    if not found.summary["fallback_share"].any():
        return [*blocks, "The models gave every score themselves; the fallback filled none."]
    caption = "The share that a model could not score, which damped biases or popularity filled."
    return [*blocks, Figure("fallback", cost_figures.fallback_figure(found), caption)]


def targets(found: "StudyResult") -> list[Block]:
    if not found.target_sentences:
        return []
    caption = "Accuracy on the items that a user had before, and on those that are new to them."
    figure = Figure("targets", metric_figure(found, list(TARGET_METRICS)), caption)
    return [*map(Lead, found.target_sentences), figure]


def uses(found: "StudyResult") -> list[Block]:
    if found.uses.empty:
        return []
    text = (
        "History has two uses: a model is trained on it, and each query brings the user's own as a "
        "profile. The training-only and profile-only policies each cut one, and leave the other "
        "whole. Deleting cuts both, so neither justifies it."
    )
    return [*map(Lead, use_sentences(found.uses)), text]


def burden(found: "StudyResult") -> list[Block]:
    rows = found.who_pays
    if rows.empty:
        return []
    seeds = "The last column is the share that training again on the same data makes worse off."
    if rows["worse_off_by_seed"].isna().all():
        seeds = "Chance alone makes some worse off; a study with --repeats 2 measures how many."
    text = (
        "The loss at the sufficient history, or else the estimated one, by how many rows a user "
        "had before the cutoff. A user is worse off if their own loss exceeds the tolerance. "
        f"{seeds}"
    )
    return [text, tables.burden_table(rows)]


def policies(found: "StudyResult") -> list[Block]:
    if found.summary["policy"].nunique() == 1:
        return []
    caption = "Accuracy for all users under each policy, by the share of the data kept."
    blocks: list[Block] = [
        *map(Lead, cause_sentences(found.causes)),
        Figure("data-kept", accuracy_figure(found, "data"), caption),
    ]
    if len(found.causes):
        text = (
            "The loss of a recent window has three parts. Volume is what a random sample of its "
            "size loses. Departed is what dropping the users who left wins back, and recency is "
            "the rest. These are estimates, without a test."
        )
        blocks += [text, tables.cause_table(found.causes)]
    return blocks


def ranking(found: "StudyResult") -> list[Block]:
    blocks: list[Block] = []
    for task, rows in found.model_ranking.groupby("task", sort=False):
        if len(rows) > 1:
            caption = (
                "Every model and length. The grey line joins those that nothing cheaper matches."
            )
            figure = Figure(f"frontier-{task}", cost_figures.frontier_figure(found, task), caption)
            blocks += [Lead(ranking_sentence(rows)), tables.ranking_table(rows), figure]
    text = (
        "Each model stands at the least data with which it comes within the tolerance of the best "
        "result, for all users and for returning ones. A model without a rank never does."
    )
    return [text, *blocks] if blocks else []


def training_time(found: "StudyResult") -> list[Block]:
    return [
        Figure("training-time", cost_figures.time_figure(found), "The mean time of one training.")
    ]


def method(found: "StudyResult") -> list[Block]:
    study = found.study
    settings = {
        key: value
        for key, value in study["study"].items()
        if key != "models" and value not in (None, [])
    }
    if "test_period" in settings:
        settings.pop("segments", None)
    if not any(panel.task.ability is RANKING for panel in found.panels):
        for name in ("exclude_seen", "list_length", "candidates"):
            settings.pop(name, None)
    caption = "Each fold's test period, and where each length of history starts."
    if found.summary["fold"].max() >= cost_figures.MAX_FOLDS:
        caption += f" The newest {cost_figures.MAX_FOLDS} folds are shown."
    return [
        *filter(None, [study.get("design"), _RULE if "cost" in found.curves else ""]),
        "This is offline evidence from one log. It says how well later behaviour was predicted, "
        "not how people would respond to other recommendations, and it holds for these models "
        "only.",
        Figure("folds", cost_figures.fold_figure(found), caption),
        tables.settings_table(settings | {"data fingerprint": study["data"]["fingerprint"]}),
        "Versions: "
        + ", ".join(f"{name} {number}" for name, number in study["versions"].items())
        + ".",
        Code(
            "The models' configurations",
            json.dumps(study["study"]["models"], indent=2, ensure_ascii=False),
        ),
    ]
