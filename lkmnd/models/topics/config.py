"""Settings of ``plsa`` and ``lda``."""

from pydantic import BaseModel, Field

from lkmnd.models.training.positives import Positives
from lkmnd.models.training.repeats import Repeats


class TopicConfig(BaseModel, extra="forbid", allow_inf_nan=False):
    """What both topic models take."""

    embedding_size: int = Field(10, ge=1, le=1024)
    """The number of topics."""
    epochs: int = Field(50, ge=1, le=100_000)
    """The number of passes over the positives."""
    positives: Positives = "above-mean"
    """``above-mean``, ``all``, or the least rating that counts."""
    repeats: Repeats = "auto"
    """How repeats and weights count. By default each repeat does, and weights are damped."""


class PLSAConfig(TopicConfig):
    """
    Settings of :class:`~lkmnd.PLSAScorer`.

    Example:
        Build a scorer from them::

            lkmnd.PLSAScorer(lkmnd.PLSAConfig(embedding_size=20, tempering=0.8))
    """

    tempering: float = Field(1.0, gt=0, le=1)
    """The power in the E-step. Below 1 it guards against overfitting; 1 is plain EM."""


class LDAConfig(TopicConfig):
    """
    Settings of :class:`~lkmnd.LDAScorer`.

    Example:
        Build a scorer from them::

            lkmnd.LDAScorer(lkmnd.LDAConfig(embedding_size=20, user_prior=0.2))
    """

    epochs: int = Field(15, ge=1, le=100_000)
    """The number of passes over the positives."""
    user_prior: float = Field(0.5, gt=0, le=1)
    """The Dirichlet prior on a user's topics."""
    item_prior: float = Field(0.1, gt=0, le=1)
    """The Dirichlet prior on a topic's items."""
