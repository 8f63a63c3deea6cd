"""Running jobs: train once, and measure each test."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self
from zlib import crc32

import cloudpickle
import numpy as np
from seedbank import derive_seed

from lkmnd.data.window import Window, training_window
from lkmnd.errors import ModelError
from lkmnd.evaluation.adapters.base import ModelAdapter
from lkmnd.evaluation.evaluator import Evaluator, Profile
from lkmnd.evaluation.index import LogIndex
from lkmnd.evaluation.protocol import NAMED_RULES, Protocol
from lkmnd.evaluation.tasks import Task
from lkmnd.evaluation.visits import Visits
from lkmnd.models.scoring.base import ArrayScorer
from lkmnd.results.cells import CellResult
from lkmnd.splitting.folds import Fold
from lkmnd.splitting.histories import HistoryRanges
from lkmnd.splitting.past import Past
from lkmnd.splitting.policies import RECENT
from lkmnd.study.jobs import EVERYTHING, Job, KeptRows, Test
from lkmnd.study.meter import Meter
from lkmnd.study.outcomes import Failure, Outcome
from lkmnd.study.plan import Plan
from lkmnd.study.study_models import StudyModel
from lkmnd.study.tuning.jobs import model_to_train

_WARM_UP_ROWS = 400


@dataclass(eq=False, kw_only=True)
class Worker:
    """Keeps the latest fold and window, since consecutive jobs share them."""

    index: LogIndex
    models: dict[int, StudyModel]
    protocols: dict[str, Protocol]
    visits: dict[tuple[str, Fold], Visits]
    """Those that are already chosen, by task and fold."""
    seed: int
    positives: str | None
    save_outputs: bool

    def __post_init__(self) -> None:
        self._evaluators: dict[tuple[str, Fold], Evaluator] = {}
        self._pasts: dict[tuple[Fold, int], Past] = {}
        self._latest_window: tuple[KeptRows, int, Window] | None = None
        self._warm: set[int] = set()

    @classmethod
    def of(cls, plan: Plan) -> Self:
        """The worker for all models of a plan."""
        return cls(
            index=plan.index,
            models=dict(enumerate(plan.models)),
            protocols=plan.protocols,
            visits=plan.visits,
            seed=plan.study.seed,
            positives=plan.study.positives,
            save_outputs=plan.study.save_outputs,
        )

    def for_models(self, models: set[int]) -> Self:
        """A worker for some of the models, to be sent to another process."""
        return replace(self, models={number: self.models[number] for number in models})

    def label(self, model: int) -> str:
        """A model's name for the user."""
        return self.models[model].label

    def can_send(self, model: int) -> bool:
        """Whether a model can be sent to another process."""
        try:
            cloudpickle.dumps(self.models[model])
        except Exception:
            return False
        return True

    def warm_up(self, models: set[int]) -> None:
        """
        Run those of some models that are lkmnd's on a few rows.

        This finds settings that do not suit the data before any long training, and loads the
        kernels, so that no cell's time includes compiling them.
        """
        numbers = [number for number in sorted(models - self._warm) if self.is_ours(number)]
        self._warm |= models
        if not numbers:
            return
        head = self.index.log.take(slice(_WARM_UP_ROWS))
        head = replace(head, times=np.arange(len(head)))  # so that it can be cut anywhere
        small = replace(self, index=LogIndex(head), visits={}, save_outputs=False)
        fold = Fold(len(head) // 2, len(head))
        rows = KeptRows.of(small._past(fold, repeat=0), fold, RECENT, EVERYTHING)
        for number in numbers:
            has_queries = len(small.evaluator(self.models[number].task, fold).visits) > 0
            tests = (Test("", rows),) if has_queries else ()
            with suppress(ModelError):
                small._run(Job(number, rows, repeat=0, tests=tests))

    def run(self, job: Job) -> Outcome:
        """A job's results. They depend on the job alone, not on what ran before."""
        try:
            return self._run(job)
        except Exception as error:
            failure = Failure.from_error(error)
        message = f"{failure.message}. This was on {job.describe()}"
        if job.training.size < self.index.log.position(job.training.fold.test_start):
            message += (
                f"; if these rows are too few for the model, leave {job.training.window.length} out"
                " of --history, or make the model smaller or more regularized"
            )
        return replace(failure, message=message)

    def evaluator(self, task: Task, fold: Fold) -> Evaluator:
        """The test of a fold."""
        key = (task.name, fold)
        if key not in self._evaluators:
            protocol = self.protocols[task.name]
            if key not in self.visits:
                self.visits[key] = task.evaluator.choose_visits(self.index, fold, protocol)
            self._evaluators = {k: kept for k, kept in self._evaluators.items() if k[1] == fold}
            self._evaluators[key] = task.evaluator(self.index, fold, self.visits[key], protocol)
        return self._evaluators[key]

    def is_ours(self, model: int) -> bool:
        """Whether a model runs on lkmnd's kernels alone."""
        prototype = self.models[model].model.prototype
        return isinstance(prototype, ArrayScorer) and prototype.is_direct()

    def _run(self, job: Job) -> dict[str, CellResult]:
        evaluator = self.evaluator(self.models[job.model].task, job.training.fold)
        window = self._window(job.training, job.repeat)
        self.models[job.model].prepare(window)
        with Meter() as training:
            model = self._train(job, window)
        training_costs = {
            "train_time": training.wall,
            "train_cpu": training.cpu,
            "train_mem": training.peak,
        }

        results = {}
        for test in job.tests:
            evaluator.prepare()
            tested = model if test is job.tests[-1] else self._copy(model, job)
            profile = self._profile(job, test, evaluator.protocol)
            with Meter() as testing:
                found = evaluator.measure(tested, profile, keep_outputs=self.save_outputs)
            costs = training_costs | {"infer_time": testing.wall, "infer_cpu": testing.cpu}
            results[test.key] = CellResult(found.users, costs | found.summary, found.outputs)
        return results

    def _train(self, job: Job, window: Window) -> ModelAdapter:
        rng = training_rng(self.seed, job.training, job.repeat)
        return model_to_train(job, self.models[job.model]).trained(window, rng)

    def _copy(self, model: ModelAdapter, job: Job) -> ModelAdapter:
        """A trained model for one test alone. One that cannot be copied is trained again."""
        try:
            return model.for_test()
        except Exception:
            return self._train(job, model.window)

    def _profile(self, job: Job, test: Test, protocol: Protocol) -> Profile:
        rows = test.profile
        past = self._past(rows.fold, job.repeat)

        def cut(histories: HistoryRanges) -> HistoryRanges:
            return rows.policy.cut(histories, past, rows.window)

        same_rows = (rows.policy.name, rows.size) == (job.training.policy.name, job.training.size)
        return Profile(
            cut=cut,
            is_training_data=same_rows and not protocol.is_fresh,
            tags_from=job.training.window.start,
        )

    def _past(self, fold: Fold, repeat: int) -> Past:
        if (fold, repeat) not in self._pasts:
            self._pasts = {(fold, repeat): Past(self.index.log, fold.test_start, self.seed, repeat)}
        return self._pasts[fold, repeat]

    def _window(self, rows: KeptRows, repeat: int) -> Window:
        if self._latest_window is None or self._latest_window[:2] != (rows, repeat):
            window = self._cut_from_latest(rows)
            self._latest_window = None  # its memory is free before the next is made
            if window is None:
                window = self._new_window(rows, repeat)
            self._latest_window = (rows, repeat, window)
        return self._latest_window[2]

    def _cut_from_latest(self, rows: KeptRows) -> Window | None:
        """A window that is the newer part of the latest one."""
        if self._latest_window is None or self.index.log.tags is not None:
            return None
        earlier, _, window = self._latest_window
        are_periods = earlier.policy.name == rows.policy.name == RECENT.name
        if are_periods and earlier.fold == rows.fold and earlier.size >= rows.size:
            return window.since(int(self.index.log.times[rows.window.first]))
        return None

    def _new_window(self, rows: KeptRows, repeat: int) -> Window:
        return training_window(
            self.index.log,
            rows.policy.keep(self._past(rows.fold, repeat), rows.window.first),
            start=rows.window.start,
            cutoff=rows.fold.test_start,
            condition=None if self.positives in NAMED_RULES else self.positives,
        )


def training_rng(seed: int, rows: KeptRows, repeat: int) -> np.random.Generator:
    """A training's random numbers. Models share them, so one gives the same under any name."""
    keys = (rows.fold.test_start % 2**64, crc32(rows.policy.name.encode()), rows.size, repeat)
    return np.random.default_rng(derive_seed(*keys, base=seed))
