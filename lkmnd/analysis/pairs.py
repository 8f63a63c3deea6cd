"""Differences between models, which may come from different studies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from lkmnd.analysis.bounds import MIN_USERS, Pooled
from lkmnd.analysis.panel import Panel
from lkmnd.analysis.sample import Numbers, Sample
from lkmnd.evaluation.metrics import Metric, Values
from lkmnd.evaluation.tasks import RANKING

_LIST_SETTINGS = ("candidates", "relevant", "exclude_seen", "list_length", "max_queries")
_COLUMNS = [
    "task",
    "policy",
    "metric",
    "at",
    "study",
    "model",
    "history",
    "value",
    "other_study",
    "other_model",
    "other_history",
    "other_value",
    "loss",
    "loss_low",
    "loss_high",
    "confidence",
    "paired",
    "n_users",
    "note",
]


@dataclass(frozen=True, kw_only=True, eq=False)
class Contender:
    """One model and policy of one study."""

    name: str
    """The study's."""
    study: dict[str, Any]
    """The content of its ``study.json``."""
    panel: Panel
    metric: Metric
    values: pd.Series
    """For all users, by length."""

    @property
    def best_length(self) -> str:
        """Of equally good lengths, the longest."""
        return str((self.metric.sign * self.values[::-1]).idxmin())

    @cached_property
    def _entries(self) -> pd.DataFrame:
        """What was tested, in an order that is the same for any study of the same tests."""
        panel = self.panel
        ids = panel.user_ids.astype(str)
        entries = pd.DataFrame({"fold": panel.folds, "user": ids, "n_test": panel.n_test})
        return entries.sort_values(["fold", "user"])

    @property
    def order(self) -> Numbers:
        """The panel's entries, by fold and user id."""
        return self._entries.index.to_numpy()

    def mismatch(self, other: "Contender") -> str:
        """Why the two did not take the same tests; empty if they did."""
        if self.study["data"]["fingerprint"] != other.study["data"]["fingerprint"]:
            return "the data differ"
        if not np.array_equal(self.panel.periods, other.panel.periods):
            return "the test periods differ"
        if not self._entries.reset_index(drop=True).equals(other._entries.reset_index(drop=True)):
            return "the test users or their targets differ"
        return ""

    def setting(self, name: str) -> Any:
        """A setting of the protocol. A study with two tasks may serve each in its own way."""
        settings = self.study["study"]
        own = [model for model in settings["models"] if model["task"] == self.panel.key["task"]]
        return own[0].get(name, settings.get(name))


def differences(contenders: Sequence[Contender], confidence: float) -> pd.DataFrame:
    """
    Each pair with the same task, policy and metric: at their best lengths, and at each shared one.

    ``loss`` is how much worse ``model`` is than ``other_model``, which is the more accurate at its
    best. Its two-sided interval is the verdict's, over users and folds, and is given only where
    both took the same tests.
    """
    groups: dict[tuple[str, str, Metric], list[Contender]] = {}
    for contender in contenders:
        key = contender.panel.key
        groups.setdefault((key["task"], key["policy"], contender.metric), []).append(contender)

    rows: list[dict[str, Any]] = []
    for group in groups.values():
        group.sort(key=lambda one: one.metric.sign * one.values[one.best_length])
        for better, worse in combinations(group, 2):
            rows += _pair_rows(worse, better, confidence)
    return pd.DataFrame(rows, columns=_COLUMNS)


def _pair_rows(one: Contender, other: Contender, confidence: float) -> Iterator[dict[str, Any]]:
    mismatch = one.mismatch(other)
    notes = [f"not paired: {mismatch}"] if mismatch else []
    names = _LIST_SETTINGS if one.panel.task.ability is RANKING else ()
    unlike = [name for name in ("serve", *names) if one.setting(name) != other.setting(name)]
    if unlike:
        notes.append(f"the studies differ in {', '.join(unlike)}")

    pooled = None if mismatch else Pooled(_paired_sample(one, other))
    shared = [("same", name, name) for name in one.values.index if name in other.values.index]
    for at, length, other_length in [("best", one.best_length, other.best_length), *shared]:
        value = one.values[length]
        other_value = other.values[other_length]
        row = {
            "task": one.panel.key["task"],
            "policy": one.panel.key["policy"],
            "metric": one.metric.name,
            "at": at,
            "study": one.name,
            "model": one.panel.label,
            "history": length,
            "value": value,
            "other_study": other.name,
            "other_model": other.panel.label,
            "other_history": other_length,
            "other_value": other_value,
            "loss": one.metric.sign * (value / other_value - 1) + 0.0 if other_value else nan,
            "confidence": confidence,
            "paired": pooled is not None,
            "note": "; ".join(notes),
        }
        if pooled is not None:
            run = one.panel.lengths.index(length)
            other_run = len(one.panel.lengths) + other.panel.lengths.index(other_length)
            comparison = pooled.compare(run, np.array([other_run]))
            low, high = comparison.bounds((1 - confidence) / 2)
            row |= {"loss_low": low[0], "loss_high": high[0], "n_users": pooled.n_users}
            if comparison.effective_users[0] < MIN_USERS:
                row["note"] = "; ".join([*notes, "too few users to trust the interval"])
        yield row


def _paired_sample(one: Contender, other: Contender) -> Sample:
    """A run for each length of the one, and then for each of the other."""
    metric = one.metric
    runs = [each.panel.values(metric.name)[..., each.order] for each in (one, other)]
    if runs[0].shape[1] != runs[1].shape[1]:
        runs = [_over_repeats(metric, values) for values in runs]

    # Back into the order of the one's entries, which its panel describes.
    values = np.concatenate(runs)[..., np.argsort(one.order)]
    return one.panel.sample(metric, values)


def _over_repeats(metric: Metric, values: Values) -> Values:
    """One repeat that has the mean totals of them all."""
    return np.asarray(metric.value(np.mean(values**metric.power, axis=1, keepdims=True)))
