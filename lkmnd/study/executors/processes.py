"""Running jobs in other processes of this machine."""

import os
import signal
import time
from concurrent.futures import BrokenExecutor, Future
from functools import cached_property
from threading import Thread
from typing import Any

from lkmnd.study.executors.base import Executor, JobLike, RunContext, WorkerLike, finished
from lkmnd.study.executors.hosting import host, run_hosted
from lkmnd.study.executors.side_by_side import (
    judge_first_job,
    processes_that_fit,
    start_watching_cores,
)
from lkmnd.study.outcomes import Failure, Outcome


class ProcessPool(Executor):
    """
    Processes that share the cores. Each has a queue of its own, so a death names its job.

    A death may be for lack of memory, so it leaves all other jobs to the next executor.
    """

    def __init__(self, context: RunContext, jobs: list[JobLike]) -> None:
        super().__init__(context, jobs)
        self._idle: list[Any] = []
        self._busy: dict[Future[Outcome], Any] = {}
        self._has_died = False

    def accepts(self, job: JobLike) -> bool:
        return not self._has_died

    def capacity(self) -> int:
        return self._n_processes

    def submit(self, job: JobLike) -> Future[Outcome]:
        cores = self.context.cores // self.capacity()
        process = self._idle.pop() if self._idle else self._start_process()
        try:
            future: Future[Outcome] = process.submit(run_hosted, job, cores)
        except BrokenExecutor:  # it was killed while idle
            return self.submit(job)
        self._busy[future] = process
        return future

    def outcome(self, job: JobLike, future: Future[Outcome]) -> Outcome | None:
        process = self._busy.pop(future)
        if isinstance(future.exception(), BrokenExecutor):
            self._has_died = True
            return None
        self._idle.append(process)
        return future.result()

    @cached_property
    def _n_processes(self) -> int:
        return max(min(processes_that_fit(self.context), len(self.jobs)), 1)

    def _start_process(self) -> Any:
        from loky import ProcessPoolExecutor

        models = {job.model for job in self.jobs}
        worker = self.worker.for_models(set(filter(self.worker.can_send, models)))
        process = ProcessPoolExecutor(1, initializer=_initialize, initargs=(os.getpid(), worker))
        self.cleanup.callback(process.shutdown, kill_workers=True)
        return process


class SingleProcess(ProcessPool):
    """The last resort: one other process with all the cores. A model that kills it has failed."""

    def accepts(self, job: JobLike) -> bool:
        return True

    def capacity(self) -> int:
        return 1

    def outcome(self, job: JobLike, future: Future[Outcome]) -> Outcome:
        outcome = super().outcome(job, future)
        if outcome is not None:
            return outcome
        message = f"its process died, from a crash or for lack of memory, on {job.describe()}"
        return Failure(message=message, summary=message, traceback=str(future.exception()))


class Quarantine(SingleProcess):
    """For a model that was running when an earlier run died. It may yet move on to the pool."""

    def accepts(self, job: JobLike) -> bool:
        return not self.context.side_by_side.get(job.model)

    def submit(self, job: JobLike) -> Future[Outcome]:
        if self.worker.can_send(job.model):
            start_watching_cores()
            return super().submit(job)
        self.context.store.unmark_running(self.worker.label(job.model))
        message = (
            "the last run died while running it, and it cannot be pickled to run in a process of "
            "its own; the next run tries it again"
        )
        return finished(Failure(message=message, summary=message, traceback=""))

    def outcome(self, job: JobLike, future: Future[Outcome]) -> Outcome:
        outcome = super().outcome(job, future) if future in self._busy else future.result()
        judge_first_job(self.context, job, outcome, self.jobs)
        return outcome


def _initialize(parent: int, worker: WorkerLike) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def watch_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch_parent, daemon=True).start()
    host(worker)
