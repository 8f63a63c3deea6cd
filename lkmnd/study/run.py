"""The scheduling loop: running jobs on the executors, or finding them already stored."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing

from lenskit.logging import get_logger

from lkmnd.kernels.threads import thread_count
from lkmnd.results.cells import CellResult, CellStore
from lkmnd.study.executors import EXECUTORS
from lkmnd.study.executors.base import Executor, JobLike, RunContext, WorkerLike
from lkmnd.study.executors.hosting import limited_to
from lkmnd.study.outcomes import Failure, Outcome
from lkmnd.study.progress import Progress

_log = get_logger(__name__)


def run_jobs(
    worker: WorkerLike,
    jobs: Sequence[JobLike],
    store: CellStore,
    progress: Progress,
    *,
    cores: int | None = None,
    ray: str | bool | None = None,
) -> tuple[dict[str, CellResult], dict[int, Failure]]:
    """
    Run each job whose cells are not all stored. A model that fails does not stop the others.

    Args:
        worker: What runs a job, in this process or as a copy in another.
        jobs: In the order that suits the worker best.
        store: Where each cell is looked for, and put as soon as it is finished.
        progress: Where to report.
        cores: How many to use. By default LensKit's number, or on Ray the whole cluster.
        ray: The address of a Ray cluster, or ``True`` for a private one.

    Returns:
        The results by their cells' keys, and the first failure of each model by its number.
    """
    scheduler = _Scheduler(store, progress)
    waiting = [job for job in jobs if not scheduler.reuse(job, with_outputs=worker.save_outputs)]
    if len(waiting) < len(jobs):
        n_reused = len(jobs) - len(waiting)
        progress.note(f"Reusing {n_reused} of {len(jobs)} trainings from an earlier run.")

    context = RunContext(worker, store, cores=cores or thread_count(), limit=cores, ray=ray)
    models = {job.model for job in waiting}
    with limited_to(context.cores):
        worker.warm_up(models)
        with progress.running(len(waiting), total_cost=sum(job.cost for job in waiting)):
            for create_executor in EXECUTORS:
                with closing(create_executor(context, waiting)) as executor:
                    waiting = scheduler.run_on(executor)

    for model in models - scheduler.failures.keys():
        store.unmark_running(worker.label(model))
    return scheduler.results, scheduler.failures


class _Scheduler:
    """Keeps an executor busy, and records what comes back."""

    def __init__(self, store: CellStore, progress: Progress) -> None:
        self.store = store
        self.progress = progress
        self.results: dict[str, CellResult] = {}
        self.failures: dict[int, Failure] = {}

    def reuse(self, job: JobLike, *, with_outputs: bool) -> bool:
        """Take a job's results from the store, if it has all of them."""
        stored = {}
        for key in job.keys:
            result = self.store.get(key, with_outputs=with_outputs)
            if result is None:
                return False
            stored[key] = result
        self.results |= stored
        return True

    def run_on(self, executor: Executor) -> list[JobLike]:
        """Run an executor's jobs, and return those that it leaves to the next one."""
        waiting = deque(executor.jobs)
        running: dict[Future[Outcome], JobLike] = {}
        left_over = []
        while waiting or running:
            while waiting and (not running or len(running) < executor.capacity()):
                job = waiting.popleft()
                if job.model in self.failures:
                    self.progress.advance(job.cost)
                elif executor.accepts(job):
                    self.progress.show_model(executor.worker.label(job.model))
                    running[executor.submit(job)] = job
                else:
                    left_over.append(job)

            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                outcome = executor.outcome(job, future)
                if outcome is None:
                    left_over.append(job)
                else:
                    self._record(job, outcome)
        return left_over

    def _record(self, job: JobLike, outcome: Outcome) -> None:
        if isinstance(outcome, Failure):
            _log.info("job failed", job=job.describe(), cause=outcome.summary)
            self.failures.setdefault(job.model, outcome)
        else:
            _log.debug("job finished", job=job.describe())
            for key, result in outcome.items():
                self.results[key] = self.store.put(key, result)
        self.progress.advance(job.cost)
