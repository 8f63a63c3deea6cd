"""Running a plan's jobs, or finding them already stored."""

from lkmnd.kernels.threads import thread_count, use_threads
from lkmnd.results.cells import CellResult, CellStore
from lkmnd.results.tables import Measurements
from lkmnd.study.collect import collect
from lkmnd.study.plan import Plan
from lkmnd.study.progress import Display
from lkmnd.study.worker import Failure, Worker


def run_plan(plan: Plan, store: CellStore, display: Display) -> Measurements:
    """Measure every cell. A model that fails is left out, and does not stop the others."""
    study, jobs = plan.study, plan.jobs()
    stored = {job.key: store.get(job.key, with_outputs=study.save_outputs) for job in jobs}
    finished: dict[str, CellResult] = {key: found for key, found in stored.items() if found}
    waiting = [job for job in jobs if job.key not in finished]
    if finished:
        display.note(f"Reusing {len(finished)} of {len(jobs)} trainings from an earlier run.")

    worker, failures = Worker(plan.log, study, plan.entrants, plan.metrics), dict[str, Failure]()
    with use_threads(study.jobs or thread_count()):
        worker.rehearse({job.entrant for job in waiting})
        with display.running(len(waiting), sum(job.rows.size for job in waiting)):
            for job in waiting:
                entrant = plan.entrants[job.entrant]
                if entrant.identity not in failures:
                    outcome = worker.run(job)
                    if isinstance(outcome, Failure):
                        failures[entrant.identity] = outcome
                    else:
                        finished[job.key] = store.put(job.key, outcome)
                display.advance(job.rows.size)
    return collect(plan, worker, finished, failures)
