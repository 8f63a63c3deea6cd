"""Writing a page as one self-contained HTML file."""

from base64 import b64encode
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lkmnd.report.elements import FIGURE_FORMATS, Element, Figure, Page
from lkmnd.report.plain_text import is_numeric


def write_page(page: Page, folder: Path) -> None:
    """Write ``report.html``, and each figure as SVG and PDF."""
    (folder / "figures").mkdir()
    images = {}
    for figure in page.figures:
        files = figure.draw(*FIGURE_FORMATS)
        for suffix, content in files.items():
            (folder / "figures" / f"{figure.name}.{suffix}").write_bytes(content)
        images[figure.name] = b64encode(files["svg"]).decode()
    html = _render("page.html", page=page, images=images, has_files=True)
    (folder / "report.html").write_text(html, "utf-8")


def fragment(elements: list[Element]) -> str:
    """Some elements as HTML, for a notebook or another page. They need :func:`stylesheet`."""
    figures = [element for element in elements if isinstance(element, Figure)]
    images = {figure.name: b64encode(figure.draw("svg")["svg"]).decode() for figure in figures}
    return _render("elements.html", elements=elements, images=images, has_files=False)


def stylesheet() -> str:
    """The CSS of the elements."""
    return _render("elements.css")


def _render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("lkmnd.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.globals["kind"] = lambda element: type(element).__name__
    environment.globals["is_numeric"] = is_numeric
    return environment
