"""
The ``lkmnd`` command, which is also ``lenskit mnd``.

Every ``lenskit`` call loads this package, so each command imports what it needs only when it runs.
"""

import faulthandler
import os
import sys
from pathlib import Path
from typing import Any

import click

from lkmnd import __version__
from lkmnd.cli.compare import compare
from lkmnd.cli.data import cutoffs, minimize
from lkmnd.cli.studies import curve, demo, models, report
from lkmnd.errors import InputError, LkmndError, RefusalError, explain


class _Commands(click.Group):
    """Reports lkmnd's errors as one message. Status 1 is a failure, 2 bad input, 3 a refusal."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (LkmndError, MemoryError) as error:
            cause = f"out of memory. {error}" if isinstance(error, MemoryError) else error
            click.echo(f"Error: {cause}", err=True)
            if isinstance(error, RefusalError):
                sys.exit(3)
            sys.exit(2 if isinstance(error, InputError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="lkmnd")
@click.pass_context
def mnd(ctx: click.Context) -> None:
    """Find out how much user history a recommender needs."""
    is_under_lenskit = ctx.parent is not None
    if not is_under_lenskit and ctx.invoked_subcommand in (curve.name, demo.name):
        _configure_lenskit()


def _configure_lenskit() -> None:
    """Apply ``lenskit.toml``, looking for it where the ``lenskit`` command does."""
    named_root = os.environ.get("LK_PROJECT_ROOT")
    candidates = [folder / "lenskit.toml" for folder in (Path.cwd(), *Path.cwd().parents)]
    candidates.append(Path("lenskit.local.toml"))
    if not named_root and not any(os.path.exists(file) for file in candidates):
        return  # without importing LensKit, which takes seconds

    from lenskit.config import configure, locate_configuration_root
    from pydantic import ValidationError

    root = Path(named_root) if named_root else locate_configuration_root()
    try:
        configure(root)
    except (OSError, ValueError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise InputError(f"cannot use the lenskit.toml in {root or Path.cwd()}: {cause}") from None


for _command in (compare, curve, cutoffs, demo, minimize, models, report):
    mnd.add_command(_command)


def main() -> None:
    """Run the command line."""
    faulthandler.enable()  # if a model crashes the process, say where
    mnd(prog_name="lkmnd")
