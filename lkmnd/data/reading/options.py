"""The settings that choose a log's rows and columns, and settle what a file leaves unclear."""

from pathlib import Path
from typing import Literal

from lkmnd.support.settings import Settings

FILE_OPTIONS = ("item_file", "user_file", "tag_file")


class ReadOptions(Settings):
    """How to read a log. A clean file needs none of these."""

    columns: str | dict[str, str] | None = None
    """By name, as ``user=customer,time=when``, or by position, as ``item,user,-,rating,time``."""
    where: str | None = None
    """An SQL condition that chooses the rows to study, such as ``Quantity > 0``."""
    carry: str | list[str] | None = None
    """More columns to pass to models, as ``price,country`` or a list."""
    time_format: str | None = None
    """``s``, ``ms``, ``us``, ``ns``, ``days``, ``excel``, ``day-first``, ``month-first``, or a
    ``strptime`` pattern."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of the ratings and weights."""
    null_ids: Literal["missing", "keep"] | None = None
    """Whether an id such as ``NA`` or ``NULL`` means that there is none, or is an id."""
    drop_invalid: bool = False
    """Whether rows with a missing or unreadable value are left out instead of refused."""
    item_file: Path | None = None
    """A table of item attributes."""
    user_file: Path | None = None
    """A table of user attributes."""
    tag_file: Path | None = None
    """A table of items, tags and the times at which they were given."""

    @property
    def carried(self) -> list[str]:
        """The names in ``carry``, each once."""
        names = self.carry.split(",") if isinstance(self.carry, str) else self.carry or []
        return list(dict.fromkeys(name.strip() for name in names if name.strip()))
