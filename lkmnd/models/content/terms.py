"""From item attributes to terms."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lkmnd.data.entities import Entities
from lkmnd.models.training.attributes import flatten


def is_textual(values: pa.Array) -> bool:
    """Whether an attribute is text or a list of texts, dictionary-encoded or not."""
    kind = values.type
    while hasattr(kind, "value_type"):
        kind = kind.value_type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def terms_of(items: Entities, names: list[str]) -> tuple[NDArray[np.intp], pa.Array]:
    """
    Each occurrence of a term: its item, and ``attribute:term`` in lower case.

    A value of a list, such as a genre or a tag, is one term. Other text is split into words of two
    or more letters or digits.
    """
    all_owners = [np.empty(0, np.intp)]
    all_terms = [pa.array([], pa.string())]
    for name in names:
        if name not in items.attributes:
            continue
        values = items.attributes[name]
        shortest = 1
        if not pa.types.is_nested(values.type):
            values = pc.split_pattern_regex(values.cast(pa.string()), r"[^\pL\pN\pM_]+")
            shortest = 2
        owners, texts = flatten(values)
        kept = np.asarray(pc.utf8_length(texts).fill_null(0)) >= shortest
        all_owners.append(owners[kept])
        all_terms.append(pc.binary_join_element_wise(name, pc.utf8_lower(texts.filter(kept)), ":"))
    return np.concatenate(all_owners), pa.concat_arrays(all_terms)
