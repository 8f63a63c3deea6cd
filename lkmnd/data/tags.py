"""Tags: item attributes that have a time, so that a window shows only its own."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lkmnd.data.entities import Entities


@dataclass(frozen=True, eq=False)
class Tags:
    """Someone gave ``item_ids[n]`` the tag ``texts[n]`` at ``times[n]``."""

    item_ids: pa.Array
    texts: pa.Array
    times: NDArray[np.int64]

    def describe(self, items: Entities, start: int, end: int) -> Entities:
        """The items with the attribute ``tags``: those given in ``[start, end)``."""
        owners = items.numbers(self.item_ids)
        rows = np.flatnonzero((owners >= 0) & (start <= self.times) & (self.times < end))
        found = pa.table({"item": owners[rows], "text": self.texts.take(rows)})
        found = found.sort_by([("item", "ascending"), ("text", "ascending")])
        starts = np.searchsorted(found["item"], np.arange(len(items) + 1)).astype(np.int32)
        lists = pa.ListArray.from_arrays(starts, found["text"].combine_chunks())
        return replace(items, attributes=items.attributes | {"tags": lists})
