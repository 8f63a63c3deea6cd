"""A study's design: its folds and its lengths of history."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from pydantic import Field, field_validator

from lkmnd.data.log import DAY, Log, format_date
from lkmnd.errors import InputError
from lkmnd.splitting.calendar import MIN_FOLDS, Calendar
from lkmnd.splitting.folds import MAX_SEGMENTS, Fold, check_folds, describe_extent
from lkmnd.splitting.lengths import Length, parse_history
from lkmnd.splitting.registry import make_folds
from lkmnd.support.settings import Settings

DEFAULT_TEST_PERIOD = "30d"
"""For ``--split sliding`` with history in durations."""
_MIN_CHOSEN_FOLDS = 4


class DesignSettings(Settings):
    """What a user may say of the design. The defaults apply only to a design in segments."""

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
    named = settings.model_fields_set
    lengths = None if settings.history is None else parse_history(settings.history)
    counts_segments = lengths is not None and lengths[0].unit == ""
    if settings.test_period is not None and "segments" in named:
        raise InputError("--segments and --test-period each set the folds' length; give one")

    if counts_segments or named & {"segments", "split"}:
        if settings.test_span is not None:
            raise InputError(
                "--test-span spreads folds over the calendar; it does not go with --segments, "
                "--split, or --history in segments"
            )
        return _named_design(log, settings, lengths)

    design = _calendar_design(log, settings, lengths)
    if design is not None:
        return design
    if settings.test_period or settings.test_span or (lengths and lengths[0].is_duration):
        raise InputError(
            f"too few test periods have rows, and rows before them: {describe_extent(log.times)}; "
            "shorten --test-period, use fewer --folds, or give --history in segments"
        )
    design = _named_design(log, settings, lengths)
    excuse = "The log's times are too close or too few for a design by the calendar."
    return replace(design, description=f"{excuse} {design.description}")


def _named_design(log: Log, settings: DesignSettings, lengths: list[Length] | None) -> Design:
    """Folds from a splitter. By default these are the sliding segments of Larson et al. (2017)."""
    steps = max(settings.segments - settings.folds, 1)
    lengths = lengths or parse_history(f"1..{steps},all")
    period = settings.test_period
    slides = settings.split == "sliding" and "segments" not in settings.model_fields_set
    if period is None and slides and lengths[0].is_duration:
        period = DEFAULT_TEST_PERIOD
    folds = make_folds(
        log, settings.split, settings.segments, settings.folds, period, skip_empty=True
    )
    return _design(folds, lengths, None if period is None else Length.parse(period))


def _calendar_design(
    log: Log, settings: DesignSettings, lengths: list[Length] | None
) -> Design | None:
    """Folds spread over the newest part of the log; None if it cannot hold them."""
    calendar = Calendar(log)
    n_folds = settings.folds if "folds" in settings.model_fields_set else None
    period = None if settings.test_period is None else Length.parse(settings.test_period)

    if period is not None and n_folds is not None and settings.test_span is None:
        folds = make_folds(log, "sliding", settings.segments, n_folds, str(period), skip_empty=True)
    else:
        span = _test_span(calendar, settings.test_span, period)
        period = period or calendar.choose_period(span, n_folds or MIN_FOLDS)
        if period is None:
            return None
        folds = calendar.spread_folds(period, span, n_folds)
        is_free = settings.test_period is None and settings.test_span is None
        if len(folds) < (n_folds or (_MIN_CHOSEN_FOLDS if is_free else 1)):
            return None
        folds = check_folds(folds, log)

    if lengths is None:
        lengths = calendar.choose_lengths(period, folds)
        if len(lengths) == 1:
            return None
    return _design(folds, lengths, period)


def _test_span(calendar: Calendar, given: str | None, period: Length | None) -> int:
    """How far back the folds go, in nanoseconds."""
    if given is None:
        span = calendar.choose_span()
        if period is None:
            return span
        return max(span, min(round(MIN_FOLDS * period.size * DAY), calendar.extent // 2))
    span = calendar.end - Length.parse(given).before(calendar.end)
    if span >= calendar.extent:
        raise InputError(
            f"--test-span {given} leaves nothing to train on: {describe_extent(calendar.log.times)}"
        )
    if period is not None and period.size > Length.parse(given).size:
        raise InputError(f"--test-period {period} is longer than --test-span {given}")
    return span


def _design(folds: list[Fold], lengths: list[Length], period: Length | None) -> Design:
    history = ",".join(map(str, lengths))
    count = f"{len(folds)} test period{'s' * (len(folds) > 1)}"
    if period is not None:
        count += f" of {period.in_words()}"
    has_gaps = any(older.test_end < newer.test_start for newer, older in pairwise(folds))
    dates = f"{format_date(folds[-1].test_start)} to {format_date(folds[0].test_end - 1)}"
    unit = " (in segments)" if lengths[0].unit == "" else ""
    return Design(
        folds=folds,
        lengths=lengths,
        by_calendar=period is not None,
        settings={
            "history": history,
            "test_period": None if period is None else str(period),
            "folds": len(folds),
        },
        description=(
            f"Design: {count}, {'spread ' * has_gaps}from {dates}. Before each, models are trained "
            f"on these lengths of history{unit}: {history.replace(',', ', ')}."
        ),
    )
