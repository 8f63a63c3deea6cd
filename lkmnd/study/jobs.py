"""The units of a study's work: a job trains once, and serves one test or several."""

from dataclasses import dataclass

import numpy as np

from lkmnd.data.log import format_date
from lkmnd.splitting.folds import Fold
from lkmnd.splitting.histories import RollingWindow
from lkmnd.splitting.lengths import Length
from lkmnd.splitting.past import Past
from lkmnd.splitting.policies import RECENT, Policy

EVERYTHING = Length.parse("all")


@dataclass(frozen=True)
class KeptRows:
    """Some of the rows before a fold."""

    fold: Fold
    policy: Policy
    window: RollingWindow
    size: int
    """The number of rows that are kept at the cutoff."""

    @classmethod
    def of(cls, past: Past, fold: Fold, policy: Policy, length: Length) -> "KeptRows":
        """What a policy keeps at some length."""
        start = length.start(fold)
        window = RollingWindow(length, start, fold.test_start, past.log.position(start))
        size = policy.count(past, window.first) if window.first else past.size
        return cls(fold, policy.applied, window, size)

    def at_cutoff(self, past: Past) -> "KeptRows":
        """The same rows, under one name whichever policy keeps them all."""
        if self.size < past.size:
            return self
        window = RollingWindow(self.window.length, self.window.start, self.fold.test_start, 0)
        return KeptRows(self.fold, RECENT, window, self.size)

    def cuts_nothing(self, past: Past) -> bool:
        """Whether the window holds the log's first row even at the end of the test period."""
        (start,) = self.window.starts_at(np.array([self.fold.test_end]))
        return bool(start <= past.log.times[0])


@dataclass(frozen=True)
class Test:
    """One test of a trained model."""

    key: str
    """Under which its result is stored."""
    profile: KeptRows
    """What the queries know of their users."""


@dataclass(frozen=True)
class Job:
    """One training. Cells that would train one model on the same rows share it."""

    model: int
    training: KeptRows
    repeat: int
    tests: tuple[Test, ...]

    @property
    def cost(self) -> int:
        return self.training.size

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(test.key for test in self.tests)

    def describe(self) -> str:
        """Such as ``history 30d (the 1,200 rows before 2020-01-31)``."""
        training = self.training
        policy = "" if training.policy.name == RECENT.name else f" under {training.policy.name}"
        rows = f"the {training.size:,} rows before {format_date(training.fold.test_start)}"
        return f"history {training.window.length}{policy} ({rows})"
