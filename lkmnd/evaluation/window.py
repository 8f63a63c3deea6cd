"""The training data of a cell, in each form that some model needs."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from lenskit.data import Dataset, ItemList, RecQuery

from lkmnd.data.datasets import to_dataset
from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Matrix
from lkmnd.data.tags import Tags
from lkmnd.kernels import Codes, Floats, frozen
from lkmnd.models.scoring.inputs import UNKNOWN
from lkmnd.models.training.biases import Biases, damped_biases
from lkmnd.models.training.scale import mean_and_spread

FALLBACK_DAMPING = 5.0


class Window:
    """The rows that a policy kept. Models that train on the same rows share one."""

    def __init__(self, matrix: Matrix, tags: Tags | None = None, period: tuple[int, int] = (0, 0)):
        self._tags, self._period = tags, period
        self.matrix = replace(matrix, items=self.described(matrix.items))

    def described(self, items: Entities) -> Entities:
        """Some items, with the tags that were given in the window's period."""
        return items if self._tags is None else self._tags.describe(items, *self._period)

    def dataset(self) -> Dataset:
        """The rows as a LensKit data set. Each model gets its own, since some alter theirs."""
        return to_dataset(self.matrix)

    def numbers(self, kind: str, entities: Entities) -> Codes:
        """The number that each ``"user"`` or ``"item"`` has in the window, or ``UNKNOWN``."""
        own = self.matrix.users if kind == "user" else self.matrix.items
        return frozen(own.numbers(entities.ids), np.int32)

    def query(self, user_id: int | str, number: int, dataset: Dataset) -> RecQuery:
        """A user's query with their history, as LensKit's history lookup would make it."""
        if number == UNKNOWN:
            return RecQuery(user_id=user_id)
        matrix = self.matrix
        rows = slice(*matrix.user_starts[number : number + 2])
        fields: dict[str, Any] = (
            {} if matrix.ratings is None else {"rating": matrix.ratings[rows].copy()}
        )
        if matrix.times is not None:
            fields["timestamp"] = matrix.times[rows].astype("datetime64[ns]")
        history = ItemList(
            item_nums=matrix.item_codes[rows].copy(), vocabulary=dataset.items, **fields
        )
        return RecQuery(user_id=user_id, history_items=history)

    def fallback(self, users: Codes, items: Codes) -> Floats:
        """What a damped bias model predicts for pairs of the window's numbers."""
        biases = self._biases
        return np.float32(biases.mean) + biases.items[items] + biases.users[users]

    @cached_property
    def _biases(self) -> Biases:
        ratings = self.matrix.require_ratings()
        return damped_biases(self.matrix, ratings, mean_and_spread(ratings)[0], FALLBACK_DAMPING)
