"""Running jobs in this process, one at a time, each on all the cores."""

from collections import Counter
from concurrent.futures import Future

from lkmnd.results.cells import CellResult
from lkmnd.study.executors.base import Executor, Job, RunContext
from lkmnd.study.executors.hosting import run_job
from lkmnd.study.executors.processes import processes_that_fit
from lkmnd.study.outcomes import Failure, Outcome

WORTH_PROCESSES = 20.0
"""Processes are slow to start, so a model needs this many seconds of work left to get them."""
BUSY_SHARE = 0.65
"""A model that uses less than this share of the cores leaves room for other jobs."""


class ThisProcess(Executor):
    """Leaves to other processes a slow model that idles cores, and one that may have crashed."""

    def __init__(self, context: RunContext, jobs: list[Job]) -> None:
        super().__init__(context, jobs)
        self._n_jobs = Counter(job.model for job in jobs)
        self._stays_here: dict[int, bool] = {}
        for model in self._n_jobs:
            if context.store.is_marked_running(self.worker.label(model)):
                context.crashed.add(model)

    def accepts(self, job: Job) -> bool:
        return job.model not in self.context.crashed and self._stays_here.get(job.model, True)

    def submit(self, job: Job) -> Future[Outcome]:
        # The mark outlives this process only if the process dies.
        label = self.worker.label(job.model)
        self.context.store.mark_running(label)
        try:
            outcome = run_job(self.worker, job)
        finally:
            self.context.store.unmark_running(label)

        if job.model not in self._stays_here and not isinstance(outcome, Failure):
            results = list(outcome.values())
            self._stays_here[job.model] = not self._gains_from_processes(job.model, results)
        future: Future[Outcome] = Future()
        future.set_result(outcome)
        return future

    def _gains_from_processes(self, model: int, results: list[CellResult]) -> bool:
        """Judge a model by the costs of its first job."""
        context = self.context
        training = results[0].summary
        wall = training["train_time"] + sum(result.summary["infer_time"] for result in results)
        cpu = training["train_cpu"] + sum(result.summary["infer_cpu"] for result in results)
        context.peak_memory = max(context.peak_memory, training["train_mem"])
        return (
            wall * (self._n_jobs[model] - 1) > WORTH_PROCESSES
            and cpu < BUSY_SHARE * context.cores * wall
            and processes_that_fit(context) > 1
            and self.worker.can_send(model)
        )
