"""Statistics of the ratings that several models start from."""

from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.matrix import Matrix
from lkmnd.kernels import Codes, Floats, kernel


class Biases(NamedTuple):
    """A rating is about ``mean + users[u] + items[i]``. Each array ends in 0 for unknown ids."""

    mean: float
    spread: float
    """The standard deviation of the ratings, or 1 if they are all the same."""
    users: Floats
    items: Floats


def mean_and_spread(ratings: Floats) -> tuple[float, float]:
    """What turns ratings of any scale into standard scores."""
    mean, variance = _moments(ratings)
    return mean, sqrt(variance) if variance > 0 else 1.0


def damped_biases(matrix: Matrix, damping: float) -> Biases:
    """LensKit's bias model: item means, then user means of what is left, both shrunk to 0."""
    ratings, users, items = matrix.require_ratings(), matrix.user_codes, matrix.item_codes
    mean, spread = mean_and_spread(ratings)
    biases = Biases(
        mean,
        spread,
        np.zeros(len(matrix.users) + 1, np.float32),
        np.zeros(len(matrix.items) + 1, np.float32),
    )
    sums = _residual_sums(ratings, mean, items, len(matrix.items), users, biases.users)
    biases.items[:-1] = sums / (matrix.item_counts + damping)
    sums = _residual_sums(ratings, mean, users, len(matrix.users), items, biases.items)
    biases.users[:-1] = sums / (matrix.user_counts + damping)
    return biases


@kernel
def _moments(ratings: Floats) -> tuple[float, float]:
    origin, linear, square = np.float64(ratings[0]), 0.0, 0.0
    for rating in ratings:
        linear += rating - origin
        square += (rating - origin) ** 2
    shift = linear / len(ratings)
    return origin + shift, square / len(ratings) - shift**2


@kernel
def _residual_sums(
    ratings: Floats, mean: float, keys: Codes, n_keys: int, others: Codes, other_biases: Floats
) -> NDArray[np.float64]:
    """For each key, the sum of ``rating - mean - other_biases[other]`` over its rows."""
    sums = np.zeros(n_keys)
    for row in range(len(ratings)):
        sums[np.uint32(keys[row])] += ratings[row] - mean - other_biases[np.uint32(others[row])]
    return sums
