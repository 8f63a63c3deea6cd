"""What all figures share: the theme, colours that survive colour blindness and print, and axes."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import cycle, islice
from math import ceil
from textwrap import fill
from typing import Any

import pandas as pd
import plotnine as pn

BLUE = "#0072B2"
ORANGE = "#D55E00"
GREEN = "#009E73"
GREY = "#666666"
_COLOURS = [BLUE, ORANGE, GREEN, "#CC79A7", "#000000", "#E69F00", "#56B4E9"]  # Okabe and Ito's
_SHAPES = "o^sDvPX<>*"
_LINES = ["solid", "dashed", "dashdot", "dotted"]
_WIDTH = 7.2
_NOT_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
"""Characters that an SVG file cannot hold. A label spells them out."""


def theme(height: float) -> pn.theme:
    """For a figure of a page's width."""
    return pn.theme_minimal(base_size=10, base_family="sans-serif") + pn.theme(
        figure_size=(_WIDTH, height),
        plot_background=pn.element_rect(fill="white", color="white"),
        panel_grid_minor=pn.element_blank(),
        panel_grid_major=pn.element_line(color="#E8E8E8", size=0.5),
        axis_ticks=pn.element_blank(),
        strip_text=pn.element_text(size=9.5, weight="bold"),
        legend_position="bottom",
        legend_box="vertical",
        legend_title=pn.element_blank(),
        legend_text=pn.element_text(size=9),
        panel_spacing_x=0.02,
        panel_spacing_y=0.015,
    )


def literal(texts: Iterable[str], width: int = 26) -> pd.Categorical:
    """Labels in their given order, wrapped, and never read as mathematics."""
    texts = list(texts)
    wrapped = {
        text: "\n".join(_wrapped(line, width) for line in text.split("\n")).replace("$", r"\$")
        for text in texts
    }
    return pd.Categorical([wrapped[text] for text in texts], list(dict.fromkeys(wrapped.values())))


def _wrapped(line: str, width: int) -> str:
    """A long label breaks before each of a model's settings, if it has any."""
    line = _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], line)
    parts = re.split("(?<=[:,])(?! )", line) if len(line) > width else [line]
    return "\n".join(fill(part, width, break_on_hyphens=False) for part in parts)


def keyed(values: pd.Series, *aesthetics: str) -> list[Any]:
    """Scales that tell groups apart by colour and by shape or line. One group gets no legend."""
    count = values.nunique()
    longest = values.astype(str).str.len().max()
    choices = {"color": _COLOURS, "shape": _SHAPES, "linetype": _LINES}
    columns = max(96 // (min(longest, 26) + 6), 1)
    layout = {"nrow": ceil(count / columns), "byrow": True}
    return [
        *(
            getattr(pn, f"scale_{name}_manual")(list(islice(cycle(choices[name]), count)))
            for name in aesthetics
        ),
        pn.guides(
            **{name: pn.guide_legend(**layout) if count > 1 else "none" for name in aesthetics}
        ),
    ]


def panel_grid(name: str, count: int, scales: str = "free_y") -> list[Any]:
    """A panel for each value of a column, and a theme that is tall enough."""
    columns = min(count, 2 if count == 4 else 3)
    height = 1.0 + ceil(count / columns) * (2.4 if columns < 3 else 1.8)
    return [pn.facet_wrap(name, ncol=columns, scales=scales), theme(height)]


def history_axis(lengths: Sequence[str]) -> pn.scale_x_continuous:
    """An axis on which length ``n`` stands at ``n``, with as many labels as there is room for."""
    step = ceil(len(lengths) / (8 if max(map(len, lengths)) < 4 else 5.2))
    places = list(range(len(lengths)))[::-step][::-1]
    title = "History (segments)" if lengths[0].isdecimal() else "History"
    return pn.scale_x_continuous(name=title, breaks=places, labels=[lengths[n] for n in places])


def percents(values: Iterable[float]) -> list[str]:
    """Axis labels for shares."""
    return [f"{round(100 * value, 6) + 0:g}%" for value in values]


def numbers(values: Iterable[float]) -> list[str]:
    """Axis labels that are short at any size."""
    return [
        f"{v / 1e6:g}M" if v >= 1e6 else f"{v / 1e3:g}K" if v >= 1e3 else f"{v:g}" for v in values
    ]


def dates(values: Sequence[datetime]) -> list[str]:
    """Axis labels with no more of a date than tells them apart."""
    if any(value.hour or value.minute for value in values):
        return [f"{value:%Y-%m-%d}\n{value:%H:%M}" for value in values]
    form = "%Y-%m-%d" if any(value.day > 1 for value in values) else "%Y-%m"
    return [
        format(value, "%Y" if all(v.month == v.day == 1 for v in values) else form)
        for value in values
    ]


def lines(rows: pd.DataFrame, groups: list[str], **settings: Any) -> list[Any]:
    """Lines through the groups that have more than one point."""
    joined = rows[rows.duplicated(groups, keep=False)]
    return [pn.geom_line(data=joined, size=0.7, **settings)] if len(joined) else []
