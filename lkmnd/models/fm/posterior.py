"""The draws that ``fm-mcmc`` keeps, and what they say about ids that training did not see."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from lkmnd.data.entities import Entities
from lkmnd.kernels import Floats
from lkmnd.kernels.simd import aligned_zeros
from lkmnd.models.fm.kernels import centre_draws, keep_rows
from lkmnd.models.training.attributes import indicators

if TYPE_CHECKING:
    from lkmnd.models.fm.fields import Field

RATED_ITEMS = " rated items"
"""The name of the users' implicit features. No attribute's name has a space."""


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
    """Each group's weights, and then what they add to the average row."""
    unrated_ids: pa.Array | None = None
    unrated_attributes: dict[str, pa.Array]
    """The attributes of entities that the training data described but had no rating for."""
    rated_ids: pa.Array | None = None
    rated_attributes: dict[str, pa.Array] | None = None
    """Those of the users with ratings, any of whom may come with another history."""

    def __init__(
        self, field: "Field", n_slots: int, features: dict[str, pa.Array] | None = None
    ) -> None:
        self.rows = aligned_zeros(len(field.rows) + 2, n_slots, field.width)
        self.precisions = np.ones((n_slots, field.width), np.float32)
        self.normals = np.zeros_like(self.precisions)
        self.normals[:, field.lanes] = field.draw_normals(n_slots)
        self.features = features or {}
        self.weights = {
            name: aligned_zeros(len(group.weights) + 1, n_slots, field.width)
            for name, group in field.groups.items()
            if name in self.features or name == RATED_ITEMS
        }
        self.unrated_attributes = {}

    def remember_attributes(self, *, rated: Entities | None, unrated: Entities | None) -> None:
        """Keep those attributes of some entities that are features."""
        if self.features and rated is not None:
            self.rated_ids = rated.ids
            self.rated_attributes = {name: rated.attributes[name] for name in self.features}
        if self.features and unrated is not None:
            self.unrated_ids = unrated.ids
            self.unrated_attributes = {name: unrated.attributes[name] for name in self.features}

    def record(self, slot: int, field: "Field") -> None:
        """Keep the field's current state as a draw."""
        mean, mean_square = field.moments / len(field.rows)
        spread = np.sqrt(np.maximum(mean_square - mean**2, 1 / field.precisions))
        field.in_parts(lambda part: keep_rows(field.rows[part], self.rows[part], slot))
        self.rows[-2, slot] = mean + spread * self.normals[slot]
        self.rows[-1, slot] = mean
        self.precisions[slot] = field.precisions
        for name, weights in self.weights.items():
            group = field.groups[name]
            weights[:-1, slot] = group.weights
            weights[-1, slot] = np.einsum("j,jk->k", group.mean_values, group.weights)

    def centre(self, field: "Field", sums: Floats, n_sweeps: int) -> None:
        """
        Shift the draws of each row so that their mean is that of all sweeps, given their sums.

        This keeps their spread, and removes most of the error that comes of keeping few.
        """
        field.in_parts(lambda part: centre_draws(self.rows[part], sums[part], n_sweeps))

    def prior_rows(self, entities: Entities) -> Floats:
        """
        Two rows for each entity, from the attributes that it has, or had in the training data.

        The shape is (entities, 2, draws, width).
        """
        rows = aligned_zeros(len(entities), *self.rows[-2:].shape)
        rows[:] = self.rows[-2:]
        descriptions = [entities]
        if self.rated_ids is not None and self.rated_attributes is not None:
            rated = Entities(self.rated_ids, self.rated_attributes)
            descriptions.append(entities.described_by(rated))
        if self.unrated_ids is not None:
            unrated = Entities(self.unrated_ids, self.unrated_attributes)
            descriptions.append(entities.described_by(unrated))

        for name, features in self.features.items():
            # The first description that gives an entity any feature of the attribute counts.
            is_pending = np.ones(len(entities), np.bool_)
            for described in descriptions:
                if name in described.attributes:
                    has_features = indicators(described.attributes[name], features)
                    found = np.flatnonzero(is_pending & (np.diff(has_features.indptr) > 0))
                    rows[found] += self.effect(name, has_features[found])[:, None]
                    is_pending[found] = False
        return rows

    def effect(self, group: str, has_features: csr_array) -> Floats:
        """How far rows with these features lie from the average row; with none, not at all."""
        weights = self.weights[group]
        counts = np.diff(has_features.indptr)
        sums = has_features @ weights[:-1].reshape(has_features.shape[1], weights[0].size)
        sums /= np.sqrt(np.maximum(counts, 1), dtype=np.float32)[:, None]
        effects: Floats = sums.reshape(-1, *weights.shape[1:]) - weights[-1]
        effects[counts == 0] = 0
        return effects
