"""Training ``time-mf``."""

from math import sqrt
from typing import TYPE_CHECKING

import numpy as np

from lkmnd.data.log import DAY
from lkmnd.data.matrix import Matrix
from lkmnd.errors import InputError
from lkmnd.kernels import Codes, Floats
from lkmnd.kernels.grouping import count_keys, number_pairs
from lkmnd.kernels.simd import aligned_zeros
from lkmnd.kernels.threads import run_parts
from lkmnd.models.bmf.kernels import FACTORS, ITEM_BIAS
from lkmnd.models.bmf.trainer import BiasedSGDTrainer
from lkmnd.models.time_mf import kernels
from lkmnd.models.time_mf.config import TimeAwareMFConfig
from lkmnd.models.time_mf.kernels import BIN_BIAS, BIN_SHARE, DAY_SHARE, DEVIATION, Table, Terms
from lkmnd.models.time_mf.timelines import Timeline, day_deviations, day_weights, weighted_means
from lkmnd.models.training.steps import CONSTANT, Term, lane_settings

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
        scorer.drift_rows = aligned_zeros(*scorer.user_rows.shape)
        scorer.settled_shares = np.maximum(1 - kernels.SETTLED * self.items.shares, 0)

        # A term that is switched off has the rate 0.
        drift = Term(rate=_DRIFT_RATE * config.user_drift, damping=config.drift_damping)
        factor_drift = Term(
            rate=_DRIFT_RATE * config.factor_drift,
            regularization=config.regularization,
            damping=config.drift_damping,
        )
        day_bias = Term(rate=config.user_day_bias, damping=config.day_damping)
        day_scale = self._user_scale() if config.user_day_bias else CONSTANT
        bin_bias = Term(rate=config.item_bin_bias, damping=config.bin_damping)
        self.terms = Terms(
            users=self.users,
            items=self.items,
            drifts=Table(scorer.drift_rows, lane_settings(drift, CONSTANT, others=factor_drift)),
            days=Table(self.days, lane_settings(day_bias, day_scale)),
            bins=Table(self.bins, lane_settings(CONSTANT, bin_bias)),
        )

    def _user_scale(self) -> Term:
        return Term(rate=self.config.user_scaling, damping=self.config.scaling_damping)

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
        set_ups = [self._set_up_days, self._set_up_bins]
        return run_parts(lambda part: set_ups[part](matrix, days), len(set_ups))

    def _set_up_days(self, matrix: Matrix, days: Codes) -> Codes:
        """Make a row for each day of each user, and return each rating's."""
        scorer = self.scorer
        starts, periods, day_rows = number_pairs(matrix.user_codes, len(matrix.users), days)
        counts = count_keys(day_rows, len(periods))
        scorer.mean_days = weighted_means(starts, periods, counts)
        deviations = day_deviations(starts, periods, scorer.mean_days, self.config.beta)
        scorer.drift_unit = sqrt(np.sum(deviations**2 * counts) / len(matrix)) or 1.0

        self.days = aligned_zeros(len(periods), kernels.DAY_WIDTH)
        self.days[:, DAY_SHARE] = np.reciprocal(counts, dtype=np.float32)
        self.days[:, DEVIATION] = deviations / scorer.drift_unit
        self.day_counts = counts
        self.day_weights = None
        if self.config.half_life_days is not None:
            ages = scorer.last_day - scorer.first_day - periods
            self.day_weights = day_weights(ages, self.config.half_life_days)
        scorer.user_days = Timeline(starts, periods, rows=self.days[:, :DAY_SHARE])
        return day_rows

    def _set_up_bins(self, matrix: Matrix, days: Codes) -> Codes:
        """Make a row for each bin of each item, and return each rating's."""
        bins = days // self.config.bin_days
        starts, periods, bin_rows = number_pairs(matrix.item_codes, len(matrix.items), bins)
        self.bin_counts = count_keys(bin_rows, len(periods))
        self.bins = np.zeros((len(periods), kernels.BIN_WIDTH), np.float32)
        self.bins[:, BIN_SHARE] = np.reciprocal(self.bin_counts, dtype=np.float32)
        self.scorer.item_bins = Timeline(starts, periods, rows=self.bins[:, BIN_BIAS:])
        return bin_rows

    def _descend(self, records: Codes, rate: np.float32) -> float:
        return kernels.descend(records, self.terms, day_weights=self.day_weights, rate=rate)

    def _parameters(self) -> list[Floats]:
        scorer = self.scorer
        temporal = [scorer.drift_rows, scorer.user_days.rows, scorer.item_bins.rows]
        return super()._parameters() + temporal

    def finalize(self) -> None:
        # Copies drop the columns that only training needs.
        scorer = self.scorer
        scorer.user_days = scorer.user_days._replace(rows=scorer.user_days.rows.copy())
        scorer.item_bins = scorer.item_bins._replace(rows=scorer.item_bins.rows.copy())
        scorer.user_rows[:-1, :FACTORS] += scorer.user_days.centre(self.day_counts)
        scorer.item_rows[:-1, ITEM_BIAS:FACTORS] += scorer.item_bins.centre(self.bin_counts)
        super().finalize()
