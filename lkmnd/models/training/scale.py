"""Standardising ratings, so that one default suits stars, percentages and play counts alike."""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Floats, frozen, kernel

_OUTLIER = 5.0
"""A rating further than this many standard deviations from the mean is cut back for training."""
_ROUNDS = 3


class Scale(NamedTuple):
    """
    Models train on ``(clip(rating, low, high) - centre) / unit``.

    A score ``s`` stands for the rating ``mean + spread * s``, which is the regression of the
    ratings on their standard scores. Unless ratings were cut back, one step undoes the other.
    """

    low: float
    high: float
    centre: float
    unit: float
    mean: float
    spread: float

    @classmethod
    def of(cls, ratings: Floats) -> "Scale":
        """The scale of some training ratings."""
        mean, unit = mean_and_spread(ratings)
        low = -inf
        high = inf
        centre = mean
        kept = ratings
        for _ in range(_ROUNDS):  # outliers inflate the spread, and so hide the lesser ones
            furthest = max(float(kept.max()) - centre, centre - float(kept.min()))
            if furthest <= _OUTLIER * unit:
                break
            low = max(low, centre - _OUTLIER * unit)
            high = min(high, centre + _OUTLIER * unit)
            kept = frozen(np.clip(ratings, low, high), np.float32)
            centre, unit = mean_and_spread(kept)
        spread = unit
        if kept is not ratings:
            spread = float(np.mean((kept - centre) / unit * (ratings - mean), dtype=np.float64))
        return cls(low=low, high=high, centre=centre, unit=unit, mean=mean, spread=spread)

    def standardise(self, ratings: Floats) -> Floats:
        """Ratings as the kernels see them."""
        kept = ratings if self.high == inf else np.clip(ratings, self.low, self.high)
        scores = kept - np.float32(self.centre)
        scores /= np.float32(self.unit)
        return scores

    def restore(self, scores: Floats) -> Floats:
        """Standard scores on the scale of the ratings."""
        ratings = scores * np.float32(self.spread)
        ratings += np.float32(self.mean)
        return ratings


def mean_and_spread(ratings: Floats) -> tuple[float, float]:
    """The mean and the standard deviation, or 1 for it if all ratings are the same."""
    mean, variance = _moments(frozen(ratings, np.float32))
    return mean, sqrt(variance) if variance > 0 else 1.0


@kernel
def _moments(ratings: Floats) -> tuple[float, float]:
    """The mean and the variance. Sums are of distances from the first rating, to stay small."""
    origin = np.float64(ratings[0])
    linear = 0.0
    square = 0.0
    for rating in ratings:
        linear += rating - origin
        square += (rating - origin) ** 2
    shift = linear / len(ratings)
    return origin + shift, square / len(ratings) - shift**2
