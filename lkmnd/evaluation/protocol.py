"""How models are served and what counts as a hit. docs/protocol.md explains each setting."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from lkmnd.errors import InputError
from lkmnd.splitting.lengths import Length
from lkmnd.support.settings import Settings

type Serving = Literal["frozen", "fresh"]
type Exclusion = Literal["kept", "all", "none"]

EVERY_ROW = "all"
ABOVE_MEAN = "above-mean"
NAMED_RULES = (EVERY_ROW, ABOVE_MEAN)
"""The rules for rows that have a name. Any other rule is a condition in SQL."""


def as_list(value: object) -> list[object]:
    """One value or several, as a list."""
    return list(value) if isinstance(value, list | tuple) else [value]


class ProtocolSettings(Settings):
    """What a user may say of the protocol."""

    serve: Serving | None = None
    """One query for each user at the cutoff, or one for each visit."""
    candidates: str | None = None
    """``all``, ``live``, or a duration within which an item must have had a row."""
    max_queries: int = Field(50, ge=1)
    """For each user and fold."""
    relevant: str | None = Field(None, min_length=1)
    """The test rows that count as hits."""
    positives: str | None = Field(None, min_length=1)
    """The rows that rankers train on."""
    exclude_seen: Exclusion | Literal["auto"] = "auto"
    """Which of a user's earlier items their list leaves out."""
    list_length: int = Field(100, ge=1, le=10_000)
    extra_metrics: Annotated[list[str], BeforeValidator(as_list)] = []

    @field_validator("candidates")
    @classmethod
    def _check_candidates(cls, given: str | None) -> str | None:
        if given in (None, "all", "live"):
            return given
        try:
            return str(Length.duration(str(given)))
        except InputError:
            raise InputError(
                f"candidates = {given!r}: write all, live, or a duration such as 30d"
            ) from None

    @property
    def conditions(self) -> list[str]:
        """The rules that the reader must evaluate."""
        rules = dict.fromkeys([self.relevant, self.positives])
        return [rule for rule in rules if rule is not None and rule not in NAMED_RULES]


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """The settings for one task, with every default filled in."""

    serve: Serving
    max_queries: int
    seed: int
    candidates: str = "all"
    relevant: str = EVERY_ROW
    exclude_seen: Exclusion = "none"
    list_length: int = 0
    metrics: tuple[str, ...] = ()
    """The metrics that the user named."""
    standard_metrics: tuple[str, ...] = ()
    """Those that are measured anyway."""
    description: str = ""
    """All this in words."""

    @classmethod
    def for_metric(cls, name: str, list_length: int) -> "Protocol":
        """Just enough to check the name of a metric."""
        return cls(serve="frozen", max_queries=1, seed=0, list_length=list_length, metrics=(name,))

    @property
    def is_fresh(self) -> bool:
        return self.serve == "fresh"


def default_rule(*, has_ratings: bool) -> str:
    """The rule for relevant rows and for positive ones, unless the user gives another."""
    return ABOVE_MEAN if has_ratings else EVERY_ROW
