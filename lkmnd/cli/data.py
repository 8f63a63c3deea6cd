"""The commands that work on a log without training."""

import json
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
@click.option("--json", "as_json", is_flag=True, help="Print the cutoffs and counts as JSON.")
@options.reading
def cutoffs(data: tuple[Path, ...], output: Path | None, as_json: bool, **settings: Any) -> None:
    """Find clean dates that split DATA into training, tuning and test parts."""
    from lkmnd.data.reading import read_events
    from lkmnd.data.reading.options import ReadOptions
    from lkmnd.report.plain_text import plain_console, print_table
    from lkmnd.report.split_tables import part_table, tested_table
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
    if as_json:
        click.echo(json.dumps(summary.to_json_data(), indent=2))
    else:
        for table in (part_table(summary), tested_table(summary)):
            print_table(console, table)
    if output is not None:
        from lkmnd.api.splits import write_split

        options.quieten_lenskit()
        events = events.sorted()
        write_split(events, summary, output, source=data[0] if len(data) == 1 else None)
        click.echo(f"The split and its report are in {output}.", err=as_json)
        if summary.codex_warning():
            click.echo(summary.codex_warning(), err=True)


@click.command()
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.option("--decision", type=PATH, metavar="FILE", help="A study's decision.json.")
@click.option("--results", type=PATH, metavar="DIR", help="Instead, a study of this very DATA.")
@click.option("--keep", metavar="DURATION", help="Instead, a period such as 2y.")
@click.option("-m", "--model", metavar="MODEL", help="Whose verdict, if the study had several.")
@click.option("--policy", metavar="NAME", help="Which policy, if the study had several.")
@click.option("--as-of", metavar="DATE", help="From when a decision or --keep counts back. [now]")
@click.option("-o", "--output", type=PATH, help="A new file or folder for the kept rows.")
@click.option("--sql", is_flag=True, help="Instead, print the condition for a DELETE.")
@click.option("--table", metavar="NAME", help="The table's name, for --sql. [that of DATA]")
@click.option("--dry-run", is_flag=True, help="Instead, only count what would be deleted.")
@click.option("--json", "as_json", is_flag=True, help="Print the receipt as JSON.")
@options.decoding
def minimize(
    data: tuple[Path, ...],
    output: Path | None,
    sql: bool,
    table: str | None,
    dry_run: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Write the part of DATA that a study found necessary. DATA itself is not altered."""
    if (output is not None) + sql + dry_run != 1:
        raise click.UsageError("give one of -o OUT, --sql and --dry-run")
    if table is not None and not sql:
        raise click.UsageError("--table goes with --sql")

    from lkmnd.minimizing.minimize import minimize_log

    options.quieten_lenskit()
    kept = minimize_log(data, output, **given(settings))
    click.echo(kept.source, err=True)
    for warning in kept.warnings:
        click.echo(f"Warning: {warning}.", err=True)

    if sql:
        table = table or data[0].resolve().name.partition(".")[0]
        receipt = kept.receipt(table=table, sql=kept.sql(table))
        file = _leave_sql_receipt(receipt, settings["decision"] or settings["results"])
        click.echo(f"{kept}\nThe receipt is in {file}.", err=True)
        click.echo(f"Delete from the table {table} where:", err=True)
        text = receipt["sql"]
    elif output is None:
        receipt = kept.receipt(dry_run=True)
        text = f"{kept}\nThis was a dry run; nothing was written."
    else:
        receipt = kept.receipt(output=output.name)
        text = f"{kept}\nThe kept rows are in {output}, and the receipt is in {kept.receipt_file}."
    click.echo(json.dumps(receipt, indent=2) if as_json else text)


def _leave_sql_receipt(receipt: dict[str, Any], study: Path | None) -> Path:
    """Beside the decision or results, or else in the working folder."""
    from lkmnd.minimizing.receipt import write_receipt

    folder = Path() if study is None else study if study.is_dir() else study.parent
    return write_receipt(receipt, folder / f"sql-{receipt['date'][:10]}")
