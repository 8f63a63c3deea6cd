"""Each quantity as a report writes it, so that it reads the same wherever it stands."""

from math import isfinite, isnan

from lkmnd.analysis.wording import percent

_TASK_TITLES = {"rating": "Predicting ratings", "topn": "Recommending items"}


def task_title(task: str) -> str:
    """A task's name for a reader."""
    return _TASK_TITLES.get(task, f"The task {task}")


def share(part: float, whole: float) -> str:
    """A share of a count. It reads 0% only for none, and 100% only for all."""
    fraction = part / whole
    if 0 < fraction < 0.001:
        return "under 0.1%"
    if 0.999 < fraction < 1:
        return "over 99.9%"
    is_near_an_end = 0 < min(fraction, 1 - fraction) < 0.01
    return f"{fraction:.1%}" if is_near_an_end else f"{fraction:.0%}"


def cost(value: float) -> str:
    """A cost. One below zero is none."""
    if isnan(value):
        return ""
    return percent(value) if value > 0 else "none"


def bound(high: float) -> str:
    """A cost's upper bound."""
    return f"at most {percent(max(high, 0))}" if isfinite(high) else "no upper bound"


def bounded_cost(value: float, high: float) -> str:
    """Such as ``2.7% (at most 3.5%)``."""
    if isnan(value) or high <= 0:
        return cost(value)
    return f"{cost(value)} ({bound(high)})"


def change(loss: float) -> str:
    """A loss, or a gain, in words that need no sign."""
    if not isfinite(loss):
        return ""
    size = percent(abs(loss))
    if size == "0%":
        return "no change"
    return f"{size} worse" if loss > 0 else f"{size} better"


def score(value: float) -> str:
    """A metric's value."""
    return f"{value:.4f}" if isfinite(value) else ""


def listed(names: list[str]) -> str:
    """Such as ``a, b and c``."""
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"
