"""What a study returns, and its results folder."""

import os
from typing import TYPE_CHECKING, Any, Self

from lkmnd.analysis.conclude import conclude
from lkmnd.analysis.findings import Findings
from lkmnd.errors import InputError, unknown
from lkmnd.results.cells import CellStore
from lkmnd.results.criteria import Criteria
from lkmnd.results.folder import Folder
from lkmnd.results.storage import read_results, write_tables
from lkmnd.results.tables import write_csv

if TYPE_CHECKING:
    from plotnine import ggplot


type PathName = str | os.PathLike[str]

_FINDINGS = ("causes", "frontier", "model_ranking", "who_pays")


class StudyResult(Findings):
    """
    What a study found.

    ``curves``, ``verdicts``, ``summary`` and ``user_metrics`` are the tables of the results
    folder as DataFrames, and ``study`` is the content of its ``study.json``.
    """

    def judge(
        self,
        metric: str | None = None,
        tolerance: float | None = None,
        confidence: float | None = None,
    ) -> Self:
        """The same measurements judged again. A setting that is left out stays as it was."""
        given = {"metric": metric, "tolerance": tolerance, "confidence": confidence}
        recorded = self.study["study"]
        settings = {key: recorded[key] if value is None else value for key, value in given.items()}
        return type(self)(**vars(conclude(self, Criteria.check(settings))))

    def plot(self, figure: str = "history") -> "ggplot":
        """A figure of the report, by the name of its file: ``history``, ``training-time``, ..."""
        from lkmnd.report.study_page import study_page

        figures = {found.name: found.plot for found in study_page(self).figures}
        if figure not in figures:
            raise InputError(unknown("figure", figure, figures))
        return figures[figure]

    def save(self, path: PathName) -> None:
        """Write the results folder. It must be new or empty, or hold only earlier results."""
        folder = Folder(path)
        folder.check()
        with folder.locked():
            write_folder(self, folder)

    def __repr__(self) -> str:
        return "\n".join(self.headlines)

    def _repr_html_(self) -> str:
        from lkmnd.report.page import fragment, render
        from lkmnd.report.study_page import leads, main_figure
        from lkmnd.report.tables import verdict_table

        blocks = [*leads(self), verdict_table(self), main_figure(self)]
        return f"<style>{render('blocks.css', {})}</style>{fragment(blocks)}"


def load_results(path: PathName) -> StudyResult:
    """Open a results folder, with its curves and verdicts as they were stored."""
    return StudyResult(**vars(read_results(path)))


def rejudge(path: PathName, **criteria: Any) -> StudyResult:
    """Judge a folder's measurements again, and write its verdicts and figures anew."""
    folder = Folder(path)
    folder.read_manifest()
    with folder.locked():
        result = load_results(path).judge(**criteria)
        write_folder(result, folder)
    return result


def write_folder(result: StudyResult, folder: Folder) -> None:
    from lkmnd.report.page import write_page
    from lkmnd.report.study_page import study_page

    with folder.replacing(result.study) as target:
        write_tables(result, target)
        for name in _FINDINGS:
            if len(table := getattr(result, name)):
                write_csv(table, target / f"{name.replace('_', '-')}.csv")
        write_page(study_page(result), target)
    CellStore(folder.path / "cells").prune(result.study["data"]["fingerprint"])
