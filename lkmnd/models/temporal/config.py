"""Settings of ``trending``, ``repeat`` and ``time-knn``."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from lkmnd.models.training.positives import Positives

type HalfLife = Literal["auto"] | Annotated[float, Field(ge=1e-4, le=1e6)]
"""A number of days, or ``auto`` for a blend of half-lives that is fitted to the training data."""


class TrendingConfig(BaseModel, extra="forbid", allow_inf_nan=False):
    """
    Settings of :class:`~lkmnd.TrendingScorer`.

    Example:
        Build a scorer from them::

            lkmnd.TrendingScorer(lkmnd.TrendingConfig(half_life=7))
    """

    half_life: HalfLife = "auto"
    """The days after which an event counts half towards its item's popularity."""
    seasonal: bool = True
    """Whether the same weeks of earlier years count extra."""
    activity_damping: float = Field(0.0, ge=0, le=1)
    """An event counts ``1 / n ** activity_damping``, if its user has ``n`` events within a day."""
    positives: Positives = "all"
    """``above-mean``, ``all``, or the least rating that counts."""


class RepeatConfig(TrendingConfig):
    """
    Settings of :class:`~lkmnd.RepeatScorer`.

    Example:
        Build a scorer from them::

            lkmnd.RepeatScorer(lkmnd.RepeatConfig(repeat_half_life=30))
    """

    repeat_half_life: HalfLife = "auto"
    """The days after which an event counts half towards its user's return to the item."""


class TimeKNNConfig(RepeatConfig):
    """
    Settings of :class:`~lkmnd.TimeKNNScorer`.

    Example:
        Build a scorer from them::

            lkmnd.TimeKNNScorer(lkmnd.TimeKNNConfig(max_distance=5))
    """

    pair_half_life: HalfLife = "auto"
    """The days after which a co-occurrence counts half."""
    max_distance: int = Field(10, ge=1, le=250)
    """How many steps apart in a user's sequence two events still co-occur."""
    shrinkage: float = Field(10.0, gt=0)
    """What is added to an item's count of events, so that a rare item's neighbours weigh less."""
    save_nbrs: int = Field(100, ge=1, le=10_000)
    """The number of neighbours that are kept for each item."""
    max_history: int = Field(50, ge=1, le=1000)
    """How many of a query's latest events contribute their neighbours."""
