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

import click

from codex import pages
from lkmnd import LkmndError
from lkmnd.report.page import fragment, render

HERE = Path(__file__).parent
PATH = click.Path(path_type=Path)
NO_QUARTO = (
    "The codex needs Quarto. Install it from quarto.org, or run "
    "`micromamba create -n quarto -c conda-forge quarto` and activate that."
)


def plain(text):
    """Markdown that reads as this text, whatever it holds."""
    return re.sub(r"[^\w ]|_", lambda found: f"&#{ord(found[0])};", text)


def raw(blocks):
    return f"```{{=html}}\n{fragment(blocks).replace('`', '&#96;')}\n```\n"


def write_page(file, title, about, sections):
    body = "".join(f"\n## {s.title}\n\n{raw(s.blocks)}" for s in sections if s.blocks)
    file.write_text(f"---\ntitle: {title}\n---\n\n{raw([about])}{body}", "utf-8")
    return file.name


def write_sources(results, speed, target):
    """A page for each kind of result that each data set has, an index, and the sidebar."""
    sidebar, index = ["index.qmd"], ""
    for number, folder in enumerate(sorted(results.iterdir()), 1):
        if not (about := pages.about(folder)):
            continue
        files = {
            title: write_page(
                target / f"{number}-{make.__name__}.qmd", title, about["description"], make(folder)
            )
            for title, (needed, make) in pages.PAGES.items()
            if (folder / needed).exists()
        }
        sidebar.append({"section": plain(about["name"]), "contents": list(files.values())})
        index += f"\n## {plain(about['name'])} {{#set-{number}}}\n\n{raw([about['description']])}\n"
        index += "".join(f"- [{title}]({file})\n" for title, file in files.items())
    if not index:
        raise click.ClickException(f"{results} holds no data set's results; see docs/codex.md")
    sidebar.append(
        write_page(target / "speed.qmd", "Speed", "From the benchmark suite.", pages.speed(speed))
    )
    intro = (
        "How much user history do recommenders need? Every page is computed from stored results."
    )
    (target / "index.qmd").write_text(f"---\ntitle: Overview\n---\n\n{intro}\n{index}", "utf-8")
    (target / "blocks.css").write_text(
        render("blocks.css", {}) + "\nh2, p { overflow-wrap: anywhere; }\n"
    )
    (target / "sidebar.yml").write_text(
        json.dumps({"website": {"sidebar": {"style": "docked", "contents": sidebar}}})
    )
    (target / "_quarto.yml").write_text(
        (HERE / "_quarto.yml").read_text() + "metadata-files: [sidebar.yml]\n"
    )


def require_quarto(context, _, only_check):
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
def main(results, site, speed):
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
