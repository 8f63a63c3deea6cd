"""The Gibbs steps of one field: the users, the items or the days."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Codes, Floats, Longs
from lkmnd.kernels.grouping import count_keys
from lkmnd.kernels.random import draw_seed
from lkmnd.kernels.simd import aligned_zeros, padded
from lkmnd.kernels.threads import even_cuts, run_parts, run_ranges, weighted_cuts
from lkmnd.models.fm.bundles import BundledRatings
from lkmnd.models.fm.gibbs import FILLER, Relaxation, Scratch, draw_rows
from lkmnd.models.fm.kernels import draw_weights, lane_moments
from lkmnd.models.fm.layout import BIAS, FACTORS, Lookup
from lkmnd.models.fm.normals import standard_normals

_INITIAL_SPREAD = 0.1
_INITIAL_FACTOR_PRECISION = 30
_INITIAL_BIAS_PRECISION = 5
_BUNDLE_COST = 100
"""Drawing a bundle's rows takes about as long as this many slots."""
_PART_COST = 3_000_000
"""The slots times the lanes of a row that are worth a thread."""
_PART_FLOATS = 400_000
"""The floats that are worth a thread in a plain pass over the rows."""


def draw_precision(count: int, squares: Floats | float, rng: np.random.Generator) -> Floats:
    """A precision given ``count`` deviations, under libFM's prior, Gamma(1/2, rate 1/2)."""
    return np.asarray(rng.gamma(shape=(1 + count) / 2, scale=2 / (1 + squares)), np.float32)


class FeatureGroup:
    """
    Features that rows can share, such as genres, with a prior of their own.

    Feature ``j`` belongs to the rows ``members[starts[j] : starts[j + 1]]``. Row ``r`` has
    ``counts[r]`` features of the group, each with the value ``1 / sqrt(counts[r])``.
    """

    def __init__(self, starts: Longs, members: Codes, counts: Longs, width: int) -> None:
        self.starts = starts
        self.members = members
        self.values = (1 / np.sqrt(np.maximum(counts, 1))).astype(np.float32)
        self.weights = aligned_zeros(len(starts) - 1, width)
        self.precisions = np.full(width, _INITIAL_SPREAD**-2, np.float32)
        running_sums = np.append(0, np.cumsum(self.values[members], dtype=np.float64))
        self.mean_values = (np.diff(running_sums[starts]) / len(counts)).astype(np.float32)
        """Each feature's mean value over the rows."""

    def draw(self, field: "Field") -> None:
        """Draw the weights and then their precisions."""
        n_features = len(self.weights)
        normals = np.zeros_like(self.weights)
        normals[:, field.lanes] = field.draw_normals(n_features)
        draw_weights(
            starts=self.starts,
            members=self.members,
            values=self.values,
            weights=self.weights,
            residuals=field.residuals,
            weight_precisions=self.precisions,
            row_precisions=field.precisions,
            normals=normals,
        )
        _, squares = lane_moments(self.weights)
        self.precisions = draw_precision(n_features, squares, field.rng)


class Field:
    """
    A set of rows of which each rating has exactly one.

    A row is normal around ``mean`` plus the weights of its features, with a precision for each
    lane. Given the other fields, the rows are independent, so they are drawn in parallel.
    """

    def __init__(self, codes: Codes, n_rows: int, n_factors: int, rng: np.random.Generator):
        self.codes = codes
        self.rng = rng
        self.n_entries = 1 + n_factors
        self.lanes = slice(BIAS, FACTORS + n_factors)
        self.width = padded(FACTORS + n_factors)

        self.table = aligned_zeros(n_rows + 1, self.width)
        """The rows, and then the one that other fields use for a slot without a rating."""
        self.table[-1, FILLER] = 1
        self.rows = self.table[:-1]
        factors = standard_normals(draw_seed(rng), n_rows, n_factors)
        np.multiply(factors, _INITIAL_SPREAD, out=self.rows[:, FACTORS : FACTORS + n_factors])
        self._row_cuts = even_cuts(n_rows, _PART_FLOATS / self.width)
        self.moments = self._moments_of(self.rows)
        """The sum of the rows and the sum of their squares."""
        self.mean = np.zeros(self.width, np.float32)
        self.precisions = np.ones(self.width, np.float32)
        self.precisions[self.lanes] = _INITIAL_FACTOR_PRECISION
        self.precisions[BIAS] = _INITIAL_BIAS_PRECISION

        self.groups: dict[str, FeatureGroup] = {}
        self.offsets: Floats | None = None
        """What its features add to each row's prior mean."""

    def connect(self, others: Sequence["Field"], targets: Floats) -> None:
        """Lay out the ratings in bundles of this field's rows."""
        ratings = BundledRatings(self.codes, count_keys(self.codes, len(self.rows)))
        self.bundles = ratings.bundles
        self.targets = ratings.arrange(targets, filler=0)
        self.others = [
            Lookup(other.table, ratings.arrange(other.codes, filler=len(other.rows)))
            for other in others
        ]
        starts = self.bundles.starts
        running_cost = starts + _BUNDLE_COST * np.arange(len(starts))
        cuts = sorted(set(weighted_cuts(running_cost, _PART_COST / self.width)))
        self._parts = [self.bundles.part(first, last) for first, last in pairwise(cuts)]

    def add_group(self, name: str, *, starts: Longs, members: Codes, counts: Longs) -> None:
        """Let a group of features inform the rows' prior means."""
        self.groups[name] = FeatureGroup(starts, members, counts, self.width)
        self.offsets = aligned_zeros(*self.rows.shape)
        self.residuals = aligned_zeros(*self.rows.shape)

    def draw_normals(self, n_rows: int) -> Floats:
        """A standard normal for each entry of some rows."""
        return standard_normals(draw_seed(self.rng), n_rows, self.n_entries)

    def draw_rows(self, noise_precision: np.float32, relaxation: Relaxation) -> float:
        """Draw every row, and return the squared error of the ratings afterwards."""
        seeds = [draw_seed(self.rng) for _ in self._parts]

        # Each part has its own random stream, so no draw depends on the number of threads.
        def draw_part(number: int) -> float:
            part = self._parts[number]
            return draw_rows(
                first=part.first,
                last=part.last,
                bundles=self.bundles,
                targets=self.targets,
                rows=self.rows,
                second=self.others[0],
                third=self.others[1] if len(self.others) > 1 else None,
                prior_mean=self.mean,
                prior_offsets=self.offsets,
                prior_precisions=self.precisions,
                noise_precision=noise_precision,
                normals=standard_normals(seeds[number], self.n_entries, part.n_rows),
                relaxation=relaxation,
                scratch=Scratch.of(self.width, part.most_slots),
            )

        squared_error = sum(run_parts(draw_part, len(self._parts)))
        self.moments = self._moments_of(self.rows)
        return squared_error

    def draw_weights(self) -> None:
        """Draw the weights of every group of features."""
        if self.offsets is None:
            return
        centred = self.rows - self.mean
        np.subtract(centred, self.offsets, out=self.residuals)
        for group in self.groups.values():
            group.draw(self)
        np.subtract(centred, self.residuals, out=self.offsets)

    def draw_prior(self) -> None:
        """Draw each lane's precision and then its mean, under libFM's normal-gamma prior."""
        count = len(self.rows) + 1  # the prior counts as one more row, of zeros
        moments = self.moments
        if self.offsets is not None:
            moments = self._moments_of(self.rows - self.offsets)
        sums, squares = moments[:, self.lanes]
        mean = self.mean[self.lanes].astype(np.float64)
        deviations = np.maximum(squares - 2 * mean * sums + count * mean**2, 0)
        precisions = draw_precision(count, deviations, self.rng)
        self.precisions[self.lanes] = precisions
        self.mean[self.lanes] = self.rng.normal(sums / count, (precisions * count) ** -0.5)

    def in_parts[T](self, work: Callable[[slice], T]) -> list[T]:
        """``work`` for ranges that cover the rows, on all threads."""
        return run_ranges(lambda first, last: work(slice(first, last)), self._row_cuts)

    def add_rows_to(self, sums: Floats) -> None:
        """``sums += rows``."""
        self.in_parts(lambda part: np.add(sums[part], self.rows[part], out=sums[part]))

    def _moments_of(self, rows: Floats) -> NDArray[np.float64]:
        return np.add.reduce(self.in_parts(lambda part: lane_moments(rows[part])))
