"""Running cells side by side, in other processes of this machine."""

import os
import signal
import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from threading import Thread
from typing import Any

import psutil

from lkmnd.study.hosting import adopt, run_adopted
from lkmnd.study.plan import Job
from lkmnd.study.worker import Failure, Outcomes, Worker

_DIED = "its process died, perhaps for lack of memory; try --jobs 1"


def room_for(peak: float, cores: int) -> int:
    """How many processes fit, if each needs half as much memory again as this one has."""
    return min(cores, int(psutil.virtual_memory().available / (1.5 * peak)))


def run_in_processes(
    worker: Worker, jobs: list[Job], failures: dict[int, Failure], cores: int, peak: float
) -> Outcomes:
    """Each process has its share of the cores, and one cell at a time."""
    from loky import ProcessPoolExecutor

    count = max(min(room_for(peak, cores), len(jobs)), 1)
    parcel, waiting, running = (
        worker.parcel({job.entrant for job in jobs}),
        deque(jobs),
        dict[Future[Any], Job](),
    )
    while waiting:
        pool = ProcessPoolExecutor(count, initializer=_start, initargs=(os.getpid(), parcel))
        try:
            broken = False
            while running or (waiting and not broken):
                while waiting and len(running) < count and not broken:
                    if (job := waiting.popleft()).entrant in failures:
                        yield job, None
                    else:
                        running[pool.submit(run_adopted, job, cores // count)] = job
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    if not isinstance(error := future.exception(), BrokenExecutor):
                        yield running.pop(future), future.result()
                    elif count > 1:  # any cell may be to blame, so the rest run one at a time
                        broken = True
                        waiting.appendleft(running.pop(future))
                    else:
                        broken = True
                        yield running.pop(future), Failure(_DIED, _DIED, str(error))
        finally:
            pool.shutdown(kill_workers=True)
        count = 1


def _start(parent: int, parcel: Worker) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()
    adopt(parcel)
