"""
The ``lkmnd`` command, which is also ``lenskit mnd``.

Every ``lenskit`` call loads this package, so each command imports what it needs only when it runs.
"""

import sys
from typing import Any

import click

from lkmnd import __version__
from lkmnd.cli.data import cutoffs, minimize
from lkmnd.cli.studies import curve, demo, models, report
from lkmnd.errors import InputError, LkmndError


class _Commands(click.Group):
    """Reports lkmnd's errors as one message, with status 2 for bad input and 1 for a failure."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (LkmndError, MemoryError) as error:
            cause = f"out of memory. {error}" if isinstance(error, MemoryError) else error
            click.echo(f"Error: {cause}", err=True)
            sys.exit(2 if isinstance(error, InputError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="lkmnd")
def mnd() -> None:
    """Find out how much user history a recommender needs."""


for _command in (curve, cutoffs, demo, minimize, models, report):
    mnd.add_command(_command)


def main() -> None:
    """Run the command line."""
    mnd(prog_name="lkmnd")
