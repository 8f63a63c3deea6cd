"""Help in groups, and output for programs."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import click

JSON = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


class GroupedCommand(click.Command):
    """
    A command whose help lists its options under headings.

    Args:
        groups: The options' names, by heading. Those of no group come last.
    """

    def __init__(self, *args: Any, groups: Mapping[str, Sequence[str]], **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.groups = groups

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        left = {option.name: option.get_help_record(ctx) for option in options}
        sections = {
            title: [left.pop(name) for name in names] for title, names in self.groups.items()
        }
        sections["Other options"] = list(left.values())
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl([record for record in records if record], col_max=24)


def print_json(content: Any) -> None:
    """Print JSON data. A DataFrame in it becomes a list of rows, with null for no number."""
    click.echo(json.dumps(content, indent=2, allow_nan=False, default=_rows))


def _rows(table: Any) -> Any:
    return json.loads(table.to_json(orient="records", date_format="iso", double_precision=15))
