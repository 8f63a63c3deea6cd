"""Accuracy against history."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import plotnine as pn
from numpy.typing import NDArray

from lkmnd.evaluation.metrics import Metric
from lkmnd.report import style
from lkmnd.report.tables import labels
from lkmnd.results.tables import SERIES
from lkmnd.splitting.lengths import Length
from lkmnd.splitting.policies import RECENT

if TYPE_CHECKING:
    from lkmnd.api.result import StudyResult

type Axis = Literal["history", "time", "data"]

MAX_MODELS = 24
"""A figure shows no more models than this, the study's first."""


def lengths_of(rows: pd.DataFrame) -> list[str]:
    """The lengths in a table, shortest first."""
    return sorted(set(rows["history"]), key=lambda name: Length.parse(name).size)


def shown(rows: pd.DataFrame, *, every_policy: bool = False) -> pd.DataFrame:
    """The rows that fit a figure, with each one's ``label`` and ``place`` on the history axis."""
    rows = rows.assign(label=labels(rows))
    rows = rows[rows["label"].isin(rows["label"].unique()[:MAX_MODELS])]
    if not every_policy:
        rows = rows[rows["policy"] == main_policy(rows)]
    return rows.assign(place=pd.Index(lengths_of(rows)).get_indexer(rows["history"]))


def main_policy(rows: pd.DataFrame) -> str:
    """The policy of the figures that show only one."""
    policies = rows["policy"]
    return RECENT.name if (policies == RECENT.name).any() else str(policies.iloc[0])


def accuracy_figure(found: "StudyResult", axis: Axis = "history") -> pn.ggplot:
    """
    Each model's curve, with the bounds of its cost and the band of the tolerance.

    The axis of data kept shows every policy.
    """
    rows = _deciding(found, every_policy=axis == "data").query("population == 'all'")
    rows["panel"] = style.literal(rows["label"] + "\n" + rows["metric"])
    rows["policy"] = style.literal(rows["policy"])
    signs = np.array([Metric(name).sign for name in rows["metric"]])
    rows["reference"] = _yardsticks(rows, signs)
    for name, loss in {"limit": "tolerance", "one": "cost_low", "other": "cost_high"}.items():
        rows[name] = (rows["reference"] * (1 + signs * rows[loss])).clip(lower=0)
    rows["x"], scale = _axis(rows, axis)
    rows = rows[(rows["cost"].notna() | (rows["data_share"] < 1))]  # without untested lengths

    plot = pn.ggplot(rows, pn.aes("x", "value", color="policy"))
    banded = rows[rows["policy"] == main_policy(rows)]
    banded = banded[banded.duplicated("panel", keep=False)]
    if len(banded):
        band = pn.aes("x", ymin="reference", ymax="limit")
        plot += pn.geom_ribbon(band, banded, fill=style.GREEN, alpha=0.22, inherit_aes=False)
    bounded = rows[np.isfinite(rows[["cost_low", "cost_high"]]).all(axis=1)]
    if rows["policy"].nunique() == 1 and len(bounded):
        plot += pn.geom_linerange(pn.aes(ymin="one", ymax="other"), bounded, size=0.9, alpha=0.4)
    plot += style.lines(rows, SERIES, mapping=pn.aes(linetype="policy"))
    plot += [pn.geom_point(size=1.2), *_marks(rows), scale, pn.labs(y="")]
    return (
        plot
        + style.keyed(rows["policy"], "color", "linetype")
        + style.panel_grid("panel", rows["panel"].nunique())
    )


def population_figure(found: "StudyResult") -> pn.ggplot:
    """The cost, for returning and for new users."""
    curves = _deciding(found)
    rows = curves.query("population != 'all'").dropna(subset="cost")
    rows["panel"] = style.literal(rows["label"])
    rows["users"] = style.literal(rows["population"] + " users")
    return (
        pn.ggplot(rows, pn.aes("place", "cost", color="users"))
        + pn.annotate(
            "rect",
            xmin=-np.inf,
            xmax=np.inf,
            ymin=0,
            ymax=rows["tolerance"].iloc[0],
            fill=style.GREEN,
            alpha=0.22,
        )
        + style.lines(rows, ["panel", "users"])
        + pn.geom_point(pn.aes(shape="users"), size=1.5)
        + style.keyed(rows["users"], "color", "shape")
        + style.history_axis(lengths_of(curves))
        + pn.scale_y_continuous(name="Cost", labels=style.percents)
        + style.panel_grid("panel", rows["panel"].nunique())
    )


def metric_figure(found: "StudyResult", metrics: list[str]) -> pn.ggplot:
    """All models together, a panel for each metric."""
    rows = shown(found.curves.query("population == 'all' and metric in @metrics"))
    return by_model(rows.assign(panel=style.literal(rows["metric"])), "value") + pn.labs(y="")


def by_model(rows: pd.DataFrame, column: str) -> pn.ggplot:
    """A line for each model against history, in each ``panel``."""
    rows = rows.assign(label=style.literal(rows["label"]))
    return (
        pn.ggplot(rows, pn.aes("place", column, color="label", shape="label"))
        + style.lines(rows, ["panel", "label"])
        + pn.geom_point(size=1.8)
        + style.keyed(rows["label"], "color", "shape")
        + style.history_axis(lengths_of(rows))
        + style.panel_grid("panel", rows["panel"].nunique())
    )


def _deciding(found: "StudyResult", *, every_policy: bool = False) -> pd.DataFrame:
    """The curves of the deciding metric, with each one's headline."""
    headline = found.verdicts.query("population == 'headline'")
    columns = [*SERIES, "metric", "tolerance", "status", "sufficient_history", "estimated_history"]
    curves = found.curves
    if "cost" not in curves:  # format 1 judged by the loss against the longest history
        curves = curves.assign(
            cost=curves["loss"], cost_low=curves["loss_low"], cost_high=curves["loss_high"]
        )
    return shown(curves.merge(headline[columns]), every_policy=every_policy)


def _yardsticks(rows: pd.DataFrame, signs: NDArray[np.integer]) -> pd.Series:
    """The value that each cost is counted from. It follows from the cost, if that is finite."""
    implied = rows["value"] / (1 + signs * rows["cost"])
    longest = rows.groupby(SERIES, observed=True)["value"].transform("last")
    return implied.where(np.isfinite(implied) & (rows["value"] > 0), longest)


def _axis(rows: pd.DataFrame, axis: Axis) -> tuple[pd.Series, Any]:
    if axis == "history":
        return rows["place"], style.history_axis(lengths_of(rows))
    if axis == "data":
        return rows["data_share"], pn.scale_x_continuous(
            name="Data kept",
            labels=style.percents,
            limits=(0, 1),
            breaks=[0, 0.5, 1],
            expand=(0.08, 0),
        )
    unit = "years" if rows["train_days"].max() > 1000 else "days"
    days = {"years": 365.25, "days": 1}[unit]
    return rows["train_days"] / days, pn.scale_x_continuous(
        name=f"History ({unit})", limits=(0, None)
    )


def _marks(rows: pd.DataFrame) -> list[Any]:
    """A ring at the estimated length, and a star at a confirmed length."""
    estimated = rows[(rows["history"] == rows["estimated_history"]) & (rows["data_share"] < 1)]
    confirmed = rows[
        (rows["history"] == rows["sufficient_history"]) & (rows["status"] == "saturated")
    ]
    kinds = {"enough (estimate)": (estimated, "o"), "sufficient (confirmed)": (confirmed, "*")}
    marks = pd.concat([points.assign(mark=name) for name, (points, _) in kinds.items()])
    if marks.empty:
        return []
    return [
        pn.geom_point(
            pn.aes(shape="mark"), marks, size=4.5, color="black", fill="none", stroke=0.7
        ),
        pn.scale_shape_manual({name: shape for name, (_, shape) in kinds.items()}),
    ]
