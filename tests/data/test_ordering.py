"""Putting a window into time order, and numbering its ids."""

import numpy as np
import pyarrow as pa
import pytest

from lkmnd.data.entities import Entities
from lkmnd.data.log import DAY, SECOND
from lkmnd.data.window import Window


@pytest.mark.parametrize("size", [3000, 250_000])
@pytest.mark.parametrize("unit", [DAY, SECOND, 1])
@pytest.mark.parametrize("by_pair", [True, False])
def test_ties_in_time_are_ordered_by_user_and_item(rng, size, unit, by_pair):
    pairs = rng.choice(1000 * 1000, size, replace=False).astype(np.int32)
    if by_pair:
        pairs.sort()
    ids = Entities(pa.array(np.arange(1000)))
    window = Window(
        users=ids,
        items=ids,
        user_codes=pairs // 1000,
        item_codes=pairs % 1000,
        times=rng.integers(-500, 500, size) * unit,
        ratings=rng.random(size, np.float32),
        in_time_order=False,
    )
    found = window.sorted()
    order = np.lexsort((pairs, window.times))
    assert found.in_time_order
    for name in ("user_codes", "item_codes", "times", "ratings"):
        np.testing.assert_array_equal(getattr(found, name), getattr(window, name)[order])


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([1, 2, 9, 10], [1, 9, 10]),
        ([10, 2, 9, 1], [1, 9, 10]),
        (["a", "b", "u9", "u10"], ["a", "u9", "u10"]),
        (["a", "b", "u10", "u9"], ["a", "u9", "u10"]),
        (["a", "b", "u9", "u1"], ["a", "u1", "u9"]),
    ],
)
def test_used_ids_are_numbered_in_their_order(ids, expected):
    codes = np.array([3, 0, 2, 0], np.int32)
    kept, new_codes = Entities(pa.array(ids)).renumber(codes)
    assert kept.ids.to_pylist() == expected
    assert kept.ids.take(new_codes).to_pylist() == [ids[code] for code in codes]
