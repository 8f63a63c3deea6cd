"""From item attributes to terms."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lkmnd.data.entities import Entities
from lkmnd.models.training.attributes import flatten


def is_textual(values: pa.Array) -> bool:
    """Whether an attribute is text, or a list of texts."""
    kind = getattr(values.type, "value_type", values.type)
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def terms_of(items: Entities, names: list[str]) -> tuple[NDArray[np.intp], pa.Array]:
    """
    Each occurrence of a term: its item, and ``attribute:term`` in lower case.

    A value of a list, such as a genre or a tag, is one term. Other text is split into words of two
    or more letters or digits.
    """
    rows, terms = [np.empty(0, np.intp)], [pa.array([], pa.string())]
    for name in (name for name in names if name in items.attributes):
        values, least = items.attributes[name], 1
        if not pa.types.is_nested(values.type):
            values, least = pc.split_pattern_regex(values.cast(pa.string()), r"[^\pL\pN\pM_]+"), 2
        owners, found = flatten(values)
        kept = np.asarray(pc.utf8_length(found).fill_null(0)) >= least
        rows.append(owners[kept])
        terms.append(pc.binary_join_element_wise(name, pc.utf8_lower(found.filter(kept)), ":"))
    return np.concatenate(rows), pa.concat_arrays(terms)
