"""Settings of ``fm-mcmc``."""

from pydantic import BaseModel, Field

from lkmnd.models.training.attributes import Names


class BayesianFMConfig(BaseModel, extra="forbid", allow_inf_nan=False):
    """
    Settings of :class:`~lkmnd.BayesianFMScorer`. It has no rate or penalty to tune.

    Example:
        Build a scorer from them::

            lkmnd.BayesianFMScorer(lkmnd.BayesianFMConfig(embedding_size=20))
    """

    embedding_size: int = Field(10, ge=0, le=512)
    """The number of latent factors. With 0, only biases are learned."""
    epochs: int = Field(100, ge=1, le=100_000)
    """The number of Gibbs sweeps."""
    burn_in: float = Field(0.15, ge=0, lt=1)
    """The share of the sweeps, at the start, from which no draw is kept."""
    max_draws: int = Field(32, ge=1, le=4096)
    """The most draws kept, evenly spaced. Memory and scoring time grow in line with it."""
    time_features: bool = False
    """Whether the UTC day of a rating is a feature."""
    implicit_features: bool = False
    """Whether the items a user rated, and the users who rated an item, are features."""
    user_attributes: Names = []
    """The attributes of users whose values are features."""
    item_attributes: Names = []
    """The attributes of items, such as ``genres``, whose values are features."""
