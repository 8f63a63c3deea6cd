"""The arithmetic of ``tfidf``."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

from lkmnd.kernels import Codes, Floats, Longs, frozen, inline, kernel
from lkmnd.kernels.simd import peek

type SparseRows = tuple[Longs, Codes, Floats]
"""A sparse matrix: where each row starts, and the columns and values."""


def sparse_rows(starts: Longs, columns: Codes, values: Floats) -> SparseRows:
    """The one form that the kernels are compiled for."""
    return frozen(starts, np.int64), frozen(columns, np.int32), frozen(values, np.float32)


def sparse_rows_of(matrix: csr_array | csc_array) -> SparseRows:
    """The arrays of a SciPy matrix; of one that is stored by column, those of its transpose."""
    return sparse_rows(matrix.indptr, matrix.indices, matrix.data)


class _Profile(NamedTuple):
    """The weighted sum of the vectors of one user's history."""

    weights: NDArray[np.float64]
    has_term: NDArray[np.bool_]
    terms: Codes
    """Those that it has come first."""


@kernel
def cosines(
    histories: SparseRows, vectors: SparseRows, users: Codes, items: Codes, n_terms: int
) -> Floats:
    """The cosine of each pair, or NaN. A profile is built anew whenever the user changes."""
    starts, terms, values = vectors
    scores = np.full(len(users), np.nan, np.float32)
    profile = _empty_profile(n_terms)
    size = 0
    length = 0.0
    user = -1
    for n in range(len(users)):
        if users[n] != user:
            user = users[n]
            size, length = _rebuild(profile, size, histories, vectors, user)

        # An item's vector has length 1 already.
        first = np.uintp(starts[items[n]])
        end = np.uintp(starts[items[n] + 1])
        if length > 0 and first < end:
            product = 0.0
            for at in range(first, end):
                product += profile.weights[np.uint32(terms[at])] * values[at]
            scores[n] = product / length
    return scores


@kernel
def cosine_grid(
    histories: SparseRows, vectors: SparseRows, users: Codes, by_term: SparseRows, blank: Floats
) -> Floats:
    """
    The cosine of each user with each item of a catalogue, from only the terms that they share.

    ``by_term`` has the catalogue's vectors as columns. ``blank`` is each item's score if it shares
    no term: 0, or NaN if it has none.
    """
    starts, columns, values = by_term
    scores = np.empty((len(users), len(blank)), np.float32)
    profile = _empty_profile(len(starts) - 1)
    size = 0
    for n, user in enumerate(users):
        size, length = _rebuild(profile, size, histories, vectors, user)
        row = scores[n]
        if not length > 0:
            row[:] = np.nan
            continue
        for column in range(len(blank)):
            row[column] = blank[column]
        for term in profile.terms[:size]:
            weight = np.float32(profile.weights[term] / length)
            for at in range(np.uintp(starts[term]), np.uintp(starts[term + 1])):
                row[np.uint32(columns[at])] += weight * values[at]
    return scores


@kernel
def _empty_profile(n_terms: int) -> _Profile:
    return _Profile(
        weights=np.zeros(n_terms),
        has_term=np.zeros(n_terms, np.bool_),
        terms=np.empty(n_terms, np.int32),
    )


@inline
def _rebuild(
    profile: _Profile, size: int, histories: SparseRows, vectors: SparseRows, user: int
) -> tuple[int, float]:
    """Make a profile of ``size`` terms the user's; -1 has none. Returns its size and length."""
    history_starts, rated, weights = histories
    starts, terms, values = vectors
    for term in profile.terms[:size]:
        profile.weights[term] = 0
        profile.has_term[term] = False
    if user < 0:
        return 0, 0.0

    size = 0
    for row in range(np.uintp(history_starts[user]), np.uintp(history_starts[user + 1])):
        item = np.uint32(rated[row])
        weight = weights[row]
        for at in range(np.uintp(starts[item]), np.uintp(peek(starts, item + 1))):
            term = np.uint32(terms[at])
            profile.weights[term] += weight * values[at]
            if not profile.has_term[term]:
                profile.has_term[term] = True
                profile.terms[np.uintp(size)] = term
                size += 1

    square = 0.0
    for term in profile.terms[:size]:
        square += profile.weights[term] ** 2
    return size, np.sqrt(square)
