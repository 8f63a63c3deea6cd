"""The sums over two items' common users, and the similarity that they give."""

from typing import NamedTuple, Self

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, inline
from lkmnd.kernels.simd import (
    LANES,
    Vector,
    add_quad,
    aligned_zeros,
    larger,
    load,
    padded,
    root,
    splat,
    store,
    with_lane,
)
from lkmnd.models.knn.vectors import unzip, where_less

type PairTerms = tuple[Vector, Vector, Vector]
type Sums = tuple[Vector, Vector, Vector, Vector]
"""``Σ xy``, ``Σ x²``, ``Σ y²`` and ``Σ 1`` over the co-raters of 16 pairs."""


class Structure(NamedTuple):
    """
    Two items have ``a`` and ``b`` users, ``n`` of them in common.

    Their structural term is ``n / (both * (a + b) + common * n + geometric * √(ab) + fixed)``.
    """

    both: np.float32 = np.float32(0)
    common: np.float32 = np.float32(0)
    geometric: np.float32 = np.float32(0)
    fixed: np.float32 = np.float32(0)


STRUCTURES = {
    "none": Structure(common=np.float32(1)),
    "jaccard": Structure(both=np.float32(1), common=np.float32(-1)),
    "ochiai": Structure(geometric=np.float32(1)),
    "sorensen": Structure(both=np.float32(0.5)),
    "common-neighbours": Structure(fixed=np.float32(1)),
}


class Formula(NamedTuple):
    """``similarity = rating term * structural term ** exponent``."""

    rated: bool
    """Whether the rating term is the cosine of the values over co-raters, or 1."""
    structure: Structure
    exponent: np.float32


class Row(NamedTuple):
    """Room for one item's partners, and for what is worked out for each. It has whole vectors."""

    items: Codes
    sums: Floats
    counts: Floats
    similarities: Floats
    offers: Longs

    @classmethod
    def empty(cls, n_partners: int) -> Self:
        """The sums start at 0."""
        size = padded(n_partners + 1)
        return cls(
            items=np.empty(size, np.int32),
            sums=aligned_zeros(size, 4),
            counts=aligned_zeros(size),
            similarities=aligned_zeros(size),
            offers=np.empty(size, np.int64),
        )


@inline
def pair_terms(x: np.float32) -> PairTerms:
    """``[xy, x², y², 1]`` as ``constant + y * (linear + y * square)``."""
    constant = with_lane(with_lane(splat(0), 1, x * x), 3, 1)
    linear = with_lane(splat(0), 0, x)
    square = with_lane(splat(0), 2, 1)
    return constant, linear, square


@inline
def add_pair(sums: Floats, item: int, value: np.float32, terms: PairTerms) -> None:
    """Add the terms of a co-rater, who gave the other item ``value``, to ``sums[item]``."""
    constant, linear, square = terms
    y = splat(value)
    add_quad(sums, 4 * np.int64(item), constant + y * (linear + y * square))


@inline
def similarities(
    sums: Floats, counts: Floats, own: np.float32, formula: Formula, count: int, out: Floats
) -> None:
    """
    Set ``out`` to the similarity of the first ``count`` rows of ``sums``, or to 0 if not positive.

    ``own`` is the item's number of users, and ``counts`` has the others'. The rows are cleared.
    All arrays are padded to whole vectors.
    """
    for first in range(0, count, LANES):
        store_similarities(_take_sums(sums, first), load(counts, first), own, formula, out, first)


@inline
def store_similarities(
    sums: Sums, counts: Vector, own: np.float32, formula: Formula, out: Floats, first: int
) -> None:
    """:func:`similarities` of 16 pairs, which go to ``out[first:]``."""
    products, own_squares, other_squares, common = sums
    weights = formula.structure
    divisor = splat(weights.both) * (splat(own) + counts) + splat(weights.common) * common
    if weights.geometric:
        divisor += splat(weights.geometric) * root(splat(own) * counts)
    found = common / (divisor + splat(weights.fixed))
    if formula.exponent != 1:
        store(out, first, found)
        for n in range(first, first + LANES):
            out[n] **= formula.exponent
        found = load(out, first)
    if formula.rated:
        found *= products / root(own_squares * other_squares)
    store(out, first, where_less(found, splat(np.inf), larger(found, splat(0))))


@inline
def _take_sums(sums: Floats, first: int) -> Sums:
    """The four columns of 16 rows, which are cleared."""
    at = 4 * first
    early_even, early_odd = unzip(load(sums, at), load(sums, at + LANES))
    late_even, late_odd = unzip(load(sums, at + 2 * LANES), load(sums, at + 3 * LANES))
    for offset in range(0, 4 * LANES, LANES):
        store(sums, at + offset, splat(0))
    products, other_squares = unzip(early_even, late_even)
    own_squares, common = unzip(early_odd, late_odd)
    return products, own_squares, other_squares, common
