"""What a process needs to run cells: a limit on its threads, and the worker that it was sent."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
import torch
from lenskit.config import lenskit_config
from lenskit.parallel import config as lenskit_threads
from threadpoolctl import threadpool_limits

from lkmnd.kernels.threads import use_threads
from lkmnd.study.plan import Job
from lkmnd.study.worker import Outcome, Worker


@contextmanager
def limited_to(cores: int) -> Iterator[None]:
    """Keep our kernels, BLAS and PyTorch to some cores, and LensKit too if it has not started."""
    settings, earlier = lenskit_config().parallel, torch.get_num_threads()
    backend = (
        min(cores, settings.num_backend_threads) if settings.num_backend_threads > 0 else cores
    )
    with threadpool_limits(backend), use_threads(cores):
        if not getattr(lenskit_threads, "__settings", True):  # it can be set once in a process
            lenskit_threads.init_threading(
                settings.model_copy(update={"num_threads": cores, "num_backend_threads": backend})
            )
        torch.set_num_threads(backend)
        try:
            yield
        finally:
            torch.set_num_threads(earlier)


_adopted: list[Worker] = []


def adopt(worker: Worker) -> None:
    """Make this process serve a worker that it was sent."""
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    _adopted[:] = [worker]


def run_adopted(job: Job, cores: int) -> Outcome:
    """Run a job on the worker that this process serves."""
    with limited_to(cores):
        _adopted[0].rehearse({job.entrant})
        return _adopted[0].run(job)
