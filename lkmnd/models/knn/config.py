"""Settings of ``hybrid-knn``."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from lkmnd.models.training.repeats import NoneAsText, Repeats

RatingTerm = Annotated[Literal["pearson", "adjusted-cosine", "cosine", "none"], NoneAsText]
StructuralTerm = Annotated[
    Literal["jaccard", "ochiai", "sorensen", "common-neighbours", "none"], NoneAsText
]


class HybridItemKNNConfig(BaseModel, extra="forbid", allow_inf_nan=False):
    """
    Settings of :class:`~lkmnd.HybridItemKNNScorer`.

    Example:
        Build a scorer from them::

            lkmnd.HybridItemKNNScorer(lkmnd.HybridItemKNNConfig(structural_term="ochiai"))
    """

    rating_term: RatingTerm = "pearson"
    """How the ratings of the users who rated both items are compared."""
    structural_term: StructuralTerm = "jaccard"
    """How the two items' sets of users are compared."""
    exponent: float = Field(1.0, gt=0, le=4)
    """The power of the structural term."""
    max_nbrs: int = Field(20, ge=1)
    """How many of a user's items a score is made from."""
    save_nbrs: int = Field(1000, ge=1, le=2**30)
    """How many neighbours are stored for each item, at 8 bytes each."""
    damping: float = Field(5.0, ge=0)
    """That of the bias model whose residuals are averaged."""
    shrinkage: float = Field(0.05, ge=0)
    """The weight of one more neighbour whose residual is 0, which tempers weak evidence."""
    feedback: Literal["auto", "explicit", "implicit"] = "auto"
    """Whether ratings are used. By default they are if the data has any."""
    repeats: Repeats = "auto"
    """How repeats and weights count, if ratings are not used."""
