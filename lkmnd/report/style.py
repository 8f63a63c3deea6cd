"""What all figures share: the theme, colours that survive colour blindness and print, and axes."""

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from itertools import cycle, islice
from math import ceil
from textwrap import fill
from typing import Any

import pandas as pd
import plotnine as pn
from matplotlib.dates import AutoDateLocator, num2date

BLUE = "#0072B2"
GREY = "#666666"
# Okabe and Ito's colours without their yellow, and then three of Tol's.
_COLOURS = [BLUE, "#D55E00", "#009E73", "#CC79A7", "#222222", "#E69F00", "#56B4E9"]
_COLOURS += ["#882255", "#999933", "#332288"]
_SHAPES = "o^sDvPX<>"
_LINES = ["solid", "dashed", "dotted", "dashdot"]
_WIDTH = 6.2
"""In inches. It is narrow, so that the text can still be read on a phone."""
_LEGEND_WIDTH = 70
"""In characters."""
_NOT_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
"""Characters that an SVG file cannot hold. A label spells them out."""


def theme(height: float) -> pn.theme:
    """For a figure of a page's width."""
    return pn.theme_minimal(base_size=11, base_family="sans-serif") + pn.theme(
        figure_size=(_WIDTH, height),
        plot_background=pn.element_rect(fill="white", color="white"),
        panel_grid_minor=pn.element_blank(),
        panel_grid_major=pn.element_line(color="#E8E8E8", size=0.5),
        axis_ticks=pn.element_blank(),
        strip_text=pn.element_text(size=11, weight="bold", ha="left"),
        plot_caption=pn.element_text(size=9.5, color=GREY),
        axis_text=pn.element_text(size=10),
        legend_position="bottom",
        legend_box="vertical",
        legend_title=pn.element_blank(),
        legend_text=pn.element_text(size=10),
        panel_spacing_x=0.02,
        panel_spacing_y=0.03,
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


def colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each name, in the order in which they first come."""
    return dict(zip(dict.fromkeys(names), cycle(_COLOURS)))


def named(names: Sequence[str], shown: Collection[str]) -> list[Any]:
    """Scales that give each name its colour and a shape, and a legend of those that are shown."""
    keys = list(literal(names))
    listed = [key for key, name in zip(keys, names, strict=True) if name in shown]
    return [
        pn.scale_color_manual(colours(keys), limits=listed),
        pn.scale_shape_manual(dict(zip(keys, cycle(_SHAPES))), limits=listed),
        pn.guides(color=_legend(listed), shape=_legend(listed)),
    ]


def keyed(values: pd.Series, *aesthetics: str) -> list[Any]:
    """Scales that tell groups apart by colour, shape or line. One group gets no legend."""
    keys = [str(key) for key in values.unique()]
    choices = {"color": _COLOURS, "shape": _SHAPES, "linetype": _LINES}
    scales = []
    for aesthetic in aesthetics:
        scale = getattr(pn, f"scale_{aesthetic}_manual")
        scales.append(scale(list(islice(cycle(choices[aesthetic]), len(keys)))))
    legends = {aesthetic: _legend(keys) if len(keys) > 1 else "none" for aesthetic in aesthetics}
    return [*scales, pn.guides(**legends)]


def _legend(keys: Sequence[str]) -> pn.guide_legend:
    longest = max(len(line) for key in keys for line in key.split("\n"))
    columns = max(_LEGEND_WIDTH // (longest + 5), 1)
    return pn.guide_legend(nrow=ceil(len(keys) / columns), byrow=True)


def stacked(column: str, count: int, *, height: float = 2.5, n_keys: int = 1) -> list[Any]:
    """A panel for each value of a column, one below the other, and a theme that is tall enough."""
    total = 0.8 + count * height + 0.1 * n_keys
    return [pn.facet_wrap(column, ncol=1, scales="free_y"), theme(total)]


def percents(values: Iterable[float]) -> list[str]:
    """Axis labels for shares."""
    return [f"{round(100 * value, 6) + 0:g}%" for value in values]


def numbers(values: Iterable[float]) -> list[str]:
    """Axis labels that are short at any size."""
    return [_short(value) for value in values]


def _short(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "K")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:f}".rstrip("0").rstrip(".")


def date_breaks(limits: tuple[datetime, datetime]) -> list[datetime]:
    """Round dates within some limits, few enough for their labels to fit."""
    locator = AutoDateLocator(minticks=2, maxticks=6)
    ticks = num2date(locator.tick_values(*limits))
    inside = [tick for tick in ticks if limits[0] <= tick <= limits[1]]
    return inside[:: ceil(len(inside) / 5) or 1]


def dates(values: Sequence[datetime]) -> list[str]:
    """Axis labels with no more of a date than tells them apart."""
    if any(value.hour or value.minute for value in values):
        return [f"{value:%Y-%m-%d}\n{value:%H:%M}" for value in values]
    if any(value.day > 1 for value in values):
        return [f"{value:%Y-%m-%d}" for value in values]
    if any(value.month > 1 for value in values):
        return [f"{value:%Y-%m}" for value in values]
    return [f"{value:%Y}" for value in values]


def lines(rows: pd.DataFrame, groups: list[str], **settings: Any) -> list[Any]:
    """Lines through the groups that have more than one point."""
    joined = rows[rows.duplicated(groups, keep=False)]
    return [pn.geom_line(data=joined, size=0.7, **settings)] if len(joined) else []
