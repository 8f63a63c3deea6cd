"""Random numbers that are a function of a seed and a position, and so of no thread."""

import numpy as np

from lkmnd.kernels import inline


def draw_seed(rng: np.random.Generator) -> int:
    """A seed for a kernel."""
    return int(rng.integers(2**62))


@inline
def random_bits(seed: int, position: int) -> np.uint64:
    """The 64 bits at a position of the seed's SplitMix64 stream."""
    bits = np.uint64(seed) + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def random_below(seed: int, position: int, bound: int) -> np.int64:
    """An integer in ``[0, bound)``, for a bound under 2³²."""
    high = random_bits(seed, position) >> np.uint64(32)
    return np.int64((high * np.uint64(bound)) >> np.uint64(32))
