"""Training ``time-mf``."""

from math import sqrt
from typing import TYPE_CHECKING

import numpy as np

from lkmnd.data.log import DAY
from lkmnd.data.matrix import Matrix
from lkmnd.errors import InputError
from lkmnd.kernels import Codes, Floats, Longs
from lkmnd.kernels.grouping import count_keys, number_pairs
from lkmnd.kernels.simd import aligned_zeros
from lkmnd.models.bmf.kernels import FACTORS, ITEM_BIAS, USER_BIAS
from lkmnd.models.bmf.trainer import BiasedSGDTrainer
from lkmnd.models.time_mf import kernels
from lkmnd.models.time_mf.config import TimeAwareMFConfig
from lkmnd.models.time_mf.kernels import DEVIATION, EFFECT, SCALE, SHARE, WEIGHT, Side
from lkmnd.models.time_mf.timelines import Timeline, day_deviations, day_weights, weighted_means

if TYPE_CHECKING:
    from lkmnd.models.time_mf.scorer import TimeAwareMFScorer

_DRIFT_RATE = 0.25
"""Drifts learn more slowly, since a long-standing user's deviation can be many units."""


class TimeAwareMFTrainer(BiasedSGDTrainer):
    """Starts as ``bmf`` does, with every temporal term at 0."""

    config: TimeAwareMFConfig

    def __init__(self, scorer: "TimeAwareMFScorer", matrix: Matrix, rng: np.random.Generator):
        self.scorer = scorer
        super().__init__(scorer, matrix, rng)
        config = self.config
        scorer.drift_rows = aligned_zeros(*self.users.shape)
        scorer.settled_shares = np.maximum(1 - kernels.SETTLED * self.item_shares, 0)

        user_lanes, drift_lanes, item_lanes = _lane_settings(config, width=self.users.shape[1])
        self.user_side = Side(rows=self.users, lanes=user_lanes)
        self.drift_side = Side(rows=scorer.drift_rows, lanes=drift_lanes)
        self.item_side = Side(rows=self.items, lanes=item_lanes)
        self.scalars = kernels.Scalars(
            day_rate=np.float32(config.user_day_bias),
            day_damping=np.float32(config.day_damping),
            scale_rate=np.float32(config.user_day_bias and config.user_scaling),
            scale_damping=np.float32(config.scaling_damping),
            bin_rate=np.float32(config.item_bin_bias),
            bin_damping=np.float32(config.bin_damping),
        )

    def _further_columns(self, matrix: Matrix) -> list[Codes]:
        """Set up the timelines, and return each rating's day row and bin row."""
        if matrix.times is None:
            raise InputError("time-mf needs a timestamp for each rating")
        scorer = self.scorer
        bin_days = self.config.bin_days

        # Bins count back from the last day, and days from the start of the first bin.
        days = (matrix.times // DAY).astype(np.int32)
        scorer.last_day = int(days.max())
        n_bins = (scorer.last_day - int(days.min())) // bin_days + 1
        scorer.first_day = scorer.last_day + 1 - n_bins * bin_days
        days -= scorer.first_day

        # The scorer's timelines are views of the columns that are learned.
        starts, periods, day_codes = number_pairs(matrix.user_codes, len(matrix.users), days)
        self.days = self._day_rows(starts, periods, count_keys(day_codes, len(periods)))
        effect_and_scale = self.days[:, EFFECT : SCALE + 1 : SCALE - EFFECT]
        scorer.user_days = Timeline(starts, periods, rows=effect_and_scale)

        bins = days // bin_days
        starts, periods, bin_codes = number_pairs(matrix.item_codes, len(matrix.items), bins)
        self.bins = np.zeros((len(periods), kernels.BIN_WIDTH), np.float32)
        self.bins[:, SHARE] = 1 / count_keys(bin_codes, len(periods))
        scorer.item_bins = Timeline(starts, periods, rows=self.bins[:, EFFECT : EFFECT + 1])
        return [day_codes, bin_codes]

    def _day_rows(self, starts: Longs, days: Codes, counts: Longs) -> Floats:
        """A row for each day of each user, which has ``counts`` ratings."""
        scorer = self.scorer
        scorer.mean_days = weighted_means(starts, days, counts)
        deviations = day_deviations(starts, days, scorer.mean_days, self.config.beta)
        scorer.drift_unit = sqrt(np.sum(deviations**2 * counts) / counts.sum()) or 1.0
        ages = scorer.last_day - scorer.first_day - days

        rows = np.zeros((len(days), kernels.DAY_WIDTH), np.float32)
        rows[:, SHARE] = 1 / counts
        rows[:, DEVIATION] = deviations / scorer.drift_unit
        rows[:, WEIGHT] = day_weights(ages, self.config.half_life_days)
        return rows

    def _descend(self, records: Codes, rate: np.float32) -> float:
        return kernels.descend(
            records,
            users=self.user_side,
            drifts=self.drift_side,
            items=self.item_side,
            user_shares=self.user_shares,
            item_shares=self.item_shares,
            days=self.days,
            bins=self.bins,
            scalars=self.scalars,
            rate=rate,
        )

    def _parameters(self) -> list[Floats]:
        scorer = self.scorer
        temporal = [scorer.drift_rows, scorer.user_days.rows, scorer.item_bins.rows]
        return super()._parameters() + temporal

    def finalize(self) -> None:
        scorer = self.scorer
        self.users[:-1, :FACTORS] += scorer.user_days.centre(1 / self.days[:, SHARE])
        self.items[:-1, ITEM_BIAS:FACTORS] += scorer.item_bins.centre(1 / self.bins[:, SHARE])
        super().finalize()
        # Copies drop the columns that only training needs.
        scorer.user_days = scorer.user_days._replace(rows=scorer.user_days.rows.copy())
        scorer.item_bins = scorer.item_bins._replace(rows=scorer.item_bins.rows.copy())


def _lane_settings(config: TimeAwareMFConfig, width: int) -> tuple[Floats, Floats, Floats]:
    """The rate, regularization and damping of each lane of the users, drifts and items."""
    factors = slice(FACTORS, FACTORS + config.embedding_size)

    def set_lanes(
        table: Floats, lanes: int | slice, *, rate: float, damping: float, regularization: float = 0
    ) -> None:
        table[kernels.RATE, lanes] = rate
        table[kernels.REGULARIZATION, lanes] = regularization
        table[kernels.DAMPING, lanes] = damping

    users, drifts, items = aligned_zeros(3, 3, width)
    set_lanes(users, USER_BIAS, rate=1, damping=config.damping)
    set_lanes(users, ITEM_BIAS, rate=config.user_scaling, damping=config.scaling_damping)
    set_lanes(items, ITEM_BIAS, rate=1, damping=config.damping)
    for table in (users, items):
        set_lanes(
            table,
            factors,
            rate=1,
            damping=config.factor_damping,
            regularization=config.regularization,
        )
    set_lanes(drifts, USER_BIAS, rate=_DRIFT_RATE * config.user_drift, damping=config.drift_damping)
    set_lanes(
        drifts,
        factors,
        rate=_DRIFT_RATE * config.factor_drift,
        damping=config.drift_damping,
        regularization=config.regularization,
    )
    return users, drifts, items
