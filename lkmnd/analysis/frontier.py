"""Models against each other: which needs the least data to be nearly as good as the best."""

from collections.abc import Sequence
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from lkmnd.analysis.bounds import compare
from lkmnd.analysis.panel import Panel
from lkmnd.analysis.verdicts import objection
from lkmnd.evaluation.metrics import Metric
from lkmnd.results.storage import Results
from lkmnd.results.tables import SERIES

_POINT = [*SERIES, "history"]


def frontier(results: Results) -> pd.DataFrame:
    """
    Every model, policy and length: its ``gap`` to the best of its task, and what it costs.

    ``least_data`` and ``least_time`` mark those that nothing cheaper matches.
    """
    deciding = results.verdicts[[*SERIES, "metric"]].drop_duplicates()
    curves = results.curves.merge(deciding).set_index(_POINT)
    points = curves[curves["population"] == "all"][
        ["metric", "value", "train_ratings", "data_share"]
    ]
    points = points.assign(
        returning=curves[curves["population"] == "returning"]["value"],
        train_time=results.summary.groupby(_POINT)["train_time"].mean(),
    ).reset_index()
    tasks = []
    for _, rows in points.groupby("task", sort=False):
        sign = Metric(rows["metric"].iloc[0]).sign
        badness = sign * rows["value"]
        best = rows.loc[badness.idxmin()]
        gaps = {
            "gap": sign * (rows["value"] / best["value"] - 1) + 0.0,
            "returning_gap": sign * (rows["returning"] / best["returning"] - 1) + 0.0,
            "best": rows.index == best.name,
            "least_data": _unmatched(badness, rows["train_ratings"]),
            "least_time": _unmatched(badness, rows["train_time"]),
        }
        tasks.append(rows.drop(columns="returning").assign(**gaps))
    return pd.concat(tasks)


def model_ranking(results: Results, points: pd.DataFrame, panels: Sequence[Panel]) -> pd.DataFrame:
    """
    Each model and policy at the least data that brings it within the tolerance of the best.

    That must hold for all users and for returning ones. A model that never gets there has no
    ``rank``, and is shown at its best. ``confirmed`` says whether the verdict's test agrees.
    """
    tolerance, confidence = results.verdicts[["tolerance", "confidence"]].iloc[0]
    by_key = {tuple(panel.key[name] for name in SERIES): panel for panel in panels}
    tasks = []
    for _, rows in points.groupby("task", sort=False):
        best, chosen = rows[rows["best"]].iloc[0], list[dict[str, Any]]()
        for key, own in rows.groupby(SERIES, sort=False):
            near = own[(own["gap"] <= tolerance) & ~(own["returning_gap"] > tolerance)]
            point = near.iloc[0] if len(near) else own.sort_values("gap").iloc[0]
            runs = (by_key[key], point["history"]), (by_key[tuple(best[SERIES])], best["history"])
            confirmed = len(near) > 0 and _confirmed(
                Metric(best["metric"]), runs, tolerance, confidence
            )
            chosen.append(dict(point) | {"reaches": len(near) > 0, "confirmed": confirmed})
        table = pd.DataFrame(chosen)
        table["needs"] = table["train_ratings"].where(table["reaches"], np.inf)
        table = table.sort_values(["needs", "gap"], kind="stable")
        table.insert(0, "rank", np.where(table["reaches"], np.arange(len(table)) + 1, nan))
        tasks.append(table.drop(columns=["reaches", "needs", "best", "least_data", "least_time"]))
    return pd.concat(tasks, ignore_index=True).astype({"rank": "Int64"})


def _unmatched(badness: pd.Series, cost: pd.Series) -> pd.Series:
    ordered = badness.iloc[np.lexsort([badness, cost])]
    return ordered < ordered.cummin().shift(fill_value=np.inf)


def _confirmed(
    metric: Metric, runs: Sequence[tuple[Panel, str]], tolerance: float, confidence: float
) -> bool:
    for population in ("all", "returning"):
        if not (entries := runs[0][0].members(population)).any():
            return False
        own, best = (panel.sample(metric, length, entries) for panel, length in runs)
        if objection(compare(metric, own, best, confidence), tolerance, metric, population):
            return False
    return True
