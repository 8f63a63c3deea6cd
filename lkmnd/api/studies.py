"""Running a study from Python."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from lkmnd.api.result import PathName, StudyResult, conclude, write_folder
from lkmnd.errors import IncompleteStudyError
from lkmnd.results.cells import CellStore
from lkmnd.results.folder import Folder
from lkmnd.results.partial import keeping_plan

if TYPE_CHECKING:
    from lkmnd.data.reading import Data
    from lkmnd.study.plan import Plan
    from lkmnd.study.progress import Progress
    from lkmnd.study.tuning.tuner import Tuner


def history_curve(
    data: "Data | None" = None,
    models: Any = None,
    *,
    config: PathName | None = None,
    output: PathName | None = None,
    progress: bool = True,
    task: str | None = None,
    history: str | int | Iterable[str | int] | None = None,
    policy: str | Sequence[str] | None = None,
    folds: int | None = None,
    test_period: str | None = None,
    test_span: str | None = None,
    segments: int | None = None,
    split: Any = None,
    serve: Literal["frozen", "fresh"] | None = None,
    candidates: str | None = None,
    max_queries: int | None = None,
    relevant: str | None = None,
    positives: str | None = None,
    exclude_seen: Literal["auto", "kept", "all", "none"] | None = None,
    list_length: int | None = None,
    metric: str | None = None,
    extra_metrics: str | Sequence[str] | None = None,
    tolerance: float | None = None,
    confidence: float | None = None,
    columns: str | dict[str, str] | None = None,
    where: str | None = None,
    carry: str | list[str] | None = None,
    time_format: str | None = None,
    decimal: Literal[".", ","] | None = None,
    null_ids: Literal["missing", "keep"] | None = None,
    drop_invalid: bool | None = None,
    item_file: PathName | None = None,
    user_file: PathName | None = None,
    tag_file: PathName | None = None,
    user_sample: float | None = None,
    seed: int | None = None,
    repeats: int | None = None,
    tune: bool | PathName | None = None,
    trials: int | None = None,
    jobs: int | None = None,
    ray: str | bool | None = None,
    save_outputs: bool | None = None,
    **spellings: Any,
) -> StudyResult:
    """
    Train each model on each length of history, and judge how much it needs.

    A setting that is left out comes from ``config``, or else has its default.

    Args:
        data: A path, pattern or list of paths, a DataFrame, a LensKit ``Dataset`` or a log.
        models: One or a list of: names such as ``"bmf:epochs=50"``, import paths, pipeline files,
            pipelines, components and plain classes. By default some that suit the data.
        config: A study file. The other arguments override it.
        output: A results folder to write. Finished cells are kept there, so the study can resume.
        progress: Whether to report progress on standard error.
        task: ``"rating"`` or ``"topn"``. By default each model's own.
        history: The lengths, such as ``"90d,1y,all"`` or ``"1..7,all"``. Chosen from the log.
        policy: What a length keeps: ``"recent"`` (the default), ``"random"``, ``"per-user"``,
            ``"active-users"``, ``"training-only"`` or ``"profile-only"``.
        folds: The number of test periods. Chosen from the log.
        test_period: How long each is, such as ``"7d"``. Chosen from the log.
        test_span: How far back the test periods are spread. Chosen from the log.
        segments: Cut the log into so many segments of equally many rows, not by the calendar.
        split: Another splitter's name, one or two dates, a ``temporal.toml`` or a function.
        serve: One query for each user at the cutoff, or one for each visit. By default fresh for
            top-N by the calendar.
        candidates: ``"all"``, ``"live"`` or a duration. By default live for top-N by the calendar.
        max_queries: For each user and fold; 50.
        relevant: The rows that count as hits: a condition in SQL, ``"all"`` or ``"above-mean"``,
            which is the default with ratings.
        positives: The same for the rows that rankers train on.
        exclude_seen: Which of a user's earlier items a list leaves out. ``"auto"`` is none if
            repeats are common, and otherwise those that are kept.
        list_length: Of top-N lists; 100.
        metric: What decides; ``"RMSE"`` or ``"NDCG@10"``.
        extra_metrics: More top-N metrics to measure.
        tolerance: The share of the accuracy that may be lost; 0.01.
        confidence: Of the bounds; 0.95.
        columns: Which column is which, as for :func:`~lkmnd.read_log`.
        where: A condition in SQL that chooses the rows to study.
        carry: More columns to pass to the models.
        time_format: The unit, order or pattern of the times, where they leave it unclear.
        decimal: The decimal mark of the ratings.
        null_ids: Whether an id such as ``NA`` means that there is none.
        drop_invalid: Whether to leave out rows with a missing or unreadable value.
        item_file: A table of item attributes.
        user_file: A table of user attributes.
        tag_file: A table of items, tags and times.
        user_sample: The share of the users to study; 1.
        seed: Of all random choices; 42.
        repeats: Trainings of each cell; 1.
        tune: Whether to choose each model's settings anew for each length, on periods before the
            folds; or a search file to choose them from.
        trials: The settings tried for each length, the defaults included; 20, or a whole grid.
        jobs: The cores to use. By default LensKit's number.
        ray: The address of a Ray cluster, or ``True`` for a private one.
        save_outputs: Whether to keep predictions and recommendations too.
        spellings: The keys ``model``, ``policies`` and ``extra_metric`` of a study file.

    Returns:
        The curves, the verdicts and the measurements behind them.

    Raises:
        InputError: If the data, a setting or the folder cannot be used. Nothing was trained.
        ModelError: If a model failed. If others finished, its ``result`` has their results.

    Example:
        >>> result = lkmnd.history_curve("ratings.csv", ["bias", "bmf"], history="1y,2y,all")
        >>> print(result)
        >>> result.curves.query("population == 'all'")
    """
    arguments = dict(locals())

    from lkmnd.study.spec import Study

    study = Study.combine(config, {key: arguments[key] for key in Study.model_fields} | spellings)
    folder = None if output is None else Folder(output)
    if folder is not None:
        folder.check()

    # These import LensKit, which takes seconds, so a mistake above is reported first.
    from lkmnd.study.plan import Plan
    from lkmnd.study.progress import Progress

    reporter = Progress(shown=progress)
    with reporter.announcing_compilation():
        plan = Plan(study)
        result = _run_and_write(plan, folder, reporter)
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
    Check a study, and list its cells without running any.

    Args:
        data: As for :func:`history_curve`.
        models: The same.
        config: The same.
        output: The folder in which to look for finished cells. Nothing is written.
        settings: Any other setting of :func:`history_curve`.

    Returns:
        A row for each cell. The column ``stored`` says whether ``output`` already has it. With
        ``tune``, the cells of the trials follow, with their number in the column ``trial``.
        ``attrs["design"]`` has the data and the design in words.

    Example:
        >>> cells = lkmnd.plan_study("ratings.csv", "bmf", history="1y,all")
        >>> cells[["fold", "history", "test_start", "train_ratings"]]
    """
    from lkmnd.study.spec import Study

    study = Study.combine(config, settings | {"data": data, "models": models})
    if output is not None:
        Folder(output).check()

    from lkmnd.study.collect import cell_table
    from lkmnd.study.plan import Plan
    from lkmnd.study.worker import Worker

    plan = Plan(study)
    store = CellStore(None if output is None else Path(output, "cells"))
    Worker.of(plan).warm_up(set(range(len(plan.models))))
    tuner = _tuner(plan)
    if tuner is not None:
        tuner.replay(store)
    stored = [bool(store.get(cell.key, with_outputs=study.save_outputs)) for cell in plan.cells]
    cells = cell_table(plan, plan.cells).assign(stored=stored)
    if tuner is not None:
        cells = tuner.with_trials(cells, store)
    cells.attrs["design"] = [plan.log.describe(), *plan.descriptions, *plan.notes]
    return cells


def survey_deletions(plan: "Plan") -> dict[str, Any]:
    """What each of a plan's lengths would delete from its data."""
    from lkmnd.minimizing.deletions import survey
    from lkmnd.study.collect import cell_table

    cells = cell_table(plan, plan.cells)
    return survey(plan.study.data, plan.study.resolved(), plan.log, cells)


def _run_and_write(plan: "Plan", folder: Folder | None, reporter: "Progress") -> StudyResult:
    """Run a plan's cells and judge them. A folder gets each cell at once, and then the results."""
    from lkmnd.study.collect import collect
    from lkmnd.study.run import run_jobs
    from lkmnd.study.worker import Worker

    tuner = _tuner(plan)
    for line in (plan.log.describe(), *plan.descriptions, *plan.notes):
        reporter.note(line)
    deletions = survey_deletions(plan)

    with ExitStack() as held:
        store = CellStore(None)
        if folder is not None:
            held.enter_context(folder.locked())
            store = CellStore(folder.path / "cells")
        crashes = {} if tuner is None else tuner.run(store, reporter)
        if folder is not None:
            held.enter_context(_keeping_plan(folder, plan, deletions))

        worker = Worker.of(plan)
        waiting = [job for job in plan.jobs() if job.model not in crashes]
        finished, failures = run_jobs(
            worker, waiting, store, reporter, cores=plan.study.jobs, ray=plan.study.ray
        )

        found = collect(plan, worker, finished, crashes | failures)
        found.study["deletions"] = deletions
        result = conclude(found, plan.study)
        if folder is not None:
            write_folder(result, folder)
    return result


def _keeping_plan(
    folder: Folder, plan: "Plan", deletions: dict[str, Any]
) -> AbstractContextManager[None]:
    """Leave in the folder what a report needs, should the study be interrupted."""
    from lkmnd.study.collect import cell_table, describe_study

    cells = cell_table(plan, plan.cells).assign(key=[cell.key for cell in plan.cells])
    return keeping_plan(folder, describe_study(plan, {}) | {"deletions": deletions}, cells)


def _tuner(plan: "Plan") -> "Tuner | None":
    """The plan's tuner. A study that is not tuned is spared the import of Optuna."""
    if not plan.study.tune:
        return None
    from lkmnd.study.tuning.tuner import Tuner

    return Tuner(plan)
