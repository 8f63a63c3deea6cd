"""Running all searches of a study, and giving its cells the settings that they chose."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lkmnd.data.log import format_date, format_time
from lkmnd.kernels.threads import thread_count
from lkmnd.results.cells import CellResult, CellStore
from lkmnd.splitting.folds import Fold
from lkmnd.splitting.past import Past
from lkmnd.splitting.policies import POLICIES
from lkmnd.study.collect import cell_table
from lkmnd.study.executors.cluster import connected
from lkmnd.study.jobs import Job
from lkmnd.study.model_settings import write_settings
from lkmnd.study.outcomes import Failure
from lkmnd.study.plan import Cell, CellRows, Plan
from lkmnd.study.progress import Progress
from lkmnd.study.run import run_jobs
from lkmnd.study.tuning.jobs import TunedJob
from lkmnd.study.tuning.periods import tuning_periods
from lkmnd.study.tuning.search import Search
from lkmnd.study.tuning.trials import TrialStore, TrialWorker


class Tuner:
    """A search for each model, policy and length. They go through their rounds together."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.periods = tuning_periods(plan.log, plan.folds)
        self.searches = self._plan_searches()

    def run(self, store: CellStore, progress: Progress) -> dict[int, Failure]:
        """
        Run the trials that are not stored, and apply the choices to the plan.

        Returns:
            By its number, each model that a trial took down with its process.
        """
        study = self.plan.study
        worker = replace(TrialWorker.of(self.plan), save_outputs=False)
        trial_store = TrialStore(store.folder)
        failures: dict[int, Failure] = {}
        progress.note(f"Tuning on {self._describe_periods()}, in {self.n_cells:,} cells.")
        with ExitStack() as cleanup:
            while searches := self._unfinished(failures):
                jobs = self._start_round(searches)
                if study.ray and len(_stored(jobs, store)) < _count_cells(jobs):
                    # This outlasts the round, so that a private cluster starts only once.
                    cleanup.enter_context(connected(study.ray, study.jobs or thread_count()))
                results, failed = run_jobs(
                    worker, jobs, trial_store, progress, cores=study.jobs, ray=study.ray
                )
                failures |= failed
                for search in searches:
                    if search.model not in failures:
                        search.end_round(results)

        self._apply_choices()
        for note in self._notes(failures):
            self.plan.notes.append(note)
            progress.note(note)
        return failures

    def replay(self, store: CellStore) -> None:
        """Follow the searches as far as their trials are stored, and apply the choices so far."""
        stopped: set[Search] = set()
        while searches := [s for s in self._unfinished({}) if s not in stopped]:
            for search in searches:
                jobs = search.start_round()
                stored = _stored(jobs, store)
                if len(stored) == _count_cells(jobs):
                    search.end_round(stored)
                else:
                    stopped.add(search)
        self._apply_choices()

    @property
    def n_cells(self) -> int:
        """How many cells the trials are."""
        return sum(search.n_trials * len(search.rows) for search in self.searches)

    def with_trials(self, cells: pd.DataFrame, store: CellStore) -> pd.DataFrame:
        """After :meth:`replay`, the table of the plan's cells followed by those of the trials."""
        undecided = {(s.model, s.policy, s.length) for s in self.searches if not s.is_finished}
        is_decided = [(c.model, c.policy, c.history) not in undecided for c in self.plan.cells]
        tables = [cells.assign(stored=cells["stored"] & np.array(is_decided))]
        tables[0]["trial"] = pd.array([None] * len(cells), "Int64")
        tables += [self._trial_table(search, store) for search in self.searches if search.n_trials]
        return pd.concat(tables, ignore_index=True)

    def _trial_table(self, search: Search, store: CellStore) -> pd.DataFrame:
        """The cells of a search's trials. Their ``fold`` is the number of the period."""
        cells = [
            Cell(
                model=search.model,
                policy=search.policy,
                fold=self.periods.index(rows.kept.fold),
                history=search.length,
                repeat=0,
                kept=rows.kept,
                job=job,
            )
            for rows, job in zip(search.rows, search.all_trials()[0].jobs, strict=True)
        ]
        stored = np.zeros((search.n_trials, len(cells)), np.bool_)
        for number, trial in enumerate(search.all_trials()):
            for period, job in enumerate(trial.jobs):
                stored[number, period] = store.get(job.keys[0], with_outputs=False) is not None
        numbers = pd.array(np.repeat(np.arange(search.n_trials), len(cells)), "Int64")
        table = cell_table(self.plan, cells * search.n_trials)
        return table.assign(stored=stored.ravel(), trial=numbers)

    def _plan_searches(self) -> list[Search]:
        """Each search leaves out the periods that have no target, or no row to train on."""
        plan = self.plan
        pasts = [Past(plan.log, period.test_start, plan.study.seed) for period in self.periods]
        searches = []
        for model, policy, length in dict.fromkeys(
            (cell.model, cell.policy, cell.history) for cell in plan.cells
        ):
            if plan.tunables[model].space:
                rows = [
                    CellRows.of(past, period, POLICIES[policy], length)
                    for past, period in zip(pasts, self.periods, strict=True)
                    if self._has_targets(model, period)
                ]
                usable = [chosen for chosen in rows if chosen.kept.size]
                searches.append(Search(plan, model, policy, length, usable))
        return searches

    def _has_targets(self, model: int, period: Fold) -> bool:
        plan = self.plan
        task = plan.models[model].task
        key = (task.name, period)
        if key not in plan.visits:
            protocol = plan.protocols[task.name]
            plan.visits[key] = task.evaluator.choose_visits(plan.index, period, protocol)
        return len(plan.visits[key]) > 0

    def _unfinished(self, failures: dict[int, Failure]) -> list[Search]:
        return [s for s in self.searches if not s.is_finished and s.model not in failures]

    def _start_round(self, searches: list[Search]) -> list[Job]:
        return self.plan.merged(job for search in searches for job in search.start_round())

    def _apply_choices(self) -> None:
        plan = self.plan
        variants = {
            (search.model, search.policy, search.length): search.tunable.variant(
                search.choice().settings
            )
            for search in self.searches
        }

        def with_choice(cell: Cell) -> Cell:
            variant = variants.get((cell.model, cell.policy, cell.history))
            if variant is None:
                return cell
            rows = plan.rows[cell.policy, cell.fold, cell.history]
            job = plan.job(cell.model, variant, rows, cell.repeat)
            return replace(cell, job=TunedJob.of(job, variant))

        plan.cells = [with_choice(cell) for cell in plan.cells]
        plan.tuning = {
            model: self._describe_model(model)
            for model, tunable in enumerate(plan.tunables)
            if tunable.space
        }

    def _describe_model(self, model: int) -> dict[str, Any]:
        """The ``tuning`` of a model in ``study.json``."""
        return {
            "periods": [[format_time(p.test_start), format_time(p.test_end)] for p in self.periods],
            "lengths": [search.describe() for search in self.searches if search.model == model],
        }

    def _describe_periods(self) -> str:
        start = format_date(self.periods[-1].test_start)
        return f"the rows from {start} to {format_date(self.periods[0].test_end)}"

    def _notes(self, failures: dict[int, Failure]) -> list[str]:
        """For each model and policy, what was chosen."""
        plan = self.plan
        notes = []
        for number, model in enumerate(plan.models):
            if not plan.tunables[number].space:
                notes.append(f"{model.label} has no settings to search, and is not tuned")
                continue
            if number in failures:
                continue
            for policy in plan.study.policy:
                choices = [
                    f"{search.length}: {_describe_choice(search)}"
                    for search in self.searches
                    if (search.model, search.policy) == (number, policy)
                ]
                under = f" under {policy}" if len(plan.study.policy) > 1 else ""
                notes.append(f"{model.label}{under} has these settings. {'; '.join(choices)}")
        return notes


def _stored(jobs: Sequence[Job], store: CellStore) -> dict[str, CellResult]:
    """Those of some jobs' results that are stored."""
    found = {key: store.get(key, with_outputs=False) for job in jobs for key in job.keys}
    return {key: result for key, result in found.items() if result is not None}


def _count_cells(jobs: Sequence[Job]) -> int:
    return len({key for job in jobs for key in job.keys})


def _describe_choice(search: Search) -> str:
    if not search.trials:
        return "default, since no period has rows to tune on"
    n_failed = sum(trial.value is None for trial in search.trials)
    failed = f" ({n_failed} of {len(search.trials)} trials failed)" if n_failed else ""
    return write_settings(search.choice().settings) + failed
