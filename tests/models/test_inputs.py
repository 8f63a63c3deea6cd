"""Looking up ids in a model's vocabulary."""

import pyarrow as pa
import pytest
from lenskit.data import Vocabulary

from lkmnd.data.entities import Entities
from lkmnd.models.scoring.inputs import numbers_in

NUMBERS = pa.array([3, 7, 9], pa.int32())
TEXTS = pa.array(["a", "b", "c"])


@pytest.mark.parametrize(
    ("known", "asked", "numbers"),
    [
        (NUMBERS, pa.array([9, 4, 3], pa.int64()), [2, -1, 0]),
        (NUMBERS, pa.array([7], pa.uint8()), [1]),
        (NUMBERS, pa.array([], pa.null()), []),
        (TEXTS, pa.array(["c", "z"], pa.large_string()), [2, -1]),
    ],
)
def test_ids_of_a_like_type_need_no_pass_over_the_vocabulary(monkeypatch, known, asked, numbers):
    monkeypatch.delattr(Entities, "numbers")
    assert numbers_in(Vocabulary(known, reorder=False), asked).tolist() == numbers


def test_an_id_too_large_for_the_vocabulary_is_unknown():
    asked = pa.array([2**32 + 7, 7], pa.int64())
    assert numbers_in(Vocabulary(NUMBERS, reorder=False), asked).tolist() == [-1, 1]
