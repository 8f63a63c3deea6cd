"""Running a study from Python, and what it returns."""

import os
from contextlib import nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from lkmnd.analysis.conclude import conclude
from lkmnd.analysis.sentences import headlines
from lkmnd.errors import IncompleteStudyError
from lkmnd.results.cells import CellStore
from lkmnd.results.criteria import Criteria
from lkmnd.results.folder import Folder
from lkmnd.results.storage import Results, read_results, write_tables

if TYPE_CHECKING:
    from plotnine import ggplot

    from lkmnd.data.reading import Data

type PathName = str | os.PathLike[str]


class StudyResult(Results):
    """
    What a study found.

    ``curves``, ``verdicts``, ``summary`` and ``user_metrics`` are the tables of the results
    folder as DataFrames, and ``study`` is the content of its ``study.json``.
    """

    @cached_property
    def headlines(self) -> list[str]:
        """The verdict for each model and policy, in plain words."""
        return headlines(self)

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

    def plot(self) -> "ggplot":
        """Accuracy and training time against history."""
        from lkmnd.report.figures import history_figure

        return history_figure(self)

    def save(self, path: PathName) -> None:
        """Write the results folder. It must be new or empty, or hold only earlier results."""
        folder = Folder(path)
        folder.check()
        with folder.locked():
            _write(self, folder)

    def __repr__(self) -> str:
        return "\n".join(self.headlines)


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
            result = StudyResult(**vars(conclude(run_plan(plan, store, display), study)))
            if folder is not None:
                _write(result, folder)
    if result.errors:
        raise IncompleteStudyError(result.errors.partition("\n\n")[0], result)
    return result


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
    from lkmnd.report.figures import save_figures

    with folder.replacing(result.study) as target:
        write_tables(result, target)
        save_figures(result, target / "figures")
    CellStore(folder.path / "cells").prune(result.study["data"]["fingerprint"])
