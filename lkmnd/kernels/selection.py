"""Choosing the largest few of many integers, in linear time."""

import numpy as np

from lkmnd.kernels import Longs, inline
from lkmnd.kernels.random import random_below


@inline
def move_largest_first(keys: Longs, count: int) -> int:
    """
    Reorder distinct keys so that the ``count`` largest come first, and return the least of those.

    This is quickselect. Its partition has no branch, since none could be foreseen.
    """
    low, high = 0, len(keys)
    while high - low > 1:
        chosen = low + random_below(low, high, high - low)
        pivot, keys[chosen] = keys[chosen], keys[high - 1]
        split = np.uintp(low)
        for at in range(np.uintp(low), np.uintp(high - 1)):
            key = keys[at]
            keys[at], keys[split] = keys[split], key
            split += np.uintp(key > pivot)
        keys[high - 1] = keys[split]
        keys[split] = pivot
        if np.intp(split) == count - 1:
            break
        low, high = (
            (int(np.intp(split)) + 1, high)
            if np.intp(split) < count
            else (low, int(np.intp(split)))
        )
    return int(keys[count - 1])
