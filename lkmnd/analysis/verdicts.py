"""How much history is enough. docs/verdict.md gives the rule and its reasons."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf, isnan, nan
from typing import Any

import numpy as np
import pandas as pd

from lkmnd.analysis.bounds import Pooled, to_loss
from lkmnd.analysis.costs import Cost, Curve
from lkmnd.analysis.doubts import objection, remedy
from lkmnd.analysis.panel import DECIDING, POPULATIONS, Panel
from lkmnd.analysis.wording import in_words, people, percent, round_up
from lkmnd.errors import InputError, unknown
from lkmnd.evaluation.metrics import Metric
from lkmnd.results.criteria import Criteria

type Costs = Mapping[str, Sequence[Cost]]
"""For each tested length, longest first, its cost to each population that the verdict is for."""

_NO_COST = {
    "cost_history": "",
    "cost_population": "",
    "cost_against": "",
    "cost": nan,
    "cost_high": nan,
    "worst_fold_loss": nan,
    "worst_fold_start": pd.NaT,
    "worst_fold_end": pd.NaT,
}


def deciding_metric(panel: Panel, criteria: Criteria) -> Metric:
    """The metric asked for if this model's task has it, and otherwise the task's default."""
    if criteria.metric is not None and criteria.metric in panel.metrics:
        return Metric(criteria.metric)
    name = panel.task.default_metric
    if name not in panel.metrics:
        raise InputError(unknown("metric", name, panel.metrics))
    return Metric(name)


def verdict_rows(
    panel: Panel, curves: Mapping[str, Curve], criteria: Criteria
) -> Iterator[dict[str, Any]]:
    """The rows of ``verdicts.csv`` for one model and policy. The last is the headline."""
    obstacle = _obstacle(panel, criteria)
    groups = {name: (name,) for name in POPULATIONS} | {"headline": DECIDING}
    for name, populations in groups.items():
        verdict = _verdict(panel, curves, populations, criteria, obstacle)
        sufficient = verdict["sufficient_history"]
        about = {
            "population": name,
            "metric": curves["all"].pooled.metric.name,
            "tolerance": criteria.tolerance,
            "confidence": criteria.confidence,
            "data_share": panel.data_share(sufficient),
            "train_ratings": panel.rows.loc[sufficient].max(),
            "train_days": panel.days.loc[sufficient].max(),
            "untested_history": ",".join(panel.untested),
        }
        yield panel.key | about | verdict


def _obstacle(panel: Panel, criteria: Criteria) -> str:
    """Why no length can be confirmed, whatever it costs; empty if one can."""
    if panel.is_partial:
        return "the study was interrupted"
    if panel.has("baseline_error"):
        baseline = panel.values("baseline_error", panel.reference)
        runs = np.concatenate([panel.values("RMSE"), baseline[None]])
        pooled = Pooled(panel.sample(Metric("RMSE"), runs))
        best = int(pooled.means[:-1].argmin())
        comparison = pooled.compare(best, np.array([len(panel.lengths)]))
        margin = comparison.user_margin(1 - criteria.confidence)
        if comparison.centre[0] > margin[0]:
            return (
                f"at its best the model errs {percent(comparison.loss[0])} more than predicting "
                "the mean rating would"
            )
    if panel.reference != "all":
        return f"nothing longer than {in_words(panel.reference)} was tried; add all to --history"
    return ""


def _verdict(
    panel: Panel,
    curves: Mapping[str, Curve],
    populations: Sequence[str],
    criteria: Criteria,
    obstacle: str,
) -> dict[str, Any]:
    """The verdict that holds for all of some populations at once."""
    present = [curves[name] for name in populations if name in curves]
    lengths = [n for n in reversed(panel.lengths) if all(n in curve.costs for curve in present)]
    costs = {n: [curve.costs[n] for curve in present] for n in lengths if present}
    level = _seeming_enough(costs, criteria.tolerance)
    verdict = _NO_COST | {
        "status": "inconclusive",
        "reason": "no length trains on less than the reference",
        "remedy": "",
        "confirmed_tolerance": nan,
        "sufficient_history": panel.reference,
        "estimated_history": level[-1] if level else panel.reference,
        "best_history": _best(panel, present[0]) if present else panel.reference,
        "effective_users": min((curve.pooled.effective_users for curve in present), default=0.0),
    }
    absent = [name for name in populations if name not in curves]
    if absent:
        obstacle = f"no {people(absent[0])} in the test periods"
        verdict["reason"] = obstacle
    if costs:
        verdict |= _judge(panel, costs, criteria, obstacle)
    return verdict


def _seeming_enough(costs: Costs, tolerance: float) -> list[str]:
    """The lengths whose measured costs are within the tolerance."""
    return [n for n, found in costs.items() if all(cost.value <= tolerance for cost in found)]


def _best(panel: Panel, curve: Curve) -> str:
    """The length with the best value. Of equal ones, the longest."""
    badness = np.nan_to_num(curve.pooled.metric.sign * curve.pooled.means, nan=inf)
    return panel.lengths[::-1][int(badness[::-1].argmin())]


def _judge(panel: Panel, costs: Costs, criteria: Criteria, obstacle: str) -> dict[str, Any]:
    """The status, and the cost of the shortest length that passes or else of the nearest to it."""
    tolerance = criteria.tolerance
    passed = [n for n, found in costs.items() if all(cost.passes(tolerance) for cost in found)]
    if passed:
        length = passed[-1]
        described = _describe(panel, length, max(costs[length], key=lambda cost: cost.high))
        if obstacle:
            return described | {"reason": obstacle}
        return described | {"status": "saturated", "reason": "", "sufficient_history": length}

    # Nothing passed. A length is as far from passing as it is for its worst population.
    worst = {length: max(found, key=_distance) for length, found in costs.items()}
    nearest = min(worst.values(), key=_distance)
    verdict: dict[str, Any] = {}
    if not obstacle and nearest.is_trusted and nearest.high < 0.99:
        verdict["confirmed_tolerance"] = round_up(nearest.high)

    # More data would confirm only a length that seems enough, so such a one is described.
    hopeful = _seeming_enough(costs, tolerance) or list(costs)
    length = min(hopeful, key=lambda name: _distance(worst[name]))
    cost = worst[length]

    if all(any(cost.trusted_low > tolerance for cost in found) for found in costs.values()):
        cost = max(costs[length], key=lambda cost: cost.trusted_low)
        verdict["status"] = "not-saturated"
        verdict["reason"] = (
            f"for {people(cost.population)}, keeping {panel.amount(length)} costs "
            f"{percent(cost.value)}, and at least {percent(cost.trusted_low)}"
        )
    elif obstacle:
        verdict["reason"] = obstacle
    else:
        verdict["reason"] = objection(panel.amount(length), cost, criteria)
        verdict["remedy"] = remedy(costs[length], criteria)
    return verdict | _describe(panel, length, cost)


def _distance(cost: Cost) -> tuple[bool, float]:
    """Orders costs by how far they are from passing."""
    return not cost.is_trusted, cost.high


def _describe(panel: Panel, length: str, cost: Cost) -> dict[str, Any]:
    """A length's cost, and the fold in which it was highest."""
    if isnan(cost.value):
        return {"effective_users": cost.effective_users}
    comparison = cost.comparison
    losses = to_loss(comparison.metric, comparison.fold_gaps[cost.against])
    fold = int(np.nan_to_num(losses, nan=-inf).argmax())
    return {
        "effective_users": cost.effective_users,
        "cost_history": length,
        "cost_population": cost.population,
        "cost_against": panel.lengths[comparison.others[cost.against]],
        "cost": cost.value,
        "cost_high": cost.high,
        "worst_fold_loss": losses[fold],
        "worst_fold_start": panel.periods["test_start"].iloc[fold],
        "worst_fold_end": panel.periods["test_end"].iloc[fold],
    }
