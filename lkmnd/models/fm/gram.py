"""The sums of a regression for one row: the Gram matrix of ``[error, x]`` over its ratings."""

from typing import NamedTuple

from lkmnd.kernels import Floats, inline
from lkmnd.kernels.simd import (
    LANES,
    aligned_zeros,
    load,
    peek,
    prefetch,
    splat,
    store,
    total,
    with_lane,
)
from lkmnd.models.fm.layout import AHEAD, BIAS, ERROR, Lookup

_BATCH = 48
"""Design vectors are gathered this many at a time, which stay in the first-level cache."""
_TILE = 6
"""Rows of a Gram matrix that are accumulated together; twelve registers of AVX2."""


class Workspace(NamedTuple):
    """The memory in which one thread sums Gram matrices."""

    batch: Floats
    gram: Floats

    @classmethod
    def for_width(cls, width: int) -> "Workspace":
        """A workspace for rows of this width."""
        return cls(batch=aligned_zeros(_BATCH + 1, width), gram=aligned_zeros(width + _TILE, width))


@inline
def sum_gram(
    start: int,
    end: int,
    targets: Floats,
    rows: Floats,
    own: int,
    second: Lookup,
    third: Lookup | None,
    n_lanes: int,
    batch: Floats,
    gram: Floats,
) -> None:
    """
    Set ``gram`` to the Gram matrix of ``[error, x]`` over the ratings ``start`` to ``end``.

    The errors are those of the row at offset ``own`` in ``rows``. Only the first ``n_lanes`` rows
    of ``gram`` are valid, on and above the diagonal. There must be at least one rating.
    """
    for first in range(start, end, _BATCH):
        count = min(_BATCH, end - first)
        _gather(first, count, targets, rows, own, second, third, batch)
        _accumulate(batch, count, n_lanes, first > start, gram)


@inline
def subtract_row(gram: Floats, target: int, source: int, factor: float, first_lane: int) -> None:
    """``gram[target] -= factor * gram[source]``, from the vector that holds ``first_lane`` on."""
    width = gram.shape[1]
    for lane in range(first_lane - first_lane % LANES, width, LANES):
        scaled = splat(factor) * load(gram, source * width + lane)
        store(gram, target * width + lane, load(gram, target * width + lane) - scaled)


@inline
def _gather(
    start: int,
    count: int,
    targets: Floats,
    rows: Floats,
    own: int,
    second: Lookup,
    third: Lookup | None,
    batch: Floats,
) -> None:
    """Fill ``batch`` with ``[error, x]`` for ``count`` ratings of the row at offset ``own``."""
    width = rows.shape[1]
    last = len(targets) - 1
    for n in range(count):
        later = peek(second.codes, min(start + n + AHEAD, last)) * width
        prefetch(second.rows, later)

        # The first vector holds the biases. The others' come off the target, and x gets a 1 there.
        second_at = peek(second.codes, start + n) * width
        x = load(second.rows, second_at)
        rest = peek(targets, start + n) - peek(second.rows, second_at + BIAS)
        terms = splat(0)
        if third is not None:
            third_at = peek(third.codes, start + n) * width
            rest -= peek(third.rows, third_at + BIAS)
            terms = with_lane(x, BIAS, 0) * load(third.rows, third_at)
            x += load(third.rows, third_at)
        head = with_lane(x, BIAS, 1)
        terms += head * load(rows, own)

        # Further vectors hold factors alone.
        for lane in range(LANES, width, LANES):
            prefetch(second.rows, later + lane)
            x = load(second.rows, second_at + lane)
            if third is not None:
                terms += x * load(third.rows, third_at + lane)
                x += load(third.rows, third_at + lane)
            terms += x * load(rows, own + lane)
            store(batch, n * width + lane, x)
        store(batch, n * width, with_lane(head, ERROR, rest - total(terms)))


@inline
def _accumulate(batch: Floats, count: int, n_lanes: int, add: bool, gram: Floats) -> None:
    """Set ``gram`` to ``batch.T @ batch``, or add that, on and above the diagonal."""
    width = batch.shape[1]
    for top in range(0, n_lanes, _TILE):
        for lane in range(top - top % LANES, width, LANES):
            # A tile has a variable for each row, so that it stays in registers.
            at = top * width + lane
            g0 = g1 = g2 = g3 = g4 = g5 = splat(0)
            if add:
                g0 = load(gram, at)
                g1 = load(gram, at + width)
                g2 = load(gram, at + 2 * width)
                g3 = load(gram, at + 3 * width)
                g4 = load(gram, at + 4 * width)
                g5 = load(gram, at + 5 * width)
            for n in range(count):
                x = load(batch, n * width + lane)
                left = n * width + top
                g0 += x * splat(peek(batch, left))
                g1 += x * splat(peek(batch, left + 1))
                g2 += x * splat(peek(batch, left + 2))
                g3 += x * splat(peek(batch, left + 3))
                g4 += x * splat(peek(batch, left + 4))
                g5 += x * splat(peek(batch, left + 5))
            store(gram, at, g0)
            store(gram, at + width, g1)
            store(gram, at + 2 * width, g2)
            store(gram, at + 3 * width, g3)
            store(gram, at + 4 * width, g4)
            store(gram, at + 5 * width, g5)
