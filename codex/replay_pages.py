"""The pages on replaying a log as it happened, and on models that know what time it is."""

from pathlib import Path

import lkmnd
from codex.articles import Article, curves, findings, leading_costs, load_study, needs
from lkmnd.analysis.wording import percent
from lkmnd.report import words
from lkmnd.report.answers import Answer, leading
from lkmnd.report.blocks import Figure, Section, Table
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
    sentences = [_with_everything(answers[name]) for pair in pairs.items() for name in pair[::-1]]
    figure = curves(result, "awareness", "Accuracy for all users, against history.")
    return Article(
        question="Do old rows harm a model, or only one that ignores time?",
        answer=" ".join([*sentences, "These are estimates."]) if pairs else needs(result),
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
    figure = accuracy_figure({f"{fresh.model}, {name}": answer for name, answer in ways.items()})
    return Article(
        question="Does replaying each visit change the answer?",
        answer=" ".join(_served(name, answer) for name, answer in ways.items()),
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


def _with_everything(answer: Answer) -> str:
    """Whether a model does best with the longest history."""
    best = answer.verdict["best_history"]
    gain = -answer.curve()["loss"][best]
    everything = answer.panel.amount(answer.panel.reference)
    if not gain > answer.verdict["tolerance"]:
        return f"With {everything}, {answer.model} is within the tolerance of its best."
    amount = answer.panel.amount(best)
    return f"With {amount}, {answer.model} does {percent(gain)} better than with {everything}."


def _served(name: str, answer: Answer) -> str:
    shortest = answer.panel.lengths[0]
    cost = words.cost(answer.curve()["cost"][shortest])
    return (
        f"{name.title()}, {answer.model} reaches {words.score(answer.best_value)}, and the cost of "
        f"keeping only {answer.panel.amount(shortest)} is {cost}."
    )


def _differences(result: lkmnd.StudyResult, pairs: dict[str, str]) -> list[Table]:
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
