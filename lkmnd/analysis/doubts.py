"""Why a length is not confirmed, and what would settle it."""

from collections.abc import Sequence
from math import isfinite, isnan

import numpy as np

from lkmnd.analysis.bounds import MIN_USERS, TREND_FOLDS, fold_quantile, to_gap
from lkmnd.analysis.costs import Cost
from lkmnd.analysis.wording import cost_phrase, people, percent, round_up
from lkmnd.results.criteria import Criteria

_FOLD_COUNTS = np.unique(np.geomspace(3, 999, 100).round())


def objection(amount: str, cost: Cost, criteria: Criteria) -> str:
    """Why a length, which keeps this ``amount``, does not pass."""
    comparison = cost.comparison
    metric = comparison.metric
    whom = "users" if cost.population == "all" else people(cost.population)
    if isnan(cost.value):
        return f"{metric.name} is 0 for {whom}, so a loss cannot be measured"
    if not cost.is_trusted:
        users = comparison.users.min()
        if cost.effective_users >= 0.8 * users:
            return f"too few {whom} ({users:,.0f})"
        what = "ratings" if metric.is_error else metric.name
        source = f"most of the {what} from about {cost.effective_users:.0f}"
        return f"too few {whom} ({users:,.0f}, {source})"

    keeping = f"for {people(cost.population)}, keeping {amount}"
    if _rests_on_latest(cost, criteria):
        many = comparison.n_folds.max() >= TREND_FOLDS
        when = "by the end of a rising trend" if many else "in the newest fold"
        return f"{keeping} costs {percent(cost.value)} in all, but {percent(cost.high)} {when}"
    return f"{keeping} {cost_phrase(cost.value, cost.high)}"


def remedy(costs: Sequence[Cost], criteria: Criteria) -> str:
    """What would let a length pass that has these costs, if they stayed as they are."""
    if any(isnan(cost.value) for cost in costs):
        return ""
    shortage = max(1 if c.is_trusted else MIN_USERS / max(c.effective_users, 1) for c in costs)
    if any(cost.value >= criteria.tolerance for cost in costs):
        if shortage > 1:
            return f"at least {_times(shortage)} as many test users"
        return "more test users or folds, which would probably show that it costs too much"
    if any(_rests_on_latest(cost, criteria) for cost in costs):
        return "a later study, to see whether the cost keeps rising"

    users = max(shortage, *(_users_factor(cost, criteria.tolerance) for cost in costs))
    folds = max(_folds_needed(cost, criteria.tolerance) for cost in costs)
    needs = []
    if users > 1:
        needs.append(f"about {_times(users)} as many test users")
    if folds:
        needs.append(f"about {folds:.0f} folds")
    if isfinite(users) and isfinite(folds):
        return " and ".join(needs)
    return "far more test users and folds"


def _rests_on_latest(cost: Cost, criteria: Criteria) -> bool:
    """Whether it is the end of the log that sets an upper bound beyond the tolerance."""
    latest = cost.comparison.latest_loss(1 - criteria.confidence).max()
    return bool(latest >= cost.high > criteria.tolerance)


def _users_factor(cost: Cost, tolerance: float) -> float:
    """A margin shrinks with the square root of the number of users."""
    comparison = cost.comparison
    room = to_gap(comparison.metric, tolerance) - comparison.centre
    factors = np.square(comparison.user_margin(cost.risk) / room)
    return float(np.where(np.isnan(factors), np.inf, factors).max())


def _folds_needed(cost: Cost, tolerance: float) -> float:
    """The number of folds whose bound would be within the tolerance; 0 if it is already."""
    comparison = cost.comparison
    room = to_gap(comparison.metric, tolerance) - comparison.centre
    if not np.any(comparison.fold_margin(cost.risk) > room):
        return 0.0
    deviation = np.nanmax(comparison.fold_error * np.sqrt(comparison.n_folds) / room)
    margins = fold_quantile(_FOLD_COUNTS, cost.risk) * deviation / np.sqrt(_FOLD_COUNTS)
    return float(_FOLD_COUNTS[margins <= 1].min(initial=np.inf))


def _times(factor: float) -> str:
    return f"{round_up(factor):,g} times" if isfinite(factor) else ""
