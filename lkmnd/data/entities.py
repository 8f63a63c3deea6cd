"""The users or the items of a log: their ids, in one fixed order, and their static attributes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def decoded(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """The values themselves, in place of a dictionary's codes, also within lists."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        return values.cast(kind.value_type)
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    if is_list and pa.types.is_dictionary(kind.value_type):
        return values.cast(pa.list_(kind.value_type.value_type))
    return values


@dataclass(frozen=True, eq=False)
class Entities:
    """Entity number ``n`` has id ``ids[n]`` and attributes ``attributes[name][n]``."""

    ids: pa.Array
    attributes: dict[str, pa.Array] = field(default_factory=dict)
    specs: dict[str, Any] = field(default_factory=dict)
    """LensKit's description of each attribute that came from a LensKit data set."""

    def __post_init__(self) -> None:
        plain = {name: decoded(values) for name, values in self.attributes.items()}
        object.__setattr__(self, "attributes", plain)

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
            return pc.index_in(ids.cast(pa.string()), known.cast(pa.string()))
        return pc.index_in(ids.cast(pa.int64()), known.cast(pa.int64()))

    def numbers(self, ids: pa.Array) -> NDArray[np.int32]:
        """The number of each id, or -1."""
        return np.asarray(self.find(ids).fill_null(-1))

    def described_by(self, source: "Entities") -> Self:
        """These entities with the attributes that ``source`` has for their ids."""
        matched = source.take(source.find(self.ids))
        return replace(self, attributes=matched.attributes, specs=source.specs)

    def renumber(
        self, codes: NDArray[np.int32], used: NDArray[np.bool_] | None = None
    ) -> tuple[Self, NDArray[np.int32]]:
        """
        Keep the used entities, in the order of their ids, and translate ``codes`` to match.

        By default, the used entities are those in ``codes``.

        Text is ordered by length first, so ``u9`` precedes ``u10`` as 9 precedes 10. A model
        then gives the same result whether its ids are numbers or those numbers as text.
        """
        kept = np.flatnonzero(np.bincount(codes) if used is None else used)
        if not self._is_in_order:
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

    @cached_property
    def _is_in_order(self) -> bool:
        """Whether the ids ascend, as those of a log do."""
        earlier = self.ids[:-1]
        later = self.ids[1:]
        ascends = pc.less(earlier, later)
        if not pa.types.is_integer(self.ids.type):
            growth = pc.subtract(pc.binary_length(later), pc.binary_length(earlier))
            ascends = pc.if_else(pc.equal(growth, 0), ascends, pc.greater(growth, 0))
        return bool(pc.all(ascends, skip_nulls=False).as_py())
