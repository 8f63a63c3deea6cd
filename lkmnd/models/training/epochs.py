"""Training in epochs, as LensKit's tuner expects it."""

from abc import abstractmethod

import numpy as np
from lenskit.data import Dataset, ItemList
from lenskit.training import ModelTrainer, TrainingOptions, UsesTrainer

from lkmnd.data.datasets import dataset_window
from lkmnd.data.matrix import Matrix
from lkmnd.data.window import Window
from lkmnd.errors import ModelError
from lkmnd.kernels import Floats
from lkmnd.kernels.threads import thread_count, use_threads
from lkmnd.models.scoring.base import ArrayScorer

_LARGE_PARAMETER = 1000
"""A parameter of this size counts as much towards divergence as the error of a guess."""


class EpochScorer(UsesTrainer[ItemList], ArrayScorer):
    """
    A model that is trained in epochs.

    It can score after each epoch, as ``lenskit tune`` requires.
    """

    @abstractmethod
    def _trainer(self, matrix: Matrix, rng: np.random.Generator) -> "EpochTrainer":
        """Set up the learned state and return what improves it."""

    def create_trainer(self, data: Dataset, options: TrainingOptions) -> ModelTrainer:
        window = dataset_window(data, timed=self.uses_time)
        return self._start(window.matrix, options.random_generator())

    def fit(self, window: Window, rng: np.random.Generator) -> None:
        trainer = self._start(window.matrix, rng)
        for _ in range(self.config.epochs):
            trainer.train_epoch()
            self.trained_epochs += 1
        trainer.finalize()

    def is_trained(self) -> bool:
        return ArrayScorer.is_trained(self)

    def _start(self, matrix: Matrix, rng: np.random.Generator) -> "EpochTrainer":
        """Forget any earlier training, and return the trainer for a new one."""
        self._forget()
        self.check_data(matrix.users, matrix.items)
        trainer = self._trainer(matrix, rng)
        self._adopt(matrix)
        return trainer


class EpochTrainer(ModelTrainer):
    """Runs epochs, and stops training that diverges before it can give a score."""

    remedy: str
    """What the user should change if training diverges."""
    limit = 2.0
    """The training error that counts as divergence."""

    def __init__(self, scorer: EpochScorer) -> None:
        self._scorer = scorer
        self._threads = thread_count()
        self._epoch = 0

    @abstractmethod
    def _run_epoch(self) -> float:
        """Update the scorer, and return its training error, which is 1 for a model that guesses."""

    @abstractmethod
    def _parameters(self) -> list[Floats]:
        """The arrays that training changes."""

    def train_epoch(self) -> dict[str, float]:
        with use_threads(self._threads):
            error = self._run_epoch()
        self._epoch += 1
        self._check(error)
        return {"relative_error": error}

    def finalize(self) -> None:
        # An epoch's error is measured before each update, so it cannot vouch for the last ones.
        for values in self._parameters():
            largest = max(values.max(initial=0), -values.min(initial=0))
            self._check(float(largest) / _LARGE_PARAMETER)

    def _check(self, error: float) -> None:
        if not error < self.limit:  # also true of NaN
            self._scorer._forget()
            name = type(self._scorer).__name__
            raise ModelError(f"{name} diverged in epoch {self._epoch}: {self.remedy}")
