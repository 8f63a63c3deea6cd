"""A study's design: its folds and its lengths of history."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field, field_validator

from lkmnd.data.log import Log
from lkmnd.errors import InputError
from lkmnd.splitting.folds import MAX_SEGMENTS, Fold
from lkmnd.splitting.lengths import Length, parse_history
from lkmnd.splitting.registry import make_folds
from lkmnd.support.settings import Settings

DEFAULT_TEST_PERIOD = "30d"


class DesignSettings(Settings):
    """What a user may say of the design."""

    split: Any = "sliding"
    segments: int = Field(11, ge=2, le=MAX_SEGMENTS)
    folds: int = Field(4, ge=1, lt=MAX_SEGMENTS)
    test_period: str | None = None
    history: str | None = None
    test_span: str | None = None

    @field_validator("history", mode="before")
    @classmethod
    def _check_history(cls, history: Any) -> str | None:
        if history is None:
            return None
        listed = history if isinstance(history, list | tuple | range) else str(history)
        return ",".join(map(str, parse_history(listed)))

    @field_validator("test_period", "test_span")
    @classmethod
    def _check_period(cls, period: str | None) -> str | None:
        return None if period is None else str(Length.duration(period))


@dataclass(frozen=True)
class Design:
    """The folds and the lengths of a study."""

    folds: list[Fold]
    """Newest first."""
    lengths: list[Length]
    """Shortest first."""
    by_calendar: bool
    """Whether the folds are periods of the calendar, and not shares of the rows."""
    settings: dict[str, Any]
    """The values that were chosen for the keys of :class:`DesignSettings`."""
    description: str = ""
    """The design in words."""


def choose_design(log: Log, settings: DesignSettings) -> Design:
    """The design that the settings name, with what they leave open chosen from the log."""
    steps = max(settings.segments - settings.folds, 1)
    lengths = parse_history(settings.history or f"1..{steps},all")
    period = settings.test_period
    in_segments = "segments" in settings.model_fields_set
    if period is not None and in_segments:
        raise InputError("--segments and --test-period each set the folds' length; give one")
    if (
        period is None
        and settings.split == "sliding"
        and not in_segments
        and lengths[0].is_duration
    ):
        period = DEFAULT_TEST_PERIOD
    return Design(
        folds=make_folds(log, settings.split, settings.segments, settings.folds, period),
        lengths=lengths,
        by_calendar=period is not None,
        settings={"history": ",".join(map(str, lengths)), "test_period": period},
    )
