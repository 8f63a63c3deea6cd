"""Running a study from Python."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from lkmnd.api.result import PathName, StudyResult, conclude, write_folder
from lkmnd.errors import IncompleteStudyError
from lkmnd.results.cells import CellStore
from lkmnd.results.folder import Folder

if TYPE_CHECKING:
    from lkmnd.data.reading import Data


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
    from lkmnd.study.collect import collect
    from lkmnd.study.plan import Plan
    from lkmnd.study.progress import Progress
    from lkmnd.study.run import run_jobs
    from lkmnd.study.worker import Worker

    reporter = Progress(shown=progress)
    with reporter.announcing_compilation():
        plan = Plan(study)
        for line in (plan.log.describe(), *plan.descriptions, *plan.notes):
            reporter.note(line)
        with nullcontext() if folder is None else folder.locked():
            store = CellStore(None if folder is None else folder.path / "cells")
            worker = Worker.of(plan)
            finished, failures = run_jobs(
                worker, plan.jobs(), store, reporter, cores=study.jobs, ray=study.ray
            )
            result = conclude(collect(plan, worker, finished, failures), plan.study)
            if folder is not None:
                write_folder(result, folder)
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
    Worker.of(plan).warm_up(set(range(len(plan.models))))
    stored = [bool(store.get(cell.key, with_outputs=study.save_outputs)) for cell in plan.cells]
    return cell_table(plan, plan.cells).assign(stored=stored)
