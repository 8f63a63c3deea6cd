"""The commands that run a study or show one."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lkmnd.cli import options
from lkmnd.cli.options import PATH, given
from lkmnd.errors import IncompleteStudyError

if TYPE_CHECKING:
    from lkmnd.api.result import StudyResult


@click.command()
@click.argument("data", type=PATH, nargs=-1)
@click.option("-c", "--config", type=PATH, metavar="STUDY.toml", help="A study file.")
@click.option("-o", "--output", type=PATH, metavar="DIR", help="For the results.")
@click.option(
    "-m",
    "--model",
    "models",
    metavar="MODEL",
    multiple=True,
    help="NAME or module:Class, with :key=value,... after it, or a pipeline file. Repeatable.",
)
@click.option("--task", metavar="NAME", help="rating or topn. [each model's own]")
@click.option(
    "--split",
    metavar="NAME|FILE",
    help="sliding, equal-duration, global, dates, a temporal.toml or a plug-in's. [sliding]",
)
@click.option(
    "--segments",
    type=int,
    metavar="N",
    help="Cut the log into segments, as the paper does with 11.",
)
@click.option("--folds", type=int, metavar="N", help="Test periods. [12 or more; 4 in segments]")
@click.option(
    "--test-period",
    metavar="DURATION",
    help="How long each is. [from the log]",
)
@click.option(
    "--test-span", metavar="DURATION", help="How far back the folds are spread. [from the log]"
)
@click.option(
    "--history", metavar="LIST", help="Such as 90d,6mo,2y,all, or segments. [from the log]"
)
@click.option(
    "--policy",
    metavar="NAME",
    multiple=True,
    help="recent, random, per-user, active-users, training-only or profile-only. Repeatable. "
    "[recent]",
)
@click.option(
    "--exclude-seen",
    type=click.Choice(["auto", "kept", "all", "none"]),
    help="Which of a user's earlier items their list leaves out. [auto]",
)
@click.option(
    "--serve",
    type=click.Choice(["frozen", "fresh"]),
    help="One query for each user, or for each visit. [fresh for top-N by the calendar]",
)
@click.option(
    "--candidates",
    metavar="RULE",
    help="all, live, or a duration within which an item had a row. [live by the calendar]",
)
@click.option("--max-queries", type=int, metavar="N", help="For each user and fold. [50]")
@click.option(
    "--relevant",
    metavar="SQL",
    help="The rows that count as hits: a condition, all or above-mean. [above-mean with ratings]",
)
@click.option("--positives", metavar="SQL", help="The same for the rows that rankers train on.")
@click.option("--list-length", type=int, metavar="N", help="Of top-N lists. [100]")
@click.option(
    "--extra-metric",
    "extra_metrics",
    metavar="NAME",
    multiple=True,
    help="Such as NDCG@20, or an import path. Repeatable.",
)
@click.option("--user-sample", type=float, metavar="X", help="The share of the users to use. [1]")
@options.criteria
@click.option("--seed", type=int, metavar="N", help="Of all random choices. [42]")
@click.option("--repeats", type=int, metavar="N", help="Trainings of each cell. [1]")
@click.option(
    "--tune",
    is_flag=False,
    flag_value="true",
    metavar="[FILE]",
    help="Choose settings for each length, from a model's search space or grid, or from FILE.",
)
@click.option("--trials", type=int, metavar="N", help="Settings tried for each length. [20]")
@click.option("--jobs", type=int, metavar="N", help="Cores to use. [all]")
@click.option(
    "--ray",
    is_flag=False,
    flag_value="local",
    metavar="[ADDRESS]",
    help="Run the cells on a Ray cluster, or on a new local one.",
)
@click.option("--dry-run", is_flag=True, help="Check the study and list its cells.")
@options.flag("save-outputs", "Also keep predictions and recommendations.")
@options.reading
def curve(output: Path | None, dry_run: bool, **settings: Any) -> None:
    """
    Train models on growing lengths of history, and say how much each needs.

    DATA is a log: one or more files, a pattern, a folder, a zip or a LensKit data set.
    """
    if dry_run:
        _list_cells(output, given(settings))
    elif output is None:
        raise click.UsageError("name a folder for the results with -o DIR")
    else:
        _run(output, given(settings))


@click.command()
@click.option("-o", "--output", type=PATH, metavar="DIR", default="demo-results", show_default=True)
def demo(output: Path) -> None:
    """Run a study on real MovieLens ratings, with no download."""
    from lkmnd.data.demo import MODELS, demo_log

    _run(output, {"data": demo_log(), "models": MODELS})


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@options.criteria
def report(folder: Path, **criteria: Any) -> None:
    """Write a study's verdicts and figures again, without training."""
    from lkmnd.api.result import rejudge

    _show(rejudge(folder, **criteria), folder)


@click.command()
def models() -> None:
    """List the models that can be named."""
    from lkmnd.models.registry import MODELS
    from lkmnd.support.plugins import plugins

    rows = {"MODEL": ("TASK", "FROM", "WHAT IT IS")}
    for name, entry in MODELS.items():
        rows[name] = (entry.tasks[0], re.split("[.:]", entry.path)[0], entry.about)
    for name, point in plugins("models").items():
        rows.setdefault(name, ("", point.dist.name if point.dist else "", point.value))
    width = max(map(len, rows))
    for name, (task, source, about) in rows.items():
        click.echo(f"{name:{width}}  {task:6}  {source:7}  {about}")


def _list_cells(output: Path | None, settings: dict[str, Any]) -> None:
    from lkmnd.api.studies import plan_study
    from lkmnd.report.tables import cell_table

    options.quieten_lenskit()
    cells = plan_study(output=output, **settings)
    trials = cells[cells["part"] == "trial"]
    cells = cells.drop(trials.index)
    click.echo(cell_table(cells).to_string(index=False))
    click.echo(f"{len(cells):,} cells, of which {cells['stored'].sum():,} are stored.")
    if len(trials):
        click.echo(f"Tuning adds {len(trials):,}, of which {trials['stored'].sum():,} are stored.")


def _run(output: Path, settings: dict[str, Any]) -> None:
    from lkmnd.api.studies import history_curve

    options.quieten_lenskit()
    try:
        _show(history_curve(output=output, **settings), output)
    except IncompleteStudyError as error:
        _show(error.result, output)
        raise
    except KeyboardInterrupt:
        click.echo("\nStopped. The finished cells are kept; the same command resumes.", err=True)
        sys.exit(130)


def _show(result: "StudyResult", folder: Path) -> None:
    from lkmnd.report.tables import verdict_table
    from lkmnd.report.terminal import plain_console, print_table

    console = plain_console()
    print_table(console, verdict_table(result))
    for sentence in result.sentences:
        console.print(sentence, end="\n\n", soft_wrap=not console.is_terminal)
    console.print(f"Results are in {folder}; open {folder / 'report.html'}.", soft_wrap=True)
