"""The figures of a study."""

from pathlib import Path

import matplotlib
import pandas as pd
import plotnine as pn

from lkmnd.report.tables import labels
from lkmnd.results.storage import Results
from lkmnd.results.tables import SERIES
from lkmnd.splitting.lengths import Length


def history_figure(results: Results) -> pn.ggplot:
    """Accuracy and training time against history."""
    deciding = results.verdicts[[*SERIES, "metric"]].drop_duplicates()
    accuracy = results.curves.query("population == 'all'").merge(deciding)
    times = results.summary.groupby([*SERIES, "history"], as_index=False)["train_time"].mean()
    times = times.rename(columns={"train_time": "value"}).assign(metric="Training time (s)")
    rows = pd.concat([accuracy, times], ignore_index=True)
    lengths = sorted(set(rows["history"]), key=lambda name: Length.parse(name).size)
    rows["history"], rows["model"] = pd.Categorical(rows["history"], lengths), labels(rows)
    return (
        pn.ggplot(rows, pn.aes("history", "value", color="model", group="model + policy"))
        + pn.geom_line()
        + pn.geom_point()
        + pn.facet_wrap("metric", scales="free_y")
        + pn.labs(x="History", y="", color="")
        + pn.theme_minimal()
        + pn.theme(figure_size=(8, 3.5), legend_position="bottom")
    )


def save_figures(results: Results, folder: Path) -> None:
    """Write each figure as SVG and PDF."""
    folder.mkdir()
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = history_figure(results).draw()
        for suffix in ("svg", "pdf"):
            figure.savefig(folder / f"history.{suffix}")
