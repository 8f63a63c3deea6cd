"""The rows of factors that training starts from."""

import numpy as np

from lkmnd.kernels import Floats
from lkmnd.kernels.simd import aligned_zeros, padded


def random_rows(count: int, factors: slice, spread: float, rng: np.random.Generator) -> Floats:
    """
    Padded rows with normal noise in the lanes ``factors``, and zeros elsewhere.

    There is one more row at the end, all zeros, for unknown ids.
    """
    rows = aligned_zeros(count + 1, padded(factors.stop))
    noise = rng.standard_normal((count, factors.stop - factors.start), np.float32)
    rows[:-1, factors] = spread * noise
    return rows
