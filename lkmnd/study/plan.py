"""A study laid out as cells, and checked, before anything is trained."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any

import numpy as np

from lkmnd.data.log import Log, format_date
from lkmnd.data.reading import read_events
from lkmnd.errors import InputError
from lkmnd.evaluation.index import LogIndex
from lkmnd.evaluation.protocol import Protocol
from lkmnd.evaluation.tasks import Task
from lkmnd.evaluation.visits import Visits
from lkmnd.results.cells import cell_key
from lkmnd.splitting.design import choose_design
from lkmnd.splitting.folds import Fold
from lkmnd.splitting.lengths import Length
from lkmnd.splitting.past import Past
from lkmnd.splitting.policies import POLICIES, RECENT, Policy
from lkmnd.study.identity import (
    attribute_identity,
    code_identity,
    digest,
    mark_identity,
    protocol_identity,
)
from lkmnd.study.jobs import EVERYTHING, Job, KeptRows, Test
from lkmnd.study.protocols import choose_protocol, deciding_metric
from lkmnd.study.spec import Study
from lkmnd.study.study_models import StudyModel, default_task, study_models
from lkmnd.study.tuning.jobs import model_to_train
from lkmnd.study.tuning.periods import N_PERIODS
from lkmnd.study.tuning.tunable import tunable_models

MAX_CELLS = 100_000


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One row of the results."""

    model: int
    policy: str
    fold: int
    history: Length
    repeat: int
    kept: KeptRows
    """What the policy keeps."""
    job: Job
    """Its training, and its one test."""

    @property
    def key(self) -> str:
        return self.job.tests[0].key


@dataclass(frozen=True)
class CellRows:
    """The rows of one policy, fold and length."""

    kept: KeptRows
    training: KeptRows
    frozen_profile: KeptRows
    fresh_profile: KeptRows

    @classmethod
    def of(cls, past: Past, fold: Fold, policy: Policy, length: Length) -> "CellRows":
        kept = KeptRows.of(past, fold, policy, length)
        everything = KeptRows.of(past, fold, RECENT, EVERYTHING)
        training = kept if policy.cuts_training else everything
        profile = kept if policy.cuts_profile else everything
        return cls(
            kept=kept,
            training=training.at_cutoff(past),
            frozen_profile=everything if profile.size == past.size else profile,
            fresh_profile=everything if profile.cuts_nothing(past) else profile,
        )


class Plan:
    """Everything about a study that is known without training."""

    def __init__(self, study: Study) -> None:
        log = read_events(
            study.data,
            study,
            conditions=study.conditions,
            user_sample=study.user_sample,
            seed=study.seed,
        ).sorted()
        self.fingerprint = log.fingerprint()
        self.log = without_constant_ratings(log)
        self.index = LogIndex(self.log)
        self.notes: list[str] = []
        self.design = choose_design(self.log, study)
        self.folds = self.design.folds
        self.study = study.model_copy(update=self.design.settings)

        self.protocols: dict[str, Protocol] = {}
        """By the name of each task that some model has."""
        listed = study.models or self._default_models()
        self.tunables = tunable_models(listed, self.study, self.log) if study.tune else []
        """If the study is tuned, what is searched for each model."""
        self.tuning: dict[int, dict[str, Any]] = {}
        """By model, what the tuner tried and chose."""
        self.models = [tunable.listed for tunable in self.tunables]
        if not study.tune:
            self.models = study_models(listed, self.study, self.log)
        tasks = list(dict.fromkeys(model.task for model in self.models))
        for task in tasks:
            self._protocol(task)
        self.study.metric = deciding_metric(self.study, self.protocols)
        self._check_size()

        self.visits: dict[tuple[str, Fold], Visits] = {}
        """By task and fold, where the fold has a query."""
        for task in tasks:
            self._choose_visits(task)
        self._context = digest(
            self.fingerprint,
            attribute_identity(self.log),
            self.log.column_fingerprint(),
            mark_identity(self.log),
            study.seed,
            code_identity(),
        )
        self._protocol_identities = {
            name: protocol_identity(protocol) for name, protocol in self.protocols.items()
        }
        self.rows = self._rows()
        """By policy, fold and history."""
        self.cells = list(self._cells())
        """By model, policy, fold, history and repeat."""

    @property
    def descriptions(self) -> list[str]:
        """How the models are tested, in words."""
        protocols = [protocol.description for protocol in self.protocols.values()]
        return [text for text in (self.design.description, *protocols) if text]

    def jobs(self) -> list[Job]:
        """The jobs of all cells."""
        return self.merged(cell.job for cell in self.cells)

    def merged(self, jobs: Iterable[Job]) -> list[Job]:
        """Each training once. Those that share a fold, and then a window, are neighbours."""
        trainings: dict[tuple[str, str], Job] = {}
        for job in jobs:
            listed = self.models[job.model]
            trained = model_to_train(job, listed)
            key = (listed.identity, self._training_key(trained, job.training, job.repeat))
            earlier = trainings.setdefault(key, job)
            if job.keys[0] not in earlier.keys:
                trainings[key] = replace(earlier, tests=earlier.tests + job.tests)
        return sorted(trainings.values(), key=_running_order)

    def job(self, number: int, model: StudyModel, rows: CellRows, repeat: int) -> Job:
        """The job that trains a model on some rows, and tests it once."""
        protocol = self.protocols[model.task.name]
        profile = rows.fresh_profile if protocol.is_fresh else rows.frozen_profile
        identity = digest(
            self._context,
            self._training_key(model, rows.training, repeat),
            self._protocol_identities[model.task.name],
            profile.policy.name,
            profile.size,
            [str(profile.window.length), profile.window.start] if protocol.is_fresh else None,
        )
        test = Test(cell_key(self.fingerprint, identity), profile)
        return Job(number, rows.training, repeat, (test,))

    def _default_models(self) -> list[Any]:
        task = default_task(self.study, self.log)
        if task.models_for_repeats and self._protocol(task).exclude_seen == "none":
            return [*task.default_models, *task.models_for_repeats]
        return list(task.default_models)

    def _protocol(self, task: Task) -> Protocol:
        if task.name not in self.protocols:
            self.protocols[task.name] = choose_protocol(task, self.study, self.index, self.design)
        return self.protocols[task.name]

    def _check_size(self) -> None:
        study = self.study
        count = len(self.models) * len(study.policy) * len(self.folds)
        count *= len(self.design.lengths) * study.repeats
        n_trials = sum(tunable.n_trials for tunable in self.tunables)
        count += n_trials * N_PERIODS * len(study.policy) * len(self.design.lengths)
        if count > MAX_CELLS:
            cells = f"{count:,} cells" + (" with its trials" if n_trials else "")
            raise InputError(f"this study has {cells}; the limit is {MAX_CELLS:,}")

    def _choose_visits(self, task: Task) -> None:
        empty = []
        for fold in self.folds:
            visits = task.evaluator.choose_visits(self.index, fold, self.protocols[task.name])
            if len(visits):
                self.visits[task.name, fold] = visits
            else:
                empty.append(format_date(fold.test_start))
        if len(empty) == len(self.folds):
            raise InputError(f"the test from {empty[-1]} on {task.evaluator.no_targets}")
        if empty:
            dates = ", ".join(reversed(empty))
            self.notes.append(
                f"the folds from {dates} have no {task.target_noun}, and are left out"
            )

    def _cells(self) -> Iterator[Cell]:
        repeats = range(self.study.repeats)
        for (number, model), (policy, fold, length), repeat in product(
            enumerate(self.models), self.rows, repeats
        ):
            if (model.task.name, self.folds[fold]) in self.visits:
                rows = self.rows[policy, fold, length]
                yield Cell(
                    model=number,
                    policy=policy,
                    fold=fold,
                    history=length,
                    repeat=repeat,
                    kept=rows.kept,
                    job=self.job(number, model, rows, repeat),
                )

    def _rows(self) -> dict[tuple[str, int, Length], CellRows]:
        """The rows of each policy, fold and length, without lengths that leave some fold none."""
        study = self.study
        lengths = self.design.lengths
        found = {}
        for number, fold in enumerate(self.folds):
            past = Past(self.log, fold.test_start, study.seed)
            firsts = [self.log.position(length.start(fold)) for length in lengths]
            if any(shorter < longer for shorter, longer in pairwise(firsts)):
                raise InputError(f"history {study.history} has two lengths too close to be ordered")
            for policy, length in product(study.policy, lengths):
                found[policy, number, length] = CellRows.of(past, fold, POLICIES[policy], length)

        chosen = {}
        numbers = range(len(self.folds))
        for policy in study.policy:
            empty = [
                length
                for length in lengths
                if any(found[policy, number, length].kept.size == 0 for number in numbers)
            ]
            if empty:
                listed = ", ".join(map(str, empty))
                problem = f"history {listed} leaves the {policy} policy no rows in some fold"
                if empty == lengths:
                    raise InputError(problem)
                self.notes.append(f"{problem}, and is left out")
            for number, length in product(numbers, lengths):
                if length not in empty:
                    chosen[policy, number, length] = found[policy, number, length]
        return chosen

    def _training_key(self, model: StudyModel, training: KeptRows, repeat: int) -> str:
        fold = training.fold
        tags = self.log.tags
        older_tags = 0 if tags is None else np.count_nonzero(tags.times < training.window.start)
        return digest(
            model.identity,
            [fold.test_start, fold.test_end, fold.min_train],
            training.policy.name,
            training.size,
            int(older_tags),
            repeat,
        )


def _running_order(job: Job) -> tuple[int, int, str, int]:
    training = job.training
    return -training.fold.test_start, job.repeat, training.policy.name, -training.size


def without_constant_ratings(log: Log) -> Log:
    """Ratings that are all the same only mark interactions; predicting them would prove nothing."""
    if log.ratings is None or log.ratings.min() < log.ratings.max():
        return log
    note = f"every rating is {log.ratings[0]:g}, so the rows count as plain interactions"
    return replace(log, ratings=None, notes=(*log.notes, note))
