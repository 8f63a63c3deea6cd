"""
Where a user's relevant items stand among all others, found by counting instead of sorting.

Each item gets one integer key: the bits of its score, then a hash that breaks ties differently for
each user. An item without a score gets a key below all scores, in the order of its popularity.
"""

from math import exp
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.matrix import Lists
from lkmnd.kernels import Codes, Floats, Longs, inline, kernel
from lkmnd.kernels.random import random_bits
from lkmnd.kernels.selection import move_largest_first

SAMPLE = 1000
"""The number of random items beside the one in one-plus-random."""
_GONE = np.iinfo(np.int64).min
_UNSCORED = -(2**31) + 1
_LEAST_SCORE = -0x7F800000


class Sheet(NamedTuple):
    """What is known of each test user, in the catalogue's numbers. -1 is not in the catalogue."""

    relevant: Lists
    hidden: Lists
    """The items that may not be recommended."""
    rated: Lists
    """The items rated before or in the test period. Some are listed twice."""
    popularity: Codes
    """For each item, how many distinct counts of ratings are less than its own."""
    length: int
    seed: int


class Standing(NamedTuple):
    """What ranking finds out."""

    ranks: Codes
    """Of each relevant item in the user's list, from 1; 0 if it is not listed."""
    rivals: Codes
    """How many never-rated items beat each relevant one; -1 if it is not in the catalogue."""
    unrated: Codes
    """How many items each user never rated."""
    filled: Floats
    """The share of each user's list that has no score."""
    lists: Codes
    """Each user's list, padded with -1. It has no columns if the lists are not wanted."""
    scores: Floats


@kernel
def rank_users(first: int, scores: Floats, sheet: Sheet, out: Standing) -> None:
    """Fill ``out`` for the users from ``first`` on, who have the rows of ``scores``."""
    n_items = len(sheet.popularity)
    keys, held = np.empty(n_items, np.int64), np.empty(n_items + 1, np.int64)
    for user in range(first, first + len(scores)):
        row = scores[user - first]
        _make_keys(row, sheet.popularity, np.uint32(random_bits(sheet.seed, user)), keys)
        start, end = sheet.relevant.starts[user], sheet.relevant.starts[user + 1]
        relevant = sheet.relevant.items[start:end]
        targets = np.empty(end - start, np.int64)
        for n, item in enumerate(relevant):
            targets[n] = keys[item]

        hidden = _of(sheet.hidden, user)
        for item in hidden:
            keys[item] = _GONE
        length = min(sheet.length, n_items - len(hidden))
        scored = _count_above(keys, _LEAST_SCORE << 32)
        out.filled[user] = max(length - scored, 0) / max(length, 1)
        if length and out.lists.shape[1]:
            _list_best(keys, row, length, out.lists[user], out.scores[user])
        for n, item in enumerate(relevant):
            out.ranks[start + n] = item >= 0 and keys[item] != _GONE

        n_held = 0
        for item in _of(sheet.rated, user):
            if item >= 0:
                held[n_held], keys[item] = keys[item], _GONE
                n_held += held[n_held] != _GONE
        out.unrated[user] = n_items - len(hidden) - n_held
        for n, item in enumerate(relevant):
            rivals = out.rivals[start + n] = _count_above(keys, targets[n]) if item >= 0 else -1
            if out.ranks[start + n]:
                rank = (
                    1 + rivals + (_count_above(held[:n_held], targets[n]) if rivals < length else 0)
                )
                out.ranks[start + n] = rank if rank <= length else 0


@kernel
def _of(lists: Lists, user: int) -> Codes:
    return lists.items[lists.starts[user] : lists.starts[user + 1]]


@kernel
def _make_keys(scores: Floats, popularity: Codes, salt: np.uint32, keys: Longs) -> None:
    bits = scores.view(np.int32)
    for item in range(len(keys)):
        size = np.int32(bits[item] & 0x7FFFFFFF)
        ordered = np.int32(-size) if bits[item] < 0 else size
        high = ordered if scores[item] > -np.inf else np.int32(_UNSCORED + popularity[item])
        low = np.uint32(
            np.uint32(np.uint32(item) + salt) * np.uint32(0x9E3779B1)
        )  # each step is one-to-one
        low = np.uint32(np.uint32(low ^ low >> np.uint32(15)) * np.uint32(0x85EBCA6B))
        low = np.uint32(np.uint32(low ^ low >> np.uint32(13)) * np.uint32(0xC2B2AE35))
        keys[item] = np.int64(high) << 32 | np.int64(low)


@inline
def _count_above(keys: Longs, bar: int) -> int:
    count = 0
    for n in range(len(keys)):
        count += keys[n] > bar
    return count


@kernel
def _list_best(keys: Longs, scores: Floats, length: int, items: Codes, listed: Floats) -> None:
    bar, found, count = move_largest_first(keys.copy(), length), np.empty(length, np.int64), 0
    for item in range(len(keys)):
        if keys[item] >= bar:
            found[count] = item
            count += 1
    for place in range(length):  # counting sorts too, and compiles faster than a sort
        items[place] = found[place]
        found[place] = keys[found[place]]
    unordered = items[:length].copy()
    for n in range(length):
        place = _count_above(found, found[n])
        items[place], listed[place] = unordered[n], scores[unordered[n]]


@kernel
def one_plus_random(
    rivals: Codes, unrated: Codes, cutoffs: Longs, log_factorials: NDArray[np.float64]
) -> NDArray[np.float64]:
    """
    For each relevant item, its expected hit at each ascending cutoff, and then ``1 / rank``.

    If ``r`` of ``m`` items beat it and ``n`` are sampled, the number sampled that beat it is
    hypergeometric, and ``E[1 / rank] = (C(m + 1, n + 1) - C(m - r, n + 1)) / ((r + 1) * C(m, n))``.
    """
    out = np.zeros((len(cutoffs) + 1, len(rivals)))
    for row in range(len(rivals)):
        r, m = rivals[row], unrated[row]
        if r < 0:
            continue
        n, chance = min(SAMPLE, m), 0.0
        samples, beaten = _log_choose(m, n, log_factorials), max(0, n - (m - r))
        for column, cutoff in enumerate(cutoffs):
            while beaten < min(cutoff, min(r, n) + 1):
                ways = _log_choose(r, beaten, log_factorials) + _log_choose(
                    m - r, n - beaten, log_factorials
                )
                chance += exp(ways - samples) if ways - samples > -40 else 0.0
                beaten += 1
            out[column, row] = min(chance, 1.0)
        rest = exp(_log_choose(m - r, n + 1, log_factorials) - samples) if m - r > n else 0.0
        out[-1, row] = min(((m + 1) / (n + 1) - rest) / (r + 1), 1.0)
    return out


@inline
def _log_choose(n: int, k: int, log_factorials: NDArray[np.float64]) -> float:
    return float(log_factorials[n] - log_factorials[k] - log_factorials[n - k])
