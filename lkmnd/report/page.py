"""A page as data, and as one self-contained HTML file."""

import warnings
from base64 import b64encode
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotnine import ggplot

from lkmnd.report.tables import is_numeric

_FORMATS = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@dataclass(frozen=True)
class Lead:
    """A finding that stands out. A ``status`` labels it."""

    text: str
    status: str = ""


@dataclass(frozen=True)
class Code:
    """Text in a fixed font, folded away under a heading."""

    heading: str
    text: str


@dataclass(frozen=True)
class Figure:
    """``name`` is that of its files."""

    name: str
    plot: ggplot
    caption: str

    def draw(self, *formats: str) -> dict[str, bytes]:
        """The figure in each format. It is laid out once."""
        files = {}
        settings = {"svg.fonttype": "none", "svg.hashsalt": "lkmnd", "pdf.fonttype": 42}
        with matplotlib.rc_context(settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # a browser will find a font that has it
            figure = self.plot.draw()
            figure.get_layout_engine().execute(figure)
            figure.set_layout_engine(None)
            for name in formats:
                stream = BytesIO()
                figure.savefig(stream, format=name, metadata=_FORMATS[name])
                files[name] = stream.getvalue()
        return files


type Block = str | Lead | Code | Figure | pd.DataFrame


@dataclass(frozen=True)
class Section:
    """A heading, and what stands under it. A string is a paragraph."""

    title: str
    blocks: list[Any]


@dataclass(frozen=True)
class Page:
    """A whole page. All its text is escaped when it is written."""

    title: str
    subtitle: str
    sections: list[Section]

    @property
    def figures(self) -> list[Figure]:
        return [b for section in self.sections for b in section.blocks if isinstance(b, Figure)]


def render(template: str, svgs: dict[str, bytes], **values: Any) -> str:
    """One of the templates, with figures that are already drawn, by their names."""
    loader = PackageLoader("lkmnd.report")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.globals |= {
        "kind": lambda block: type(block).__name__,
        "is_numeric": is_numeric,
        "images": {name: b64encode(svg).decode() for name, svg in svgs.items()},
    }
    return environment.get_template(template).render(values)


def fragment(blocks: list[Block]) -> str:
    """Some blocks as HTML, for a notebook or another page."""
    svgs = {block.name: block.draw("svg")["svg"] for block in blocks if isinstance(block, Figure)}
    return render("blocks.html", svgs, blocks=blocks)


def write_page(page: Page, folder: Path) -> None:
    """Write ``report.html``, and each figure as SVG and PDF."""
    (folder / "figures").mkdir()
    drawn = {figure.name: figure.draw(*_FORMATS) for figure in page.figures}
    for name, files in drawn.items():
        for suffix, content in files.items():
            (folder / "figures" / f"{name}.{suffix}").write_bytes(content)
    svgs = {name: files["svg"] for name, files in drawn.items()}
    (folder / "report.html").write_text(render("page.html", svgs, page=page), "utf-8")
