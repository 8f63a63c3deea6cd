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

Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


def listed_entities(listed: ItemList, names: list[str]) -> Entities:
    """The items of a list, with those of the named attributes that it has as fields."""
    given = {name: listed.field(name, "arrow") for name in names}
    return Entities(listed.ids(format="arrow"), {k: v for k, v in given.items() if v is not None})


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
    return flatten(values)[1].drop_null().unique().sort()


def indicators(values: pa.Array, features: pa.Array) -> csr_array:
    """Which of the features each entity has, as a matrix of ones."""
    rows, flat = flatten(values)
    columns = pc.index_in(flat, features).fill_null(-1).to_numpy()
    known = columns >= 0
    ones = np.ones(known.sum(), np.bool_)
    shape = (len(values), len(features))
    return csr_array((ones, (rows[known], columns[known])), shape).astype(np.float32)


def flatten(values: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The entity and the text of each value, from one value or a list for each entity."""
    if pa.types.is_nested(values.type):
        lengths = pc.list_value_length(values).fill_null(0).to_numpy()
        return np.repeat(np.arange(len(values)), lengths), pc.list_flatten(values).cast(pa.string())
    return np.arange(len(values)), values.cast(pa.string())
