"""
The integer keys by which a query's items are ordered.

A key has the item's level, which is the bits of its score, and then a hash that breaks ties
differently for each query. An item without a score gets a level below all scores, in the order of
its popularity.
"""

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Codes, Floats, Longs, inline, kernel
from lkmnd.kernels.selection import move_largest_first

LEFT_OUT = np.iinfo(np.int64).min
_UNSCORED = -(2**31) + 1
ABOVE_UNSCORED = _UNSCORED + 2**17
"""A level between the unscored items and the others: 2³¹ rows give under 2¹⁷ distinct counts."""
_MANY_TIES = 1000

type Scores = NDArray[np.floating]


@inline
def level_of(score: np.float32, popularity: int) -> np.int32:
    """An integer that orders as the score does."""
    bits = np.float32(score).view(np.int32)
    size = np.int32(bits & 0x7FFFFFFF)
    ordered = np.int32(-size) if bits < 0 else size
    return ordered if score > -np.inf else np.int32(_UNSCORED + popularity)


@inline
def key_of(level: int | np.int32, item: int | np.uint32, salt: np.uint32) -> np.int64:
    """Each step of the hash is one-to-one, so no two items tie."""
    bits = np.uint32(np.uint32(np.uint32(item) + salt) * np.uint32(0x9E3779B1))
    bits = np.uint32(np.uint32(bits ^ bits >> np.uint32(15)) * np.uint32(0x85EBCA6B))
    bits = np.uint32(np.uint32(bits ^ bits >> np.uint32(13)) * np.uint32(0xC2B2AE35))
    return np.int64(level) << 32 | np.int64(bits)


@inline
def is_lost_in_ties(n_above: int, n_tied: int, length: int) -> bool:
    """Whether an item is beyond the list however its ties fall, and these are too many to visit."""
    return n_above >= length and n_tied > _MANY_TIES


@inline
def place_among_ties(key: np.int64, n_tied: int) -> int:
    """How many tied items beat one, drawn from its hash alone. Each number is equally likely."""
    return int(~key & 0xFFFFFFFF) * (n_tied + 1) >> 32


@kernel
def single_precision_keys(scores: Scores, popularity: Codes, salt: np.uint32, keys: Longs) -> None:
    """The score's 32 bits, then the hash's."""
    for item in range(len(keys)):
        keys[item] = key_of(level_of(scores[item], popularity[item]), item, salt)


@kernel
def double_precision_keys(scores: Scores, popularity: Codes, salt: np.uint32, keys: Longs) -> None:
    """The score's 64 bits, with as few of the last ones given up as tell the items apart."""
    bits = scores.view(np.int64)
    width = 1
    while 1 << width < len(keys):
        width += 1
    mask = (1 << width) - 1
    shift = (width + 1) // 2
    for item in range(len(keys)):
        if scores[item] > -np.inf:
            size = bits[item] & 0x7FFFFFFFFFFFFFFF & ~mask
            tie = (item + np.int64(salt)) * 0x9E3779B1 & mask  # each step is one-to-one
            tie = (tie ^ tie >> shift ^ np.int64(salt) >> 16) * 0x45D9F3B & mask
            keys[item] = (-size if bits[item] < 0 else size) | tie ^ tie >> shift
        else:
            keys[item] = key_of(_UNSCORED + popularity[item], item, salt)


@inline
def count_above(keys: NDArray[np.integer], bar: int | np.integer) -> int:
    """How many keys, or levels, are above a bar."""
    count = 0
    for n in range(len(keys)):
        count += keys[n] > bar
    return count


@kernel
def list_best(keys: Longs, scores: Scores, length: int, places: Codes, listed: Floats) -> None:
    """Write where the largest keys stand, in order, and their scores."""
    least = move_largest_first(keys.copy(), length)
    best_places = np.empty(length, np.int32)
    best_keys = np.empty(length, np.int64)
    count = 0
    for place in range(len(keys)):
        if keys[place] >= least:
            best_places[count] = place
            best_keys[count] = keys[place]
            count += 1

    # Counting sorts too, and compiles faster than a sort.
    for n in range(length):
        rank = count_above(best_keys, best_keys[n])
        places[rank] = best_places[n]
        listed[rank] = scores[best_places[n]]
