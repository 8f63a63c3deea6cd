"""The settings that settle what a file leaves unclear."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from lkmnd.errors import InputError, explain


class ReadOptions(BaseModel, extra="forbid", frozen=True):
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

    @classmethod
    def check(cls, settings: Mapping[str, Any]) -> Self:
        """Validate settings, raising an error fit to show."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            raise InputError(explain(error, cls.model_fields)) from None
