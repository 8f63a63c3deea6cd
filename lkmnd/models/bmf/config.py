"""Settings of ``bmf``."""

from pydantic import BaseModel, Field


class BiasedSGDConfig(BaseModel, extra="forbid", allow_inf_nan=False):
    """
    Settings of :class:`~lkmnd.BiasedSGDScorer`. They apply to standardised ratings.

    Example:
        Build a scorer from them::

            lkmnd.BiasedSGDScorer(lkmnd.BiasedSGDConfig(embedding_size=50, epochs=60))
    """

    embedding_size: int = Field(10, ge=0, le=1024)
    """The number of latent factors. With 0, only biases are learned."""
    epochs: int = Field(30, ge=1, le=100_000)
    """The number of passes over the ratings."""
    learning_rate: float = Field(0.03, gt=0)
    """The size of a step in the first epoch."""
    learning_rate_decay: float = Field(0.92, gt=0, le=1)
    """What the learning rate is multiplied by after each epoch."""
    regularization: float = Field(0.035, ge=0)
    """The penalty on a user's or item's squared factors for each of their ratings."""
    factor_damping: float = Field(4.5, ge=0)
    """A further penalty on them that is paid once, and so weighs on those with few ratings."""
    damping: float = Field(5.0, ge=0)
    """The penalty on a squared bias: as if each had this many more ratings, all at the mean."""
