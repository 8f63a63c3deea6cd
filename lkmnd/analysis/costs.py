"""The cost of keeping a length: what it loses against the best use of a longer history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf, nan

import numpy as np

from lkmnd.analysis.bounds import MIN_USERS, MIN_USERS_FOR_GAIN, Comparison, Pooled
from lkmnd.analysis.panel import DECIDING, POPULATIONS, Panel
from lkmnd.analysis.sample import Sample
from lkmnd.evaluation.metrics import Metric
from lkmnd.results.criteria import Criteria


@dataclass(frozen=True)
class Cost:
    """What keeping one length costs one population."""

    population: str
    comparison: Comparison
    """With each longer length."""
    risk: float
    """The share of the verdict's risk that the upper bound was given."""
    value: float
    low: float
    trusted_low: float
    """The lower bound, from only those comparisons that rest on enough users."""
    high: float
    against: int
    """The row of ``comparison`` with the largest loss."""

    @property
    def effective_users(self) -> float:
        return float(self.comparison.effective_users.min())

    @property
    def is_trusted(self) -> bool:
        """Whether the upper bound rests on enough users."""
        return self.effective_users >= (MIN_USERS_FOR_GAIN if self.high <= 0 else MIN_USERS)

    def passes(self, tolerance: float) -> bool:
        """Whether the cost is confirmed to be within the tolerance."""
        return self.high <= tolerance and self.is_trusted


@dataclass(frozen=True)
class Curve:
    """One metric of a panel, for one population."""

    pooled: Pooled
    """Has a run for each of the panel's lengths."""
    costs: dict[str, Cost]
    """Of each length that could be tested, longest first."""


def measure_curves(panel: Panel, metric: Metric, criteria: Criteria) -> dict[str, Curve]:
    """The curve of each population that has a value of the metric."""
    whole = panel.sample(metric)
    pooled = {}
    comparisons = {}
    for population in POPULATIONS:
        sample = whole.take(panel.members(population))
        if len(sample.users):
            pooled[population] = Pooled(sample)
            comparisons[population] = _compare_lengths(panel, sample, pooled[population])

    deciding = {name: found for name, found in comparisons.items() if name in DECIDING}
    others = {name: found for name, found in comparisons.items() if name not in DECIDING}
    costs = share_risk(deciding, panel.lengths, criteria)
    costs |= share_risk(others, panel.lengths, criteria)
    return {name: Curve(pooled[name], costs[name]) for name in pooled}


def share_risk(
    comparisons: Mapping[str, Mapping[str, Comparison]], lengths: Sequence[str], criteria: Criteria
) -> dict[str, dict[str, Cost]]:
    """
    Bound each length's cost, so that any wrong pass has a chance of ``1 - confidence`` in all.

    The longest length gets half the risk, and all share the other half. From long to short, a
    length that passes for every population hands its share to the next. This is the fallback
    procedure for ordered hypotheses.

    Args:
        comparisons: By population and length.
        lengths: Shortest first.
        criteria: The tolerance and the confidence.

    Returns:
        The costs by population and length, longest first.
    """
    tested = [n for n in reversed(lengths) if any(n in found for found in comparisons.values())]
    total_risk = 1 - criteria.confidence
    costs: dict[str, dict[str, Cost]] = {population: {} for population in comparisons}
    handed_on = total_risk / 2
    for length in tested:
        risk = handed_on + total_risk / 2 / len(tested)
        passed = True
        for population, found in comparisons.items():
            if length in found:
                cost = bound_cost(population, found[length], risk=risk, total_risk=total_risk)
                costs[population][length] = cost
                passed &= cost.passes(criteria.tolerance)
        handed_on = risk if passed else 0.0
    return costs


def bound_cost(population: str, comparison: Comparison, *, risk: float, total_risk: float) -> Cost:
    """The largest loss of a comparison, with an upper bound at ``risk``."""
    losses = comparison.loss
    if np.isnan(losses).all():
        return Cost(
            population, comparison, risk, value=nan, low=-inf, trusted_low=-inf, high=inf, against=0
        )
    # To pass, a length must hold against every longer one, so that needs no split of the risk.
    # To be shown costly it need lose against only one, so the lower bounds do split it.
    lows, _ = comparison.bounds(total_risk / len(losses))
    lows = np.where(np.isnan(lows), -inf, lows)
    _, highs = comparison.bounds(risk)
    highs = np.maximum(highs, comparison.latest_loss(total_risk))
    return Cost(
        population=population,
        comparison=comparison,
        risk=risk,
        value=float(np.nanmax(losses)),
        low=float(lows.max()),
        trusted_low=float(lows[comparison.effective_users >= MIN_USERS].max(initial=-inf)),
        high=float(np.where(np.isnan(highs), inf, highs).max()),
        against=int(np.nanargmax(losses)),
    )


def _compare_lengths(panel: Panel, sample: Sample, pooled: Pooled) -> dict[str, Comparison]:
    """Each length against the longer ones, in the folds where they keep more than it does."""
    has_entries = np.bincount(sample.folds, minlength=len(sample.fold_times)) > 0
    pooled_folds = has_entries
    comparisons = {}
    for run, length in enumerate(panel.lengths):
        differing = panel.differing(length) & has_entries
        longer_by_folds: dict[bytes, list[int]] = {}
        for other in np.flatnonzero(differing.any(axis=1)):
            longer_by_folds.setdefault(differing[other].tobytes(), []).append(int(other))

        # Nearly always the folds are the same for every pair, and are pooled once.
        parts = []
        for others in longer_by_folds.values():
            folds = differing[others[0]]
            if not np.array_equal(folds, pooled_folds):
                pooled = Pooled(sample.take(folds[sample.folds]))
                pooled_folds = folds
            parts.append(pooled.compare(run, np.array(others)))
        if parts:
            comparisons[length] = Comparison.join(parts)
    return comparisons
