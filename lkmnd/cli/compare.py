"""The command that puts studies side by side."""

from pathlib import Path

import click

from lkmnd.cli.options import PATH
from lkmnd.cli.printing import JSON, print_json


@click.command()
@click.argument("folders", type=PATH, nargs=-1, required=True, metavar="DIR...")
@click.option("-o", "--output", type=PATH, metavar="DIR", help="For the page, figure and tables.")
@click.option("--latex", is_flag=True, help="Print the tables as LaTeX.")
@JSON
def compare(folders: tuple[Path, ...], output: Path | None, latex: bool, as_json: bool) -> None:
    """Put several studies in one figure and table, without training."""
    if latex and as_json:
        raise click.UsageError("give only one of --latex and --json")

    from lkmnd.api.compare import compare_results
    from lkmnd.report.terminal import print_comparison

    comparison = compare_results(folders)
    if output is not None:
        comparison.save(output)
    if as_json:
        print_json({"models": comparison.models, "differences": comparison.differences})
    elif latex:
        click.echo(comparison.to_latex(), nl=False)
    else:
        print_comparison(comparison)
    if output is not None:
        click.echo(f"The comparison is {output / 'report.html'}", err=as_json or latex)
