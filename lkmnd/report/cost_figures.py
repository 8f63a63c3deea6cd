"""What a history costs, and how a study was laid out."""

from typing import TYPE_CHECKING

import pandas as pd
import plotnine as pn

from lkmnd.report import style
from lkmnd.report.curve_figures import by_model, lengths_of, main_policy, shown
from lkmnd.results.tables import SERIES

if TYPE_CHECKING:
    from lkmnd.api.result import StudyResult


MAX_FOLDS = 24
"""The time line shows no more folds than this, the newest."""


def time_figure(found: "StudyResult") -> pn.ggplot:
    """Training time against history."""
    points = found.summary.groupby([*SERIES, "history"], as_index=False, sort=False)
    rows = shown(points["train_time"].mean()).assign(panel="Training time")
    return by_model(rows, "train_time") + pn.scale_y_continuous(name="Seconds", limits=(0, None))


def fallback_figure(found: "StudyResult") -> pn.ggplot:
    """The share of the tests that the fallback scored, for the models that needed it."""
    rows = pd.DataFrame(
        panel.key
        | {
            "history": length,
            "panel": f"{population} users",
            "share": panel.fallback_share(length, panel.members(population)),
        }
        for panel in found.panels
        if panel.cells["fallback_share"].any()
        for population in ("returning", "new")
        if panel.members(population).any()
        for length in panel.lengths
    )
    rows = shown(rows.assign(panel=style.literal(rows["panel"])))
    return by_model(rows, "share") + pn.scale_y_continuous(
        name="Filled by the fallback", labels=style.percents, limits=(0, 1)
    )


def frontier_figure(found: "StudyResult", task: str) -> pn.ggplot:
    """Accuracy against data and against training time. A line joins the unbeaten points."""
    points = shown(found.frontier.query("task == @task"), every_policy=True)
    costs = {
        "Training rows": ("train_ratings", "least_data"),
        "Training seconds": ("train_time", "least_time"),
    }
    rows = pd.concat(
        [
            points.assign(panel=name, cost=points[cost], edge=points[edge])
            for name, (cost, edge) in costs.items()
        ],
        ignore_index=True,
    )
    rows["label"] = style.literal(rows["label"])
    edge = rows[rows["edge"]]
    edge = edge[edge.duplicated("panel", keep=False)]
    return (
        pn.ggplot(rows, pn.aes("cost", "value"))
        + ([pn.geom_step(data=edge, color="#AAAAAA", size=0.8)] if len(edge) else [])
        + pn.geom_point(pn.aes(color="label", shape="label"), size=2)
        + style.keyed(rows["label"], "color", "shape")
        + pn.scale_x_log10(name="", labels=style.numbers)
        + pn.labs(y=style.literal(rows["metric"])[0])
        + style.panel_grid("panel", 2, "free_x")
    )


def fold_figure(found: "StudyResult") -> pn.ggplot:
    """The folds on a time line, with a tick where each window starts."""
    cells = found.summary[found.summary["policy"] == main_policy(found.summary)]
    cells = cells.drop_duplicates(["fold", "history"]).query("fold < @MAX_FOLDS")
    cells = cells.assign(
        **{
            name: cells[name].dt.tz_localize(None)
            for name in ("train_start", "test_start", "test_end")
        }
    )
    folds = cells.groupby("fold", as_index=False).agg(
        {"train_start": "min", "test_start": "min", "test_end": "min"}
    )
    spans = pd.concat(
        [
            folds.assign(start=folds["train_start"], end=folds["test_start"], kind="history"),
            folds.assign(start=folds["test_start"], end=folds["test_end"], kind="test period"),
        ]
    )
    # Name as many of the windows' starts as there is room for.
    named = []
    gap = (spans["end"].max() - spans["start"].min()) / 60
    for _, starts in cells.set_index("history").groupby("fold"):
        starts = starts.loc[lengths_of(starts.reset_index())[::-1]].reset_index()
        free = starts["train_start"].min() - gap
        for start in starts.itertuples():
            if start.train_start >= free:
                named.append(start)
                free = start.train_start + gap * (1 + len(start.history) / 2)
    return (
        pn.ggplot(spans)
        + pn.geom_rect(
            pn.aes(xmin="start", xmax="end", ymin="fold - 0.16", ymax="fold + 0.16", fill="kind")
        )
        + pn.geom_segment(
            pn.aes(x="train_start", xend="train_start", y="fold - 0.22", yend="fold + 0.16"),
            cells,
            size=0.4,
        )
        + pn.geom_text(
            pn.aes("train_start", "fold - 0.42", label="history"), pd.DataFrame(named), size=8
        )
        + pn.scale_fill_manual(["#B5D6EB", style.ORANGE])
        + pn.scale_y_reverse(name="Fold", breaks=folds["fold"].tolist())
        + pn.scale_x_datetime(name="", labels=style.dates)
        + style.theme(1.2 + 0.35 * len(folds))
        + pn.theme(panel_grid_major_y=pn.element_blank())
    )
