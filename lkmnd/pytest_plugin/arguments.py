"""
The short spellings ``--benchmark`` and ``--data``.

Many projects have options of these names, and pytest stops if one is registered twice. So they are
never registered. They are rewritten to lkmnd's long names, and only where nothing else claims them,
which is where pytest would otherwise refuse the command.
"""

from pathlib import Path

import pytest

_LONG_NAMES = {"--benchmark": "--lkmnd-benchmark", "--data": "--lkmnd-data"}


def may_be_ours(args: list[str]) -> bool:
    """Whether a command has one of the options, in either spelling."""
    names = {_name(arg) for arg in args}
    return not names.isdisjoint([*_LONG_NAMES, *_LONG_NAMES.values()])


def unclaimed(parser: pytest.Parser, args: list[str]) -> set[str]:
    """The options in a command that no plug-in and no conftest file has registered."""
    known, unknown = parser.parse_known_and_unknown_args(args)
    # An unknown option whose value has a space in it is taken for a path.
    return {arg for arg in [*unknown, *known.file_or_dir] if arg.startswith("-")}


def spelt_out(args: list[str], unclaimed: set[str]) -> list[str]:
    """A command with the long name for each short one that is unclaimed."""
    spelt = []
    for arg in args:
        name = _name(arg)
        is_ours = name in _LONG_NAMES and arg in unclaimed
        spelt.append(_LONG_NAMES[name] + arg.removeprefix(name) if is_ours else arg)
    return spelt


def with_data_joined(args: list[str], unclaimed: set[str]) -> list[str]:
    """A command with ``--data=PATH`` for ``--data PATH``, if the option is ours."""
    ours = {"--lkmnd-data"} | ({"--data"} & unclaimed)
    joined: list[str] = []
    for arg in args:
        if joined and joined[-1] in ours and not arg.startswith("-"):
            joined[-1] += f"={arg}"
        else:
            joined.append(arg)
    return joined


def located(data: str, folder: Path) -> Path:
    """The value of ``--data``, counted from the folder where pytest was started."""
    return folder / Path(data).expanduser()


def _name(arg: str) -> str:
    return str(arg).partition("=")[0]
