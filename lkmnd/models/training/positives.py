"""Which rows a ranking model learns from, and how strongly."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.matrix import Lists, Matrix
from lkmnd.kernels import Floats, Longs, frozen, kernel
from lkmnd.models.scoring.histories import Histories
from lkmnd.models.training.repeats import Weighting

type Positives = Literal["above-mean", "all"] | float
"""Ratings above the user's mean, every row, or ratings of at least a threshold."""


class Liked(NamedTuple):
    """The positive items of some users."""

    lists: Lists
    strengths: Floats | None
    """How strongly each counts; ``None`` means 1."""

    def totals(self) -> NDArray[np.float64]:
        """The sum of each user's strengths."""
        sizes = np.diff(self.lists.starts)
        if self.strengths is None:
            return sizes.astype(np.float64)
        owners = np.repeat(np.arange(len(sizes)), sizes)
        return np.bincount(owners, self.strengths, minlength=len(sizes))


def positive_items(histories: Histories, rule: Positives, weighting: Weighting) -> Liked:
    """The positives of each history. Without ratings, every row that has a strength is one."""
    strengths = weighting.strengths(histories)
    kept = None
    if histories.ratings is not None and rule == "above-mean":
        kept = _above_mean(histories.starts, histories.ratings)
    elif histories.ratings is not None and not isinstance(rule, str):
        kept = histories.ratings >= rule
    if strengths is not None and not strengths.all():
        kept = strengths > 0 if kept is None else kept & (strengths > 0)
    if kept is None:
        return Liked(histories.lists, strengths)
    rows = np.flatnonzero(kept)
    lists = Lists.of(np.searchsorted(rows, histories.starts), histories.items[rows])
    return Liked(lists, None if strengths is None else frozen(strengths[rows], np.float32))


def positive_rows(matrix: Matrix, rule: Positives, weighting: Weighting) -> Matrix:
    """The positive rows under the same numbering, with their strengths as ``weights``."""
    liked = positive_items(Histories.of_matrix(matrix), rule, weighting)
    user_codes = matrix.user_codes
    if len(liked.lists.items) < len(matrix):
        numbers = np.arange(len(matrix.users), dtype=np.int32)
        user_codes = np.repeat(numbers, np.diff(liked.lists.starts))
    return replace(
        matrix,
        user_codes=user_codes,
        item_codes=liked.lists.items,
        weights=liked.strengths,
        ratings=None,
        times=None,
        counts=None,
        latest=None,
    )


@kernel
def _above_mean(starts: Longs, ratings: Floats) -> NDArray[np.bool_]:
    """Whether each rating is above the mean of its user's, which start at ``starts[user]``."""
    above = np.empty(len(ratings), np.bool_)
    for user in range(len(starts) - 1):
        own = ratings[starts[user] : starts[user + 1]]
        total = 0.0
        for rating in own:
            total += rating
        mean = np.float32(total / len(own))
        for n in range(len(own)):
            above[starts[user] + n] = own[n] > mean
    return above
