"""What a study returns, and its results folder."""

import json
import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from lkmnd.analysis.burden import who_pays
from lkmnd.analysis.causes import causes
from lkmnd.analysis.conclude import judge_panels
from lkmnd.analysis.frontier import frontier, model_ranking
from lkmnd.analysis.panel import Panel, panels
from lkmnd.analysis.sentences import cause_sentences, headline, ranking_sentence, target_sentence
from lkmnd.analysis.uses import use_sentences, uses
from lkmnd.errors import InputError, unknown
from lkmnd.minimizing.decision import DECISION_FILE, decide
from lkmnd.minimizing.deletions import deletion_table
from lkmnd.report.answers import Answer
from lkmnd.results.cells import CellStore
from lkmnd.results.criteria import Criteria
from lkmnd.results.folder import PLAN_FILE, Folder
from lkmnd.results.partial import awaits_report, has_plan, measurements_so_far
from lkmnd.results.storage import read_conclusions, read_measurements, write_tables
from lkmnd.results.tables import Measurements, write_csv
from lkmnd.splitting.policies import RECENT

if TYPE_CHECKING:
    from plotnine import ggplot


type PathName = str | os.PathLike[str]

_ANALYSES = ("causes", "deletions", "frontier", "model_ranking", "uses", "who_pays")


@dataclass(frozen=True, kw_only=True, repr=False)
class StudyResult(Measurements):
    """
    What a study measured, and what follows from it.

    ``curves``, ``verdicts``, ``summary`` and ``user_metrics`` are the tables of the results
    folder as DataFrames, and ``study`` is the content of its ``study.json``. Each other analysis is
    computed when it is first asked for.

    Example:
        >>> result = lkmnd.history_curve("ratings.csv", "bmf")  # doctest: +SKIP
        >>> result.verdicts.query("population == 'headline'")  # doctest: +SKIP
    """

    curves: pd.DataFrame
    """A row for each model, policy, history, population and metric."""
    verdicts: pd.DataFrame
    """A row for each model, policy and population. ``headline`` is the combined one."""

    @cached_property
    def panels(self) -> list[Panel]:
        """The per-user results of each model and policy."""
        return list(panels(self))

    @cached_property
    def answers(self) -> list[Answer]:
        """For each model and policy, all that a report says of it."""
        return [Answer(self, panel) for panel in self.panels]

    @property
    def has_costs(self) -> bool:
        """Whether it was judged by today's rule, and not only as format 1 stored it."""
        return "cost" in self.curves

    @cached_property
    def headlines(self) -> list[str]:
        """The verdict for each model and policy, in plain words."""
        return [headline(panel, self.curves, self.verdicts) for panel in self.panels]

    @cached_property
    def target_sentences(self) -> list[str]:
        """For each model, its results on repeat and on new targets, if the tests had both."""
        recent = [panel for panel in self.panels if panel.policy is RECENT]
        sentences = [target_sentence(panel, self.curves, self.verdicts) for panel in recent]
        return [sentence for sentence in sentences if sentence]

    @cached_property
    def sentences(self) -> list[str]:
        """The headlines, and then what each other analysis concludes."""
        tasks = self.model_ranking.groupby("task", sort=False)
        return [
            *self.headlines,
            *self.target_sentences,
            *use_sentences(self.uses),
            *cause_sentences(self.causes),
            *(ranking_sentence(rows) for _, rows in tasks if len(rows) > 1),
        ]

    @cached_property
    def causes(self) -> pd.DataFrame:
        """Why each curve flattens. Empty unless ``recent`` and ``random`` both ran."""
        return causes(self.curves, self.verdicts)

    @cached_property
    def uses(self) -> pd.DataFrame:
        """Which use needs the history. Empty unless ``training-only`` and ``profile-only`` ran."""
        return uses(self.curves, self.verdicts)

    @cached_property
    def frontier(self) -> pd.DataFrame:
        """Accuracy against data and against training time, for every model and length."""
        return frontier(self.summary, self.curves, self.verdicts)

    @cached_property
    def model_ranking(self) -> pd.DataFrame:
        """Models by the least data with which each comes within the tolerance of the best."""
        return model_ranking(self.frontier, self.panels, self.criteria)

    @cached_property
    def who_pays(self) -> pd.DataFrame:
        """The loss by activity group, and the share of users who are worse off."""
        return who_pays(self.panels, self.curves, self.verdicts)

    @cached_property
    def deletions(self) -> pd.DataFrame:
        """For each task, policy and length: its rule, and the rows and people that it deletes."""
        return deletion_table(self.study)

    @cached_property
    def decision(self) -> dict[str, Any]:
        """The content of ``decision.json``, which :func:`~lkmnd.minimize_log` takes."""
        return decide(self, self.panels, self.verdicts)

    def judge(
        self,
        metric: str | None = None,
        tolerance: float | None = None,
        confidence: float | None = None,
    ) -> "StudyResult":
        """
        Judge the same measurements again. A setting that is left out stays as it was.

        Args:
            metric: The metric that decides, of those that were measured.
            tolerance: The loss that is accepted, such as ``0.02``.
            confidence: How sure a confirmed length must be, such as ``0.99``.

        Returns:
            A new result. This one is not altered.

        Example:
            >>> result.judge(metric="MAE", tolerance=0.02).headlines  # doctest: +SKIP
        """
        return _judge(self, {"metric": metric, "tolerance": tolerance, "confidence": confidence})

    def plot(self, figure: str = "history") -> "ggplot":
        """
        A figure of the report.

        Args:
            figure: The name of its file: ``history``, ``training-time`` and, if the report has
                them, ``test-periods`` and ``data-kept``.

        Returns:
            A plotnine figure, which can be restyled and saved.

        Example:
            >>> result.plot("history").save("history.pdf")  # doctest: +SKIP
        """
        from lkmnd.report.figures import available_figures

        figures = available_figures(self)
        if figure not in figures:
            raise InputError(unknown("figure", figure, figures))
        return figures[figure](self)

    def save(self, path: PathName) -> None:
        """
        Write the results folder.

        Args:
            path: A folder that is new or empty, or that holds only earlier results.

        Example:
            >>> result.save("results")  # doctest: +SKIP
        """
        folder = Folder(path)
        folder.check()
        with folder.locked():
            write_folder(self, folder)

    def __repr__(self) -> str:
        return "\n".join(self.headlines)

    def _repr_html_(self) -> str:
        from lkmnd.report.page import fragment, stylesheet
        from lkmnd.report.study_page import main_figure, opening

        return f"<style>{stylesheet()}</style>{fragment([*opening(self), main_figure(self)])}"


def conclude(found: Measurements, criteria: Criteria) -> StudyResult:
    """Draw the curves and the verdicts, and record what they were judged by."""
    lined_up = list(panels(found))
    curves, verdicts = judge_panels(lined_up, criteria)

    judged_by = {name: getattr(criteria, name) for name in Criteria.model_fields}
    study = found.study | {"study": found.study["study"] | judged_by}
    study.pop("format", None)  # the new tables are written in the newest format
    if found.is_of_format_1:
        study["measured_in_format"] = 1
    result = _with_conclusions(replace(found, study=study), curves, verdicts)
    object.__setattr__(result, "panels", lined_up)  # so that they are lined up only once
    return result


def load_results(path: PathName) -> StudyResult:
    """
    Open a results folder of any format.

    Args:
        path: The folder that a study wrote.

    Returns:
        The results, with the curves and verdicts as they were stored.

    Example:
        >>> lkmnd.load_results("results").headlines  # doctest: +SKIP
    """
    found = read_measurements(path)
    curves, verdicts = read_conclusions(path, found)
    return _with_conclusions(found, curves, verdicts)


def rejudge(path: PathName, **criteria: Any) -> StudyResult:
    """Judge a folder's measurements again, or those of an interrupted study, and write it anew."""
    folder = Folder(path)
    if not has_plan(folder):
        folder.read_manifest()
    with folder.locked():
        is_interrupted = awaits_report(folder)
        found = measurements_so_far(folder) if is_interrupted else read_measurements(path)
        result = _judge(found, criteria)
        write_folder(result, folder)
        if is_interrupted:
            folder.file(PLAN_FILE).unlink()
    return result


def write_folder(result: StudyResult, folder: Folder) -> None:
    """Replace a folder's results. Hold its lock."""
    from lkmnd.report.page import write_page
    from lkmnd.report.study_page import study_page

    with folder.replacing(result.study) as target:
        write_tables(result, result.curves, result.verdicts, target)
        for name in _ANALYSES:
            table = getattr(result, name)
            if len(table):
                write_csv(table, target / f"{name.replace('_', '-')}.csv")
        text = json.dumps(result.decision, indent=2, allow_nan=False)
        (target / DECISION_FILE).write_text(text + "\n", "utf-8")
        write_page(study_page(result, files=os.listdir(target)), target)
    CellStore(folder.path / "cells").prune(result.study["data"]["fingerprint"])


def _judge(found: Measurements, changes: dict[str, Any]) -> StudyResult:
    given = {name: value for name, value in changes.items() if value is not None}
    return conclude(found, Criteria.check(found.criteria.model_dump() | given))


def _with_conclusions(
    found: Measurements, curves: pd.DataFrame, verdicts: pd.DataFrame
) -> StudyResult:
    return StudyResult(
        study=found.study,
        summary=found.summary,
        user_metrics=found.user_metrics,
        outputs=found.outputs,
        errors=found.errors,
        curves=curves,
        verdicts=verdicts,
    )
