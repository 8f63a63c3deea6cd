"""What every lkmnd scorer shares: LensKit's interface as a thin layer over arrays."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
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
from lkmnd.models.scoring.inputs import item_numbers, make_pairs, number_in, numbers_in
from lkmnd.models.scoring.sparse import SparseScores
from lkmnd.support.limits import total_memory

type Block = Callable[[int, int], Floats]
"""From a range of queries to their scores, a row for each query and a column for each item."""

_LENSKIT_METHODS = {
    name
    for name in dir(UsesTrainer)
    if name == "__call__" or not (name.startswith("_") or name in ("config", "trained_epochs"))
}


class ArrayScorer(Stored, Trainable):
    """
    A scorer that trains on a :class:`~lkmnd.data.window.Window` and scores many pairs at once.

    A study calls :meth:`fit`, :meth:`score_batch` and :meth:`score_grid`; LensKit calls
    :meth:`train` and the scorer itself. Both reach the same kernels. Learned state is kept in
    annotated attributes, which are what :class:`~lkmnd.models.saving.stored.Stored` saves.
    """

    users: Vocabulary
    """The users with at least one training interaction."""
    items: Vocabulary
    """The items with at least one."""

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
        needed = 4 * self._numbers_per_id() * (len(users) + len(items))
        memory = total_memory()
        if needed > memory:
            raise InputError(
                f"{type(self).__name__} needs {needed / 1e9:,.0f} GB for {len(users):,} users and "
                f"{len(items):,} items, but this machine has {memory / 1e9:,.0f} GB; make the "
                "model smaller"
            )

    def is_direct(self) -> bool:
        """Whether the array interface speaks for the component: no LensKit method is replaced."""
        own_classes = [
            kind
            for kind in type(self).__mro__
            if not kind.__module__.startswith(("lkmnd.", "lenskit."))
        ]
        return all(_LENSKIT_METHODS.isdisjoint(vars(owner)) for owner in [self, *own_classes])

    def train(self, data: Dataset, options: TrainingOptions = TrainingOptions()) -> None:
        """
        Learn from a LensKit data set.

        Args:
            data: The interactions, and any attributes of users and items.
            options: The random seed, and whether a trained model is trained again.
        """
        if options.retrain or not self.is_trained():
            self.fit(dataset_window(data, timed=self.uses_time), options.random_generator())

    def __call__(self, query: QueryInput, items: ItemList) -> ItemList:
        """
        Score a list of items for one query.

        Args:
            query: A user's id, a history, or a ``RecQuery`` that may have both.
            items: The items to score.

        Returns:
            The same items, with scores.
        """
        query, user = self._read_query(query)
        return self._score_query(query, user, item_numbers(self.items, items), items)

    def score_batch(self, pairs: Pairs) -> Floats:
        """Score many pairs on all allowed threads."""
        users, items = self._pair_numbers(pairs)
        return self._score_batch(users, items, pairs)

    def score_pairs(
        self, user_ids: ArrayLike, item_ids: ArrayLike, times: ArrayLike | None = None
    ) -> Floats:
        """
        Score many pairs of a user and an item, from what the model was trained on.

        Args:
            user_ids: The user of each pair.
            item_ids: The item of each pair.
            times: The time of each pair, for a model that uses time.

        Returns:
            A score for each pair; NaN where the model has none.

        Example:
            Two items for one user::

                scores = model.score_pairs([7, 7], [10, 11])
        """
        return self.score_batch(make_pairs(user_ids, item_ids, times))

    def score_sparse(self, queries: Queries, items: Entities) -> SparseScores | None:
        """The scores of :meth:`score_grid`, if a query's history touches only some of the items."""
        return None

    def score_grid(self, queries: Queries, items: Entities) -> Block:
        """What scores every item for a range of the queries. Threads may share it."""
        sparse = self.score_sparse(queries, items)
        if sparse is not None:
            return sparse.dense

        def block(first: int, last: int) -> Floats:
            shape = (last - first, len(items))
            query_codes, item_codes = np.indices(shape, np.int32).reshape(2, -1)
            asked = queries.take(slice(first, last))
            pairs = Pairs(
                users=Entities(asked.user_ids),
                queries=asked,
                items=items,
                user_codes=query_codes,
                item_codes=item_codes,
                times=asked.query_times[query_codes] if self.uses_time else None,
            )
            return self.score_batch(pairs).reshape(shape)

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
        return query, number_in(self.users, query.user_id)

    def _pair_numbers(self, pairs: Pairs) -> tuple[Codes, Codes]:
        """The model's number for each pair's user, and for its item."""
        self._require_training()
        users = numbers_in(self.users, pairs.users.ids).take(pairs.user_codes)
        items = numbers_in(self.items, pairs.items.ids).take(pairs.item_codes)
        return frozen(users, np.int32), frozen(items, np.int32)
