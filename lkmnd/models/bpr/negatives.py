"""Drawing the items that ``bpr`` compares a user's positives with."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Codes, inline, kernel
from lkmnd.kernels.random import random_below, random_bits
from lkmnd.kernels.simd import peek

_TRIES = 4
"""How many items are drawn for a record before it goes without a negative."""
_CHUNK = 1024
"""The draws for this many records stay in the fastest cache."""

type Words = NDArray[np.uint64]


class Draws(NamedTuple):
    """Room for the records of a chunk that still lack a negative, and for an item for each."""

    records: Codes
    users: Codes
    items: Codes
    words: NDArray[np.uint32]
    """Where the filter would have each pair."""
    bits: Words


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
    negatives = np.empty(len(records), np.int32)
    draws = Draws(
        records=np.empty(_CHUNK, np.int32),
        users=np.empty(_CHUNK, np.int32),
        items=np.empty(_CHUNK, np.int32),
        words=np.empty(_CHUNK, np.uint32),
        bits=np.empty(_CHUNK, np.uint64),
    )
    for first in range(0, len(records), _CHUNK):
        count = min(_CHUNK, len(records) - first)
        for n in range(count):
            draws.records[n] = first + n
            draws.users[n] = peek(records, 2 * (first + n))
        for attempt in range(_TRIES):
            _draw(draws, count, items, len(known), seed, attempt)
            count = _keep_refused(draws, count, known, negatives)
        for n in range(count):
            negatives[draws.records[n]] = -1
    return negatives


@inline
def _draw(draws: Draws, count: int, items: Codes, n_words: int, seed: int, attempt: int) -> None:
    """Draw ``count`` items. The look-up has its own loop, so that the other two are vectorised."""
    for n in range(count):
        draws.items[n] = random_below(seed, draws.records[n] * _TRIES + attempt, len(items))
    for n in range(count):
        draws.items[n] = peek(items, draws.items[n])
    for n in range(count):
        word, bits = _mark(draws.users[n], draws.items[n], n_words)
        draws.words[n] = word
        draws.bits[n] = bits


@inline
def _keep_refused(draws: Draws, count: int, known: Words, negatives: Codes) -> int:
    """
    Hand out the drawn items, and keep and count the records whose pair the filter knows.

    There is no branch, since none could be foreseen.
    """
    kept = np.uintp(0)
    for n in range(count):
        record = draws.records[n]
        negatives[np.uint32(record)] = draws.items[n]
        draws.records[kept] = record
        draws.users[kept] = draws.users[n]
        kept += np.uintp(known[draws.words[n]] & draws.bits[n] == draws.bits[n])
    return int(np.intp(kept))
