"""How much history is enough. docs/verdict.md gives the rule and its reasons."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import takewhile
from math import isfinite, isnan
from typing import Any

from lkmnd.analysis.bounds import Comparison, effective_count
from lkmnd.analysis.curves import against_reference
from lkmnd.analysis.panel import POPULATIONS, Panel
from lkmnd.errors import InputError, unknown
from lkmnd.evaluation.metrics import DEFAULT_METRICS, Metric
from lkmnd.results.criteria import Criteria
from lkmnd.splitting.lengths import Length

MIN_USERS = 100
"""With fewer effective users than this, the bounds are not trusted."""


@dataclass(frozen=True)
class Verdict:
    """For one model, policy and population."""

    status: str
    reason: str
    sufficient_history: str
    estimated_history: str
    best_history: str
    effective_users: float


def deciding_metric(panel: Panel, criteria: Criteria) -> Metric:
    """The metric asked for if this model's task has it, and otherwise the task's default."""
    if criteria.metric is not None and criteria.metric in panel.metrics:
        return Metric(criteria.metric)
    if (name := DEFAULT_METRICS[panel.key["task"]]) not in panel.metrics:
        raise InputError(unknown("metric", name, panel.metrics))
    return Metric(name)


def verdict_rows(panel: Panel, criteria: Criteria) -> Iterator[dict[str, Any]]:
    """The rows of ``verdicts.csv`` for one model and policy."""
    metric = deciding_metric(panel, criteria)
    verdicts = {name: _verdict(panel, metric, name, criteria) for name in POPULATIONS}
    verdicts["headline"] = _headline(panel, verdicts["all"], verdicts["returning"])
    for population, verdict in verdicts.items():
        length = verdict.sufficient_history
        yield (
            panel.key
            | {"population": population, "metric": metric.name}
            | {"tolerance": criteria.tolerance, "confidence": criteria.confidence}
            | asdict(verdict)
            | {"data_share": panel.data_share(length)}
            | {"train_ratings": panel.rows.loc[length].max()}
            | {"train_days": panel.days.loc[length].max()}
        )


def objection(found: Comparison, tolerance: float, metric: Metric, whom: str) -> str:
    """Why a comparison does not confirm that the loss is within the tolerance; empty if it does."""
    if isnan(found.loss):
        return f"the reference's {metric.name} is 0 for {whom}, so a loss cannot be measured"
    if found.effective_users < MIN_USERS:
        what = "ratings" if metric.is_error else metric.name
        source = f"most of the {what} from about {found.effective_users:.0f}"
        uneven = found.effective_users < 0.8 * found.users
        return f"too few {whom} ({found.users:,}{f', {source}' * uneven})"
    if not found.high <= tolerance:
        bound = f"as high as {percent(found.high)}" if isfinite(found.high) else "of any size"
        return f"the loss for {whom} is {percent(found.loss)}, and could be {bound}"
    if not found.newest <= tolerance:
        return f"the loss for {whom} is {percent(found.newest)} in the newest fold"
    if not found.across_folds <= tolerance:
        bound = percent(found.across_folds)
        return f"the loss for {whom} varies between folds, and could be as high as {bound}"
    return ""


def percent(share: float) -> str:
    """A loss as a percentage, with enough digits to hold it against a tolerance."""
    return f"{round(100 * share, 2) + 0:.3g}%" if abs(share) < 1 else f"{share:.0%}"


def _verdict(panel: Panel, metric: Metric, population: str, criteria: Criteria) -> Verdict:
    whom = "users" if population == "all" else f"{population} users"
    entries, reference = panel.members(population), panel.reference
    if not entries.any():
        return Verdict(
            "inconclusive", f"no {whom} in the test periods", reference, reference, reference, 0.0
        )
    tested = {
        length: found
        for length in reversed(panel.lengths)
        if (found := against_reference(panel, metric, population, length, criteria.confidence))
    }
    totals = {n: panel.sample(metric, n, entries).totals.sum() for n in [reference, *tested]}
    best = (min if metric.is_error else max)(totals, key=totals.__getitem__)
    if not tested:
        whole = panel.sample(metric, reference, entries)
        users = effective_count(whole.per_user(whole.weights))
        reason = "no length trains on less than the reference"
        return Verdict("inconclusive", reason, reference, reference, best, users)
    return _judge(tested, reference, best, metric, criteria.tolerance, whom)


def _judge(
    tested: Mapping[str, Comparison],
    reference: str,
    best: str,
    metric: Metric,
    limit: float,
    whom: str,
) -> Verdict:
    """``tested`` runs from long to short."""
    level = [reference, *takewhile(lambda n: tested[n].loss <= limit, tested)]
    passed = list(takewhile(lambda n: not objection(tested[n], limit, metric, whom), tested))
    if passed:
        users = tested[passed[-1]].effective_users
        return Verdict("saturated", "", passed[-1], level[-1], best, users)

    length, first = next(iter(tested.items()))
    status, reason = "inconclusive", objection(first, limit, metric, whom)
    if first.low > limit:
        status = "not-saturated"
        reason = f"the loss for {whom} is {percent(first.loss)}, and at least {percent(first.low)}"
    if reason.startswith("the loss"):
        reason = f"at {Length.parse(length).in_words()} {reason}"
    return Verdict(status, reason, reference, level[-1], best, first.effective_users)


def _headline(panel: Panel, everyone: Verdict, returning: Verdict) -> Verdict:
    """The more cautious of the two verdicts in every respect."""
    both, caution = (returning, everyone), ("not-saturated", "inconclusive", "saturated")
    worse = min(both, key=lambda verdict: caution.index(verdict.status))
    estimates = [verdict.estimated_history for verdict in both if verdict.effective_users]
    return Verdict(
        worse.status,
        worse.reason,
        max((verdict.sufficient_history for verdict in both), key=panel.lengths.index),
        max(estimates, key=panel.lengths.index, default=panel.reference),
        everyone.best_history,
        min(verdict.effective_users for verdict in both),
    )
