"""The figures of a study. A colour always stands for a model, and for the same one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotnine as pn

from lkmnd.analysis.bounds import to_loss
from lkmnd.analysis.wording import rough_span
from lkmnd.report import style, words
from lkmnd.report.answers import Answer, ReportedStudy, leading, under_main_policy
from lkmnd.splitting.lengths import Length

MAX_MODELS = 24
"""A figure shows no more models than this, the study's first."""


def model_colours(result: ReportedStudy) -> dict[str, str]:
    """The colour of each model."""
    return style.colours(panel.label for panel in result.panels)


def history_figure(result: ReportedStudy) -> pn.ggplot:
    """Accuracy against history in calendar time, with a panel for each task."""
    answers = under_main_policy(result)[:MAX_MODELS]
    return accuracy_figure({answer.model: answer for answer in answers})


def accuracy_figure(answers: Mapping[str, Answer], *, names: Sequence[str] = ()) -> pn.ggplot:
    """
    Some curves on one axis, with a ring at each confirmed length.

    Args:
        answers: By their names in the legend.
        names: The order in which names get their colours, if it is not that of ``answers``.
    """
    rows = pd.concat(
        curve_rows(answer, answer.curve()["value"]).assign(name=name, panel=_panel_title(answer))
        for name, answer in answers.items()
    )
    plot = curves_figure(rows, names or list(answers)) + pn.labs(y="")
    confirmed = plot.data[plot.data["is_confirmed"]]
    if confirmed.empty:
        return plot
    ring = pn.geom_point(data=confirmed, shape="o", size=6, fill="none", show_legend=False)
    return plot + ring + pn.labs(caption="A ring marks the shortest confirmed history.")


def time_figure(result: ReportedStudy, *, names: Sequence[str] = ()) -> pn.ggplot:
    """Training time against history, on a scale that keeps fast and slow models apart."""
    answers = under_main_policy(result)[:MAX_MODELS]
    parts = []
    for answer in answers:
        seconds = answer.panel.cells.groupby("history")["train_time"].mean().clip(lower=1e-6)
        parts.append(curve_rows(answer, seconds).assign(name=answer.model))
    rows = pd.concat(parts).assign(panel="Seconds for one training")
    plot = curves_figure(rows, names or [answer.model for answer in answers])
    return plot + pn.scale_y_log10(name="", minor_breaks=False, labels=style.numbers)


def periods_figure(result: ReportedStudy) -> pn.ggplot:
    """For the most accurate model of each task, the loss in each test period."""
    parts = []
    for answer in with_periods(result):
        periods = answer.panel.periods
        parts.append(
            pd.DataFrame(
                {
                    "start": periods["test_start"].dt.tz_localize(None),
                    "end": periods["test_end"].dt.tz_localize(None),
                    "loss": period_losses(answer),
                    "colour": model_colours(result)[answer.model],
                    "panel": f"{answer.model}: cost in {answer.metric.name}",
                }
            )
        )
    rows = pd.concat(parts)
    rows = rows[np.isfinite(rows["loss"])]
    rows["panel"] = style.literal(rows["panel"], 52)
    gap = (rows["end"] - rows["start"]) / 12
    bars = rows.assign(start=rows["start"] + gap, end=rows["end"] - gap)
    return (
        pn.ggplot(bars)
        + pn.geom_rect(pn.aes(xmin="start", xmax="end", ymin=0, ymax="loss", fill="colour"))
        + pn.geom_hline(yintercept=0, size=0.4)
        + pn.geom_hline(yintercept=result.criteria.tolerance, linetype="dashed", size=0.5)
        + pn.scale_fill_identity(guide=None)
        + pn.scale_x_datetime(name="", breaks=style.date_breaks, labels=style.dates)
        + pn.scale_y_continuous(name="", labels=style.percents)
        + style.stacked("panel", len(parts), height=1.9)
    )


def policies_figure(result: ReportedStudy) -> pn.ggplot:
    """For the most accurate model of each task, accuracy against the rows that a policy keeps."""
    models = [answer.model for answer in leading(result)]
    parts = []
    for answer in result.answers:
        if answer.model in models and not answer.deletions.empty:
            deleted = answer.deletions["rows_deleted"] / answer.deletions["rows"]
            rows = curve_rows(answer, answer.curve()["value"])
            rows["kept"] = 1 - rows["history"].map(deleted).fillna(0)
            rows["colour"] = model_colours(result)[answer.model]
            parts.append(
                rows.assign(policy=answer.policy, panel=_panel_title(answer, answer.model))
            )
    rows = pd.concat(parts)
    rows["panel"] = style.literal(rows["panel"], 52)
    rows["policy"] = style.literal(rows["policy"])
    return (
        pn.ggplot(rows, pn.aes("kept", "value", color="colour", shape="policy", linetype="policy"))
        + style.lines(rows, ["panel", "policy"])
        + pn.geom_point(size=2.2)
        + pn.scale_color_identity(guide=None)
        + style.keyed(rows["policy"], "shape", "linetype")
        + pn.scale_x_continuous(name="Rows of today's log that are kept", labels=style.percents)
        + pn.labs(y="")
        + style.stacked("panel", len(models))
    )


def available_figures(result: ReportedStudy) -> dict[str, Callable[[ReportedStudy], pn.ggplot]]:
    """The figures that a study has, by the names of their files."""
    figures: dict[str, Callable[[ReportedStudy], pn.ggplot]] = {
        "history": history_figure,
        "training-time": time_figure,
    }
    if result.has_costs and with_periods(result):
        figures["test-periods"] = periods_figure
    if result.has_costs and result.deletions["policy"].nunique() > 1:
        figures["data-kept"] = policies_figure
    return figures


def with_periods(result: ReportedStudy) -> list[Answer]:
    """The leading answers whose cost was measured in more than one test period."""
    measured = [answer for answer in leading(result) if answer.length]
    return [answer for answer in measured if np.isfinite(period_losses(answer)).sum() > 1]


def period_losses(answer: Answer) -> pd.Series:
    """The loss in each test period, of the comparison that sets the verdict's cost."""
    cost = answer.costs[answer.verdict["cost_population"]][answer.length]
    losses = to_loss(answer.metric, cost.comparison.fold_gaps[cost.against])
    return pd.Series(losses, answer.panel.periods.index)


def curve_rows(answer: Answer, values: pd.Series) -> pd.DataFrame:
    """Some values by length, each with the days that it spans. Untested lengths are left out."""
    panel = answer.panel
    lengths = [name for name in panel.lengths if name not in panel.untested]
    rows = pd.DataFrame({"history": lengths, "value": values.reindex(lengths).to_numpy()})
    rows["days"] = panel.days.loc[lengths].max(axis=1).clip(lower=1 / 86_400).to_numpy()
    rows["is_confirmed"] = answer.is_confirmed & (
        rows["history"] == answer.verdict["sufficient_history"]
    )
    return rows.dropna(subset="value")


def curves_figure(rows: pd.DataFrame, names: Sequence[str]) -> pn.ggplot:
    """A line for each ``name`` against the ``days`` of history, in each ``panel``."""
    keys = style.named(names, shown=set(rows["name"]))
    rows = rows.assign(
        name=rows["name"].map(dict(zip(names, style.literal(names), strict=True))),
        panel=style.literal(rows["panel"], 52),
    )
    return (
        pn.ggplot(rows, pn.aes("days", "value", color="name", shape="name"))
        + style.lines(rows, ["panel", "name"])
        + pn.geom_point(size=2)
        + keys
        + _history_axis(rows)
        + style.stacked("panel", rows["panel"].nunique(), n_keys=rows["name"].nunique())
    )


def _panel_title(answer: Answer, subject: str = "") -> str:
    better = "lower" if answer.metric.is_error else "higher"
    return f"{subject or words.task_title(answer.task)}: {answer.metric.name}, {better} is better"


def _history_axis(rows: pd.DataFrame) -> Any:
    """A logarithmic axis, with a label at each length for which there is room."""
    days = rows.groupby("history")["days"].max().sort_values(ascending=False)
    room = np.log(days.max() / days.min()) / 8
    breaks: list[float] = []
    names = []
    for history, place in days.items():
        if not breaks or np.log(breaks[-1] / place) > room:
            length = Length.parse(history)
            name = rough_span(place) if history.isdecimal() else length.in_words()
            breaks.append(place)
            names.append(name.replace(" ", "\n"))
    return pn.scale_x_log10(name="", breaks=breaks, minor_breaks=False, labels=names)
