"""Whether a study justifies deleting anything. Stored verdicts are never trusted for this."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lkmnd.analysis.cautions import cautions
from lkmnd.analysis.conclude import headline_verdict
from lkmnd.analysis.panel import Panel, panels
from lkmnd.data.log import Log
from lkmnd.errors import InputError, RefusalError
from lkmnd.evaluation.metrics import ONE_PLUS_RANDOM
from lkmnd.evaluation.tasks import RANKING
from lkmnd.results.tables import Measurements


def choose_series(series: Sequence[tuple[str, str]], model: str | None, policy: str | None) -> int:
    """Which of some models and policies was named. One that is the only choice need not be."""
    left = list(range(len(series)))
    for place, (option, wanted) in enumerate((("model", model), ("policy", policy))):
        choices = list(dict.fromkeys(series[number][place] for number in left))
        if wanted is None and len(choices) == 1:
            continue
        if wanted not in choices:
            problem = "has several" if wanted is None else f"has no verdict for {wanted!r}"
            raise InputError(
                f"the study {problem}; choose with --{option} from {', '.join(choices)}"
            )
        left = [number for number in left if series[number][place] == wanted]
    return left[0]


def choose_panel(found: Measurements, model: str | None, policy: str | None) -> Panel:
    """The panel of the model and policy that were named."""
    lined_up = list(panels(found))
    series = [(panel.label, panel.key["policy"]) for panel in lined_up]
    return lined_up[choose_series(series, model, policy)]


def sufficient_history(found: Measurements, panel: Panel) -> str:
    """The length that may be kept, if the measurements can bear the weight."""
    verdict = headline_verdict(panel, found.criteria)
    reason = objection(found, panel, verdict)
    if reason:
        raise refusal(panel.label, reason)
    return str(verdict["sufficient_history"])


def objection(found: Measurements, panel: Panel, verdict: dict[str, Any]) -> str:
    """Why a headline justifies no deleting; empty if it does."""
    reasons = _objections(found, panel, verdict) or cautions(panel, verdict["sufficient_history"])
    return reasons[0] if reasons else ""


def check_data(found: Measurements, panel: Panel, log: Log) -> None:
    """Refuse measurements of format 1 for faults that only the study's log can show."""
    if not found.is_of_format_1:
        return
    if _ranks(panel):
        if found.study["study"]["exclude_seen"] != "none" and _has_repeats(log):
            raise refusal(
                panel.label,
                "lkmnd 0.1.0 hid the items that users came back to, which favours a short history; "
                "run the study again",
            )
    elif _errs_more_than_the_mean(found, panel, log):
        raise refusal(panel.label, "the model errs more than predicting the mean rating would")


def _objections(found: Measurements, panel: Panel, verdict: dict[str, Any]) -> list[str]:
    reasons = []
    if not panel.policy.justifies_deleting:
        reasons.append(
            f"the {panel.key['policy']} policy cuts one use of history, and deleting cuts both; "
            "use a verdict of --policy recent"
        )
    if verdict["status"] != "saturated":
        reasons.append(f"its headline is {verdict['status']}: {verdict['reason']}")
    if _ranks(panel) and found.study["study"]["exclude_seen"] == "all":
        reasons.append(
            "--exclude-seen all filters on history that would be deleted; run it with kept or none"
        )
    if verdict["metric"].startswith(ONE_PLUS_RANDOM):
        reasons.append(
            f"{verdict['metric']} filters on history that would be deleted; judge by another "
            "--metric"
        )
    return reasons


def _ranks(panel: Panel) -> bool:
    return panel.task.ability == RANKING


def _has_repeats(log: Log) -> bool:
    pairs = np.sort(log.user_codes.astype(np.int64) * len(log.items) + log.item_codes)
    return bool(np.any(pairs[1:] == pairs[:-1]))


def _errs_more_than_the_mean(found: Measurements, panel: Panel, log: Log) -> bool:
    """Whether it does at its best length, by more than the tolerance."""
    if log.ratings is None:
        return False
    errors = []
    for period in panel.periods.itertuples():
        tested = log.window(period.test_start.value, period.test_end.value)
        errors.append(log.ratings[tested] - log.ratings[: tested.start].mean(dtype=np.float64))
    baseline = np.sqrt(np.mean(np.square(np.concatenate(errors))))
    squares = np.average(panel.values("RMSE") ** 2, axis=2, weights=panel.n_test)
    best = np.sqrt(squares.mean(axis=1).min())
    return bool(best > baseline * (1 + found.criteria.tolerance))


def refusal(model: str, reason: str) -> RefusalError:
    """The error for a model's verdict that cannot bear the weight."""
    return RefusalError(f"the verdict for {model} does not justify deleting data: {reason}")
