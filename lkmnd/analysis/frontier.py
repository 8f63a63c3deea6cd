"""Models against each other: which needs the least data to be nearly as good as the best."""

from collections.abc import Sequence
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from lkmnd.analysis.bounds import Pooled
from lkmnd.analysis.costs import bound_cost
from lkmnd.analysis.panel import DECIDING, Panel
from lkmnd.evaluation.metrics import Metric
from lkmnd.results.criteria import Criteria
from lkmnd.results.tables import SERIES
from lkmnd.splitting.policies import POLICIES

_POINT = [*SERIES, "history"]

type Run = tuple[Panel, str]
"""A model and policy, at one length."""


def frontier(summary: pd.DataFrame, curves: pd.DataFrame, verdicts: pd.DataFrame) -> pd.DataFrame:
    """
    Every model, policy and length: its ``gap`` to the best of its task, and what it costs.

    ``least_data`` and ``least_time`` mark those that nothing cheaper matches. A policy that cuts
    only one use of history keeps all the data, so it is left out beside any other.
    """
    deciding = verdicts[[*SERIES, "metric"]].drop_duplicates()
    deleting = deciding[[POLICIES[name].justifies_deleting for name in deciding["policy"]]]
    curves = curves.merge(deciding if deleting.empty else deleting).set_index(_POINT)
    everyone = curves[curves["population"] == "all"]
    points = everyone[["metric", "value", "train_ratings", "data_share"]].assign(
        returning=curves[curves["population"] == "returning"]["value"],
        train_time=summary.groupby(_POINT)["train_time"].mean(),
    )
    tasks = []
    for _, rows in points.reset_index().groupby("task", sort=False):
        sign = Metric(rows["metric"].iloc[0]).sign
        badness = sign * rows["value"]
        best = rows.loc[badness.idxmin()]
        compared = rows.drop(columns="returning").assign(
            gap=sign * (rows["value"] / best["value"] - 1) + 0.0,
            returning_gap=sign * (rows["returning"] / best["returning"] - 1) + 0.0,
            best=rows.index == best.name,
            least_data=_unmatched(badness, rows["train_ratings"]),
            least_time=_unmatched(badness, rows["train_time"]),
        )
        tasks.append(compared)
    return pd.concat(tasks)


def model_ranking(
    points: pd.DataFrame, panels: Sequence[Panel], criteria: Criteria
) -> pd.DataFrame:
    """
    Each model and policy at the least data that brings it within the tolerance of the best.

    That must hold for all users and for returning ones. A model that never gets there has no
    ``rank``, and is shown at its best. ``confirmed`` says whether the gap's upper bound holds too.
    """
    by_key = {tuple(panel.key[name] for name in SERIES): panel for panel in panels}
    tolerance = criteria.tolerance
    tasks = []
    for _, rows in points.groupby("task", sort=False):
        best = rows[rows["best"]].iloc[0]
        best_run = (by_key[tuple(best[SERIES])], best["history"])
        chosen: list[dict[str, Any]] = []
        for key, own in rows.groupby(SERIES, sort=False):
            near = own[(own["gap"] <= tolerance) & ~(own["returning_gap"] > tolerance)]
            reaches = not near.empty
            point = near.iloc[0] if reaches else own.sort_values("gap").iloc[0]
            run = (by_key[key], point["history"])
            confirmed = reaches and _confirmed(Metric(best["metric"]), run, best_run, criteria)
            chosen.append(dict(point) | {"reaches": reaches, "confirmed": confirmed})
        table = pd.DataFrame(chosen)
        table["needs"] = table["train_ratings"].where(table["reaches"], np.inf)
        table = table.sort_values(["needs", "gap"], kind="stable")
        table.insert(0, "rank", np.where(table["reaches"], np.arange(len(table)) + 1, nan))
        tasks.append(table.drop(columns=["reaches", "needs", "best", "least_data", "least_time"]))
    return pd.concat(tasks, ignore_index=True).astype({"rank": "Int64"})


def _unmatched(badness: pd.Series, cost: pd.Series) -> pd.Series:
    ordered = badness.iloc[np.lexsort([badness, cost])]
    return ordered < ordered.cummin().shift(fill_value=np.inf)


def _confirmed(metric: Metric, run: Run, best: Run, criteria: Criteria) -> bool:
    values = np.stack([panel.values(metric.name, length) for panel, length in (run, best)])
    panel = run[0]
    both = panel.sample(metric, values)
    risk = 1 - criteria.confidence
    for population in DECIDING:
        sample = both.take(panel.members(population))
        if not len(sample.users):
            return False
        comparison = Pooled(sample).compare(0, np.array([1]))
        cost = bound_cost(population, comparison, risk=risk, total_risk=risk)
        if not cost.passes(criteria.tolerance):
            return False
    return True
