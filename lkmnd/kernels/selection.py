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
    low = 0
    high = len(keys)
    while high - low > 1:
        # Take a random pivot out of the range.
        chosen = low + random_below(low, high, high - low)
        pivot = keys[chosen]
        keys[chosen] = keys[high - 1]

        # Move the larger keys to the front. Unsigned indices spare the test for negative ones.
        split = np.uintp(low)
        for at in range(np.uintp(low), np.uintp(high - 1)):
            key = keys[at]
            keys[at] = keys[split]
            keys[split] = key
            split += np.uintp(key > pivot)
        keys[high - 1] = keys[split]
        keys[split] = pivot

        # Go on with the side that holds the last key wanted.
        pivot_rank = int(np.intp(split))
        if pivot_rank == count - 1:
            break
        if pivot_rank < count:
            low = pivot_rank + 1
        else:
            high = pivot_rank
    return int(keys[count - 1])
