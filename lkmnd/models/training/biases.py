"""The damped bias model, which several models start from and the harness falls back on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Codes, Floats, Longs, frozen, kernel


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
    biases = Biases(
        mean=mean,
        users=np.zeros(len(matrix.users) + 1, np.float32),
        items=np.zeros(len(matrix.items) + 1, np.float32),
    )
    for _ in range(rounds):
        sums = _item_sums(values, matrix.user_codes, matrix.item_codes, biases)
        biases.items[:-1] = sums / (matrix.item_counts + damping)
        sums = _user_sums(values, matrix.user_starts, matrix.item_codes, biases)
        biases.users[:-1] = sums / (matrix.user_counts + damping)
    return biases


@kernel
def _item_sums(values: Floats, users: Codes, items: Codes, biases: Biases) -> NDArray[np.float64]:
    """For each item, the sum of ``value - mean - user's bias`` over its rows."""
    sums = np.zeros(len(biases.items) - 1)
    for row in range(len(values)):
        sums[np.uint32(items[row])] += (
            values[row] - biases.mean - biases.users[np.uint32(users[row])]
        )
    return sums


@kernel
def _user_sums(
    values: Floats, user_starts: Longs, items: Codes, biases: Biases
) -> NDArray[np.float64]:
    """For each user, the sum of ``value - mean - item's bias`` over its rows."""
    sums = np.empty(len(user_starts) - 1)
    for user in range(len(sums)):
        residuals = 0.0
        for row in range(np.uintp(user_starts[user]), np.uintp(user_starts[user + 1])):
            residuals += values[row] - biases.mean - biases.items[np.uint32(items[row])]
        sums[user] = residuals
    return sums
