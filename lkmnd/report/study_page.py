"""The sections of a study's report. Every number and conclusion in them is computed."""

import json

from lkmnd.analysis.findings import Findings
from lkmnd.analysis.sentences import cause_sentences, ranking_sentence
from lkmnd.analysis.verdicts import MIN_USERS, percent
from lkmnd.report import cost_figures, tables
from lkmnd.report.curve_figures import MAX_MODELS, accuracy_figure, main_policy, population_figure
from lkmnd.report.page import Block, Code, Figure, Lead, Page, Section
from lkmnd.results.tables import series_label
from lkmnd.splitting.lengths import Length


def study_page(found: Findings) -> Page:
    """The whole report, without the sections that the study has nothing for."""
    makers = {
        "Verdicts": verdicts,
        "Accuracy against history": accuracy,
        "Returning and new users": populations,
        "Who pays": burden,
        "Policies": policies,
        "Which model needs the least data": ranking,
        "Training time": training_time,
        "Method": method,
    }
    sections = [Section(title, blocks) for title, make in makers.items() if (blocks := make(found))]
    data = found.study["data"]
    return Page(f"How much history is needed: {data['name']}", data["description"], sections)


def leads(found: Findings) -> list[Block]:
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


def verdicts(found: Findings) -> list[Block]:
    tolerance, confidence = found.verdicts[["tolerance", "confidence"]].iloc[0]
    return [
        *leads(found),
        f"Saturated means that a shorter history is confirmed, with {percent(confidence)} "
        f"confidence, to lose at most {percent(tolerance)} of the accuracy, both for all users "
        "and for those who return. Not saturated means that even the next shorter one loses "
        "more. Inconclusive means that the data cannot tell. Where a curve levels off is an "
        "estimate, and no ground for deleting anything.",
        tables.verdict_table(found),
        *(f"Note: {note}." for note in found.study["notes"]),
    ]


def main_figure(found: Findings) -> Figure:
    """Accuracy against history."""
    reference = Length.parse(found.panels[0].reference).in_words()
    caption = (
        f"Accuracy for all users under the {main_policy(found.curves)} policy. The green band is "
        f"the tolerance, and each bar the interval of the difference from {reference}. For RMSE "
        "and MAE lower is better; for ranking metrics, higher."
    )
    if len({panel.label for panel in found.panels}) > MAX_MODELS:
        caption += f" Figures show the first {MAX_MODELS} models."
    return Figure("history", accuracy_figure(found), caption)


def accuracy(found: Findings) -> list[Block]:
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


def populations(found: Findings) -> list[Block]:
    blocks: list[Block] = []
    for task, panel in {panel.key["task"]: panel for panel in found.panels}.items():
        share = panel.n_test[panel.members("returning")].sum() / panel.n_test.sum()
        rows = "test ratings" if task == "rating" else "relevant test items"
        text = (
            f"Returning users, who have a row before the cutoff, account for {share:.0%} of the "
            f"{rows}."
        )
        if task == "topn":
            unlisted = (
                panel.cells["unlisted_share"] * panel.cells["test_ratings"]
            ).sum() / panel.cells["test_ratings"].sum()
            text += (
                f" Of all relevant items, {unlisted:.0%} were not yet in the catalogue, and count "
                "as misses."
            )
        blocks.append(text)
    if (found.curves["value"] > 0).any():
        caption = (
            "The loss for each kind of user. It is the returning ones whose history is dropped."
        )
        blocks.append(Figure("populations", population_figure(found), caption))
    if not found.summary["fallback_share"].any():
        return [*blocks, "The models gave every score themselves; the fallback filled none."]
    caption = "The share that a model could not score, which damped biases or popularity filled."
    return [*blocks, Figure("fallback", cost_figures.fallback_figure(found), caption)]


def burden(found: Findings) -> list[Block]:
    if (rows := found.who_pays).empty:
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


def policies(found: Findings) -> list[Block]:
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


def ranking(found: Findings) -> list[Block]:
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


def training_time(found: Findings) -> list[Block]:
    return [
        Figure("training-time", cost_figures.time_figure(found), "The mean time of one training.")
    ]


def method(found: Findings) -> list[Block]:
    study, summary = found.study, found.summary
    settings = {
        key: value
        for key, value in study["study"].items()
        if key != "models" and value not in (None, [])
    }
    if "test_period" in settings:
        del settings["segments"]
    if "topn" not in set(summary["task"]):
        del settings["exclude_seen"], settings["list_length"]
    caption = "Each fold's test period, and where each length of history starts."
    return [
        "Each model was trained on each length of history before each test "
        "period, and saw nothing else. Every length took the same test. Lengths were compared with "
        "the longest, user by user, from long to short, until one failed. A length passes if the "
        "upper bound of its loss, its loss in the newest fold and the bound across folds are all "
        f"within the tolerance, with at least {MIN_USERS} effective users.",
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
