"""The commands that work on a log without training."""

from pathlib import Path
from typing import Any

import click

from lkmnd.cli import options
from lkmnd.cli.options import PATH, given


@click.command()
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.option("--fractions", metavar="A/B/C", help="Of train, tune and test; or two. [70/15/15]")
@click.option(
    "--round",
    type=click.Choice(["none", "day", "week", "month", "quarter", "year"]),
    help="[the coarsest that keeps each part within one point of its share]",
)
@click.option(
    "--dates", metavar="TUNE,TEST", help="Dates or a temporal.toml, instead of quantiles."
)
@click.option(
    "--min-train", type=click.IntRange(0), metavar="N", help="Ratings a tested user needs. [1]"
)
@click.option("-o", "--output", type=PATH, metavar="DIR", help="For the split and its report.")
@options.reading
def cutoffs(data: tuple[Path, ...], output: Path | None, **settings: Any) -> None:
    """Find clean dates that split DATA into training, tuning and test parts."""
    from lkmnd.data.reading import read_events
    from lkmnd.data.reading.options import ReadOptions
    from lkmnd.report.split_tables import part_table, tested_table
    from lkmnd.report.terminal import plain_console, print_table
    from lkmnd.results.folder import Folder
    from lkmnd.splitting.summary import find_cutoffs

    settings = given(settings)
    if "dates" in settings and settings.keys() & {"fractions", "round"}:
        raise click.UsageError("--dates takes the place of --fractions and --round")
    if output is not None:
        Folder(output, "cutoffs.json").check()
    reading = {key: settings.pop(key) for key in ReadOptions.model_fields if key in settings}
    events = read_events(data, ReadOptions.check(reading))
    console = plain_console()
    click.echo(events.describe(), err=True)
    summary = find_cutoffs(events, **settings)
    for table in (part_table(summary), tested_table(summary)):
        print_table(console, table)
    if output is not None:
        from lkmnd.api.splits import write_split

        options.quieten_lenskit()
        events = events.sorted()
        write_split(events, summary, output, source=data[0] if len(data) == 1 else None)
        console.print(f"The split and its report are in {output}.", soft_wrap=True)
        if summary.codex_warning():
            click.echo(summary.codex_warning(), err=True)


@click.command()
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.option("-o", "--output", type=PATH, required=True, help="A new file, or a new folder.")
@click.option("--results", type=PATH, metavar="DIR", help="A study of DATA.")
@click.option("-m", "--model", metavar="MODEL", help="Whose verdict, if the study had several.")
@click.option("--policy", metavar="NAME", help="Which policy, if the study had several.")
@click.option("--keep", metavar="DURATION", help="Such as 2y, instead of a study.")
@click.option("--as-of", metavar="DATE", help="From when --keep counts back. [now]")
@options.decoding
def minimize(data: tuple[Path, ...], output: Path, **settings: Any) -> None:
    """Write the part of DATA that a study found necessary. DATA itself is not altered."""
    from lkmnd.minimizing.minimize import minimize_log

    options.quieten_lenskit()
    kept = minimize_log(data, output, **given(settings))
    click.echo(kept.source, err=True)
    click.echo(f"{kept}\nThe kept rows are in {output}.")
