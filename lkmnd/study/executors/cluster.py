"""Running jobs on Ray."""

import atexit
import os
import site
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch
from uuid import uuid4

from lkmnd.errors import InputError
from lkmnd.study.executors.base import Executor, JobLike, RunContext
from lkmnd.study.executors.hosting import host, run_hosted
from lkmnd.study.executors.ray_internals import loopback_only, without_uv_upload
from lkmnd.study.identity import installed_code
from lkmnd.study.outcomes import Failure, Outcome

_RETRIES = 3
_hosted_run = ""
"""In a Ray worker: the run whose data it holds."""


class RayCluster(Executor):
    """One core for each job, the largest first. Results come back through Ray."""

    def __init__(self, context: RunContext, jobs: list[JobLike]) -> None:
        super().__init__(context, jobs)
        if context.ray:
            self.jobs = sorted(jobs, key=lambda job: -job.cost)
        self._ray: Any = None
        self._running: dict[Future[Outcome], Any] = {}
        self._run_id = uuid4().hex

    def accepts(self, job: JobLike) -> bool:
        return bool(self.context.ray)

    def capacity(self) -> int:
        # One job more than there are cores lets a cluster that scales itself see the demand.
        return self.context.limit or int(self._ray.cluster_resources().get("CPU", 0)) + 1

    def submit(self, job: JobLike) -> Future[Outcome]:
        if self._ray is None:
            self._start()
        # Inside a list, the reference to the worker is not resolved for each task.
        reference = self._task.remote(job, [self._sent_worker], self._run_id, installed_code())
        future: Future[Outcome] = reference.future()
        self._running[future] = reference
        return future

    def outcome(self, job: JobLike, future: Future[Outcome]) -> Outcome:
        del self._running[future]
        try:
            return future.result()
        except self._ray.exceptions.RayError as error:
            message = f"Ray could not run it ({type(error).__name__}) on {job.describe()}"
            return Failure(message=message, summary=message, traceback=str(error))

    def _start(self) -> None:
        models = {job.model for job in self.jobs}
        for model in sorted(models):
            if not self.worker.can_send(model):
                label = self.worker.label(model)
                raise InputError(f"{label} cannot be pickled, so it cannot run on Ray")
        self._ray = self.cleanup.enter_context(connected(self.context.ray, self.context.cores))
        self.cleanup.callback(self._cancel_running)
        self._sent_worker = self._ray.put(self.worker.for_models(models))
        self._task = self._ray.remote(num_cpus=1, max_retries=_RETRIES)(_run_task)

    def _cancel_running(self) -> None:
        for reference in self._running.values():
            self._ray.cancel(reference, force=True)


def _run_task(job: JobLike, sent_worker: list[Any], run_id: str, code: str) -> Outcome:
    global _hosted_run
    if code != installed_code():
        message = "a Ray worker has another version of lkmnd, Python or a library"
        return Failure(message=message, summary=message, traceback="")
    if _hosted_run != run_id:
        host(_import_ray().get(sent_worker[0]))
        _hosted_run = run_id
    return run_hosted(job, cores=1)


@contextmanager
def private_cluster_settings() -> Iterator[None]:
    """
    A Ray cluster started inside this block listens on the loopback and calls nobody.

    Even with usage reporting off, Ray reports that it is off, and asks cloud metadata services
    where it runs unless the home folder has a cluster file. So the cluster gets a report address
    that is no URL, and a home of its own.
    """
    environment = {
        "HOME": _private_home().name,
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "nowhere",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    Path(environment["HOME"], "ray_bootstrap_config.yaml").write_text("{}")
    with loopback_only(), patch.dict(os.environ, environment):
        yield


@cache
def _private_home() -> TemporaryDirectory[str]:
    """
    The home of this process's private clusters, which is deleted when the process ends.

    Ray writes its authentication token there only once, and a later cluster needs it too.
    """
    home = TemporaryDirectory(prefix="lkmnd-ray-")
    atexit.register(home.cleanup)
    return home


@contextmanager
def connected(address: str | bool | None, cores: int) -> Iterator[Any]:
    """The caller's own connection if there is one, or else a new one for the block."""
    ray = _import_ray()
    if ray.is_initialized():
        yield ray
        return
    quiet = {"logging_level": "ERROR", "log_to_driver": False}
    with ExitStack() as stack:
        stack.enter_context(without_uv_upload())
        try:
            if address in (True, "local"):
                stack.enter_context(private_cluster_settings())
                ray.init("local", num_cpus=cores, include_dashboard=False, **quiet)
            else:
                ray.init(address, **quiet)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"cannot connect to Ray: {error}") from error
        stack.callback(ray.shutdown)
        yield ray


def _import_ray() -> Any:
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray; install lkmnd with its extra `ray`") from None
    return ray
