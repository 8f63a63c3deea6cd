"""Running jobs: train once, measure once."""

import traceback
from contextlib import suppress
from dataclasses import dataclass
from zlib import crc32

import numpy as np
from seedbank import derive_seed

from lkmnd.data.log import Log
from lkmnd.data.matrix import Matrix
from lkmnd.errors import LkmndError, ModelError
from lkmnd.evaluation.exam import Exam
from lkmnd.evaluation.rating import RatingExam
from lkmnd.evaluation.routes import route_to
from lkmnd.evaluation.window import Window
from lkmnd.models.base import ArrayScorer
from lkmnd.models.registry import Task
from lkmnd.results.cells import CellResult
from lkmnd.splitting.folds import Fold
from lkmnd.splitting.policies import Past
from lkmnd.study.entrants import Entrant
from lkmnd.study.meter import Meter
from lkmnd.study.plan import Job, Selection
from lkmnd.study.spec import Study

_REHEARSAL_ROWS = 200


@dataclass(frozen=True)
class Failure:
    """Why a job did not finish."""

    message: str
    summary: str
    """The message if it is lkmnd's own, and otherwise only its kind: it might quote a user id."""
    traceback: str


class Worker:
    """Keeps the latest fold and window, since consecutive jobs share them."""

    def __init__(self, log: Log, study: Study, entrants: list[Entrant]) -> None:
        self.log, self.study, self.entrants = log, study, entrants
        self._exams: dict[tuple[Fold, Task], Exam] = {}
        self._pasts: dict[tuple[Fold, int], Past] = {}
        self._windows: dict[tuple[Selection, int], Window] = {}

    def rehearse(self, numbers: set[int]) -> None:
        """
        Train some of lkmnd's models on a few rows.

        This finds settings that do not suit the data before any long training, and loads the
        kernels, so that no cell's time includes compiling them.
        """
        window = Window(Matrix.from_log(self.log, slice(_REHEARSAL_ROWS)))
        for entrant in (self.entrants[number] for number in sorted(numbers)):
            if isinstance(model := entrant.model.fresh(), ArrayScorer) and model.is_direct():
                route = route_to(model, window)
                with suppress(ModelError):
                    route.train(np.random.default_rng(0))
                    route.predict(window.matrix.blinded())

    def run(self, job: Job) -> CellResult | Failure:
        """A job's result. It depends on the job alone, not on what ran before."""
        try:
            return self._run(job)
        except LkmndError as error:
            return Failure(str(error), str(error), traceback.format_exc())
        except Exception as error:
            kind = type(error).__name__
            return Failure(f"{kind}: {error}", kind, traceback.format_exc())

    def exam(self, fold: Fold, task: Task) -> Exam:
        """The test of a fold."""
        if (fold, task) not in self._exams:
            self._exams = {key: exam for key, exam in self._exams.items() if key[0] == fold}
            self._exams[fold, task] = RatingExam(self.log, fold)
        return self._exams[fold, task]

    def _run(self, job: Job) -> CellResult:
        entrant, rows = self.entrants[job.entrant], job.rows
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
            self._windows.clear()
            if (key := (rows.fold, repeat)) not in self._pasts:
                self._pasts = {key: Past(self.log, rows.fold.test_start, self.study.seed, repeat)}
            kept = self._pasts[key].keep(rows.policy, rows.first)
            self._windows[rows, repeat] = Window(Matrix.from_log(self.log, kept))
        return self._windows[rows, repeat]


def cell_rng(seed: int, rows: Selection, repeat: int) -> np.random.Generator:
    """A cell's random numbers. Models share them, so one gives the same under any name."""
    keys = (rows.fold.test_start % 2**64, crc32(rows.policy.encode()), rows.size, repeat)
    return np.random.default_rng(derive_seed(*keys, base=seed))
