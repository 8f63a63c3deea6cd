"""What a verdict is judged by."""

from pydantic import Field

from lkmnd.support.settings import Settings


class Criteria(Settings):
    """These can change after a study has run, since they affect no training."""

    metric: str | None = None
    """By default ``RMSE`` for ratings and ``NDCG@10`` for rankings."""
    tolerance: float = Field(0.01, gt=0, lt=1)
    """The loss that is accepted, as a share of what the best longer history reaches."""
    confidence: float = Field(0.95, ge=0.5, lt=1)
