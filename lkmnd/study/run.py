"""Running a plan's jobs, or finding them already stored."""

from collections import Counter
from contextlib import closing

from lkmnd.kernels.threads import thread_count
from lkmnd.results.cells import CellResult, CellStore
from lkmnd.results.tables import Measurements
from lkmnd.study import cluster, processes
from lkmnd.study.collect import collect
from lkmnd.study.hosting import limited_to
from lkmnd.study.plan import Job, Plan
from lkmnd.study.progress import Display
from lkmnd.study.worker import Failure, Outcomes, Worker

WORTH_PROCESSES = 20.0
"""Processes are slow to start, so a model needs this many seconds of work left to get them."""
_IDLE = 0.65
"""A model that uses less than this share of the cores leaves room for other cells."""


def run_plan(plan: Plan, store: CellStore, display: Display) -> Measurements:
    """Measure every cell. A model that fails is left out, and does not stop the others."""
    study, jobs = plan.study, plan.jobs()
    stored = {job.key: store.get(job.key, with_outputs=study.save_outputs) for job in jobs}
    finished: dict[str, CellResult] = {key: found for key, found in stored.items() if found}
    waiting = [job for job in jobs if job.key not in finished]
    if finished:
        display.note(f"Reusing {len(finished)} of {len(jobs)} trainings from an earlier run.")

    worker, failures = Worker.of(plan), dict[int, Failure]()
    cores = study.jobs or thread_count()
    with limited_to(cores):
        worker.rehearse({job.entrant for job in waiting})
        if study.ray and waiting:
            outcomes = cluster.run_on_ray(worker, waiting, failures, study.ray, study.jobs)
        else:
            outcomes = _run_here(worker, waiting, failures, cores)
        with (
            closing(outcomes),
            display.running(len(waiting), sum(job.rows.size for job in waiting)),
        ):
            for job, outcome in outcomes:
                if isinstance(outcome, Failure):
                    failures.setdefault(job.entrant, outcome)
                elif outcome is not None:
                    finished[job.key] = store.put(job.key, outcome)
                display.advance(job.rows.size)
    return collect(plan, worker, finished, failures)


def _run_here(
    worker: Worker, jobs: list[Job], failures: dict[int, Failure], cores: int
) -> Outcomes:
    """
    Run cells one at a time, each on all cores.

    A slow model that leaves cores idle has its other cells put off, to run side by side.
    """
    left, later, peak = Counter(job.entrant for job in jobs), list[Job](), 0.0
    serial: dict[int, bool] = {}
    for job in jobs:
        if serial.get(job.entrant):
            later.append(job)
            continue
        outcome = None if job.entrant in failures else worker.run(job)
        yield job, outcome
        if isinstance(outcome, CellResult) and job.entrant not in serial:
            costs = outcome.summary
            wall, cpu = (
                costs[f"train_{name}"] + costs[f"infer_{name}"] for name in ("time", "cpu")
            )
            peak, slow = (
                max(peak, costs["train_mem"]),
                wall * (left[job.entrant] - 1) > WORTH_PROCESSES,
            )
            serial[job.entrant] = (
                slow
                and cpu < _IDLE * cores * wall
                and processes.room_for(peak, cores) > 1
                and worker.can_send(job.entrant)
            )
    if later:
        yield from processes.run_in_processes(worker, later, failures, cores, peak)
