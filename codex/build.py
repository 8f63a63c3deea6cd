"""
Build the codex from stored results.

    python -m codex.build RESULTS SITE [--speed BENCHMARKS.json]
"""

import json
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from codex import model_pages, overview
from codex.articles import Article
from lkmnd import LkmndError
from lkmnd.report.elements import Element, Lead, Section
from lkmnd.report.page import fragment, stylesheet
from lkmnd.report.terms import explaining

HERE = Path(__file__).parent
PATH = click.Path(path_type=Path)
CSS = "\nh2, p { overflow-wrap: anywhere; }\nmain h2 { margin-top: 2rem !important; }\n"
SCOPE = (
    "An answer holds for its log and its model, and the ones above are those of the most accurate "
    "model. Each page below asks one question, and computes its answer from stored results."
)
NO_QUARTO = (
    "The codex needs Quarto. Install it from quarto.org, or run "
    "`micromamba create -n quarto -c conda-forge quarto` and activate that."
)


def plain(text: str) -> str:
    """Markdown that reads as this text, whatever it holds."""
    return re.sub(r"[^\w ]|_", lambda found: f"&#{ord(found[0])};", text)


def raw(elements: list[Element]) -> str:
    """Markdown that shows some elements."""
    return f"```{{=html}}\n{fragment(elements).replace('`', '&#96;')}\n```\n"


def write_article(file: Path, article: Article, data: str = "") -> None:
    """The question as its title, then the answer, the method and the evidence."""
    explained: set[str] = set()
    opening: list[Element] = [Lead(article.answer)]
    text = f"---\ntitle: {article.question}\n---\n\n{raw(explaining(opening, explained))}"
    method: list[Element] = [*article.method, *([f"The data is {data}."] if data else [])]
    for section in [Section("Method", method), *article.sections]:
        if section.elements:
            text += f"\n## {section.title}\n\n{raw(explaining(section.elements, explained))}"
    file.write_text(text, "utf-8")


def index_entry(file: str, article: Article) -> str:
    return f"\n[{article.question}]({file})\n\n{raw([article.answer])}"


def write_sources(results: Path, speed: Path, target: Path) -> None:
    """A page for each kind of result that each data set has, an overview, and the sidebar."""
    described = {folder: overview.about(folder) for folder in sorted(results.iterdir())}
    data_sets = {folder: about for folder, about in described.items() if about}
    if not data_sets:
        raise click.ClickException(f"{results} holds no data set's results; see docs/codex.md")

    sidebar: list[Any] = [{"text": "Overview", "href": "index.qmd"}]
    answers: list[Element] = []
    index = ""
    for number, (folder, about) in enumerate(data_sets.items(), 1):
        answers += [
            Lead(text, f"{task}, on {about['name']}")
            for task, text in overview.answer(folder).items()
        ]
        index += f"\n## {plain(about['name'])} {{#set-{number}}}\n\n{raw([about['description']])}"
        links = []
        for name, (needed, make) in overview.PAGES.items():
            if all((folder / part).exists() for part in needed):
                file = f"{number}-{make.__name__}.qmd"
                article = make(folder)
                write_article(target / file, article, about["description"])
                links.append({"text": name, "href": file})
                index += index_entry(file, article)
        sidebar.append({"section": plain(about["name"]), "contents": links})

    article = model_pages.speed(speed)
    write_article(target / "speed.qmd", article)
    sidebar.append({"text": "Speed", "href": "speed.qmd"})
    index += f"\n## Speed\n{index_entry('speed.qmd', article)}"

    opening = explaining([*answers, f"{overview.tally(list(data_sets))} {SCOPE}"], set())
    title = "How much user history do recommenders need?"
    (target / "index.qmd").write_text(f"---\ntitle: {title}\n---\n\n{raw(opening)}{index}", "utf-8")
    write_settings(sidebar, target)


def write_settings(sidebar: list[Any], target: Path) -> None:
    (target / "elements.css").write_text(stylesheet() + CSS)
    website = {"sidebar": {"style": "docked", "contents": sidebar}}
    (target / "sidebar.yml").write_text(json.dumps({"website": website}))
    settings = (HERE / "_quarto.yml").read_text() + "metadata-files: [sidebar.yml]\n"
    (target / "_quarto.yml").write_text(settings)


def require_quarto(context: click.Context, _: click.Parameter, only_check: bool) -> None:
    if not shutil.which("quarto"):
        raise click.ClickException(NO_QUARTO)
    if only_check:
        context.exit()


@click.command()
@click.argument("results", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("site", type=PATH)
@click.option(
    "--speed", type=click.Path(exists=True), default=HERE.parent / "benchmarks" / "results.json"
)
@click.option(
    "--check",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=require_quarto,
    help="Only look for Quarto.",
)
def main(results: Path, site: Path, speed: Path) -> None:
    if site.exists() and any(site.iterdir()) and not (site / "site_libs").is_dir():
        raise click.ClickException(f"{site} holds other files; name a new or empty folder")
    with TemporaryDirectory() as folder:
        try:
            write_sources(results, speed, Path(folder))
        except LkmndError as error:
            raise click.ClickException(str(error)) from None
        subprocess.run(["quarto", "render", "--quiet"], cwd=folder, check=True)
        shutil.copytree(Path(folder, "_site"), site, dirs_exist_ok=True)
    click.echo(f"The codex is in {site}; open {site / 'index.html'}.")


if __name__ == "__main__":
    main()
