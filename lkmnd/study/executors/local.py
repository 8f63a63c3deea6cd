"""Running jobs in this process, one at a time, each on all the cores."""

from concurrent.futures import Future

from lkmnd.study.executors.base import Executor, JobLike, RunContext, finished
from lkmnd.study.executors.hosting import run_job
from lkmnd.study.executors.side_by_side import judge_first_job, start_watching_cores
from lkmnd.study.outcomes import Outcome


class ThisProcess(Executor):
    """Leaves to other processes a slow model that idles cores, and one that may have crashed."""

    def __init__(self, context: RunContext, jobs: list[JobLike]) -> None:
        super().__init__(context, jobs)
        models = {job.model for job in jobs}
        self._suspects = {
            model for model in models if context.store.is_marked_running(self.worker.label(model))
        }

    def accepts(self, job: JobLike) -> bool:
        return job.model not in self._suspects and not self.context.side_by_side.get(job.model)

    def submit(self, job: JobLike) -> Future[Outcome]:
        # The mark outlives this process only if the process dies.
        label = self.worker.label(job.model)
        self.context.store.mark_running(label)
        start_watching_cores()
        try:
            outcome = run_job(self.worker, job)
        finally:
            self.context.store.unmark_running(label)
        judge_first_job(self.context, job, outcome, self.jobs)
        return finished(outcome)
