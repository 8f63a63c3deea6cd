"""The search for the settings of one model, policy and length of history."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lkmnd.errors import InputError
from lkmnd.evaluation.metrics import Metric
from lkmnd.results.cells import CellResult
from lkmnd.splitting.lengths import Length
from lkmnd.study.model_settings import write_settings
from lkmnd.study.plan import CellRows, Plan
from lkmnd.study.tuning.comparing import TrialScores
from lkmnd.study.tuning.jobs import TunedJob
from lkmnd.study.tuning.sampling import Sampler
from lkmnd.study.tuning.spaces import ModelSettings
from lkmnd.study.tuning.trials import error_of


@dataclass(eq=False)
class Trial:
    """Some settings, tried on each period. Empty settings are the defaults."""

    settings: ModelSettings
    jobs: list[TunedJob] = field(default_factory=list)
    value: float | None = None
    """The metric over all periods; ``None`` if the trial failed, or has not run."""
    loss: float | None = None
    """The value with the sign that makes lower better."""
    beats_defaults: bool = False
    error: str | None = None

    def describe(self) -> dict[str, Any]:
        """The trial, as JSON data."""
        about = {"settings": write_settings(self.settings), "value": self.value}
        return about | ({} if self.error is None else {"error": self.error})


class Search:
    """
    Proposes trials a round at a time, and takes their results.

    Args:
        plan: The study.
        model: The number of a model that has a space.
        policy: The name of the policy.
        length: The length of history.
        rows: What the policy keeps at that length, before each period.
    """

    def __init__(
        self, plan: Plan, model: int, policy: str, length: Length, rows: list[CellRows]
    ) -> None:
        self.model = model
        self.policy = policy
        self.length = length
        self.rows = rows
        self.tunable = plan.tunables[model]
        self.n_trials = self.tunable.n_trials if rows else 0
        self.trials: list[Trial] = []
        self.metric: Metric | None = None
        self._plan = plan
        self._round: list[Trial] = []
        self._default_scores: TrialScores | None = None
        self._sampler = Sampler(
            self.tunable.space,
            defaults=self.tunable.default_settings(),
            n_trials=self.n_trials,
            seed=plan.study.seed % 2**32,
        )

    @property
    def is_finished(self) -> bool:
        return len(self.trials) >= self.n_trials

    def start_round(self) -> list[TunedJob]:
        """The jobs of the next trials."""
        n_done = len(self.trials)
        end = min(n_done + self._sampler.round_size(n_done), self.n_trials)
        self._round = [
            self._plan_trial(self._sampler.propose() if number else {})
            for number in range(n_done, end)
        ]
        return [job for trial in self._round for job in trial.jobs]

    def end_round(self, results: Mapping[str, CellResult]) -> None:
        """Take the results of the jobs that :meth:`start_round` gave."""
        for trial in self._round:
            self._measure(trial, [results[key] for job in trial.jobs for key in job.keys])
        self._sampler.learn([trial.loss for trial in self._round if trial.settings])
        first = self._round[0]
        if not first.settings and first.loss is not None:
            self._sampler.learn_defaults(first.loss)
        self.trials += self._round
        self._round = []

    def all_trials(self) -> list[Trial]:
        """The trials that are proposed so far, finished or not."""
        return self.trials + self._round

    def choice(self) -> Trial:
        """The best trial of those that clearly beat the defaults, or else the defaults."""
        better = [trial for trial in self.trials if trial.beats_defaults]
        if better:
            return min(better, key=lambda trial: trial.loss or 0.0)
        return self.trials[0] if self.trials else Trial({})

    def describe(self) -> dict[str, Any]:
        """The choice and every trial, as JSON data."""
        return {
            "policy": self.policy,
            "history": str(self.length),
            "metric": None if self.metric is None else self.metric.name,
            **self.choice().describe(),
            "trials": [trial.describe() for trial in self.trials],
        }

    def _plan_trial(self, settings: ModelSettings) -> Trial:
        try:
            variant = self.tunable.variant(settings)
        except InputError as error:
            return Trial(settings, error=str(error))
        jobs = [self._plan.job(self.model, variant, rows, repeat=0) for rows in self.rows]
        return Trial(settings, [TunedJob.of(job, variant) for job in jobs])

    def _measure(self, trial: Trial, results: list[CellResult]) -> None:
        trial.error = trial.error or next(filter(None, map(error_of, results)), None)
        if trial.error is not None:
            return
        tables = [result.users for result in results]
        deciding = self._plan.study.metric
        if deciding is None or deciding not in tables[0].column_names:
            deciding = self.tunable.default.task.default_metric
        self.metric = Metric(deciding)

        scores = TrialScores.of(self.metric, tables)
        trial.value = scores.value
        if trial.value is None:
            return
        trial.loss = self.metric.sign * trial.value
        if not trial.settings:
            self._default_scores = scores
        else:  # anything beats defaults that fail
            defaults = self._default_scores
            trial.beats_defaults = defaults is None or scores.clearly_beat(defaults)
