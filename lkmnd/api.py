"""Running a study from Python, and what it returns."""

import os
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from lkmnd.analysis.conclude import conclude
from lkmnd.analysis.findings import Findings
from lkmnd.errors import IncompleteStudyError, InputError, unknown
from lkmnd.results.cells import CellStore
from lkmnd.results.criteria import Criteria
from lkmnd.results.folder import Folder
from lkmnd.results.storage import read_results, write_tables
from lkmnd.results.tables import write_csv

if TYPE_CHECKING:
    from plotnine import ggplot

    from lkmnd.data.reading import Data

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
            _write(self, folder)

    def __repr__(self) -> str:
        return "\n".join(self.headlines)

    def _repr_html_(self) -> str:
        from lkmnd.report.page import fragment, render
        from lkmnd.report.study_page import leads, main_figure
        from lkmnd.report.tables import verdict_table

        blocks = [*leads(self), verdict_table(self), main_figure(self)]
        return f"<style>{render('blocks.css', {})}</style>{fragment(blocks)}"


def history_curve(
    data: "Data | None" = None,
    models: Any = None,
    *,
    config: PathName | None = None,
    output: PathName | None = None,
    progress: bool = True,
    **settings: Any,
) -> StudyResult:
    """
    Train each model on each length of history, and judge how much it needs.

    Args:
        data: A path, a LensKit ``Dataset`` or a DataFrame.
        models: Names such as ``"bmf:epochs=50"``, pipeline files, pipelines or components.
        config: A study file. The other arguments override it.
        output: A results folder to write. Finished cells are kept there, so the study can resume.
        progress: Whether to report progress on standard error.
        settings: Any key of a study file, such as ``history="90d,1y,all"``.

    Raises:
        InputError: If the data, a setting or the folder cannot be used. Nothing was trained.
        ModelError: If a model failed. If others finished, its ``result`` has their results.
    """
    from lkmnd.study.spec import Study

    study = Study.combine(config, settings | {"data": data, "models": models})
    folder = None if output is None else Folder(output)
    if folder is not None:
        folder.check()

    # These import LensKit, which takes seconds, so a mistake above is reported first.
    from lkmnd.study.plan import Plan
    from lkmnd.study.progress import Display
    from lkmnd.study.run import run_plan

    display = Display(shown=progress)
    with display.announcing_compilation():
        plan = Plan(study)
        for line in (plan.log.describe(), *plan.notes):
            display.note(line)
        with nullcontext() if folder is None else folder.locked():
            store = CellStore(None if folder is None else folder.path / "cells")
            result = StudyResult(**vars(conclude(run_plan(plan, store, display), plan.study)))
            if folder is not None:
                _write(result, folder)
    if result.errors:
        raise IncompleteStudyError(result.errors.partition("\n\n")[0], result)
    return result


def plan_study(
    data: "Data | None" = None,
    models: Any = None,
    *,
    config: PathName | None = None,
    output: PathName | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """
    Check a study as :func:`history_curve` would, and list its cells without running any.

    The column ``stored`` says which of them the ``output`` folder already has.
    """
    from lkmnd.study.spec import Study

    study = Study.combine(config, settings | {"data": data, "models": models})
    if output is not None:
        Folder(output).check()

    from lkmnd.study.collect import cell_table
    from lkmnd.study.plan import Plan
    from lkmnd.study.worker import Worker

    plan, store = Plan(study), CellStore(None if output is None else Path(output, "cells"))
    Worker.of(plan).rehearse(set(range(len(plan.entrants))))
    stored = [bool(store.get(cell.job.key, with_outputs=study.save_outputs)) for cell in plan.cells]
    return cell_table(plan, plan.cells).assign(stored=stored)


def load_results(path: PathName) -> StudyResult:
    """Open a results folder, with its curves and verdicts as they were stored."""
    return StudyResult(**vars(read_results(path)))


def rejudge(path: PathName, **criteria: Any) -> StudyResult:
    """Judge a folder's measurements again, and write its verdicts and figures anew."""
    folder = Folder(path)
    folder.read_manifest()
    with folder.locked():
        result = load_results(path).judge(**criteria)
        _write(result, folder)
    return result


def _write(result: StudyResult, folder: Folder) -> None:
    from lkmnd.report.page import write_page
    from lkmnd.report.study_page import study_page

    with folder.replacing(result.study) as target:
        write_tables(result, target)
        for name in _FINDINGS:
            if len(table := getattr(result, name)):
                write_csv(table, target / f"{name.replace('_', '-')}.csv")
        write_page(study_page(result), target)
    CellStore(folder.path / "cells").prune(result.study["data"]["fingerprint"])
