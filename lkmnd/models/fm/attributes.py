"""Attributes as features: each distinct value of an attribute is one feature."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from lkmnd.data.entities import Entities
from lkmnd.errors import InputError, unknown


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
    return _flatten(values)[1].drop_null().unique().sort()


def indicators(values: pa.Array, features: pa.Array) -> csr_array:
    """Which of the features each entity has, as a matrix of ones."""
    rows, flat = _flatten(values)
    columns = pc.index_in(flat, features).fill_null(-1).to_numpy()
    known = columns >= 0
    ones = np.ones(known.sum(), np.bool_)
    shape = (len(values), len(features))
    return csr_array((ones, (rows[known], columns[known])), shape).astype(np.float32)


def _flatten(values: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The entity and the text of each value, from one value or a list for each entity."""
    if pa.types.is_nested(values.type):
        lengths = pc.list_value_length(values).fill_null(0).to_numpy()
        return np.repeat(np.arange(len(values)), lengths), pc.list_flatten(values).cast(pa.string())
    return np.arange(len(values)), values.cast(pa.string())
