"""The arithmetic of ``tfidf``."""

import numpy as np
from scipy.sparse import csr_array

from lkmnd.kernels import Codes, Floats, Longs, frozen, kernel

type SparseRows = tuple[Longs, Codes, Floats]
"""A sparse matrix: where each row starts, and the columns and values."""


def sparse_rows(starts: Longs, columns: Codes, values: Floats) -> SparseRows:
    """The one form that the kernel is compiled for."""
    return frozen(starts, np.int64), frozen(columns, np.int32), frozen(values, np.float32)


def rows_of(matrix: csr_array) -> SparseRows:
    """The arrays of a SciPy matrix."""
    return sparse_rows(matrix.indptr, matrix.indices, matrix.data)


@kernel
def cosines(
    histories: SparseRows, vectors: SparseRows, users: Codes, items: Codes, n_terms: int
) -> Floats:
    """
    The cosine of each pair, or NaN.

    A user's profile is the weighted sum of the vectors of their history. It is built anew whenever
    the user changes; -1 has none.
    """
    history_starts, rated, weights = histories
    starts, terms, values = vectors
    scores = np.full(len(users), np.nan, np.float32)
    profile = np.zeros(n_terms)
    is_touched = np.zeros(n_terms, np.bool_)
    touched = np.empty(n_terms + 1, np.int32)
    n_touched = 0
    user = -1
    length = 0.0
    for n in range(len(users)):
        if users[n] != user:
            # Clear the terms of the last profile.
            for term in touched[:n_touched]:
                profile[term] = 0
                is_touched[term] = False
            n_touched = 0

            # Add up the next one, and measure its length.
            user = users[n]
            for row in range(history_starts[user], history_starts[user + 1] if user >= 0 else 0):
                for at in range(starts[rated[row]], starts[rated[row] + 1]):
                    term = terms[at]
                    profile[term] += weights[row] * values[at]
                    touched[n_touched] = term
                    n_touched += not is_touched[term]
                    is_touched[term] = True
            square = 0.0
            for term in touched[:n_touched]:
                square += profile[term] ** 2
            length = np.sqrt(square)

        # An item's vector has length 1 already.
        first = np.uintp(starts[items[n]])
        end = np.uintp(starts[items[n] + 1])
        if length > 0 and first < end:
            product = 0.0
            for at in range(first, end):
                product += profile[np.uint32(terms[at])] * values[at]
            scores[n] = product / length
    return scores
