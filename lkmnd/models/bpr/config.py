"""Settings of ``bpr``."""

from pydantic import BaseModel, Field

from lkmnd.models.training.positives import Positives
from lkmnd.models.training.repeats import Repeats


class BPRConfig(BaseModel, extra="forbid", allow_inf_nan=False):
    """
    Settings of :class:`~lkmnd.BPRScorer`.

    Example:
        Build a scorer from them::

            lkmnd.BPRScorer(lkmnd.BPRConfig(embedding_size=32, positives="all"))
    """

    embedding_size: int = Field(10, ge=0, le=1024)
    """The number of latent factors. With 0, only item biases are learned."""
    epochs: int = Field(30, ge=1, le=100_000)
    """The number of passes over the positives, each with a new negative."""
    learning_rate: float = Field(0.15, gt=0)
    """The size of a step in the first epoch."""
    learning_rate_decay: float = Field(0.94, gt=0, le=1)
    """What the learning rate is multiplied by after each epoch."""
    regularization: float = Field(0.02, ge=0)
    """The penalty on the squared factors and biases in each step."""
    positives: Positives = "above-mean"
    """``above-mean``, ``all``, or the least rating that counts."""
    repeats: Repeats = "auto"
    """How repeats and weights count. By default each repeat does, and weights are damped."""
