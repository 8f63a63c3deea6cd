"""Who pays for a shorter history."""

from collections.abc import Iterator, Sequence
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from lkmnd.analysis.panel import Mask, Panel, rows_of
from lkmnd.evaluation.metrics import Metric, Values
from lkmnd.results.storage import Results
from lkmnd.results.tables import SERIES

_GROUPS = {"0": 0, "1-9": 1, "10-99": 10, "100-999": 100, "1000+": 1000}
"""Activity groups, by a user's number of rows before the cutoff."""
_COLUMNS = [*SERIES, *"history confirmed activity n_users loss worse_off worse_off_by_seed".split()]


def who_pays(results: Results, panels: Sequence[Panel]) -> pd.DataFrame:
    """
    The loss by activity group, at the sufficient history or, if none is confirmed, the estimate.

    A user is worse off if their own loss exceeds the tolerance. ``worse_off_by_seed`` is that share
    between two trainings on the reference, so it needs two repeats.
    """
    return pd.DataFrame((row for p in panels for row in _rows(results, p)), columns=_COLUMNS)


def _rows(results: Results, panel: Panel) -> Iterator[dict[str, Any]]:
    verdict = rows_of(results.verdicts, panel, population="headline").iloc[0]
    metric, confirmed = Metric(verdict["metric"]), verdict["status"] == "saturated"
    length = verdict["sufficient_history" if confirmed else "estimated_history"]
    groups = np.searchsorted(list(_GROUPS.values()), panel.n_history, "right") - 1
    members: dict[str, Mask] = {name: groups == n for n, name in enumerate(_GROUPS)}
    for activity, entries in (members | {"all": groups >= 0}).items():
        if not (entries := entries & panel.differing(length)).any():
            continue
        samples = (panel.sample(metric, name, entries) for name in (length, panel.reference))
        own, whole = (np.array([*map(s.per_user, s.totals)]) for s in samples)
        reseeded = _worse_off(metric, np.roll(whole, 1, axis=0), whole, verdict["tolerance"])
        yield panel.key | {
            "history": length,
            "confirmed": confirmed,
            "activity": activity,
            "n_users": own.shape[1],
            "loss": float(metric.loss(own.sum() / whole.sum())) if whole.sum() else nan,
            "worse_off": _worse_off(metric, own, whole, verdict["tolerance"]),
            "worse_off_by_seed": reseeded if len(whole) > 1 else nan,
        }


def _worse_off(metric: Metric, totals: Values, reference: Values, tolerance: float) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.mean(metric.loss(totals / reference) > tolerance))
