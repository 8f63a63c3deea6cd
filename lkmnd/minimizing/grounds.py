"""The three grounds for deleting: a plain period, a study of this very log, and a decision."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lkmnd.data.log import Log, format_date
from lkmnd.data.reading import Data, read_events
from lkmnd.data.reading.options import ReadOptions
from lkmnd.errors import RefusalError
from lkmnd.minimizing.decision import Decision
from lkmnd.minimizing.deletions import stored_options
from lkmnd.minimizing.evidence import check_data, choose_panel, sufficient_history
from lkmnd.minimizing.rules import Period, Rule, studied_rule
from lkmnd.results.storage import read_measurements
from lkmnd.results.tables import Measurements
from lkmnd.splitting.folds import end_of

_STALE_SHARE = 0.1
"""A log may end this share of the period before the time that the period counts back from."""


@dataclass(frozen=True)
class Applied:
    """A rule that may be applied to some data."""

    rule: Rule
    as_of: int
    studied: Log | None = None
    """The rows that a study would take of the data, for the rules that need them."""
    warnings: list[str] = field(default_factory=list)


class Grounds(ABC):
    """Why rows may be deleted. Making one checks all that can be checked without the data."""

    reading: ReadOptions
    """How the data is read, unless the user says otherwise."""
    about: dict[str, Any]
    """What a receipt says of it."""

    @abstractmethod
    def apply(self, data: Data, reading: ReadOptions) -> Applied:
        """The rule for some data, if these grounds hold for that data."""


class PeriodGrounds(Grounds):
    """The user's own word."""

    def __init__(self, duration: str, now: int) -> None:
        self.reading = ReadOptions()
        self.about = {"grounds": "period"}
        self._rule = Rule(keeps="rows", period=Period.check({"duration": duration}))
        self._now = now

    def apply(self, data: Data, reading: ReadOptions) -> Applied:
        return Applied(self._rule, self._now)


class StudyGrounds(Grounds):
    """A study's measurements, judged again."""

    def __init__(
        self, results: Measurements | str | os.PathLike[str], model: str | None, policy: str | None
    ) -> None:
        self._found = results if isinstance(results, Measurements) else read_measurements(results)
        self._panel = choose_panel(self._found, model, policy)
        self._length = sufficient_history(self._found, self._panel)
        self.reading = stored_options(self._found.study["study"])
        self.about = {
            "grounds": "study",
            "model": self._panel.label,
            "policy": self._panel.key["policy"],
        }

    def apply(self, data: Data, reading: ReadOptions) -> Applied:
        found = self._found
        share = found.study["study"]["user_sample"]
        seed = found.study["study"]["seed"]

        # Format 1 read the whole log, and then drew its sample by position.
        scanned_share = 1 if found.is_of_format_1 else share
        log = read_events(data, reading, user_sample=scanned_share, seed=seed).sorted()
        if log.fingerprint() != found.study["data"]["fingerprint"]:
            raise RefusalError(
                f"this is not the study's data, which was {found.study['data']['description']}. "
                f"This is {log.describe()}. If it is the same service's, use --decision"
            )
        studied = _format_1_sample(log, share, seed) if found.is_of_format_1 else log
        check_data(found, self._panel, studied)

        cells = self._panel.cells
        cells = cells[cells["history"] == self._length]
        rule = studied_rule(studied, cells, seed, is_of_format_1=found.is_of_format_1)
        if rule.latest is not None and scanned_share < 1:
            log = read_events(data, reading).sorted()
        return Applied(rule, end_of(studied.times), log)


class DecisionGrounds(Grounds):
    """A study's decision, which holds for the same service's log as it grows."""

    def __init__(
        self,
        decision: dict[str, Any] | str | os.PathLike[str],
        model: str | None,
        policy: str | None,
        now: int,
    ) -> None:
        self._decision = Decision.read(decision)
        chosen = self._decision.choice(model, policy)
        assert chosen.keeps is not None
        self._rule = chosen.keeps
        self._now = now
        self.reading = self._decision.data.reading
        self.about = {
            "grounds": "decision",
            "model": chosen.model,
            "policy": chosen.policy,
            "review_by": self._decision.review_by,
        }

    def apply(self, data: Data, reading: ReadOptions) -> Applied:
        described = self._decision.data
        assert described.outline is not None
        log = read_events(data, reading, user_sample=described.user_sample, seed=described.seed)
        log = log.sorted()
        warnings = described.outline.recognise(log, is_thinned=self._rule.keeps != "rows")
        warnings += self._decision.review_warnings(self._now)

        period = self._now - self._rule.period.before(self._now)
        if self._rule.latest is None and self._now - int(log.times[-1]) > _STALE_SHARE * period:
            warnings.append(
                f"the log ends on {format_date(log.times[-1])}, so counting back from "
                f"{format_date(self._now)} keeps less of it than was studied"
            )
        if self._rule.latest is not None and described.user_sample < 1:
            log = read_events(data, reading).sorted()
        return Applied(self._rule, self._now, log, warnings)


def _format_1_sample(log: Log, share: float, seed: int) -> Log:
    count = max(round(share * len(log.users)), 1)
    chosen = np.random.default_rng(seed).permutation(len(log.users)) < count
    return log if share == 1 else log.only(np.flatnonzero(chosen[log.user_codes]), "a sample")
