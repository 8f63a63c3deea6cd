"""What every lkmnd component shares: LensKit's interface as a thin layer over arrays."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
from lenskit.data import Dataset, ItemList, QueryInput, RecQuery, Vocabulary
from lenskit.pipeline import Component
from lenskit.training import ModelTrainer, Trainable, TrainingOptions, UsesTrainer
from numpy.typing import ArrayLike

from lkmnd.data.datasets import dataset_window
from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Matrix, Pairs
from lkmnd.data.queries import Queries
from lkmnd.data.window import Window
from lkmnd.errors import InputError, ModelError
from lkmnd.kernels import Codes, Floats, frozen
from lkmnd.kernels.simd import padded
from lkmnd.kernels.threads import thread_count, use_threads
from lkmnd.models.queries import UNKNOWN, item_numbers, make_pairs, numbers_in

MODEL_FORMAT = 1
"""The version of the state that a pickled component holds."""


type Block = Callable[[int, int], Floats]
"""From a range of users to their scores, a row for each user and a column for each item."""


class Stored(Component[ItemList]):
    """A component whose pickled state has a version."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"config": self.dump_config(), "format": MODEL_FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop("format")) > MODEL_FORMAT:
            raise InputError(f"this model was saved in format {version}; upgrade lkmnd to load it")
        vars(self).update(state, config=self.validate_config(state["config"]))


class ArrayScorer(Stored, Trainable):
    """
    A scorer that trains on a :class:`~lkmnd.data.matrix.Matrix` and scores many pairs at once.

    The harness calls :meth:`fit` and :meth:`score_batch`; LensKit calls :meth:`train` and the
    scorer itself. Both reach the same kernels. Learned state is kept in attributes of plain types,
    since they are what a saved model consists of.
    """

    users: Vocabulary
    """The users with at least one training interaction."""
    items: Vocabulary

    @property
    def uses_time(self) -> bool:
        """Whether the model reads the times of interactions."""
        return False

    @abstractmethod
    def fit(self, window: Window, rng: np.random.Generator) -> None:
        """Learn from the window alone, forgetting any earlier training."""

    @abstractmethod
    def _score_batch(self, users: Codes, items: Codes, pairs: Pairs) -> Floats:
        """Score the pairs, given each row's user and item number in this model."""

    @abstractmethod
    def _score_query(self, query: RecQuery, user: int, items: Codes, listed: ItemList) -> ItemList:
        """Score one user's list, given the user's and the items' numbers in this model."""

    def is_trained(self) -> bool:
        return hasattr(self, "items")

    def _numbers_per_id(self) -> int:
        """How many floats training holds for each user and item, at the least."""
        return padded(getattr(self.config, "embedding_size", 0))

    def check_data(self, users: Entities, items: Entities) -> None:
        """Refuse data that does not suit, such as so many ids that the parameters cannot fit."""
        n_users, n_items = len(users), len(items)
        needed, memory = (
            4 * self._numbers_per_id() * (n_users + n_items),
            psutil.virtual_memory().total,
        )
        if needed > memory:
            raise InputError(
                f"{type(self).__name__} needs {needed / 1e9:,.0f} GB for {n_users:,} users and "
                f"{n_items:,} items, but this machine has {memory / 1e9:,.0f} GB; make the model "
                "smaller"
            )

    def is_direct(self) -> bool:
        """Whether the array interface speaks for the component: no subclass wraps LensKit's."""
        methods = (type(self).train, type(self).__call__)
        return all(method.__module__ in (__name__, UsesTrainer.__module__) for method in methods)

    def train(self, data: Dataset, options: TrainingOptions = TrainingOptions()) -> None:
        if options.retrain or not self.is_trained():
            self.fit(dataset_window(data, timed=self.uses_time), options.random_generator())

    def __call__(self, query: QueryInput, items: ItemList) -> ItemList:
        query, user = self._read_query(query)
        return self._score_query(query, user, item_numbers(self.items, items), items)

    def score_batch(self, pairs: Pairs) -> Floats:
        """Score many pairs on all allowed threads."""
        return self._score_batch(*self._pair_numbers(pairs), pairs)

    def score_pairs(
        self, user_ids: ArrayLike, item_ids: ArrayLike, times: ArrayLike | None = None
    ) -> Floats:
        """The score of ``item_ids[n]`` for ``user_ids[n]``, at ``times[n]`` if time matters."""
        return self.score_batch(make_pairs(user_ids, item_ids, times))

    def score_grid(self, queries: Queries, items: Entities) -> Block:
        """What scores every item for a range of the queries. Threads may share it."""

        def block(first: int, last: int) -> Floats:
            codes = np.indices((last - first, len(items)), np.int32).reshape(2, -1)
            asked = queries.take(slice(first, last))
            pairs = Pairs(
                users=Entities(asked.user_ids),
                queries=asked,
                items=items,
                user_codes=codes[0],
                item_codes=codes[1],
                times=asked.query_times[codes[0]] if self.uses_time else None,
            )
            return self.score_batch(pairs).reshape(last - first, -1)

        return block

    def _adopt(self, matrix: Matrix) -> None:
        """Take over the matrix's numbering, which marks the model as trained."""
        self.users = Vocabulary(matrix.users.ids, "user", reorder=False)
        self.items = Vocabulary(matrix.items.ids, "item", reorder=False)

    def _forget(self) -> None:
        self.__dict__ = {"config": self.config}

    def _require_training(self) -> None:
        if not self.is_trained():
            raise ModelError(f"{type(self).__name__} is not trained; call train() first")

    def _read_query(self, given: QueryInput) -> tuple[RecQuery, int]:
        """The query, and its user's number."""
        self._require_training()
        query = RecQuery.create(given)
        user = None if query.user_id is None else self.users.number(query.user_id, missing=None)
        return query, UNKNOWN if user is None else user

    def _pair_numbers(self, pairs: Pairs) -> tuple[Codes, Codes]:
        self._require_training()
        users = numbers_in(self.users, pairs.users.ids)[pairs.user_codes]
        items = numbers_in(self.items, pairs.items.ids)[pairs.item_codes]
        return frozen(users, np.int32), frozen(items, np.int32)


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
            self._check(float(max(values.max(initial=0), -values.min(initial=0))) / 1000)

    def _check(self, error: float) -> None:
        if not error < self.limit:  # also true of NaN
            self._scorer._forget()
            name = type(self._scorer).__name__
            raise ModelError(f"{name} diverged in epoch {self._epoch}: {self.remedy}")
