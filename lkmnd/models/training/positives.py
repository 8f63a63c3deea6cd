"""Which rows a ranking model learns from."""

from dataclasses import replace
from typing import Literal

import numpy as np

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Codes, frozen
from lkmnd.models.scoring.inputs import History

type Positives = Literal["above-mean", "all"] | float
"""Ratings above the user's mean, every row, or ratings of at least a threshold."""


def positive_rows(matrix: Matrix, rule: Positives) -> Matrix:
    """The positive rows, under the same numbering. Without ratings every row is positive."""
    if matrix.ratings is None or rule == "all":
        return matrix
    if rule == "above-mean":
        kept = matrix.ratings > np.repeat(matrix.user_means, matrix.user_counts)
    else:
        kept = matrix.ratings >= rule
    users, items = matrix.user_codes[kept], matrix.item_codes[kept]
    return replace(matrix, user_codes=users, item_codes=items, ratings=None, times=None)


def positive_items(history: History, rule: Positives) -> Codes:
    """The positive items of a query."""
    if (ratings := history.ratings) is None or rule == "all":
        return history.items
    kept = (
        ratings > np.float32(ratings.mean(dtype=float)) if rule == "above-mean" else ratings >= rule
    )
    return frozen(history.items[kept], np.int32)
