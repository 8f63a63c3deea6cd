"""
Scoring a whole catalogue for 16 histories at once, one in each lane of a vector.

An item's neighbours are visited from the most similar down, and each lane adds up the first few
that its history has. That spares choosing among votes, which is most of the work where a history
reaches much of the catalogue. The sums have single precision.
"""

from typing import NamedTuple, Self

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, frozen, inline, kernel
from lkmnd.kernels.grouping import count_keys
from lkmnd.kernels.simd import (
    LANES,
    Vector,
    aligned_zeros,
    load,
    peek,
    smaller,
    splat,
    store,
    total,
)
from lkmnd.kernels.threads import even_cuts, run_ranges
from lkmnd.models.knn.kernels import Profiles, Vote, history_rows, score_of, user_bias
from lkmnd.models.knn.neighbours import LOW_BITS, Neighbours
from lkmnd.models.knn.vectors import where_less

_STRETCH = 64
"""How many neighbours are visited between two checks whether any lane needs more."""
_ABSENT = np.float32(np.finfo(np.float32).min)
"""The value of an item that a history lacks. It is finite, so a weight of 0 cancels it."""


class Nearest(NamedTuple):
    """Row ``i`` starts with the ``counts[i]`` neighbours of item ``i``, the most similar first."""

    entries: Codes
    """(item, bits of the similarity) for each."""
    counts: Longs
    """It ends in 0, for unknown items."""

    @classmethod
    def of(cls, neighbours: Neighbours) -> Self:
        """Stored neighbours, by the item that they are neighbours of."""
        counts = count_keys(neighbours.items, len(neighbours.starts))
        keys = np.zeros((len(counts), counts.max()), np.int64)
        _list_inverted_offers(neighbours, keys)

        def sort(first: int, last: int) -> None:
            keys[first:last].sort()
            keys[first:last] ^= ~LOW_BITS  # restores the similarities

        run_ranges(sort, even_cuts(len(keys), 500))
        return cls(entries=keys.view(np.int32), counts=counts)


def score_catalogue(
    nearest: Nearest, profiles: Profiles, users: Codes, items: Codes, vote: Vote
) -> Floats:
    """Scores less their baselines: a row for each profile of ``users``, a column for each item."""
    # Histories of like length fill their quotas at about the same neighbour.
    by_length = np.argsort(-profiles.lengths(users), kind="stable")
    scores = np.empty((len(users), len(items)), np.float32)
    _score_in_lanes(
        nearest=nearest,
        profiles=profiles,
        users=frozen(users, np.int32),
        order=by_length,
        items=frozen(items, np.int32),
        vote=vote,
        table=aligned_zeros(len(nearest.counts), LANES),
        out=scores,
    )
    return scores


@kernel
def _list_inverted_offers(neighbours: Neighbours, keys: Longs) -> None:
    """With all its bits inverted an offer is negative, and the best is the least."""
    bits = neighbours.similarities.view(np.int32)
    sizes = np.zeros(len(keys), np.uint32)
    for other in range(len(neighbours.starts) - 1):
        for at in range(np.uintp(neighbours.starts[other]), np.uintp(neighbours.starts[other + 1])):
            item = np.uint32(neighbours.items[at])
            keys[item, sizes[item]] = ~np.int64(bits[at]) << 32 | other
            sizes[item] += 1


@kernel
def _score_in_lanes(
    nearest: Nearest,
    profiles: Profiles,
    users: Codes,
    order: Longs,
    items: Codes,
    vote: Vote,
    table: Floats,
    out: Floats,
) -> None:
    """Fill the rows of ``out``, 16 of ``order`` at a time. ``table`` is room: a vector an item."""
    histories = profiles.histories
    similarities = nearest.entries.view(np.float32)
    biases = np.empty(LANES)
    quotas = np.empty(LANES, np.float32)
    weights = np.empty((len(items), LANES), np.float32)
    pulls = np.empty((len(items), LANES), np.float32)
    for first in range(0, len(order), LANES):
        # Give each history a lane, with its residuals less its bias, for the items that it has.
        rows = order[first : first + LANES]
        table[:] = _ABSENT
        quotas[:] = 0
        for lane, row in enumerate(rows):
            own = history_rows(histories, users[row])
            residuals = profiles.residuals[own]
            biases[lane] = user_bias(residuals, vote)
            quotas[lane] = min(len(residuals), vote.max_nbrs)
            for n, item in enumerate(histories.items[own]):
                table[item, lane] = residuals[n] - biases[lane]

        # Add up each item's nearest neighbours in all lanes.
        for column, item in enumerate(items):
            weight, pull = _add_nearest(nearest, similarities, item, table, load(quotas, 0))
            store(weights, LANES * column, weight)
            store(pulls, LANES * column, pull)

        # Turn the sums into scores.
        for lane, row in enumerate(rows):
            bias = biases[lane]
            for column in range(len(items)):
                out[row, column] = score_of(weights[column, lane], pulls[column, lane], bias, vote)


@inline
def _add_nearest(
    nearest: Nearest, similarities: Floats, item: int, table: Floats, quota: Vector
) -> tuple[Vector, Vector]:
    """``Σ similarity`` and ``Σ similarity * value`` over each lane's first ``quota`` neighbours."""
    weight = splat(0)
    pull = splat(0)
    start = item * nearest.entries.shape[1] // 2
    end = start + nearest.counts[item]
    while start < end and total(quota) > 0:
        for at in range(start, min(start + _STRETCH, end)):
            value = load(table, LANES * np.int64(peek(nearest.entries, 2 * at)))

            # 1 in each lane that has the neighbour and needs more. Joining two comparisons
            # instead would be slow without AVX-512.
            taken = smaller(where_less(splat(_ABSENT), value, splat(1)), quota)
            similarity = taken * splat(peek(similarities, 2 * at + 1))
            weight += similarity
            pull += similarity * value
            quota -= taken
        start += _STRETCH
    return weight, pull
