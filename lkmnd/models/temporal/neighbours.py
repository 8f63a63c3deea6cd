"""Each item's best neighbours. One row is summed at a time, so no item-by-item matrix is held."""

from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, frozen, inline, kernel
from lkmnd.kernels.selection import move_largest_first
from lkmnd.kernels.simd import prefetch
from lkmnd.kernels.threads import run_ranges, weighted_cuts
from lkmnd.models.temporal.config import TimeKNNConfig
from lkmnd.models.temporal.decay import Doubles
from lkmnd.models.temporal.pairing import (
    LOOKAHEAD,
    N_KINDS,
    N_PAIR_HALF_LIVES,
    Pairing,
    neighbourhood,
    pair_kind,
    prefetch_around,
)

_LEAST_PAIR = 1e-30
"""What a pair weighs at least, so that a sum above 0 marks a neighbour as met."""


class Neighbours(NamedTuple):
    """Item ``i`` has the neighbours from ``starts[i]`` up to ``starts[i + 1]``."""

    starts: Longs
    items: Codes
    scores: Floats


def find_neighbours(pairing: Pairing, weights: Doubles, config: TimeKNNConfig) -> Neighbours:
    """Each item's best neighbours, given a weight for each kind (row) and half-life (column)."""
    n_events = np.diff(pairing.item_starts)
    room = np.minimum(n_events * 2 * config.max_distance, config.save_nbrs)
    sizes = np.zeros(len(n_events), np.int64)
    weights = frozen(weights, np.float64)

    def find(first: int, last: int) -> tuple[Codes, Floats]:
        items = np.empty(room[first:last].sum(), np.int32)
        scores = np.empty(len(items), np.float32)
        count = _find_neighbours(
            pairing, weights, config.shrinkage, config.save_nbrs, first, last, items, scores, sizes
        )
        return items[:count], scores[:count]

    items, scores = zip(*run_ranges(find, weighted_cuts(pairing.item_starts, 60_000)), strict=True)
    return Neighbours(np.append(0, np.cumsum(sizes)), np.concatenate(items), np.concatenate(scores))


@kernel
def _find_neighbours(
    pairing: Pairing,
    weights: Doubles,
    shrinkage: float,
    n_kept: int,
    first_item: int,
    last_item: int,
    found_items: Codes,
    found_scores: Floats,
    sizes: Longs,
) -> int:
    """
    ``score(i, j) = Σ_pairs Σ_h weights[kind, h] * vote * decay_h / (count_h(i) + shrinkage)``.

    Writes the largest of each item's scores, and their number. Returns how many were written.
    """
    sums = np.zeros(len(sizes), np.float32)
    keys = np.empty(len(sizes) + 1, np.int64)
    counts = np.empty(N_PAIR_HALF_LIVES)
    scaled = np.empty((N_KINDS, N_PAIR_HALF_LIVES))
    by_kind = np.empty(N_KINDS, np.float32)
    bits = sums.view(np.int32)
    n_found = 0
    for item in range(first_item, last_item):
        _divide_by_counts(pairing, item, weights, shrinkage, counts, scaled)
        n_met = _sum_pairs(pairing, item, scaled, by_kind, sums, keys)
        _add_scores_to_keys(keys, n_met, bits)
        sizes[item] = min(n_met, n_kept)
        if n_met > n_kept:
            move_largest_first(keys[:n_met], n_kept)
        for slot in range(sizes[item]):
            found_items[n_found] = np.uint32(keys[slot])
            found_scores[n_found] = np.int32(keys[slot] >> 32).view(np.float32)
            n_found += 1
    return n_found


@inline
def _divide_by_counts(
    pairing: Pairing,
    item: int,
    weights: Doubles,
    shrinkage: float,
    counts: Doubles,
    scaled: Doubles,
) -> None:
    """``scaled[kind, h] = weights[kind, h] / (count_h(item) + shrinkage)``."""
    for rung in range(N_PAIR_HALF_LIVES):
        counts[rung] = shrinkage
    for event in range(pairing.item_starts[item], pairing.item_starts[item + 1]):
        ahead = pairing.places[min(event + LOOKAHEAD, len(pairing.places) - 1)]
        prefetch(pairing.ticks, ahead)
        prefetch(pairing.votes, ahead)
        place = np.uint32(pairing.places[event])
        vote = pairing.votes[place]
        tick = pairing.ticks[place]
        for rung in range(N_PAIR_HALF_LIVES):
            counts[rung] += vote * pairing.decays[tick, rung]
    for rung in range(N_PAIR_HALF_LIVES):
        inverse = 1 / counts[rung]
        for kind in range(N_KINDS):
            scaled[kind, rung] = weights[kind, rung] * inverse


@inline
def _sum_pairs(
    pairing: Pairing, item: int, scaled: Doubles, by_kind: Floats, sums: Floats, met: Longs
) -> int:
    """Add the item's pairs to ``sums``, list the neighbours in ``met``, and return their number."""
    sums[item] = 1  # as if met already, since an item is not its own neighbour
    n_met = np.uintp(0)
    for event in range(pairing.item_starts[item], pairing.item_starts[item + 1]):
        ahead = pairing.places[min(event + LOOKAHEAD, len(pairing.places) - 1)]
        prefetch_around(pairing.items, ahead)
        prefetch(pairing.spans, 4 * ahead)

        # What a pair of each kind weighs at this event's age.
        place = pairing.places[event]
        vote = pairing.votes[place]
        tick = pairing.ticks[place]
        for kind in range(N_KINDS):
            weight = 0.0
            for rung in range(N_PAIR_HALF_LIVES):
                weight += scaled[kind, rung] * pairing.decays[tick, rung]
            by_kind[kind] = vote * weight + _LEAST_PAIR

        first, first_tied, last_tied, last = neighbourhood(pairing.spans, place)
        for other in range(first, last):
            neighbour = np.uint32(pairing.items[np.uintp(other)])
            kind = pair_kind(place, other, first_tied, last_tied)
            before = sums[neighbour]
            sums[neighbour] = before + by_kind[np.uintp(kind)]
            met[n_met] = neighbour
            n_met += np.uintp(before == 0)
    sums[item] = 0
    return int(np.intp(n_met))


@inline
def _add_scores_to_keys(keys: Longs, count: int, bits: Codes) -> None:
    """Move each neighbour's sum into its key's high bits. Positive floats order as their bits."""
    for slot in range(count):
        neighbour = np.uint32(keys[slot])
        keys[slot] |= np.int64(bits[neighbour]) << 32
        bits[neighbour] = 0
