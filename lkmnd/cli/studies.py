"""The commands that run a study or show one."""

import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lkmnd.cli import options
from lkmnd.cli.options import PATH, given
from lkmnd.cli.printing import JSON, GroupedCommand, print_json
from lkmnd.errors import IncompleteStudyError

if TYPE_CHECKING:
    from lkmnd.api.result import StudyResult


_CURVE_OPTIONS = {
    "Most studies need only": ["output", "models", "history", "tolerance", "columns", "dry_run"],
    "The question": ["config", "task", "policy", "metric", "extra_metrics", "confidence"],
    "Reading the log": [
        "where",
        "user_sample",
        "time_format",
        "decimal",
        "null_ids",
        "drop_invalid",
    ],
    "More for models to learn from": ["carry", "item_file", "user_file", "tag_file"],
    "Test periods": ["folds", "test_period", "test_span", "segments", "split"],
    "Top-N lists": [
        "serve",
        "candidates",
        "relevant",
        "positives",
        "exclude_seen",
        "max_queries",
        "list_length",
    ],
    "Training": ["tune", "trials", "repeats", "seed", "jobs", "ray"],
}
_EXAMPLES = """\b
Examples:
  lkmnd curve events.csv -o results
  lkmnd curve ratings.csv -m bmf --history 90d,1y,all -o results
"""


@click.command(cls=GroupedCommand, groups=_CURVE_OPTIONS, epilog=_EXAMPLES)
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
@click.option("--dry-run", is_flag=True, help="Check the study, and show its design.")
@options.flag("save-outputs", "Also keep predictions and recommendations.")
@options.reading
@JSON
def curve(output: Path | None, dry_run: bool, as_json: bool, **settings: Any) -> None:
    """
    Train models on growing lengths of history, and say how much each needs.

    DATA is a log: one or more files, a pattern, a folder, a zip or a LensKit data set. Defaults
    are in brackets.
    """
    if dry_run:
        _show_plan(output, given(settings), as_json=as_json)
    elif output is None:
        raise click.UsageError("name a folder for the results with -o DIR")
    else:
        data = tuple(map(str, settings["data"]))
        _run(output, given(settings), data=data, as_json=as_json)


@click.command()
@click.option("-o", "--output", type=PATH, metavar="DIR", default="demo-results", show_default=True)
@JSON
def demo(output: Path, as_json: bool) -> None:
    """Run a study on real MovieLens ratings, with no download."""
    from lkmnd.data.demo import STUDY, demo_log

    _run(output, {"data": demo_log(), **STUDY}, as_json=as_json)


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@options.criteria
@JSON
def report(folder: Path, as_json: bool, **criteria: Any) -> None:
    """Judge a study again, without training. It may have been interrupted."""
    from lkmnd.api.result import rejudge
    from lkmnd.results.folder import Folder
    from lkmnd.results.partial import has_plan

    result = rejudge(folder, **criteria)
    if has_plan(Folder(folder)):
        note = "These are the last whole results. A later study in this folder was interrupted."
        click.echo(note, err=True)
    _show(result, folder, as_json=as_json)


@click.command()
@JSON
def models(as_json: bool) -> None:
    """List the models that can be named."""
    from lkmnd.models.registry import MODELS
    from lkmnd.support.plugins import plugins

    rows = []
    for name, entry in MODELS.items():
        source = re.split("[.:]", entry.path)[0]
        rows.append({"model": name, "task": entry.tasks[0], "from": source, "about": entry.about})
    for name, point in plugins("models").items():
        if name not in MODELS:
            source = point.dist.name if point.dist else ""
            rows.append({"model": name, "task": "", "from": source, "about": point.value})
    if as_json:
        print_json(rows)
        return

    rows.insert(0, {"model": "MODEL", "task": "TASK", "from": "FROM", "about": "WHAT IT IS"})
    width = max(len(row["model"]) for row in rows)
    for row in rows:
        click.echo(f"{row['model']:{width}}  {row['task']:6}  {row['from']:7}  {row['about']}")


def _show_plan(output: Path | None, settings: dict[str, Any], *, as_json: bool) -> None:
    """The cells and then, where the eye lands, the design in words."""
    from lkmnd.api.studies import plan_study
    from lkmnd.report.tables import cell_table

    options.quieten_lenskit()
    planned = plan_study(output=output, **settings)
    if as_json:
        print_json({"design": planned.attrs["design"], "cells": planned})
        return

    trials = planned[planned["part"] == "trial"]
    cells = planned.drop(trials.index)
    click.echo(cell_table(cells).to_string(index=False) + "\n")
    click.echo("\n".join(planned.attrs["design"]))
    click.echo(f"{len(cells):,} cells, of which {cells['stored'].sum():,} are stored.")
    if len(trials):
        click.echo(f"Tuning adds {len(trials):,}, of which {trials['stored'].sum():,} are stored.")


def _run(
    output: Path, settings: dict[str, Any], *, data: tuple[str, ...] = (), as_json: bool
) -> None:
    from lkmnd.api.studies import history_curve

    options.quieten_lenskit()
    try:
        _show(history_curve(output=output, **settings), output, data=data, as_json=as_json)
    except IncompleteStudyError as error:
        _show(error.result, output, data=data, as_json=as_json)
        raise
    except KeyboardInterrupt:
        click.echo(
            "\nStopped. The finished cells are kept; the same command resumes, and "
            f"`lkmnd report {shlex.quote(str(output))}` shows the results so far.",
            err=True,
        )
        sys.exit(130)


def _show(
    result: "StudyResult", folder: Path, *, data: tuple[str, ...] = (), as_json: bool
) -> None:
    from lkmnd.report.answers import leading
    from lkmnd.report.cards import Paths
    from lkmnd.report.terminal import print_study

    if not as_json:
        print_study(result, Paths(folder, data) if data else Paths(folder))
        return
    print_json(
        {
            "report": str(folder / "report.html"),
            "partial": "partial" in result.study,
            "most_accurate": {answer.task: answer.model for answer in leading(result)},
            "decision": result.decision,
            "verdicts": result.verdicts[result.verdicts["population"] == "headline"],
            "deletions": result.deletions,
            "failed": [model for model in result.study["study"]["models"] if "error" in model],
        }
    )
