"""The pages on replaying a log as it happened, and on models that know what time it is."""

from pathlib import Path

import lkmnd
from codex.articles import (
    USUAL_MODELS,
    Article,
    curves,
    findings,
    leading_costs,
    load_study,
    needs,
    seems_enough,
)
from lkmnd.analysis.wording import percent
from lkmnd.report import words
from lkmnd.report.answers import Answer, leading
from lkmnd.report.elements import Element, Figure, Section, Table
from lkmnd.report.figures import accuracy_figure
from lkmnd.report.tables import text_table

COUNTERPARTS = {"trending": "popular", "time-knn": "bpr"}
"""Each time-aware model, and a time-blind one that is as personal."""


def time_awareness(folder: Path) -> Article:
    result = load_study(folder / "replayed")
    answers = {answer.model: answer for answer in result.answers}
    pairs = {
        aware: blind for aware, blind in COUNTERPARTS.items() if {aware, blind} <= set(answers)
    }
    figure = curves(result, "awareness", "Accuracy for all users, against history.")
    return Article(
        question="Do old rows harm only the models that ignore time?",
        answer=f"{_harmed(result.answers)} {needs(result)}",
        method=[
            "A time-blind model counts a row of ten years ago like one of today, so more history "
            "can make it worse. A time-aware one weighs rows by their age, and can ignore what is "
            "stale. Its curve is the better measure of what old rows are worth.",
            "The time-blind popular stands against trending, and the personal bpr against "
            f"time-knn. {result.study['design']}",
        ],
        sections=[
            Section("The curves", [figure, *findings(result)]),
            Section("Aware against blind", _differences(result, pairs)),
        ],
    )


def replay(folder: Path) -> Article:
    replayed = load_study(folder / "replayed")
    frozen = {answer.model: answer for answer in load_study(folder / "frozen").answers}
    (fresh, *_) = leading(replayed)
    if fresh.model not in frozen:
        raise lkmnd.InputError(f"{folder / 'frozen'} lacks the most accurate model, {fresh.model}")
    ways = {"replayed": fresh, "frozen": frozen[fresh.model]}

    rows = []
    for length in fresh.panel.lengths:
        row = {"Keep": fresh.panel.amount(length)}
        for name, answer in ways.items():
            point = answer.curve().reindex([length]).iloc[0]
            row[f"{fresh.metric.name}, {name}"] = words.score(point["value"])
            row[f"Cost, {name}"] = words.bounded_cost(point["cost"], point["cost_high"])
        rows.append(row)
    lines = {f"{fresh.model}, {name}": answer for name, answer in ways.items()}
    figure = accuracy_figure(lines, names=[*USUAL_MODELS, *lines])
    return Article(
        question="Does replaying each visit change the answer?",
        answer=_change_by_replay(fresh, frozen[fresh.model]),
        method=[
            "The usual test is frozen: each user gets one list at the cutoff, which must hold for "
            "the whole test period. A service answers each visit, and knows what the user did up "
            "to it. Replay does the same, with the model still trained at the cutoff.",
            "The two studies have the same model, test periods and lengths. But a frozen list has "
            "all of a user's targets, and a replayed one only those of its visit. So compare how "
            "the curves rise, more than their heights.",
        ],
        sections=[
            Section(
                "Replayed and frozen",
                [
                    Figure("replay", figure, "Accuracy for all users, against history."),
                    Table(text_table(rows), "The costs are for all users."),
                ],
            ),
            Section("What each period costs, replayed", leading_costs(replayed)),
        ],
    )


def _harmed(answers: list[Answer]) -> str:
    """Which models do worse with the longest history than with a shorter one."""
    harmed = []
    spared = []
    for answer in answers:
        best = answer.verdict["best_history"]
        gain = -answer.curve()["loss"][best]
        if gain > answer.verdict["tolerance"]:
            amount = answer.panel.amount(best)
            harmed.append(f"{answer.model} ({percent(gain)} better with only {amount})")
        else:
            spared.append(answer.model)
    if not harmed:
        return "Here they seem to harm none of the models."
    others = f", but not {words.listed(spared)}" if spared else ""
    return f"They seem to harm {words.listed(harmed)}{others}."


def _change_by_replay(fresh: Answer, frozen: Answer) -> str:
    """Whether the length that seems enough is another, and what the shortest costs either way."""
    amount = fresh.panel.amount
    if seems_enough(fresh) == seems_enough(frozen):
        text = f"It seems not: either way, {fresh.model} needs {amount(seems_enough(fresh))}."
    else:
        text = (
            f"It seems to: {fresh.model} needs {amount(seems_enough(fresh))} when replayed, and "
            f"{frozen.panel.amount(seems_enough(frozen))} when frozen."
        )
    shortest = fresh.panel.lengths[0]
    costs = [words.cost(answer.curve()["cost"][shortest]) for answer in (fresh, frozen)]
    return (
        f"{text} The cost of keeping only {amount(shortest)} is {costs[0]} replayed, and "
        f"{costs[1]} frozen. These are estimates, for all users."
    )


def _differences(result: lkmnd.StudyResult, pairs: dict[str, str]) -> list[Element]:
    """The paired difference within each pair of models, at each length."""
    table = lkmnd.compare_results({"replayed": result}).differences.query("at == 'same'")
    rows: dict[str, dict[str, str]] = {}
    for row in table.itertuples():
        if row.model == pairs.get(row.other_model) or row.other_model == pairs.get(row.model):
            cells = rows.setdefault(row.history, {"Keep": result.panels[0].amount(row.history)})
            cells[f"{row.model} against {row.other_model}"] = (
                f"{words.change(row.loss)} "
                f"({words.change(row.loss_low)} to {words.change(row.loss_high)})"
            )
    caption = f"Paired differences, with {percent(result.criteria.confidence)} intervals."
    return [Table(text_table(list(rows.values())), caption)] if rows else []
