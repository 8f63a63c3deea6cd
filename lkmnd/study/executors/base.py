"""What an executor is, and all that it knows of jobs and workers."""

from abc import ABC, abstractmethod
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Protocol

from lkmnd.results.cells import CellStore
from lkmnd.study.outcomes import Outcome


class JobLike(Protocol):
    """What an executor needs of a job: one training, and the tests that it serves."""

    @property
    def model(self) -> int:
        """The number of the model."""

    @property
    def cost(self) -> int:
        """The rows that it trains on."""

    @property
    def keys(self) -> tuple[str, ...]:
        """The key of each test's cell."""

    def describe(self) -> str:
        """Which training this is, in words for a message."""


class WorkerLike(Protocol):
    """What an executor needs of a worker, which holds the data and the models, and runs jobs."""

    @property
    def save_outputs(self) -> bool:
        """Whether results come with predictions and recommendations."""

    def run(self, job: Any) -> Outcome:
        """A job's outcome, which depends on the job alone."""

    def warm_up(self, models: set[int]) -> None:
        """Load the models' kernels, so that no job's time includes compiling them."""

    def for_models(self, models: set[int]) -> "WorkerLike":
        """A worker for some of the models, to be sent to another process."""

    def can_send(self, model: int) -> bool:
        """Whether a model can be pickled."""

    def is_ours(self, model: int) -> bool:
        """Whether a model runs on lkmnd's kernels alone."""

    def label(self, model: int) -> str:
        """A model's name for the user."""


@dataclass
class RunContext:
    """What the executors of one run share."""

    worker: WorkerLike
    store: CellStore
    cores: int
    """The cores of this machine to use."""
    limit: int | None
    """The number of cores that the user asked for, if any."""
    ray: str | bool | None
    peak_memory: float = 0
    """The most bytes that a process was seen to hold while training."""
    side_by_side: dict[int, bool] = field(default_factory=dict)
    """For each model that has finished a job: whether its others should share the cores."""


class Executor(ABC):
    """
    A way of running jobs. One is made for each run, so it starts nothing before ``submit``.

    Args:
        context: The worker and the settings of the run.
        jobs: The jobs on offer. A subclass may reorder ``self.jobs``.
    """

    def __init__(self, context: RunContext, jobs: list[JobLike]) -> None:
        self.context = context
        self.worker = context.worker
        self.jobs = jobs
        self.cleanup = ExitStack()
        """What to undo when the run ends, or is interrupted."""

    def accepts(self, job: JobLike) -> bool:
        """Whether to run a job, instead of leaving it to the next executor."""
        return True

    def capacity(self) -> int:
        """How many jobs may run at once."""
        return 1

    @abstractmethod
    def submit(self, job: JobLike) -> Future[Outcome]:
        """Start a job."""

    def outcome(self, job: JobLike, future: Future[Outcome]) -> Outcome | None:
        """What came of a job that has ended; ``None`` has the next executor try it again."""
        return future.result()

    def close(self) -> None:
        """Stop whatever was started."""
        self.cleanup.close()


def finished(outcome: Outcome) -> Future[Outcome]:
    """The future of a job that has already ended."""
    future: Future[Outcome] = Future()
    future.set_result(outcome)
    return future
