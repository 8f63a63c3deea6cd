"""Attributes as features: each distinct value of an attribute is one feature."""

from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lenskit.data import ItemList
from pydantic import BeforeValidator
from scipy.sparse import csr_array

from lkmnd.data.entities import Entities
from lkmnd.errors import InputError, unknown


def _as_list(names: object) -> object:
    return [names] if isinstance(names, str) else names


Names = Annotated[list[str], BeforeValidator(_as_list)]
"""A setting that names attributes. One name needs no list."""


def listed_entities(listed: ItemList, names: list[str]) -> Entities:
    """The items of a list, with those of the named attributes that it has as fields."""
    fields = {name: listed.field(name, "arrow") for name in names}
    given = {name: values for name, values in fields.items() if values is not None}
    return Entities(listed.ids(format="arrow"), given)


def attribute(entities: Entities, name: str, kind: str) -> pa.Array:
    """The values of an attribute that the configuration asks for."""
    if name not in entities.attributes:
        raise InputError(unknown(f"{kind} attribute", name, entities.attributes))
    values = entities.attributes[name]
    spec = entities.specs.get(name)
    if spec is not None and spec.layout.value in ("vector", "sparse"):
        raise InputError(f"{kind} attribute {name!r} is a vector, not a category or a list of them")
    return values


def distinct_values(values: pa.Array) -> pa.Array:
    """The values that occur, as sorted text."""
    _, texts = flatten(values)
    return texts.drop_null().unique().sort()


def indicators(values: pa.Array, features: pa.Array) -> csr_array:
    """Which of the features each entity has, as a matrix of ones."""
    owners, texts = flatten(values)
    counts = count_features(owners, texts, features, n_entities=len(values))
    counts.data[:] = 1
    return counts


def count_features(
    owners: np.ndarray, texts: pa.Array, features: pa.Array, n_entities: int
) -> csr_array:
    """How often each entity has each feature, given the owner and the text of each occurrence."""
    columns = pc.index_in(texts, features).fill_null(-1).to_numpy()
    known = columns >= 0
    ones = np.ones(known.sum(), np.float32)
    return csr_array((ones, (owners[known], columns[known])), (n_entities, len(features)))


def flatten(values: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The entity and the text of each value, from one value or a list for each entity."""
    if pa.types.is_nested(values.type):
        lengths = pc.list_value_length(values).fill_null(0).to_numpy()
        owners = np.repeat(np.arange(len(values)), lengths)
        return owners, pc.list_flatten(values).cast(pa.string())
    return np.arange(len(values)), values.cast(pa.string())
