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
from lkmnd.models.bmf.kernels import FACTORS, ITEM_BIAS, USER_BIAS
from lkmnd.models.bmf.trainer import BiasedSGDTrainer
from lkmnd.models.time_mf import kernels
from lkmnd.models.time_mf.config import TimeAwareMFConfig
from lkmnd.models.time_mf.kernels import DEVIATION, EFFECT, SCALE, SHARE, WEIGHT, Side, Timeline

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
        factors = slice(FACTORS, FACTORS + config.embedding_size)

        users, drifts, items = aligned_zeros(3, 3, self.users.shape[1])
        users[:, USER_BIAS] = items[:, ITEM_BIAS] = 1, 0, config.damping
        users[:, ITEM_BIAS] = config.user_scaling, 0, config.scaling_damping
        users.T[factors] = items.T[factors] = 1, config.regularization, config.factor_damping
        drifts[:, USER_BIAS] = _DRIFT_RATE * config.user_drift, 0, config.drift_damping
        drifts.T[factors] = (
            _DRIFT_RATE * config.factor_drift,
            config.regularization,
            config.drift_damping,
        )
        self.sides = (
            Side(self.users, users),
            Side(scorer.drift_rows, drifts),
            Side(self.items, items),
        )
        scalars = (
            *(config.user_day_bias, config.day_damping),
            *(config.user_day_bias and config.user_scaling, config.scaling_damping),
            *(config.item_bin_bias, config.bin_damping),
        )
        self.scalars = kernels.Scalars(*map(np.float32, scalars))

    def _further_columns(self, matrix: Matrix) -> list[Codes]:
        if matrix.times is None:
            raise InputError("time-mf needs a timestamp for each rating")
        scorer, length = self.scorer, self.config.bin_days
        days = (matrix.times // DAY).astype(np.int32)
        first, scorer.last_day = int(days.min()), int(days.max())
        scorer.first_day = scorer.last_day + 1 - ((scorer.last_day - first) // length + 1) * length
        days -= scorer.first_day

        starts, periods, day_codes = number_pairs(matrix.user_codes, len(matrix.users), days)
        self.days = self._day_rows(starts, periods, count_keys(day_codes, len(periods)))
        scorer.user_days = Timeline(starts, periods, self.days[:, EFFECT : SCALE + 1 : SCALE])

        starts, periods, bin_codes = number_pairs(
            matrix.item_codes, len(matrix.items), days // length
        )
        self.bins = np.zeros((len(periods), kernels.BIN_WIDTH), np.float32)
        self.bins[:, SHARE] = 1 / count_keys(bin_codes, len(periods))
        scorer.item_bins = Timeline(starts, periods, self.bins[:, :1])
        return [day_codes, bin_codes]

    def _day_rows(self, starts: np.ndarray, days: Codes, counts: np.ndarray) -> Floats:
        scorer, config = self.scorer, self.config
        sums = np.add.reduceat(days * counts, starts[:-1])
        scorer.mean_days = (sums / np.add.reduceat(counts, starts[:-1])).astype(np.float32)
        offsets = days.astype(np.float32) - np.repeat(scorer.mean_days, np.diff(starts))
        deviations = np.copysign(np.abs(offsets) ** np.float32(config.beta), offsets)
        scorer.drift_unit = sqrt(np.sum(deviations**2 * counts) / counts.sum()) or 1.0

        rows = np.zeros((len(days), kernels.DAY_WIDTH), np.float32)
        rows[:, SHARE], rows[:, DEVIATION] = 1 / counts, deviations / scorer.drift_unit
        ages = scorer.last_day - scorer.first_day - days
        rows[:, WEIGHT] = (
            1 if config.half_life_days is None else 0.5 ** (ages / config.half_life_days)
        )
        return rows

    def _descend(self, records: Codes, rate: float) -> float:
        tables = (self.user_shares, self.item_shares, self.days, self.bins)
        return kernels.descend(records, *self.sides, *tables, self.scalars, np.float32(rate))

    def _parameters(self) -> list[Floats]:
        timelines = (self.scorer.user_days, self.scorer.item_bins)
        return [part.rows for part in (*self.sides, *timelines)]

    def finalize(self) -> None:
        scorer = self.scorer
        self.users[:-1, :FACTORS] += _centre(scorer.user_days, self.days[:, SHARE])
        self.items[:-1, ITEM_BIAS:FACTORS] += _centre(scorer.item_bins, self.bins[:, SHARE])
        super().finalize()
        # Copies drop the columns that only training needs.
        scorer.user_days = scorer.user_days._replace(rows=scorer.user_days.rows.copy())
        scorer.item_bins = scorer.item_bins._replace(rows=scorer.item_bins.rows.copy())


def _centre(timeline: Timeline, shares: Floats) -> Floats:
    """
    Take from each entity's rows their mean over its ratings, and return those means.

    Added to the static terms, they leave seen times as they were and make an unseen one typical.
    """
    firsts, counts = timeline.starts[:-1], 1 / shares[:, None]
    means = np.add.reduceat(timeline.rows * counts, firsts) / np.add.reduceat(counts, firsts)
    timeline.rows[:] -= np.repeat(means, np.diff(timeline.starts), axis=0)
    return np.asarray(means, np.float32)
