"""Proposing settings, with Optuna's TPE sampler as ``lenskit tune`` does."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.exceptions import ExperimentalWarning
from optuna.trial import TrialState

from lkmnd.study.tuning.spaces import Choices, ModelSettings, Range, Space, n_combinations

_DIGITS = 3
"""The significant digits of a proposed number, which people read and type again."""
_FIRST_ROUND = 10
_LATER_ROUND = 5
"""Rounds have fixed sizes, so that no proposal depends on how many trials can run at once."""
_EXHAUSTIVE_ROUND = 50


class Sampler:
    """
    Proposes settings in rounds, and learns from their losses between rounds.

    Equal seeds and equal losses give equal proposals. The first ten trials do not depend on the
    losses, so all lengths of history try the same ones, and differ less by luck.

    Args:
        space: The values to choose from.
        defaults: The model's own settings, as far as they are known. They are the first trial.
        n_trials: How many trials there will be. If they cover the space, it is gone through.
        seed: For Optuna's sampler.
    """

    def __init__(self, space: Space, defaults: Mapping[str, Any], n_trials: int, seed: int) -> None:
        self._space = space
        self._defaults = defaults
        self._distributions = {name: _distribution(values) for name, values in space.items()}
        self._asked: list[optuna.Trial] = []
        with _quiet():
            sampler = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=_FIRST_ROUND - 1, constant_liar=True
            )
            self._study = optuna.create_study(sampler=sampler, direction="minimize")
        self._is_exhaustive = n_combinations(space) < n_trials
        if self._is_exhaustive:
            places = [range(len(values)) for values in space.values() if isinstance(values, list)]
            for combination in product(*places):
                self._study.enqueue_trial(dict(zip(space, combination, strict=True)))

    def round_size(self, n_done: int) -> int:
        """How many trials the round has that follows so many."""
        if self._is_exhaustive:
            return _EXHAUSTIVE_ROUND
        return _LATER_ROUND if n_done else _FIRST_ROUND

    def propose(self) -> ModelSettings:
        """The settings of the next trial."""
        trial = self._study.ask(self._distributions)
        self._asked.append(trial)
        return {name: _value(values, trial.params[name]) for name, values in self._space.items()}

    def learn(self, losses: list[float | None]) -> None:
        """Take the loss of each proposal since the last call; ``None`` for one that failed."""
        with _quiet():
            for trial, loss in zip(self._asked, losses, strict=True):
                # An infinite loss steers later trials away, which a failed state would not.
                self._study.tell(trial, float("inf") if loss is None else loss)
        self._asked = []

    def learn_defaults(self, loss: float) -> None:
        """Take the loss of the model's own settings, if they lie in the space."""
        point = {
            name: _place(values, self._defaults[name])
            for name, values in self._space.items()
            if name in self._defaults
        }
        if len(point) == len(self._space) and None not in point.values():
            trial = optuna.trial.create_trial(
                state=TrialState.COMPLETE,
                params=point,
                distributions=self._distributions,
                value=loss,
            )
            self._study.add_trial(trial)


def _distribution(values: Choices) -> BaseDistribution:
    if isinstance(values, list):  # by position, since Optuna takes no lists or tables as choices
        return CategoricalDistribution(list(range(len(values))))
    if values.is_whole:
        return IntDistribution(int(values.low), int(values.high), log=values.is_logarithmic)
    return FloatDistribution(values.low, values.high, log=values.is_logarithmic)


def _value(values: Choices, drawn: Any) -> Any:
    """The setting that Optuna's parameter stands for."""
    if isinstance(values, list):
        return values[drawn]
    if values.is_whole:
        return drawn
    return float(min(max(float(f"{drawn:.{_DIGITS}g}"), values.low), values.high))


def _place(values: Choices, value: Any) -> Any:
    """Optuna's parameter for a setting, or ``None`` if it is not among the values."""
    if not isinstance(values, Range):
        return values.index(value) if value in values else None
    if not isinstance(value, int | float) or not values.low <= value <= values.high:
        return None
    return int(value) if values.is_whole else value


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep Optuna from printing a line for each study and trial, or about its own features."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(level)
