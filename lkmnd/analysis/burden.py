"""Who pays for a shorter history."""

from collections.abc import Iterator, Sequence
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from lkmnd.analysis.panel import Panel, rows_of
from lkmnd.analysis.sample import Mask
from lkmnd.evaluation.metrics import Metric, Values
from lkmnd.results.tables import SERIES

_GROUPS = {"0": 0, "1-9": 1, "10-99": 10, "100-999": 100, "1000+": 1000}
"""Activity groups, by a user's number of rows before the cutoff."""
_COLUMNS = [
    *SERIES,
    "history",
    "against",
    "confirmed",
    "activity",
    "n_users",
    "loss",
    "worse_off",
    "worse_off_by_seed",
]


def who_pays(panels: Sequence[Panel], curves: pd.DataFrame, verdicts: pd.DataFrame) -> pd.DataFrame:
    """
    The loss by activity group, at the sufficient history or, if none is confirmed, the nearest.

    It is against the length that sets the cost for all users. A user is worse off if their own loss
    exceeds the tolerance. ``worse_off_by_seed`` is that share between two trainings on the longer
    length, so it needs two repeats.
    """
    rows = [row for panel in panels for row in _rows(panel, curves, verdicts)]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _rows(panel: Panel, curves: pd.DataFrame, verdicts: pd.DataFrame) -> Iterator[dict[str, Any]]:
    verdict = rows_of(verdicts, panel, population="headline").iloc[0]
    metric = Metric(verdict["metric"])
    confirmed = verdict["status"] == "saturated"
    # Verdicts of format 1 name no length whose cost they give.
    length = verdict.get("cost_history")
    length = length or verdict["sufficient_history" if confirmed else "estimated_history"]
    point = rows_of(curves, panel, population="all", metric=metric.name, history=length).iloc[0]
    against = point.get("cost_against") or panel.reference
    differing = panel.differing(length)[panel.lengths.index(against)][panel.folds]
    values = np.stack([panel.values(metric.name, name) for name in (length, against)])
    both = panel.sample(metric, values)

    for activity, members in _groups(panel).items():
        sample = both.take(members & differing)
        if not len(sample.users):
            continue
        own, longer = sample.by_user(sample.totals)
        reseeded = _worse_off(metric, np.roll(longer, 1, axis=0), longer, verdict["tolerance"])
        yield panel.key | {
            "history": length,
            "against": against,
            "confirmed": confirmed,
            "activity": activity,
            "n_users": own.shape[1],
            "loss": float(metric.loss(own.sum() / longer.sum())) if longer.sum() else nan,
            "worse_off": _worse_off(metric, own, longer, verdict["tolerance"]),
            "worse_off_by_seed": reseeded if len(longer) > 1 else nan,
        }


def _groups(panel: Panel) -> dict[str, Mask]:
    numbers = np.searchsorted(list(_GROUPS.values()), panel.n_history, "right") - 1
    groups = {name: numbers == number for number, name in enumerate(_GROUPS)}
    return groups | {"all": panel.members("all")}


def _worse_off(metric: Metric, totals: Values, reference: Values, tolerance: float) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.mean(metric.loss(totals / reference) > tolerance))
