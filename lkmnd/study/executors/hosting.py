"""What a process needs to run jobs: a limit on its threads, and the worker that it was sent."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import structlog
import torch
from lenskit.config import lenskit_config
from threadpoolctl import threadpool_limits

from lkmnd.kernels.threads import use_threads
from lkmnd.study.executors.base import JobLike, WorkerLike
from lkmnd.study.outcomes import Failure, Outcome
from lkmnd.support.lenskit_threads import start_lenskit_threads

_hosted: list[WorkerLike] = []


@contextmanager
def limited_to(cores: int) -> Iterator[None]:
    """Keep our kernels, BLAS and PyTorch to some cores, and LensKit too if it has not started."""
    configured = lenskit_config().parallel.num_backend_threads
    backend_threads = min(cores, configured) if configured > 0 else cores
    torch_threads = torch.get_num_threads()
    with threadpool_limits(backend_threads), use_threads(cores):
        start_lenskit_threads(at_most=cores)
        torch.set_num_threads(backend_threads)
        try:
            yield
        finally:
            torch.set_num_threads(torch_threads)


def run_job(worker: WorkerLike, job: JobLike) -> Outcome:
    """Run a job. A model that exits, or panics in Rust, has failed, and does not end the study."""
    try:
        return worker.run(job)
    except SystemExit as error:
        summary = f"it called sys.exit on {job.describe()}"
        return replace(Failure.from_error(error), message=summary, summary=summary)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # a panic is no Exception, and its class cannot be imported
        return Failure.from_error(error)


def host(worker: WorkerLike) -> None:
    """Make this process serve a worker that it was sent."""
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    _hosted[:] = [worker]


def run_hosted(job: JobLike, cores: int) -> Outcome:
    """Run a job on the worker that this process serves."""
    worker = _hosted[0]
    with limited_to(cores):
        worker.warm_up({job.model})
        return run_job(worker, job)
