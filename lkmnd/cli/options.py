"""Options that several commands share. None has a default here, so that a study file's stands."""

import logging
import sys
import warnings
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


decoding = _together(
    click.option(
        "--columns",
        metavar="SPEC",
        help="Which column is which: user=customer,time=when or item,user,-,rating,time. "
        "The other roles are event, weight and session.",
    ),
    click.option("--where", metavar="SQL", help='The rows to study, such as "Quantity > 0".'),
    click.option(
        "--time-format",
        metavar="FORM",
        help="s, ms, us, ns, days, excel, day-first, month-first, or a strptime pattern.",
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The ratings' decimal mark."),
    click.option(
        "--null-ids",
        type=click.Choice(["missing", "keep"]),
        help="Whether an id such as NA or NULL means that there is none.",
    ),
    flag("drop-invalid", "Leave out rows with a missing or unreadable value."),
)

reading = _together(
    decoding,
    click.option("--carry", metavar="A,B", help="More columns to pass to models."),
    click.option("--item-file", type=PATH, metavar="FILE", help="A table of item attributes."),
    click.option("--user-file", type=PATH, metavar="FILE", help="A table of user attributes."),
    click.option("--tag-file", type=PATH, metavar="FILE", help="A table of items, tags and times."),
)

criteria = _together(
    click.option("--metric", metavar="NAME", help="What decides. [RMSE or NDCG@10]"),
    click.option("--tolerance", type=float, metavar="X", help="The share that may be lost. [0.01]"),
    click.option("--confidence", type=float, metavar="X", help="Of the bounds. [0.95]"),
)


def quieten_lenskit() -> None:
    """LensKit would log every epoch of every cell, and a traceback for each model that fails."""
    import structlog

    warnings.filterwarnings("ignore", module="lenskit|torch|pydantic")
    if not structlog.is_configured():
        structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    elif not click.get_current_context().find_root().params.get("verbosity"):
        logging.getLogger("lenskit").setLevel(logging.CRITICAL)
    if "lenskit.logging" in sys.modules:  # its bars would fight ours for the terminal
        sys.modules["lenskit.logging"].set_progress_impl(None)
