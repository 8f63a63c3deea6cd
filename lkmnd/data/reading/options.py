"""The settings that settle what a file leaves unclear."""

from pathlib import Path
from typing import Literal

from lkmnd.support.settings import Settings

FILE_OPTIONS = ("item_file", "user_file", "tag_file")


class ReadOptions(Settings):
    """How to read a log. A clean file needs none of these."""

    columns: str | dict[str, str] | None = None
    """By name, as ``user=customer,time=when``, or by position, as ``item,user,-,rating,time``."""
    time_format: str | None = None
    """``s``, ``ms``, ``us``, ``ns``, ``days``, ``excel``, ``day-first``, ``month-first``, or a
    ``strptime`` pattern."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of the ratings."""
    drop_invalid: bool = False
    """Whether rows with a missing or unreadable value are left out instead of refused."""
    item_file: Path | None = None
    """A table of item attributes."""
    user_file: Path | None = None
    """A table of user attributes."""
    tag_file: Path | None = None
    """A table of items, tags and the times at which they were given."""
