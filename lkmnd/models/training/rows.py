"""The rows of factors that training starts from."""

import numpy as np

from lkmnd.kernels import Floats
from lkmnd.kernels.simd import aligned_zeros, padded

_DRAWN_ROWS = 8192
"""Further rows repeat these. Noise only has to break symmetry, and is slow to draw."""


def random_rows(count: int, factors: slice, spread: float, rng: np.random.Generator) -> Floats:
    """
    Padded rows with normal noise in the lanes ``factors``, and zeros elsewhere.

    There is one more row at the end, all zeros, for unknown ids.
    """
    rows = aligned_zeros(count + 1, padded(factors.stop))
    n_drawn = min(count, _DRAWN_ROWS)
    noise = rng.standard_normal((n_drawn, factors.stop - factors.start), np.float32)
    rows[:n_drawn, factors] = spread * noise
    for first in range(n_drawn, count, _DRAWN_ROWS):
        end = min(first + _DRAWN_ROWS, count)
        rows[first:end] = rows[: end - first]
    return rows
