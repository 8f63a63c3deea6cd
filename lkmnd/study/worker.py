"""Running jobs: train once, measure once."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self
from zlib import crc32

import cloudpickle
import numpy as np
from seedbank import derive_seed

from lkmnd.data.log import Log
from lkmnd.data.matrix import Matrix
from lkmnd.errors import InputError, ModelError
from lkmnd.evaluation.exam import Exam
from lkmnd.evaluation.ranking import RankingExam
from lkmnd.evaluation.ranking_metrics import RankingMetrics
from lkmnd.evaluation.rating import RatingExam
from lkmnd.evaluation.shortcuts import route_to
from lkmnd.evaluation.window import Window
from lkmnd.models.registry import Task
from lkmnd.models.scoring.base import ArrayScorer
from lkmnd.results.cells import CellResult
from lkmnd.splitting.folds import Fold
from lkmnd.splitting.policies import Past
from lkmnd.study.entrants import Entrant
from lkmnd.study.meter import Meter
from lkmnd.study.outcomes import Failure, Outcome
from lkmnd.study.plan import Job, Plan, Selection
from lkmnd.study.spec import Study

_REHEARSAL_ROWS = 200


@dataclass(eq=False)
class Worker:
    """Keeps the latest fold and window, since consecutive jobs share them."""

    log: Log
    study: Study
    entrants: dict[int, Entrant]
    metrics: RankingMetrics

    def __post_init__(self) -> None:
        self._exams: dict[tuple[Fold, Task], Exam] = {}
        self._pasts: dict[tuple[Fold, int], Past] = {}
        self._windows: dict[tuple[Selection, int], Window] = {}
        self._rehearsed: set[int] = set()

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls(plan.log, plan.study, dict(enumerate(plan.entrants)), plan.metrics)

    def for_models(self, numbers: set[int]) -> Self:
        """A worker for some of the models, to be sent to another process."""
        study = self.study.model_copy(update={"data": None, "models": None, "split": None})
        return replace(self, study=study, entrants={n: self.entrants[n] for n in numbers})

    @property
    def save_outputs(self) -> bool:
        return self.study.save_outputs

    def label(self, number: int) -> str:
        return self.entrants[number].label

    def can_send(self, number: int) -> bool:
        """Whether a model can be sent to another process."""
        try:
            cloudpickle.dumps((self.entrants[number], self.metrics))
        except Exception:
            return False
        return True

    def warm_up(self, numbers: set[int]) -> None:
        """
        Train some of lkmnd's models on a few rows.

        This finds settings that do not suit the data before any long training, and loads the
        kernels, so that no cell's time includes compiling them.
        """
        if not (numbers := numbers - self._rehearsed):
            return
        self._rehearsed |= numbers
        head = self.log.take(slice(2 * _REHEARSAL_ROWS))
        head = replace(head, times=np.arange(len(head)))  # so that it can be cut anywhere
        fold = Fold(len(head) // 2, len(head))
        window = Window(Matrix.from_log(head, slice(fold.test_start)), head.tags)
        for entrant in (self.entrants[number] for number in sorted(numbers)):
            if isinstance(model := entrant.model.fresh(), ArrayScorer) and model.is_direct():
                route = route_to(model, window)
                with suppress(ModelError):
                    route.train(np.random.default_rng(0))
                    with suppress(InputError):  # so few rows may hold no test
                        self._set_exam(head, fold, entrant.task).measure(route, keep_outputs=False)

    def run(self, job: Job) -> Outcome:
        """A job's result. It depends on the job alone, not on what ran before."""
        try:
            return {job.key: self._run(job)}
        except Exception as error:
            return Failure.from_error(error)

    def exam(self, fold: Fold, task: Task) -> Exam:
        """The test of a fold."""
        if (fold, task) not in self._exams:
            self._exams = {key: exam for key, exam in self._exams.items() if key[0] == fold}
            self._exams[fold, task] = self._set_exam(self.log, fold, task)
        return self._exams[fold, task]

    def _set_exam(self, log: Log, fold: Fold, task: Task) -> Exam:
        if task == "rating":
            return RatingExam(log, fold)
        return RankingExam(log, fold, self.study.exclude_seen, self.metrics)

    def _run(self, job: Job) -> CellResult:
        entrant, rows = self.entrants[job.model], job.rows
        exam = self.exam(rows.fold, entrant.task)
        route = route_to(entrant.model.fresh(), self._window(rows, job.repeat))
        with Meter() as training:
            route.train(cell_rng(self.study.seed, rows, job.repeat))
        with Meter() as inference:
            found = exam.measure(route, keep_outputs=self.study.save_outputs)
        costs = {
            "train_time": training.wall,
            "train_cpu": training.cpu,
            "train_mem": training.peak,
            "infer_time": inference.wall,
            "infer_cpu": inference.cpu,
        }
        return CellResult(found.users, costs | found.summary, found.outputs)

    def _window(self, rows: Selection, repeat: int) -> Window:
        if (rows, repeat) not in self._windows:
            period = int(self.log.times[rows.first]), rows.fold.test_start
            self._windows = {
                (rows, repeat): Window(self._matrix(rows, repeat), self.log.tags, period)
            }
        return self._windows[rows, repeat]

    def _matrix(self, rows: Selection, repeat: int) -> Matrix:
        if self._windows:
            (earlier, _), window = self._windows.popitem()
            if (
                earlier.policy == rows.policy == "recent"
                and earlier.fold == rows.fold
                and earlier.first <= rows.first
            ):
                return window.matrix.take(window.matrix.times >= self.log.times[rows.first])
            del window
        if (key := (rows.fold, repeat)) not in self._pasts:
            self._pasts = {key: Past(self.log, rows.fold.test_start, self.study.seed, repeat)}
        return Matrix.from_log(self.log, self._pasts[key].keep(rows.policy, rows.first))


def cell_rng(seed: int, rows: Selection, repeat: int) -> np.random.Generator:
    """A cell's random numbers. Models share them, so one gives the same under any name."""
    keys = (rows.fold.test_start % 2**64, crc32(rows.policy.encode()), rows.size, repeat)
    return np.random.default_rng(derive_seed(*keys, base=seed))
