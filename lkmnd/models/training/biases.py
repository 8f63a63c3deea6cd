"""The damped bias model, which several models start from and the harness falls back on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Codes, Floats, frozen, kernel


class Biases(NamedTuple):
    """A value is about ``mean + users[u] + items[i]``. Each array ends in 0 for unknown ids."""

    mean: float
    users: Floats
    items: Floats


def damped_biases(
    matrix: Matrix, values: Floats, mean: float, damping: float, rounds: int = 1
) -> Biases:
    """
    Item means, then user means of what is left, both shrunk to 0.

    One round is LensKit's bias model. Further rounds approach the least-squares fit.
    """
    values = frozen(values, np.float32)
    users = matrix.user_codes
    items = matrix.item_codes
    biases = Biases(
        mean=mean,
        users=np.zeros(len(matrix.users) + 1, np.float32),
        items=np.zeros(len(matrix.items) + 1, np.float32),
    )
    for _ in range(rounds):
        sums = _residual_sums(values, mean, items, len(matrix.items), users, biases.users)
        biases.items[:-1] = sums / (matrix.item_counts + damping)
        sums = _residual_sums(values, mean, users, len(matrix.users), items, biases.items)
        biases.users[:-1] = sums / (matrix.user_counts + damping)
    return biases


@kernel
def _residual_sums(
    ratings: Floats, mean: float, keys: Codes, n_keys: int, others: Codes, other_biases: Floats
) -> NDArray[np.float64]:
    """For each key, the sum of ``rating - mean - other_biases[other]`` over its rows."""
    sums = np.zeros(n_keys)
    for row in range(len(ratings)):
        sums[np.uint32(keys[row])] += ratings[row] - mean - other_biases[np.uint32(others[row])]
    return sums
