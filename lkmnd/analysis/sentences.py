"""The verdicts in plain words."""

from collections.abc import Iterator
from math import isfinite

import pandas as pd

from lkmnd.analysis.cautions import cautions
from lkmnd.analysis.panel import Panel, rows_of
from lkmnd.analysis.wording import cost_phrase, date_range, in_words, people, percent
from lkmnd.evaluation.metrics import Metric
from lkmnd.results.tables import series_label
from lkmnd.splitting.policies import RECENT

BASELINE = "trending"
"""The ranker that needs no user's history, and that a model should beat."""
TARGET_METRICS = {"RepeatNDCG@10": "items that the user had before", "NewNDCG@10": "new ones"}

_CAUSES = {
    "redundancy": "it is the amount that counts: as many random rows do about as well",
    "drift": "the older rows are stale, even those of users who are still active",
    "departed-users": "the older rows belong mostly to users who have left",
    "recency": "recent rows are worth more; the active-users policy would tell why",
}
_ALL_SEASONS = pd.Timedelta(days=330)


def headline(panel: Panel, curves: pd.DataFrame, verdicts: pd.DataFrame) -> str:
    """A few sentences on one model and policy."""
    verdict = rows_of(verdicts, panel, population="headline").iloc[0]
    name = panel.label
    if set(verdicts["policy"]) != {RECENT.name}:
        name += f" with the {panel.key['policy']} policy"
    if "cost" not in verdict:
        return _stored_in_format_1(name, verdict)

    sentences = [
        *_answer(name, panel, verdict),
        *remarks(panel, curves, verdict),
        *(f"Caution: {text}." for text in cautions(panel, verdict["cost_history"])),
    ]
    return " ".join(sentences)


def remarks(panel: Panel, curves: pd.DataFrame, verdict: pd.Series) -> list[str]:
    """What a reader of a headline verdict should also know of its curve and its scope."""
    curve = rows_of(curves, panel, population="all", metric=verdict["metric"])
    return [
        *_less_is_better(panel, curve, verdict),
        *_against_baseline(panel, curves, curve),
        *_scope(panel, verdict),
    ]


def target_sentence(panel: Panel, curves: pd.DataFrame, verdicts: pd.DataFrame) -> str:
    """What the verdict's length does for repeat and for new targets; empty without both kinds."""
    length = rows_of(verdicts, panel, population="headline").iloc[0].get("cost_history")
    points = rows_of(curves, panel, population="all", history=length).set_index("metric")
    if not set(TARGET_METRICS) <= set(points.dropna(subset="loss").index):
        return ""
    parts = [
        f"on {targets} it scores {points['value'][metric]:.3f} and "
        + cost_phrase(points["cost"][metric], points["cost_high"][metric])
        for metric, targets in TARGET_METRICS.items()
    ]
    return f"{panel.label} with {panel.amount(length)}, by target: {'; '.join(parts)}."


def cause_sentences(causes: pd.DataFrame) -> Iterator[str]:
    """Why each curve flattens, if it does."""
    named = causes[causes["cause"] != "none"]
    groups = named.groupby(["model", "variant", "history", "cause"], sort=False)
    for (model, variant, length, cause), rows in groups:
        whom = " and ".join(rows["population"])
        yield (
            f"For {whom} users, {series_label(model, variant)} seems to need no more than "
            f"{in_words(length)}. At that length {_CAUSES[cause]}."
        )


def ranking_sentence(rows: pd.DataFrame) -> str:
    """The winner of one task's model ranking."""
    first = rows.iloc[0]
    if pd.isna(first["rank"]):
        return f"No model has a positive {first['metric']}, so they cannot be ranked."
    name = series_label(first["model"], first["variant"])
    if rows["policy"].nunique() > 1:
        name += f" with the {first['policy']} policy"
    return (
        f"{name} trained on the fewest rows to come within the tolerance of the best "
        f"{first['metric']}, at the length {first['history']}. That is an estimate; only a verdict "
        "confirms a length."
    )


def _answer(name: str, panel: Panel, verdict: pd.Series) -> Iterator[str]:
    """The status, and the cost that it rests on."""
    tolerance = f"{percent(verdict['tolerance'])} of {verdict['metric']}"
    if verdict["status"] == "saturated":
        yield (
            f"{name}: {panel.amount(verdict['sufficient_history'])} is confirmed to be enough, "
            f"within {tolerance}."
        )
        yield f"Against the best longer history it {_cost(verdict)}."
    elif verdict["status"] == "not-saturated":
        yield f"{name}: more history still helps. Every shorter one costs more than {tolerance}."
        yield f"At best, {verdict['reason']}."
    else:
        yield f"{name}: not confirmed within {tolerance}: {verdict['reason']}."
        if verdict["cost_history"] and "keeping" not in verdict["reason"]:
            amount = panel.amount(verdict["cost_history"])
            yield f"As measured, keeping {amount} {_cost(verdict)}."

    if verdict["worst_fold_loss"] > verdict["tolerance"] and len(panel.periods) > 1:
        dates = date_range(verdict["worst_fold_start"], verdict["worst_fold_end"])
        loss = percent(verdict["worst_fold_loss"])
        yield f"That is over all test periods; in the worst, {dates}, it lost {loss}."
    if verdict["remedy"]:
        yield f"To settle it would take {verdict['remedy']}."
    if isfinite(verdict["confirmed_tolerance"]):
        tolerance = percent(verdict["confirmed_tolerance"])
        yield f"With a tolerance of {tolerance}, a shorter history is confirmed already."
    estimate = verdict["estimated_history"]
    if estimate not in (verdict["sufficient_history"], verdict["cost_history"]):
        yield f"By the estimates alone, {panel.amount(estimate)} would do."


def _cost(verdict: pd.Series) -> str:
    phrase = cost_phrase(verdict["cost"], verdict["cost_high"])
    if verdict["cost_population"] == "all" or verdict["cost_high"] <= 0:
        return phrase
    return f"{phrase}, for {people(verdict['cost_population'])}"


def _less_is_better(panel: Panel, curve: pd.DataFrame, verdict: pd.Series) -> Iterator[str]:
    """If stale rows drag the longest history down, by how much."""
    best = curve[curve["history"] == verdict["best_history"]].iloc[0]
    if verdict["status"] != "not-saturated" and best["loss_high"] < -verdict["tolerance"]:
        yield (
            f"Old rows harm it: with {panel.amount(best['history'])} it does best, "
            f"{percent(-best['loss'])} better than with {in_words(panel.reference)}."
        )


def _against_baseline(panel: Panel, curves: pd.DataFrame, curve: pd.DataFrame) -> Iterator[str]:
    """A model that makes nothing of a user's history cannot show what that history is worth."""
    metric = Metric(curve["metric"].iloc[0])
    baseline = rows_of(
        curves, panel, model=BASELINE, variant="default", population="all", metric=metric.name
    )
    if baseline.empty or panel.label == BASELINE:
        return
    own = curve["value"].max()
    bar = baseline["value"].max()
    if own <= bar:
        yield (
            f"It does not beat {BASELINE}, which needs no user's history ({metric.name} {own:.3f} "
            f"against {bar:.3f}, each at its best), so a better model may need more than it does."
        )


def _scope(panel: Panel, verdict: pd.Series) -> Iterator[str]:
    """What the study did not test."""
    if verdict["untested_history"]:
        names = ", ".join(map(in_words, verdict["untested_history"].split(",")))
        yield f"Not tested: {names}, which kept the same rows as {in_words(panel.reference)}."
    if panel.reference != "all" and "nothing longer" not in verdict["reason"]:
        yield f"Nothing longer than {in_words(panel.reference)} was tried."
    if verdict["status"] != "saturated":
        return
    start = panel.periods["test_start"].min()
    end = panel.periods["test_end"].max()
    if end - start < _ALL_SEASONS:
        yield f"Only {date_range(start, end)} was tested; another season may need more."
    if not panel.policy.justifies_deleting:
        yield "This policy keeps all the data, so it justifies no deleting."


def _stored_in_format_1(name: str, verdict: pd.Series) -> str:
    """A verdict of format 1 has no costs."""
    if verdict["status"] == "saturated":
        found = f"saturated at {in_words(verdict['sufficient_history'])}"
    else:
        found = f"{verdict['status']} ({verdict['reason']})"
    return (
        f"{name}: {found}, as lkmnd 0.1.0 judged it, against the longest history alone. "
        "`lkmnd report` judges it by today's rule."
    )
