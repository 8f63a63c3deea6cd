"""
The arithmetic of ``fm-mcmc``.

Each user, item and day has a row ``[0, bias, factors, padding]``. A prediction is the sum of the
biases plus the dot product of the factors of every two rows. Given all other rows it is linear in
one row, with the design vector ``x = [0, 1, sum of the others' factors]``.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Codes, Floats, Longs, inline, kernel
from lkmnd.kernels.simd import LANES, load, peek, prefetch, root, splat, store, total, with_lane

ERROR, BIAS, FACTORS = 0, 1, 2
BATCH = 48
"""Design vectors are gathered this many at a time, which stay in the first-level cache."""
TILE = 6
"""Rows of a Gram matrix that are accumulated together; twelve registers of AVX2."""
AHEAD = 24


class Partner(NamedTuple):
    """Another field, as seen from the one being drawn: its rows, and which one each rating has."""

    rows: Floats
    codes: Codes


class Move(NamedTuple):
    """
    An entry moves by ``reach * (mean - value) + jitter * sd * normal`` of its conditional.

    This is Adler's over-relaxation. It leaves the posterior unchanged if ``jitter²`` is
    ``reach * (2 - reach)``, and is the plain Gibbs draw if both are 1.
    """

    reach: np.float32
    jitter: np.float32


@kernel
def draw_rows(
    first: int,
    last: int,
    starts: Longs,
    targets: Floats,
    rows: Floats,
    second: Partner,
    third: Partner | None,
    prior_means: Floats,
    prior_precisions: Floats,
    noise_precision: np.float32,
    normals: Floats,
    move: Move,
    scratch: Floats,
) -> float:
    """
    Draw rows ``first`` to ``last`` of a field, each entry in turn from its full conditional.

    Row ``r`` has the ratings ``starts[r]`` to ``starts[r + 1]``. One pass over them gives the Gram
    matrix of ``[error, x]``, which holds all that the draws need. ``prior_means`` has a row for
    each row, or one for all; ``normals`` has a standard normal for each entry drawn. ``scratch``
    is ``BATCH + width + TILE`` rows. Mutates ``rows``; returns the squared error that is left.
    """
    width, size = rows.shape[1], normals.shape[1] + 1
    batch, gram = scratch[: BATCH + 1], scratch[BATCH + 1 :]
    squares = 0.0
    for row in range(first, last):
        for start in range(starts[row], starts[row + 1], BATCH):
            count = min(BATCH, starts[row + 1] - start)
            _gather(start, count, targets, rows, row * width, second, third, batch)
            _accumulate(batch, count, size, start > starts[row], gram)

        prior = row * width if len(prior_means) > 1 else 0
        squares += peek(gram, 0)
        for entry in range(BIAS, size):
            weight, value = peek(gram, entry * width + entry), peek(rows, row * width + entry)
            prior_precision = peek(prior_precisions, entry)
            variance = np.float32(1) / (noise_precision * weight + prior_precision)
            pull = prior_precision * (peek(prior_means, prior + entry) - value)
            normal = peek(normals, (row - first) * (size - 1) + entry - 1)
            slope = peek(gram, entry)
            gain = move.reach * variance
            scatter = move.jitter * normal * sqrt(variance)
            change = noise_precision * gain * slope + (pull * gain + scatter)

            rows[np.uintp(row), np.uintp(entry)] = value + change
            squares -= change * (slope + slope - change * weight)
            for lane in range(entry - entry % LANES, width, LANES):
                column = load(gram, entry * width + lane)
                store(gram, lane, load(gram, lane) - splat(change) * column)
    return squares


@inline
def _gather(
    start: int,
    count: int,
    targets: Floats,
    rows: Floats,
    own: int,
    second: Partner,
    third: Partner | None,
    batch: Floats,
) -> None:
    """Fill ``batch`` with ``[error, x]`` for ``count`` ratings of the row at offset ``own``."""
    width, last = rows.shape[1], len(targets) - 1
    for n in range(count):
        later = peek(second.codes, min(start + n + AHEAD, last)) * width
        prefetch(second.rows, later)
        a = peek(second.codes, start + n) * width
        x = load(second.rows, a)
        rest, terms = peek(targets, start + n) - peek(second.rows, a + BIAS), splat(0)
        if third is not None:
            b = peek(third.codes, start + n) * width
            rest -= peek(third.rows, b + BIAS)
            terms = with_lane(x, BIAS, 0) * load(third.rows, b)
            x += load(third.rows, b)
        head = with_lane(x, BIAS, 1)
        terms += head * load(rows, own)
        for lane in range(LANES, width, LANES):
            prefetch(second.rows, later + lane)
            x = load(second.rows, a + lane)
            if third is not None:
                terms += x * load(third.rows, b + lane)
                x += load(third.rows, b + lane)
            terms += x * load(rows, own + lane)
            store(batch, n * width + lane, x)
        store(batch, n * width, with_lane(head, ERROR, rest - total(terms)))


@inline
def _accumulate(batch: Floats, count: int, size: int, add: bool, gram: Floats) -> None:
    """Set ``gram`` to ``batch.T @ batch``, or add that, on and above the diagonal."""
    width = batch.shape[1]
    for top in range(0, size, TILE):
        for lane in range(top - top % LANES, width, LANES):
            at = top * width + lane
            g0 = g1 = g2 = g3 = g4 = g5 = splat(0)
            if add:
                g0, g1 = load(gram, at), load(gram, at + width)
                g2, g3 = load(gram, at + 2 * width), load(gram, at + 3 * width)
                g4, g5 = load(gram, at + 4 * width), load(gram, at + 5 * width)
            for n in range(count):
                x, left = load(batch, n * width + lane), n * width + top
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


@kernel
def draw_weights(
    starts: Longs,
    members: Codes,
    values: Floats,
    weights: Floats,
    residuals: Floats,
    weight_precisions: Floats,
    row_precisions: Floats,
    normals: Floats,
) -> None:
    """
    Draw the weights of a block of features, in turn, in the regression of a field's rows on them.

    Feature ``j`` belongs to the rows ``members[starts[j] : starts[j + 1]]``, and has the value
    ``values[r]`` in row ``r``. Every lane is a regression of its own. Mutates ``weights`` and
    ``residuals``, which are the rows less their prior means.
    """
    width, last = weights.shape[1], len(members) - 1
    for feature in range(len(weights)):
        for lane in range(0, width, LANES):
            slope, weight = splat(0), np.float32(0)
            for n in range(starts[feature], starts[feature + 1]):
                prefetch(residuals, peek(members, min(n + AHEAD, last)) * width + lane)
                value = peek(values, peek(members, n))
                slope += splat(value) * load(residuals, peek(members, n) * width + lane)
                weight += value * value

            at = feature * width + lane
            old, prior = load(weights, at), load(weight_precisions, lane)
            precision = load(row_precisions, lane) * splat(weight) + prior
            pull = load(row_precisions, lane) * slope - prior * old
            change = pull / precision + load(normals, at) / root(precision)
            store(weights, at, old + change)
            for n in range(starts[feature], starts[feature + 1]):
                at = peek(members, n) * width + lane
                value = peek(values, peek(members, n))
                store(residuals, at, load(residuals, at) - splat(value) * change)


@kernel
def lane_moments(rows: Floats) -> NDArray[np.float64]:
    """The sum of the rows and the sum of their squares, lane by lane."""
    width = rows.shape[1]
    moments, partial = np.zeros((2, width)), np.empty((2, LANES), np.float32)
    for first in range(0, len(rows), 128):
        for lane in range(0, width, LANES):
            sums = squares = splat(0)
            for row in range(first, min(first + 128, len(rows))):
                x = load(rows, row * width + lane)
                sums += x
                squares += x * x
            store(partial, 0, sums)
            store(partial, LANES, squares)
            for n in range(LANES):
                moments[0, lane + n] += partial[0, n]
                moments[1, lane + n] += partial[1, n]
    return moments


@kernel
def predict(
    users: Partner, items: Partner, days: Partner | None, n_draws: int, means: Floats, sds: Floats
) -> None:
    """
    The mean and standard deviation of each prediction over the first ``n_draws`` draws.

    Here a field's rows have the shape (rows, draws, width). A negative code counts from the end.
    """
    width = users.rows.shape[2]
    for n in range(len(means)):
        u, i = _offset(users, n), _offset(items, n)
        following = _offset(items, min(n + 1, len(means) - 1))
        if days is not None:
            d = _offset(days, n)
        origin = linear = square = np.float32(0)  # sums from the first draw's value lose no digits
        for at in range(0, n_draws * width, width):
            prefetch(items.rows, following + at)
            p, q = load(users.rows, u + at), load(items.rows, i + at)
            terms, value = with_lane(p, BIAS, 1) * q, peek(users.rows, u + at + BIAS)
            if days is not None:
                terms += with_lane(p + q, BIAS, 1) * load(days.rows, d + at)
            if width > LANES:
                for lane in range(at + LANES, at + width, LANES):
                    p, q = load(users.rows, u + lane), load(items.rows, i + lane)
                    terms += p * q
                    if days is not None:
                        terms += (p + q) * load(days.rows, d + lane)
            value += total(terms)
            origin = origin if at else value
            linear += value - origin
            square += (value - origin) ** 2
        means[n] = origin + linear / n_draws
        sds[n] = sqrt(max(float(square / n_draws - (linear / n_draws) ** 2), 0.0))


@inline
def _offset(field: Partner, n: int) -> int:
    code, (length, draws, width) = field.codes[n], field.rows.shape
    return (code if code >= 0 else length + code) * draws * width
