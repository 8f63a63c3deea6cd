"""
The arithmetic of ``bpr``.

A user's row is ``[1, factors, padding]`` and an item's is ``[bias, factors, padding]``.
"""

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Codes, Floats, inline, kernel
from lkmnd.kernels.random import random_below, random_bits
from lkmnd.kernels.simd import LANES, load, peek, splat, store, total, with_lane
from lkmnd.models.training.steps import AHEAD, prefetch_row

# The lanes of a row.
BIAS = 0
FACTORS = 1

_TRIES = 4
"""How many items are drawn for a record before it goes without a negative."""

type Words = NDArray[np.uint64]


@inline
def _mark(user: int, item: int, n_words: int) -> tuple[np.uint64, np.uint64]:
    """A pair's word in a filter, and its three bits there."""
    one = np.uint64(1)
    low = np.uint64(63)
    bits = random_bits(item, user)
    word = ((bits >> np.uint64(32)) * np.uint64(n_words)) >> np.uint64(32)
    first = one << (bits & low)
    second = one << ((bits >> np.uint64(6)) & low)
    third = one << ((bits >> np.uint64(12)) & low)
    return word, first | second | third


@kernel
def remember(records: Codes) -> Words:
    """A Bloom filter of (user, item) records. It knows them all, and under 1% of other pairs."""
    words = np.zeros(len(records) // 4 + 1, np.uint64)
    for n in range(len(records)):
        word, bits = _mark(records[n, 0], records[n, 1], len(words))
        words[word] |= bits
    return words


@kernel
def draw_negatives(records: Codes, known: Words, items: Codes, seed: int) -> Codes:
    """For each record, one of ``items`` that the filter lacks for its user; -1 if none is found."""
    negatives = np.full(len(records), -1, np.int32)
    for n in range(len(records)):
        for attempt in range(_TRIES):
            item = peek(items, random_below(seed, n * _TRIES + attempt, len(items)))
            word, bits = _mark(peek(records, 2 * n), item, len(known))
            if known[word] & bits != bits:
                negatives[n] = item
                break
    return negatives


@inline
def chance_of_error(margin: np.float32) -> np.float32:
    """``1 / (1 + exp(margin))`` to within 0.0001, from Lambert's fraction for tanh."""
    f = np.float32
    x = min(max(f(0.5) * margin, f(-4.97)), f(4.97))
    y = x * x
    above = x * (f(135135) + y * f(17325) + y * y * (f(378) + y))
    below = f(135135) + y * f(62370) + y * y * (f(3150) + y * f(28))
    return f(0.5) - f(0.5) * above / below


@kernel
def ascend(
    records: Codes,
    negatives: Codes,
    users: Floats,
    items: Floats,
    rate: np.float32,
    keep: np.float32,
) -> float:
    """
    One step for each (user, positive item) record that has a negative, in order.

    With ``g = 1 / (1 + exp(p . (q_i - q_j)))``, ``p = keep * p + rate * g * (q_i - q_j)``, and the
    items move by ``± rate * g * p``. Mutates ``users`` and ``items``; returns the sum of ``g``.
    """
    width = users.shape[1]
    if width == LANES:  # as a constant, it lets the compiler drop the loops over a row
        return _ascend(records, negatives, users, items, rate, keep, LANES)
    return _ascend(records, negatives, users, items, rate, keep, width)


@inline
def _ascend(
    records: Codes,
    negatives: Codes,
    users: Floats,
    items: Floats,
    rate: np.float32,
    keep: np.float32,
    width: int,
) -> float:
    last = len(records) - 1
    kept = splat(keep)
    errors = 0.0
    for n in range(len(records)):
        # Ask for the rows of a later record, and find those of this one.
        later = min(n + AHEAD, last)
        prefetch_row(users, peek(records, 2 * later), width)
        prefetch_row(items, peek(records, 2 * later + 1), width)
        prefetch_row(items, peek(negatives, later), width)
        if peek(negatives, n) < 0:
            continue
        user_at = peek(records, 2 * n) * width
        good_at = peek(records, 2 * n + 1) * width
        bad_at = peek(negatives, n) * width

        # How likely the model is to rank the pair wrongly.
        margins = splat(0)
        for lane in range(0, width, LANES):
            gap = load(items, good_at + lane) - load(items, bad_at + lane)
            margins += load(users, user_at + lane) * gap
        error = chance_of_error(total(margins))
        errors += float(error)

        # Move all three rows. The user's constant lane stays 1.
        gain = splat(rate * error)
        for lane in range(0, width, LANES):
            p = load(users, user_at + lane)
            good = load(items, good_at + lane)
            bad = load(items, bad_at + lane)
            moved = kept * p + gain * (good - bad)
            store(users, user_at + lane, moved if lane else with_lane(moved, BIAS, 1))
            store(items, good_at + lane, kept * good + gain * p)
            store(items, bad_at + lane, kept * bad - gain * p)
    return errors
