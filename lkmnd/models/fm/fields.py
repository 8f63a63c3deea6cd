"""The Gibbs steps of one field: the users, the items or the days."""

from collections.abc import Sequence

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, frozen
from lkmnd.kernels.grouping import group_rows
from lkmnd.kernels.simd import aligned_zeros, padded
from lkmnd.kernels.threads import run_parts, weighted_cuts
from lkmnd.models.fm.gram import BIAS, FACTORS, Lookup, Workspace
from lkmnd.models.fm.kernels import Relaxation, draw_rows, draw_weights, lane_moments

_INITIAL_SPREAD = 0.1
_INITIAL_FACTOR_PRECISION = 30
_INITIAL_BIAS_PRECISION = 5
_ROW_COST = 30
"""Drawing a row takes about as long as this many ratings."""
_PART_COST = 60_000
"""The ratings that are worth a thread, for rows of one vector."""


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

        self.rows = aligned_zeros(n_rows, self.width)
        factors = rng.standard_normal((n_rows, n_factors), np.float32)
        self.rows[:, FACTORS : FACTORS + n_factors] = _INITIAL_SPREAD * factors
        self.mean = np.zeros(self.width, np.float32)
        self.precisions = np.ones(self.width, np.float32)
        self.precisions[self.lanes] = _INITIAL_FACTOR_PRECISION
        self.precisions[BIAS] = _INITIAL_BIAS_PRECISION

        self.groups: dict[str, FeatureGroup] = {}
        self.offsets: Floats | None = None
        """What its features add to each row's prior mean."""

    def connect(self, others: Sequence["Field"], targets: Floats, starts: Longs | None) -> None:
        """Order the ratings by this field's rows, unless ``starts`` says how they already are."""
        order: slice | Codes = slice(None)
        if starts is None:
            starts, order = group_rows(self.codes, len(self.rows))
        self.starts = starts
        self.targets = frozen(targets[order], np.float32)
        self.others = [Lookup(other.rows, frozen(other.codes[order], np.int32)) for other in others]

        # Each part has its own random stream, so no draw depends on the number of threads.
        running_cost = starts + _ROW_COST * np.arange(len(starts))
        self._cuts = weighted_cuts(running_cost, _PART_COST * (16 / self.width) ** 2)
        self._part_rngs = self.rng.spawn(len(self._cuts) - 1)

    def add_group(self, name: str, *, starts: Longs, members: Codes, counts: Longs) -> None:
        """Let a group of features inform the rows' prior means."""
        self.groups[name] = FeatureGroup(starts, members, counts, self.width)
        self.offsets = aligned_zeros(*self.rows.shape)
        self.residuals = aligned_zeros(*self.rows.shape)

    def draw_normals(self, n_rows: int) -> Floats:
        """A standard normal for each entry of some rows."""
        return self.rng.standard_normal((n_rows, self.n_entries), np.float32)

    def draw_rows(self, noise_precision: np.float32, relaxation: Relaxation) -> float:
        """Draw every row, and return the squared error of the ratings afterwards."""
        prior_means = self.mean[None] if self.offsets is None else self.offsets + self.mean

        def draw_part(number: int) -> float:
            first = self._cuts[number]
            last = self._cuts[number + 1]
            rng = self._part_rngs[number]
            return draw_rows(
                first=first,
                last=last,
                starts=self.starts,
                targets=self.targets,
                rows=self.rows,
                second=self.others[0],
                third=self.others[1] if len(self.others) > 1 else None,
                prior_means=prior_means,
                prior_precisions=self.precisions,
                noise_precision=noise_precision,
                normals=rng.standard_normal((last - first, self.n_entries), np.float32),
                relaxation=relaxation,
                workspace=Workspace.for_width(self.width),
            )

        return max(sum(run_parts(draw_part, len(self._part_rngs))), 0.0)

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
        unexplained = self.rows if self.offsets is None else self.rows - self.offsets
        sums, squares = lane_moments(unexplained)[:, self.lanes]
        mean = self.mean[self.lanes].astype(np.float64)
        deviations = np.maximum(squares - 2 * mean * sums + count * mean**2, 0)
        precisions = draw_precision(count, deviations, self.rng)
        self.precisions[self.lanes] = precisions
        self.mean[self.lanes] = self.rng.normal(sums / count, (precisions * count) ** -0.5)
