"""What a study says of one model and policy. Every part of a report takes its numbers from here."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import pandas as pd

from lkmnd.analysis.costs import Cost, measure_curves
from lkmnd.analysis.panel import DECIDING, Panel, rows_of
from lkmnd.evaluation.metrics import Metric
from lkmnd.results.criteria import Criteria
from lkmnd.splitting.policies import POLICIES, RECENT


class ReportedStudy(Protocol):
    """What a report reads of a :class:`~lkmnd.StudyResult`, which describes each of these."""

    @property
    def study(self) -> dict[str, Any]: ...
    @property
    def criteria(self) -> Criteria: ...
    @property
    def has_costs(self) -> bool: ...
    @property
    def summary(self) -> pd.DataFrame: ...
    @property
    def curves(self) -> pd.DataFrame: ...
    @property
    def verdicts(self) -> pd.DataFrame: ...
    @property
    def panels(self) -> list[Panel]: ...
    @property
    def answers(self) -> "list[Answer]": ...
    @property
    def headlines(self) -> list[str]: ...
    @property
    def causes(self) -> pd.DataFrame: ...
    @property
    def uses(self) -> pd.DataFrame: ...
    @property
    def model_ranking(self) -> pd.DataFrame: ...
    @property
    def who_pays(self) -> pd.DataFrame: ...
    @property
    def deletions(self) -> pd.DataFrame: ...
    @property
    def decision(self) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False)
class Answer:
    """One model and policy: its verdict, its curve, and what ``minimize`` would do with it."""

    result: ReportedStudy
    panel: Panel

    @property
    def model(self) -> str:
        return self.panel.label

    @property
    def policy(self) -> str:
        return self.panel.key["policy"]

    @property
    def task(self) -> str:
        return self.panel.key["task"]

    @property
    def metric(self) -> Metric:
        """The metric that decides."""
        return Metric(self.verdict["metric"])

    @cached_property
    def verdict(self) -> pd.Series:
        """Its headline row of ``verdicts.csv``."""
        return rows_of(self.result.verdicts, self.panel, population="headline").iloc[0]

    @property
    def is_confirmed(self) -> bool:
        return bool(self.verdict["status"] == "saturated")

    @property
    def length(self) -> str:
        """The confirmed length, or else the nearest to it; empty if no cost could be measured."""
        return str(self.verdict["cost_history"])

    @cached_property
    def choice(self) -> dict[str, Any] | None:
        """Its entry in ``decision.json``, if ``minimize`` would act on it."""
        return self._entry("choices")

    @cached_property
    def refusal(self) -> str:
        """Why ``minimize`` would not act on it; empty if it would."""
        entry = self._entry("refused")
        return "" if entry is None else str(entry["reason"])

    @cached_property
    def points(self) -> pd.DataFrame:
        """Its rows of ``curves.csv`` for the deciding metric."""
        return rows_of(self.result.curves, self.panel, metric=self.metric.name)

    def curve(self, population: str = "all") -> pd.DataFrame:
        """The points of one population, by length."""
        return self.points[self.points["population"] == population].set_index("history")

    @cached_property
    def best_value(self) -> float:
        """The accuracy for all users at the best length."""
        values = self.curve()["value"]
        return float(values.min() if self.metric.is_error else values.max())

    @cached_property
    def costs(self) -> dict[str, dict[str, Cost]]:
        """By deciding population and length, the comparisons that lie behind the curve."""
        curves = measure_curves(self.panel, self.metric, self.result.criteria)
        return {name: curves[name].costs for name in DECIDING if name in curves}

    def costs_of(self, length: str) -> list[Cost]:
        """A length's cost for each deciding population in which it was tested."""
        return [found[length] for found in self.costs.values() if length in found]

    def finding(self, length: str) -> str:
        """What the study found of a length, in a word or two."""
        costs = self.costs_of(length)
        tolerance = self.verdict["tolerance"]
        if length == self.panel.reference:
            return ""
        if not costs:
            return "not tested"
        passes = len(costs) == len(DECIDING) and all(cost.passes(tolerance) for cost in costs)
        if passes and self.is_confirmed:
            return "confirmed"
        if any(cost.trusted_low > tolerance for cost in costs):
            return "costs too much"
        return "cannot tell" if all(cost.is_trusted for cost in costs) else "too few users"

    @cached_property
    def deletions(self) -> pd.DataFrame:
        """What ``minimize`` would delete, by length. Empty if that was not counted."""
        table = self.result.deletions
        is_own = (table["task"] == self.task) & (table["policy"] == self.policy)
        return table[is_own].set_index("history")

    def rule(self, length: str) -> str:
        """What a length keeps, such as ``the rows of the last 30 days``."""
        if length in self.deletions.index:
            return str(self.deletions["rule"][length])
        return self.panel.amount(length)

    def yardstick(self, length: str) -> str:
        """What a cost is counted against, in words. An untested length is just the longest."""
        return self.rule(self.panel.reference if length in self.panel.untested else length)

    def _entry(self, key: str) -> dict[str, Any] | None:
        for entry in self.result.decision[key]:
            if (entry["model"], entry["policy"]) == (self.model, self.policy):
                return dict(entry)
        return None


def main_policy(result: ReportedStudy) -> str:
    """The policy that a report leads with: ``recent``, or else the first that can delete."""
    names = [panel.key["policy"] for panel in result.panels]
    return min(names, key=lambda n: (n != RECENT.name, not POLICIES[n].justifies_deleting))


def under_main_policy(result: ReportedStudy) -> list[Answer]:
    """An answer for each model."""
    policy = main_policy(result)
    return [answer for answer in result.answers if answer.policy == policy]


def by_accuracy(answers: list[Answer]) -> dict[str, list[Answer]]:
    """For each task, its answers from the most accurate to the least, each at its best length."""
    tasks: dict[str, list[Answer]] = {}
    for answer in answers:
        tasks.setdefault(answer.task, []).append(answer)
    for own in tasks.values():
        own.sort(key=lambda answer: answer.metric.sign * answer.best_value)
    return tasks


def leading(result: ReportedStudy) -> list[Answer]:
    """The answer of the most accurate model of each task."""
    return [ranked[0] for ranked in by_accuracy(under_main_policy(result)).values()]
