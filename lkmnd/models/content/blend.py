"""A pipeline component that lets content speak for items with few ratings."""

import numpy as np
from lenskit.data import Dataset, ItemList, Vocabulary
from lenskit.training import Trainable, TrainingOptions
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from lkmnd.data.datasets import dataset_window
from lkmnd.kernels import Longs
from lkmnd.models.registry import RANKS_ONLY
from lkmnd.models.saving.stored import Stored
from lkmnd.models.scoring.inputs import item_numbers, scores_of


class ColdItemBlendConfig(BaseModel, extra="forbid", allow_inf_nan=False):
    """
    Settings of :class:`~lkmnd.ColdItemBlend`.

    Example:
        Build a blend from them::

            lkmnd.ColdItemBlend(lkmnd.ColdItemBlendConfig(damping=10))
    """

    damping: float = Field(5.0, gt=0)
    """The number of ratings at which an item's two scores weigh the same."""


class ColdItemBlend(Stored, Trainable):
    """
    Blends two scorings of one list: ``w * collaborative + (1 - w) * content``.

    Each is first standardised over the list, and ``w = n / (n + damping)`` for an item with ``n``
    training rows. Where one score is missing, the other stands alone.

    Args:
        config: A :class:`~lkmnd.ColdItemBlendConfig`; or give its settings as keywords.

    Example:
        Blend what two trained models say of some items::

            blend = lkmnd.ColdItemBlend(damping=10)
            blend.train(split.train)
            blend(collaborative=bpr(7, items), content=tfidf(7, items))
    """

    config: ColdItemBlendConfig
    tasks = RANKS_ONLY

    items: Vocabulary
    counts: Longs
    """Each item's training rows, and last 0 for an unknown one."""

    def is_trained(self) -> bool:
        return hasattr(self, "items")

    def train(self, data: Dataset, options: TrainingOptions = TrainingOptions()) -> None:
        """Count each item's rows in a data set."""
        if options.retrain or not self.is_trained():
            matrix = dataset_window(data, timed=False).matrix
            self.counts = np.append(matrix.item_counts, 0)
            self.items = Vocabulary(matrix.items.ids, "item", reorder=False)

    def __call__(self, collaborative: ItemList, content: ItemList) -> ItemList:
        """
        Blend two scorings.

        Args:
            collaborative: The items, with the scores that count where an item has many rows.
            content: The same items in any order, with the scores that count where it has few.

        Returns:
            The items of ``collaborative``, with the blended scores.
        """
        by_users = _standardised(scores_of(collaborative, collaborative))
        by_content = _standardised(scores_of(collaborative, content))
        counts = self.counts[item_numbers(self.items, collaborative)]
        blended = by_content + counts / (counts + self.config.damping) * (by_users - by_content)
        either = np.fmax(by_users, by_content)
        return ItemList(collaborative, scores=np.where(np.isnan(blended), either, blended))


def _standardised(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    given = scores[np.isfinite(scores)]
    return (scores - given.mean()) / (given.std() or 1) if len(given) else scores
