"""The Gibbs steps of one field: the users, the items or the days."""

from collections.abc import Sequence
from math import sqrt

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, frozen
from lkmnd.kernels.grouping import group_rows
from lkmnd.kernels.simd import aligned_zeros, padded
from lkmnd.kernels.threads import run_parts, weighted_cuts
from lkmnd.models.fm.kernels import (
    BATCH,
    BIAS,
    FACTORS,
    TILE,
    Move,
    Partner,
    draw_rows,
    draw_weights,
    lane_moments,
)

REACH = 1.8
"""How far draws overshoot. Successive draws then differ more, so fewer sweeps are needed."""
_INITIAL_SPREAD = 0.1
_WARM_PRECISION, _WARM_BIAS_PRECISION = 15, 5
_ROW_COST = 30
"""Drawing a row takes about as long as this many ratings."""


def draw_precision(count: int, squares: Floats | float, rng: np.random.Generator) -> Floats:
    """A precision given ``count`` deviations, under libFM's prior, Gamma(1/2, rate 1/2)."""
    return np.asarray(rng.gamma((1 + count) / 2, 2 / (1 + squares)), np.float32)


class Block:
    """
    Features that rows can share, such as genres, with a prior of their own.

    Feature ``j`` belongs to the rows ``members[starts[j] : starts[j + 1]]``. A row with ``n``
    features of the block has the value ``1 / sqrt(n)`` for each.
    """

    def __init__(self, starts: Longs, members: Codes, counts: Longs, width: int) -> None:
        self.starts, self.members = starts, members
        self.values = (1 / np.sqrt(np.maximum(counts, 1))).astype(np.float32)
        self.weights = aligned_zeros(len(starts) - 1, width)
        self.precisions = np.full(width, _INITIAL_SPREAD**-2, np.float32)
        running = np.append(0, np.cumsum(self.values[members], dtype=np.float64))
        self.average = (np.diff(running[starts]) / len(counts)).astype(np.float32)
        """Each feature's mean value over the rows."""

    def draw(self, field: "Field") -> None:
        """Draw the weights and then their precisions."""
        normals = np.zeros_like(self.weights)
        normals[:, field.lanes] = field.rng.standard_normal((len(normals), field.size), np.float32)
        draw_weights(
            self.starts,
            self.members,
            self.values,
            self.weights,
            field.residuals,
            self.precisions,
            field.precisions,
            normals,
        )
        squares = lane_moments(self.weights)[1]
        self.precisions = draw_precision(len(self.weights), squares, field.rng)


class Field:
    """
    A set of rows of which each rating has exactly one.

    A row is normal around ``mean`` plus the weights of its features, with a precision for each
    lane. Given the other fields, the rows are independent, so they are drawn in parallel.
    """

    def __init__(self, codes: Codes, n_rows: int, n_factors: int, rng: np.random.Generator):
        self.codes, self.rng = codes, rng
        self.size, self.lanes = 1 + n_factors, slice(BIAS, FACTORS + n_factors)
        self.width = padded(FACTORS + n_factors)
        self.rows = aligned_zeros(n_rows, self.width)
        factors = rng.standard_normal((n_rows, n_factors), np.float32)
        self.rows[:, FACTORS : FACTORS + n_factors] = _INITIAL_SPREAD * factors
        self.mean = np.zeros(self.width, np.float32)
        self.precisions = np.ones(self.width, np.float32)
        self.blocks: dict[str, Block] = {}
        self.offsets: Floats | None = None
        """What its features add to each row's prior mean."""

    def connect(self, others: Sequence["Field"], targets: Floats, starts: Longs | None) -> None:
        """Order the ratings by this field's rows, unless ``starts`` says how they already are."""
        order: slice | Codes = slice(None)
        if starts is None:
            starts, order = group_rows(self.codes, len(self.rows))
        self.starts, self.targets = starts, frozen(targets[order], np.float32)
        self.partners = [Partner(f.rows, frozen(f.codes[order], np.int32)) for f in others]
        costs = starts + _ROW_COST * np.arange(len(starts))
        self._cuts = weighted_cuts(costs, 60_000 * (16 / self.width) ** 2)
        self._part_rngs = self.rng.spawn(len(self._cuts) - 1)

    def add_block(self, name: str, starts: Longs, members: Codes, counts: Longs) -> None:
        """Let a block of features inform the rows' prior means."""
        self.blocks[name] = Block(starts, members, counts, self.width)
        self.offsets, self.residuals = (aligned_zeros(*self.rows.shape) for _ in range(2))

    def draw_rows(self, noise_precision: np.float32) -> float:
        """Draw every row, and return the squared error of the ratings afterwards."""
        return self._move_rows(noise_precision, REACH, sqrt(REACH * (2 - REACH)), self.size)

    def climb(self, noise_precision: np.float32, *, last: bool) -> float:
        """
        Like :meth:`draw_rows`, but go to each conditional mean, under a fixed prior.

        The last climb draws the biases. Their means lie too close together, and on sparse data the
        narrow prior that they would give takes over a hundred sweeps to widen.
        """
        self.precisions[self.lanes], self.precisions[BIAS] = _WARM_PRECISION, _WARM_BIAS_PRECISION
        return self._move_rows(noise_precision, 1, 1, drawn=int(last))

    def _move_rows(
        self, noise_precision: np.float32, reach: float, jitter: float, drawn: int
    ) -> float:
        """Only the first ``drawn`` entries of a row get noise."""
        move = Move(np.float32(reach), np.float32(jitter))
        means = self.mean[None] if self.offsets is None else self.offsets + self.mean
        second, third = self.partners[0], (*self.partners, None)[1]

        def part(number: int) -> float:
            first, last = self._cuts[number : number + 2]
            normals = self._part_rngs[number].standard_normal((last - first, self.size), np.float32)
            normals[:, drawn:] = 0
            scratch = aligned_zeros(BATCH + self.width + TILE, self.width)
            ratings = (self.starts, self.targets, self.rows, second, third)
            prior = (means, self.precisions, noise_precision)
            return draw_rows(first, last, *ratings, *prior, normals, move, scratch)

        return max(sum(run_parts(part, len(self._part_rngs))), 0.0)

    def draw_weights(self) -> None:
        """Draw the weights of every block of features."""
        if self.offsets is None:
            return
        centred = self.rows - self.mean
        np.subtract(centred, self.offsets, out=self.residuals)
        for block in self.blocks.values():
            block.draw(self)
        np.subtract(centred, self.residuals, out=self.offsets)

    def draw_prior(self) -> None:
        """Draw each lane's precision and then its mean, under libFM's normal-gamma prior."""
        count, lanes = len(self.rows), self.lanes
        own = self.rows if self.offsets is None else self.rows - self.offsets
        sums, squares = lane_moments(own)[:, lanes]
        mean = self.mean[lanes].astype(np.float64)
        deviations = np.maximum(squares - 2 * mean * sums + (count + 1) * mean**2, 0)
        self.precisions[lanes] = precisions = draw_precision(count + 1, deviations, self.rng)
        self.mean[lanes] = self.rng.normal(sums / (count + 1), (precisions * (count + 1)) ** -0.5)
