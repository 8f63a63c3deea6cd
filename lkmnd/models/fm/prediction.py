"""
The arithmetic of scoring with ``fm-mcmc``.

Here a field's rows have the shape (rows, draws, width), and a negative code counts from the end.
"""

from math import sqrt

import numpy as np

from lkmnd.kernels import Floats, Longs, inline, kernel
from lkmnd.kernels.simd import LANES, load, peek, prefetch, total, with_lane
from lkmnd.models.fm.gram import Workspace, subtract_row, sum_gram
from lkmnd.models.fm.layout import BIAS, ERROR, Lookup

SAMPLED = 0
EXPECTED = 1
"""The two rows of a user or item that is uncertain even within one draw."""


@kernel
def predict(
    users: Lookup, items: Lookup, days: Lookup | None, n_draws: int, means: Floats, sds: Floats
) -> None:
    """Fill ``means`` and ``sds`` with those of each prediction over the first ``n_draws`` draws."""
    width = users.rows.shape[2]
    for n in range(len(means)):
        user_at = _offset(users, n)
        item_at = _offset(items, n)
        next_item_at = _offset(items, min(n + 1, len(means) - 1))
        if days is not None:
            day_at = _offset(days, n)

        origin = linear = square = np.float32(0)
        for draw_at in range(0, n_draws * width, width):
            prefetch(items.rows, next_item_at + draw_at)

            # The first vector holds the biases, which a 1 in the other operand picks up.
            user = load(users.rows, user_at + draw_at)
            item = load(items.rows, item_at + draw_at)
            terms = with_lane(user, BIAS, 1) * item
            if days is not None:
                terms += with_lane(user + item, BIAS, 1) * load(days.rows, day_at + draw_at)

            # Further vectors hold factors alone.
            if width > LANES:
                for lane in range(draw_at + LANES, draw_at + width, LANES):
                    user = load(users.rows, user_at + lane)
                    item = load(items.rows, item_at + lane)
                    terms += user * item
                    if days is not None:
                        terms += (user + item) * load(days.rows, day_at + lane)
            value = peek(users.rows, user_at + draw_at + BIAS) + total(terms)

            # Sums that start from the first draw's value lose no digits.
            origin = origin if draw_at else value
            linear += value - origin
            square += (value - origin) ** 2
        means[n] = origin + linear / n_draws
        sds[n] = sqrt(max(float(square / n_draws - (linear / n_draws) ** 2), 0.0))


@inline
def _offset(field: Lookup, n: int) -> int:
    """Where the draws of pair ``n``'s row begin."""
    n_rows, n_draws, width = field.rows.shape
    code = field.codes[n]
    return (code if code >= 0 else n_rows + code) * n_draws * width


@kernel
def condition_on_ratings(
    starts: Longs,
    targets: Floats,
    items: Lookup,
    days: Lookup | None,
    prior_precisions: Floats,
    noise_precisions: Floats,
    normals: Floats,
    n_lanes: int,
    profiles: Floats,
    workspace: Workspace,
) -> None:
    """
    Turn users' prior rows into their posteriors, by Bayesian linear regression in each draw.

    User ``u`` has the ratings ``starts[u]`` to ``starts[u + 1]``. With their design vectors ``X``,
    the prior precisions ``λ`` and the noise precision ``α``, the posterior has the precision
    ``α A``, where ``A = X'X + diag(λ / α)``, and its mean lies ``A⁻¹ X' errors`` from the prior's.

    Unlike elsewhere in this module, the rows of ``items`` and ``days`` are flat, and a code is the
    row of the first draw. Mutates ``profiles``, of shape (users, 2, draws, width).
    """
    width = profiles.shape[3]
    batch = workspace.batch
    gram = workspace.gram
    slopes = np.zeros(width, np.float32)
    shift = np.zeros(width, np.float32)
    for user in range(len(profiles)):
        start = starts[user]
        end = starts[user + 1]
        if start == end:
            continue
        prior = profiles[user, EXPECTED]
        for draw in range(len(noise_precisions)):
            # Sum the ratings' errors under the prior mean, with this draw's items and days.
            at = draw * width
            second = Lookup(items.rows[draw:], items.codes)
            if days is None:
                sum_gram(start, end, targets, prior, at, second, None, n_lanes, batch, gram)
            else:
                third = Lookup(days.rows[draw:], days.codes)
                sum_gram(start, end, targets, prior, at, second, third, n_lanes, batch, gram)

            # Gaussian elimination makes A triangular. A pivot is at least the prior's part of it.
            noise_variance = np.float32(1) / noise_precisions[draw]
            for lane in range(BIAS, n_lanes):
                ridge = prior_precisions[draw, lane] * noise_variance
                pivot = max(gram[lane, lane], np.float32(0)) + ridge
                gram[lane, lane] = pivot
                slopes[lane] = gram[ERROR, lane]
                inverse = np.float32(1) / pivot
                subtract_row(gram, ERROR, lane, slopes[lane] * inverse, lane)
                for below in range(lane + 1, n_lanes):
                    subtract_row(
                        gram, below, lane, peek(gram, lane * width + below) * inverse, below
                    )

            # Solving for the slopes gives the mean, and with noise added to them, a sample.
            _substitute_back(gram, slopes, n_lanes, shift)
            for lane in range(BIAS, n_lanes):
                profiles[user, SAMPLED, draw, lane] = prior[draw, lane]
                prior[draw, lane] += shift[lane]
                slopes[lane] += sqrt(gram[lane, lane] * noise_variance) * normals[draw, lane]
            _substitute_back(gram, slopes, n_lanes, shift)
            for lane in range(BIAS, n_lanes):
                profiles[user, SAMPLED, draw, lane] += shift[lane]


@inline
def _substitute_back(upper: Floats, right: Floats, n_lanes: int, solution: Floats) -> None:
    """Solve ``upper @ solution = right`` in the lanes from ``BIAS`` up to ``n_lanes``."""
    width = upper.shape[1]
    for lane in range(n_lanes - 1, BIAS - 1, -1):
        rest = peek(right, lane)
        for known in range(n_lanes - 1, lane, -1):
            rest -= peek(upper, lane * width + known) * peek(solution, known)
        solution[lane] = rest / peek(upper, lane * width + lane)
