"""Each item's best neighbours. One row is summed at a time, so no item-by-item matrix is held."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, frozen, inline, kernel
from lkmnd.kernels.selection import move_largest_first
from lkmnd.kernels.simd import peek, prefetch
from lkmnd.kernels.threads import run_parts, run_ranges, weighted_cuts
from lkmnd.models.temporal.config import TimeKNNConfig
from lkmnd.models.temporal.decay import Doubles, weight_of
from lkmnd.models.temporal.pairing import (
    N_KINDS,
    N_PAIR_HALF_LIVES,
    Pairing,
    age_in_ticks,
    kinds_from,
    neighbourhood,
    place_ahead,
    prefetch_around,
    weighted_decays,
)
from lkmnd.models.temporal.quads import load_quad, quad_of, store_quad

_LEAST_PAIR = 1e-30
"""What a pair weighs at least, so that a sum above 0 marks a neighbour as met."""
_DENSE_PAIRS = 30
"""Looking through so many items' sums costs about as much as listing one event's neighbours."""
_SAMPLE_STEP = 8


class Neighbours(NamedTuple):
    """Item ``i`` has the neighbours from ``starts[i]`` up to ``starts[i + 1]``."""

    starts: Longs
    items: Codes
    scores: Floats


def find_neighbours(pairing: Pairing, weights: Doubles, config: TimeKNNConfig) -> Neighbours:
    """Each item's best neighbours, given a weight for each kind (row) and half-life (column)."""
    item_starts = pairing.by_item.starts
    n_events = np.diff(item_starts)
    most_kept = min(config.save_nbrs, len(n_events))
    room = np.minimum(n_events * (2 * config.max_distance), most_kept)
    room_starts = np.append(0, np.cumsum(room))
    items = np.empty(room_starts[-1], np.int32)
    scores = np.empty(room_starts[-1], np.float32)
    sizes = np.zeros(len(item_starts), np.int64)
    weights = frozen(weights.T, np.float64)

    def find(first: int, last: int) -> None:
        own_room = slice(room_starts[first], room_starts[last])
        _find_neighbours(
            pairing,
            weights,
            shrinkage=config.shrinkage,
            n_kept=config.save_nbrs,
            first_item=first,
            last_item=last,
            found_items=items[own_room],
            found_scores=scores[own_room],
            sizes=sizes[1:],
        )

    cuts = weighted_cuts(item_starts, max(20_000, len(n_events) / 2))
    run_ranges(find, cuts)
    starts = np.cumsum(sizes)

    # Each range has filled the start of its room. Close the gaps, and give back what is left.
    def close_gaps(part: int) -> None:
        values = (items, scores)[part]
        for first, last in pairwise(cuts):
            filled = values[room_starts[first] :][: starts[last] - starts[first]]
            values[starts[first] : starts[last]] = filled

    run_parts(close_gaps, 2)
    items.resize(starts[-1], refcheck=False)
    scores.resize(starts[-1], refcheck=False)
    return Neighbours(starts, items, scores)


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
) -> None:
    """
    ``score(i, j) = Σ_pairs Σ_h weights[h, kind] * vote * decay_h / (count_h(i) + shrinkage)``.

    Writes the largest of each item's scores, and their number.
    """
    sums = np.zeros(len(sizes), np.float32)
    keys = np.empty(len(sizes) + 1, np.int64)
    inverses = np.empty(N_PAIR_HALF_LIVES)
    scaled = np.empty((N_PAIR_HALF_LIVES, N_KINDS))
    by_kind = np.empty(N_KINDS, np.float32)
    bits = sums.view(np.int32)
    sample = np.empty(len(sizes) // _SAMPLE_STEP + 1, np.int64)
    starts = pairing.by_item.starts
    n_found = 0
    for item in range(first_item, last_item):
        # An item with many events meets so many of all items that none need to be listed.
        _divide_by_counts(pairing, item, weights, shrinkage, inverses, scaled)
        if (starts[item + 1] - starts[item]) * _DENSE_PAIRS > len(sums):
            _sum_pairs(pairing, item, scaled, by_kind, sums, keys, False)
            n_met = _keys_of_all(keys, bits)
        else:
            n_met = _sum_pairs(pairing, item, scaled, by_kind, sums, keys, True)
            _add_scores_to_keys(keys, n_met, bits)

        sizes[item] = min(n_met, n_kept)
        if n_met > n_kept:
            n_left = _drop_most_of_the_small(keys[:n_met], n_kept, sample)
            move_largest_first(keys[:n_left], n_kept)
        for slot in range(sizes[item]):
            at = np.uintp(n_found + slot)
            found_items[at] = np.uint32(keys[slot])
            found_scores[at] = np.int32(keys[slot] >> 32).view(np.float32)
        n_found += sizes[item]


@inline
def _divide_by_counts(
    pairing: Pairing,
    item: int,
    weights: Doubles,
    shrinkage: float,
    inverses: Doubles,
    scaled: Doubles,
) -> None:
    """``scaled[h, kind] = weights[h, kind] / (count_h(item) + shrinkage)``."""
    by_item = pairing.by_item
    counts = quad_of(shrinkage)
    for event in range(by_item.starts[item], by_item.starts[item + 1]):
        tick = age_in_ticks(by_item.times[np.uintp(event)], pairing.decay)
        counts += weighted_decays(pairing.decay, tick, weight_of(by_item.votes, event))
    store_quad(inverses, 0, quad_of(1.0) / counts)
    for rung in range(N_PAIR_HALF_LIVES):
        store_quad(scaled, rung, load_quad(weights, rung) * quad_of(inverses[rung]))


@inline
def _sum_pairs(
    pairing: Pairing,
    item: int,
    scaled: Doubles,
    by_kind: Floats,
    sums: Floats,
    met: Longs,
    lists_met: bool,
) -> int:
    """Add the item's pairs to ``sums``. If asked, list the neighbours in ``met`` and count them."""
    by_item = pairing.by_item
    sums[item] = 1  # as if met already, since an item is not its own neighbour
    n_met = np.uintp(0)
    for event in range(by_item.starts[item], by_item.starts[item + 1]):
        ahead = place_ahead(pairing, event)
        prefetch_around(pairing.items, ahead)
        prefetch(pairing.spans, 4 * ahead)

        # What a pair of each kind weighs at this event's age.
        vote = weight_of(by_item.votes, event)
        tick = age_in_ticks(by_item.times[np.uintp(event)], pairing.decay)
        weights = quad_of(0.0)
        for rung in range(N_PAIR_HALF_LIVES):
            decay = peek(pairing.decay.table, N_PAIR_HALF_LIVES * tick + rung)
            weights += load_quad(scaled, rung) * quad_of(decay)
        store_quad(by_kind, 0, quad_of(vote) * weights + quad_of(_LEAST_PAIR))

        place = pairing.places[np.uintp(event)]
        first, last = neighbourhood(pairing, place)
        kinds = kinds_from(pairing, place)
        for other in range(first, last):
            neighbour = np.uint32(peek(pairing.items, other))
            before = sums[neighbour]
            sums[neighbour] = before + by_kind[peek(pairing.kinds, kinds + other)]
            if lists_met:
                met[n_met] = neighbour
                n_met += np.uintp(np.float32(before).view(np.int32) == 0)
    sums[item] = 0
    return int(np.intp(n_met))


@inline
def _keys_of_all(keys: Longs, bits: Codes) -> int:
    """Move each sum above 0 into a key, and count them."""
    count = np.uintp(0)
    for neighbour in range(len(bits)):
        keys[count] = np.int64(bits[neighbour]) << 32 | neighbour
        count += np.uintp(bits[neighbour] != 0)
        bits[neighbour] = 0
    return int(np.intp(count))


@inline
def _drop_most_of_the_small(keys: Longs, n_kept: int, sample: Longs) -> int:
    """Move some keys to the front that include the ``n_kept`` largest, and count them."""
    n_sampled = len(keys) // _SAMPLE_STEP
    rank = 3 * n_kept // (2 * _SAMPLE_STEP) + 2
    if n_sampled < 2 * rank:
        return len(keys)

    # About one and a half times as many as are kept reach a bar that is found in a sample.
    for slot in range(n_sampled):
        sample[slot] = keys[slot * _SAMPLE_STEP]
    bar = move_largest_first(sample[:n_sampled], rank)
    count = np.uintp(0)
    for slot in range(len(keys)):
        key = keys[slot]
        if key >= bar:
            keys[slot] = keys[count]
            keys[count] = key
            count += np.uintp(1)
    return int(np.intp(count)) if count >= n_kept else len(keys)


@inline
def _add_scores_to_keys(keys: Longs, count: int, bits: Codes) -> None:
    """Move each neighbour's sum into its key's high bits. Positive floats order as their bits."""
    for slot in range(count):
        neighbour = np.uint32(keys[slot])
        keys[slot] |= np.int64(bits[neighbour]) << 32
        bits[neighbour] = 0
