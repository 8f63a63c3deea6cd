"""The figures that only the codex has."""

import pandas as pd
import plotnine as pn

from lkmnd.report import style


def months_figure(months: pd.DataFrame) -> pn.ggplot:
    rows = months.rename(columns={"ratings": "Ratings", "users": "Active users"}).melt("month")
    return (
        pn.ggplot(rows, pn.aes("month", "value"))
        + pn.geom_line(color=style.BLUE)
        + pn.scale_x_datetime(name="", labels=style.dates)
        + pn.scale_y_continuous(name="Each month", labels=style.numbers, limits=(0, None))
        + pn.facet_wrap("variable", ncol=1, scales="free_y")
        + style.theme(4)
    )


def ratings_figure(ratings: pd.DataFrame) -> pn.ggplot:
    bars = pn.geom_col(fill=style.BLUE) if len(ratings) < 30 else pn.geom_line(color=style.BLUE)
    axes = [pn.scale_y_continuous(name="Ratings", labels=style.numbers), pn.labs(x="Rating")]
    return pn.ggplot(ratings, pn.aes("rating", "count")) + bars + axes + style.theme(2.6)


def activity_figure(activity: pd.DataFrame) -> pn.ggplot:
    totals = activity.groupby("kind")["count"]
    rows = activity.assign(
        share=1 - (totals.cumsum() - activity["count"]) / totals.transform("sum")
    )
    rows["kind"] = style.literal(rows["kind"] + "s")
    return (
        pn.ggplot(rows, pn.aes("rows", "share", color="kind", linetype="kind"))
        + pn.geom_step(size=0.8, direction="vh")
        + style.keyed(rows["kind"], "color", "linetype")
        + pn.scale_x_log10(name="Ratings", labels=style.numbers)
        + pn.scale_y_continuous(name="Share with at least so many", labels=style.percents)
        + style.theme(3)
    )


def neighbours_figure(errors: pd.DataFrame) -> pn.ggplot:
    rows = errors.query("users == 'all'").melt(["similarity", "max_nbrs"], ["MAE", "RMSE"])
    rows["similarity"] = style.literal(rows["similarity"])
    return (
        pn.ggplot(rows, pn.aes("max_nbrs", "value", color="similarity", shape="similarity"))
        + pn.geom_line(size=0.7)
        + pn.geom_point(size=1.8)
        + style.keyed(rows["similarity"], "color", "shape")
        + pn.scale_x_log10(
            name="Neighbours", breaks=rows["max_nbrs"].unique().tolist(), labels=style.numbers
        )
        + pn.labs(y="")
        + style.stacked("variable", 2, height=2)
    )


def speed_figure(ratios: pd.DataFrame) -> pn.ggplot:
    jobs = ratios["job"] + ", against " + ratios["peer"]
    rows = ratios.assign(job=style.literal(jobs, 60), data=style.literal(ratios["data"]))
    return (
        pn.ggplot(rows, pn.aes("ratio", "job", color="data", shape="data"))
        + pn.geom_vline(xintercept=1, color=style.GREY)
        + pn.geom_point(size=2.2)
        + style.keyed(rows["data"], "color", "shape")
        + pn.scale_x_log10(name="Times as fast", labels=style.numbers)
        + pn.scale_y_discrete(name="", limits=list(rows["job"].cat.categories)[::-1])
        + style.theme(1.4 + 0.22 * rows["job"].nunique())
        + pn.theme(axis_text_y=pn.element_text(size=8.5), legend_justification="right")
    )
