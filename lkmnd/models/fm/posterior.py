"""The draws that ``fm-mcmc`` keeps, and what they say about ids that training did not see."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from lkmnd.data.entities import Entities
from lkmnd.kernels import Floats
from lkmnd.kernels.simd import aligned_zeros
from lkmnd.models.fm.kernels import lane_moments
from lkmnd.models.training.attributes import indicators

if TYPE_CHECKING:
    from lkmnd.models.fm.fields import Field

RATED_ITEMS = " rated items"
"""The name of the users' implicit block. No attribute's name has a space."""


class FieldDraws:
    """
    One field's part of the kept draws. The second last axis of every array is the draw.

    A row that training did not see is uncertain even within one draw, so it comes as two rows: a
    sample, for the standard deviation, and after it the expected row, for the score.
    """

    rows: Floats
    """The field's rows, and then the two for an unknown id: a typical row of the field."""
    precisions: Floats
    """The prior precision of each lane."""
    normals: Floats
    """The standard normals behind the samples. They are fixed, so that scoring is repeatable."""
    features: dict[str, pa.Array]
    """The values of each attribute that are features."""
    weights: dict[str, Floats]
    """Each block's weights, and then what they add to the average row."""
    unrated_ids: pa.Array | None
    unrated_attributes: dict[str, pa.Array]
    """The attributes of entities that the training data described but had no rating for."""

    def __init__(
        self, field: "Field", capacity: int, features: dict[str, pa.Array], unrated: Entities | None
    ) -> None:
        self.rows = aligned_zeros(len(field.rows) + 2, capacity, field.width)
        self.precisions = np.ones((capacity, field.width), np.float32)
        self.normals = np.zeros_like(self.precisions)
        self.normals[:, field.lanes] = field.rng.standard_normal((capacity, field.size))
        self.features = features
        self.weights = {
            name: aligned_zeros(len(block.weights) + 1, capacity, field.width)
            for name, block in field.blocks.items()
            if name in features or name == RATED_ITEMS
        }
        self.unrated_ids, self.unrated_attributes = None, {}
        if features and unrated is not None:
            self.unrated_ids = unrated.ids
            self.unrated_attributes = {name: unrated.attributes[name] for name in features}

    def record(self, slot: int, field: "Field") -> None:
        """Keep the field's current state as a draw."""
        mean, square = lane_moments(field.rows) / len(field.rows)
        spread = np.sqrt(np.maximum(square - mean**2, 1 / field.precisions))
        self.rows[:-2, slot] = field.rows
        self.rows[-2:, slot] = mean + spread * self.normals[slot], mean
        self.precisions[slot] = field.precisions
        for name, weights in self.weights.items():
            block = field.blocks[name]
            weights[:-1, slot] = block.weights
            weights[-1, slot] = np.einsum("j,jk->k", block.average, block.weights)

    def centre(self, means: Floats) -> None:
        """
        Shift the draws of each row so that their mean is the given one, that of all sweeps.

        This keeps their spread, and removes most of the error that comes of keeping few.
        """
        known = self.rows[:-2]
        known += (means - known.mean(axis=1))[:, None]

    def guess(self, unknown: Entities) -> Floats:
        """Two rows for each entity, from the attributes it has or had in the training data."""
        sources = [unknown]
        if self.unrated_ids is not None:
            sources.append(
                unknown.described_by(Entities(self.unrated_ids, self.unrated_attributes))
            )
        rows = np.tile(self.rows[-2:], (len(unknown), 1, 1, 1))
        for name, features in self.features.items():
            pending = np.ones(len(unknown), np.bool_)
            for source in sources:
                if name in source.attributes:
                    has = indicators(source.attributes[name], features)
                    found = np.flatnonzero(pending & (np.diff(has.indptr) > 0))
                    rows[found] += self.effect(name, has[found])[:, None]
                    pending[found] = False
        return rows.reshape(-1, *self.rows.shape[1:])

    def effect(self, block: str, has: csr_array) -> Floats:
        """How far rows with these features are expected to lie from the average row."""
        weights = self.weights[block]
        sums = has @ weights[:-1].reshape(has.shape[1], weights[0].size)
        sums /= np.sqrt(np.diff(has.indptr), dtype=np.float32)[:, None]
        return np.asarray(sums.reshape(-1, *weights.shape[1:]) - weights[-1])
