"""Standard normals in bulk. A sweep over a sparse log needs several for each rating."""

from math import log, pi

import numpy as np

from lkmnd.kernels import Floats, inline, kernel
from lkmnd.kernels.random import random_bits

_ONE = np.float32(1)
_ROOT_HALF_BITS = 0x3F3504F3
"""The bits of the float nearest to the square root of 1/2."""
_MANTISSA_BITS = 23


def standard_normals(seed: int, n_rows: int, n_columns: int) -> Floats:
    """A matrix of independent standard normals."""
    size = n_rows * n_columns
    pairs = np.empty((2, (size + 1) // 2), np.float32)
    _box_muller(seed, pairs[0], pairs[1])
    return pairs.reshape(-1)[:size].reshape(n_rows, n_columns)


@kernel
def _box_muller(seed: int, xs: Floats, ys: Floats) -> None:
    """
    Fill ``xs`` and ``ys`` with points at a uniform angle and the radius ``sqrt(-2 log uniform)``.

    Series that are exact in single precision stand in for the C library's functions, whose calls
    would keep the loop from being vectorised.
    """
    for n in range(len(xs)):
        # 31 bits give the radius, 32 an angle in the right half plane, and one bit the half.
        bits = random_bits(seed, n)
        uniform = (np.float32(np.int32(bits >> np.uint64(33))) + _ONE) * np.float32(2.0**-31)
        radius = np.sqrt(np.float32(-2) * _log(uniform))
        angle = np.float32(np.int32(bits)) * np.float32(pi * 2.0**-32)
        is_left = bits & np.uint64(1 << 32)
        xs[n] = (-radius if is_left else radius) * _alternating_series(angle, 0)
        ys[n] = radius * angle * _alternating_series(angle, 1)


@inline
def _log(value: np.float32) -> np.float32:
    """The logarithm of ``2^exponent * mantissa``, where the mantissa is within √2 of 1."""
    bits = np.float32(value).view(np.int32)
    exponent = np.int32(bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = np.int32(bits - (exponent << _MANTISSA_BITS)).view(np.float32)

    # log(mantissa) = 2 artanh(ratio)
    ratio = (mantissa - _ONE) / (mantissa + _ONE)
    series = np.float32(2 / 7)
    for power in range(5, 0, -2):
        series = series * (ratio * ratio) + np.float32(2 / power)
    return np.float32(np.int32(exponent)) * np.float32(log(2)) + ratio * series


@inline
def _alternating_series(angle: np.float32, first_power: int) -> np.float32:
    """Taylor's series of ``cos(angle)`` for a first power of 0, of ``sin(angle) / angle`` for 1."""
    series = _ONE
    for term in range(6, 0, -1):
        power = first_power + 2 * term
        series = _ONE - series * (angle * angle * np.float32(1 / (power * (power - 1))))
    return series
