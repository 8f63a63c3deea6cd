"""What every lkmnd component shares: LensKit's interface as a thin layer over arrays."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
import psutil
from lenskit.data import Dataset, ItemList, QueryInput, RecQuery, Vocabulary
from lenskit.training import Trainable, TrainingOptions, UsesTrainer
from numpy.typing import ArrayLike

from lkmnd.data.datasets import dataset_window
from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Matrix, Pairs
from lkmnd.data.queries import Queries
from lkmnd.data.window import Window
from lkmnd.errors import InputError, ModelError
from lkmnd.kernels import Codes, Floats, frozen
from lkmnd.kernels.simd import padded
from lkmnd.models.saving.stored import Stored
from lkmnd.models.scoring.inputs import UNKNOWN, item_numbers, make_pairs, numbers_in

type Block = Callable[[int, int], Floats]
"""From a range of users to their scores, a row for each user and a column for each item."""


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
