"""Settings of ``time-mf``."""

from pydantic import Field

from lkmnd.models.bmf.config import BiasedSGDConfig


class TimeAwareMFConfig(BiasedSGDConfig):
    """
    Settings of :class:`~lkmnd.TimeAwareMFScorer`: those of ``bmf``, and the temporal terms.

    Example:
        Build a scorer from them::

            lkmnd.TimeAwareMFScorer(lkmnd.TimeAwareMFConfig(half_life_days=365))
    """

    user_drift: bool = True
    """Whether a user's bias drifts with the time from their mean rating day."""
    user_day_bias: bool = True
    """Whether a user has a bias for each day on which they rate."""
    item_bin_bias: bool = True
    """Whether an item has a bias for each bin of time in which it is rated."""
    user_scaling: bool = True
    """Whether a user scales the item biases, overall and on each day that has a bias."""
    factor_drift: bool = False
    """Whether a user's factors drift as the bias does."""
    beta: float = Field(0.4, gt=0, le=1)
    """The drift after ``d`` days is in proportion to ``d ** beta``."""
    bin_days: int = Field(70, ge=1, le=100_000)
    """The length of a bin. Bins count back from the end of training, so the last one is full."""
    half_life_days: float | None = Field(None, gt=0)
    """If set, a rating's weight halves with each such span before the end of training."""
    fade_days: float = Field(730.0, gt=0)
    """A drift or a bin's bias that is carried past its last rating halves in this span."""
    day_damping: float = Field(25.0, ge=0)
    """The penalty on a squared day bias, in ratings."""
    bin_damping: float = Field(300.0, ge=0)
    """The same for a bin's bias."""
    drift_damping: float = Field(150.0, ge=0)
    """The same for a drift."""
    scaling_damping: float = Field(25.0, ge=0)
    """The same for a scale's distance from 1."""
