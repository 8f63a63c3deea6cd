"""The expectation step that both topic models use."""

from math import log

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, kernel
from lkmnd.kernels.simd import LANES, load, peek, prefetch, splat, store
from lkmnd.models.scoring.factors import dot

_AHEAD = 16


@kernel
def expected_counts(starts: Longs, others: Codes, own: Floats, other: Floats, out: Floats) -> float:
    """
    ``out[r] = Σ own[r] * other[j] / (own[r] . other[j])`` over row ``r``'s ``others``.

    That is how many of row ``r``'s interactions each topic is expected to account for. Nothing is
    stored for an interaction. Returns the sum of the logarithms of the dot products.
    """
    width, last, likelihood, product = own.shape[1], len(others) - 1, 0.0, 1.0
    for row in range(len(own)):
        at = row * width
        for lane in range(0, width, LANES):
            store(out, at + lane, splat(0))
        for n in range(starts[row], starts[row + 1]):
            prefetch(other, peek(others, min(n + _AHEAD, last)) * width)
            j = peek(others, n) * width
            chance = dot(own, at, other, j, width)
            weight = splat(np.float32(1) / chance)
            for lane in range(0, width, LANES):
                store(out, at + lane, load(out, at + lane) + weight * load(other, j + lane))
            product *= float(chance)
            if n % 8 == 7:  # one logarithm serves eight factors, which cannot underflow
                likelihood, product = likelihood + log(product), 1.0
        for lane in range(0, width, LANES):
            store(out, at + lane, load(out, at + lane) * load(own, at + lane))
    return likelihood + log(product)
