"""Running a study several times over, to time each model at each length of history."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import pandas as pd

from lkmnd.api.result import StudyResult, conclude
from lkmnd.api.studies import survey_deletions
from lkmnd.errors import InputError, ModelError
from lkmnd.kernels.threads import thread_count
from lkmnd.results.cells import CellResult
from lkmnd.results.tables import SERIES
from lkmnd.study.collect import cell_table, collect
from lkmnd.study.executors.hosting import limited_to, run_job
from lkmnd.study.identity import digest, protocol_identity
from lkmnd.study.jobs import Job
from lkmnd.study.outcomes import Failure
from lkmnd.study.plan import Plan
from lkmnd.study.spec import Study
from lkmnd.study.worker import Worker

_TIMES = ["train_time", "infer_time"]


@dataclass(frozen=True, kw_only=True)
class TimedStudy:
    """A study's result, and the times of running its cells again."""

    result: StudyResult
    times: pd.DataFrame
    """
    A row for each model, policy, history and ``round``. ``train_time`` and ``infer_time`` are
    seconds, as means over the folds and repeats.
    """
    test_identities: dict[str, str]
    """By task, a digest that is equal only for studies with the same data, folds and protocol."""
    cores: int


def time_study(study: Study, *, rounds: int) -> TimedStudy:
    """
    Run each fold's cells once for their accuracy, and then ``rounds`` times for their time.

    The first run is not timed. It pays for compiling, for imports and for setting up the fold's
    test. All runs are in this process, one at a time, so that none competes with another.
    """
    if study.tune:
        raise InputError("a benchmark times fixed settings; tune first, and give the chosen ones")
    if study.ray:
        raise InputError("a benchmark runs in this process, so it does not take `ray`")
    plan = Plan(study)
    worker = Worker.of(plan)
    cores = study.jobs or thread_count()

    first_run: dict[str, CellResult] = {}
    timed_runs: list[dict[str, list[float]]] = [{} for _ in range(rounds)]
    with limited_to(cores):
        worker.warm_up(set(worker.models))
        for _, of_fold in groupby(plan.jobs(), key=lambda job: job.training.fold):
            jobs = list(of_fold)
            first_run.update(_run(worker, jobs))
            for seconds in timed_runs:
                for key, cell in _run(worker, jobs):
                    seconds[key] = [cell.summary[name] for name in _TIMES]

    found = collect(plan, worker, first_run, failures={})
    found.study["deletions"] = survey_deletions(plan)
    return TimedStudy(
        result=conclude(found, plan.study),
        times=_mean_times(plan, timed_runs),
        test_identities=_test_identities(plan),
        cores=cores,
    )


def _run(worker: Worker, jobs: Iterable[Job]) -> Iterator[tuple[str, CellResult]]:
    """The result of each cell of some jobs, with its key. A model that fails ends it."""
    for job in jobs:
        outcome = run_job(worker, job)
        if isinstance(outcome, Failure):
            message = f"{worker.label(job.model)} failed: {outcome.message}"
            if outcome.message.startswith(f"{outcome.summary}:"):  # the model's own exception
                message += f"\n\n{outcome.traceback}"
            raise ModelError(message)
        yield from outcome.items()


def _mean_times(plan: Plan, timed_runs: list[dict[str, list[float]]]) -> pd.DataFrame:
    """:attr:`TimedStudy.times`, from each round's times by the cells' keys."""
    rows = [
        [number, position, *seconds[cell.key]]
        for number, seconds in enumerate(timed_runs)
        for position, cell in enumerate(plan.cells)
    ]
    times = pd.DataFrame(rows, columns=["round", "cell", *_TIMES])
    times = times.join(cell_table(plan, plan.cells), on="cell")
    return times.groupby([*SERIES, "history", "round"], sort=False)[_TIMES].mean().reset_index()


def _test_identities(plan: Plan) -> dict[str, str]:
    periods = [[fold.test_start, fold.test_end] for fold in plan.folds]
    return {
        task: digest(plan.fingerprint, periods, protocol_identity(replace(protocol, metrics=())))
        for task, protocol in plan.protocols.items()
    }
