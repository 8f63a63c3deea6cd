"""Options that several commands share. None has a default here, so that a study file's stands."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

type Decorator = Callable[[Any], Any]

PATH = click.Path(path_type=Path)


def flag(name: str, text: str) -> Decorator:
    """An option that is true, false with ``--no-``, or not given."""
    return click.option(f"--{name}/--no-{name}", default=None, help=text)


def given(settings: dict[str, Any]) -> dict[str, Any]:
    """The options that the user typed."""
    return {key: value for key, value in settings.items() if value not in (None, ())}


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


reading = _together(
    click.option(
        "--columns",
        metavar="SPEC",
        help="Which column is which: user=customer,time=when or item,user,-,rating,time.",
    ),
    click.option(
        "--time-format",
        metavar="FORM",
        help="s, ms, us, ns, days, excel, day-first, month-first, or a strptime pattern.",
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The ratings' decimal mark."),
    flag("drop-invalid", "Leave out rows with a missing or unreadable value."),
    click.option("--item-file", type=PATH, metavar="FILE", help="A table of item attributes."),
    click.option("--user-file", type=PATH, metavar="FILE", help="A table of user attributes."),
)

criteria = _together(
    click.option("--metric", metavar="NAME", help="What decides. [RMSE or NDCG@10]"),
    click.option("--tolerance", type=float, metavar="X", help="The share that may be lost. [0.01]"),
    click.option("--confidence", type=float, metavar="X", help="Of the bounds. [0.95]"),
)
