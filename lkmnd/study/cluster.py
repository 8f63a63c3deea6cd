"""Running cells on Ray."""

import os
import site
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch
from uuid import uuid4

from lkmnd.errors import InputError
from lkmnd.kernels.threads import thread_count
from lkmnd.study.hosting import adopt, run_adopted
from lkmnd.study.identity import code_identity
from lkmnd.study.plan import Job
from lkmnd.study.worker import Failure, Outcome, Outcomes, Worker

_RETRIES = 3
_adopted = ""


def run_on_ray(
    worker: Worker,
    jobs: list[Job],
    failures: dict[int, Failure],
    address: str | bool,
    limit: int | None,
) -> Outcomes:
    """One core for each cell, the largest first. Results come back through Ray."""
    entrants = {job.entrant for job in jobs}
    if stuck := [worker.entrants[n].label for n in entrants if not worker.can_send(n)]:
        raise InputError(f"{stuck[0]} cannot be pickled, so it cannot run on Ray")
    with _connected(address, limit) as ray:
        # Inside a list, the reference is not resolved for each task.
        shared = [ray.put(worker.parcel(entrants))], uuid4().hex, code_identity()
        task = ray.remote(num_cpus=1, max_retries=_RETRIES)(_run).remote
        waiting, running = deque(sorted(jobs, key=lambda job: -job.rows.size)), dict[Any, Job]()
        try:
            while waiting or running:
                room = limit or int(ray.cluster_resources().get("CPU", 0)) + 1
                while waiting and len(running) < room:
                    if (job := waiting.popleft()).entrant in failures:
                        yield job, None
                    else:
                        running[task(job, *shared)] = job
                for reference in ray.wait(list(running))[0] if running else ():
                    try:
                        outcome = ray.get(reference)
                    except ray.exceptions.RayError as error:
                        kind = type(error).__name__
                        outcome = Failure(f"Ray could not run it ({kind})", kind, str(error))
                    yield running.pop(reference), outcome
        finally:
            for reference in running:
                ray.cancel(reference, force=True)


def _run(job: Job, parcel: list[Any], study: str, code: str) -> Outcome:
    global _adopted
    if code != code_identity():
        message = "a Ray worker has another version of lkmnd, Python or a library"
        return Failure(message, message, "")
    if _adopted != study:
        adopt(_import_ray().get(parcel[0]))
        _adopted = study
    return run_adopted(job, 1)


@contextmanager
def private_cluster_settings() -> Iterator[None]:
    """
    A Ray cluster started inside this block listens on the loopback and calls nobody.

    Even with usage reporting off, Ray reports that it is off, and asks cloud metadata services
    where it runs unless the home folder has a cluster file. So the cluster gets a report address
    that is no URL, and a home of its own.
    """
    constants = _import_ray()._private.ray_constants
    with TemporaryDirectory(prefix="lkmnd-ray-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}
        settings |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        settings |= {"RAY_USAGE_STATS_REPORT_URL": "nowhere"}
        settings |= {
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
        }
        with patch.dict(os.environ, settings), patch.object(constants, "ENABLE_RAY_CLUSTER", False):
            yield


@contextmanager
def _connected(address: str | bool, cores: int | None) -> Iterator[Any]:
    """The caller's own connection if there is one, or else a new one for the block."""
    ray = _import_ray()
    if ray.is_initialized():
        yield ray
        return
    quiet = {"logging_level": "ERROR", "log_to_driver": False}
    with ExitStack() as stack:
        # Under `uv run`, Ray would upload the working folder, data and all, and reinstall from it.
        stack.enter_context(
            patch.object(ray._private.ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)
        )
        try:
            if address in (True, "local"):
                stack.enter_context(private_cluster_settings())
                ray.init(
                    "local",
                    num_cpus=cores or thread_count(),
                    include_dashboard=False,
                    **quiet,
                )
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
