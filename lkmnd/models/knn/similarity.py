"""Finding each item's most similar items, without a matrix of all pairs."""

import numpy as np

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Codes, Floats, Longs, kernel
from lkmnd.models.knn.neighbours import Neighbours
from lkmnd.models.knn.pairs import Formula
from lkmnd.models.knn.rows import neighbours_by_rows
from lkmnd.models.knn.triangle import neighbours_by_triangle

_SPARSE = 6
"""A log is sparse if its items have under this many times the partners that they may keep."""


def find_neighbours(matrix: Matrix, values: Floats, formula: Formula, keep: int) -> Neighbours:
    """
    The ``keep`` most similar items of each item, among those with a positive similarity.

    Both ways to find them give the same neighbours and similarities, in different orders.
    """
    keep = min(keep, len(matrix.items))
    partners = count_partners(matrix)
    is_sparse = partners.sum() < _SPARSE * np.minimum(partners, keep).sum()
    find = neighbours_by_rows if is_sparse else neighbours_by_triangle
    return find(matrix, values, formula, keep, partners)


def count_partners(matrix: Matrix) -> Longs:
    """How many other ratings each item's users gave, which bounds its number of neighbours."""
    partners = np.zeros(len(matrix.items), np.int64)
    _add_partners(matrix.user_starts, matrix.item_codes, partners)
    return partners


@kernel
def _add_partners(user_starts: Longs, items: Codes, partners: Longs) -> None:
    for user in range(len(user_starts) - 1):
        own = items[user_starts[user] : user_starts[user + 1]]
        for item in own:
            partners[np.uint32(item)] += len(own) - 1
