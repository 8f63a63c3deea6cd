"""The users or the items of a log: their ids, in one fixed order, and their static attributes."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Entities:
    """Entity number ``n`` has id ``ids[n]`` and attributes ``attributes[name][n]``."""

    ids: pa.Array
    attributes: dict[str, pa.Array] = field(default_factory=dict)
    specs: dict[str, Any] = field(default_factory=dict)
    """LensKit's description of each attribute that came from a LensKit data set."""

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, numbers: NDArray[np.integer] | pa.Array) -> Self:
        """These entities only, numbered in the order given."""
        attributes = {name: values.take(numbers) for name, values in self.attributes.items()}
        return replace(self, ids=self.ids.take(numbers), attributes=attributes)

    def find(self, ids: pa.Array) -> pa.Array:
        """The number of each id, or null. The id 7 and the id "7" are the same."""
        known = self.ids
        if not (pa.types.is_signed_integer(ids.type) and pa.types.is_signed_integer(known.type)):
            ids, known = ids.cast(pa.string()), known.cast(pa.string())
        elif ids.type != known.type:
            ids, known = ids.cast(pa.int64()), known.cast(pa.int64())
        return pc.index_in(ids, known)

    def numbers(self, ids: pa.Array) -> NDArray[np.int32]:
        """The number of each id, or -1."""
        return np.asarray(self.find(ids).fill_null(-1))

    def described_by(self, source: "Entities") -> Self:
        """These entities with the attributes that ``source`` has for their ids."""
        matched = source.take(source.find(self.ids))
        return replace(self, attributes=matched.attributes, specs=source.specs)

    def renumber(self, codes: NDArray[np.int32], used: NDArray[np.bool_]) -> tuple[Self, Any]:
        """
        Keep the used entities, in the order of their ids, and translate ``codes`` to match.

        Text is ordered by length first, so ``u9`` precedes ``u10`` as 9 precedes 10. A model
        then gives the same result whether its ids are numbers or those numbers as text.
        """
        kept = np.flatnonzero(used)
        ids = self.ids.take(kept)
        keys = {"id": ids}
        if not pa.types.is_integer(ids.type):
            keys = {"length": pc.binary_length(ids), "id": ids}
        order = pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys])
        kept = kept[order.to_numpy()]
        if np.array_equal(kept, np.arange(len(self))):
            return self, codes
        numbers = np.zeros(len(self), np.int32)
        numbers[kept] = np.arange(len(kept))
        return self.take(kept), numbers[codes]
