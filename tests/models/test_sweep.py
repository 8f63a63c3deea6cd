"""The order in which threads visit the blocks of a grid."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

from lkmnd.kernels import threads
from lkmnd.models.training.sweep import sweep_diagonals


@pytest.fixture(params=[1, 2, 7], autouse=True)
def n_threads(request, monkeypatch):
    """So many threads really run, whatever the machine has."""
    with ThreadPoolExecutor(request.param) as pool, threads.use_threads(request.param):
        monkeypatch.setattr(threads, "_pool", lambda _process: pool)
        yield


@pytest.mark.parametrize("size", [1, 2, 6])
def test_blocks_that_share_a_row_or_a_column_take_turns(size):
    rng = np.random.default_rng(size)
    shifts = rng.permutation(size).tolist()
    values = rng.random((size, size))
    events = []

    def update(row, column):
        events.append(("start", row, column))
        time.sleep(values[row, column] / 500)
        events.append(("end", row, column))
        return values[row, column]

    assert sweep_diagonals(update, shifts) == pytest.approx(values.sum())
    assert len(events) == 2 * size**2
    for line in range(size):
        in_row = [(line, (line + shift) % size) for shift in shifts]
        in_column = [((line - shift) % size, line) for shift in shifts]
        for earlier, later in [*pairwise(in_row), *pairwise(in_column)]:
            assert events.index(("end", *earlier)) < events.index(("start", *later))


@pytest.mark.parametrize("failing", [(0, 0), (1, 1), (2, 3)])
def test_an_error_in_a_block_ends_the_sweep(failing):
    def update(*block):
        time.sleep(0.002)
        if block == failing:
            raise ZeroDivisionError
        return 0.0

    with pytest.raises(ZeroDivisionError):
        sweep_diagonals(update, [0, 1, 2, 3])
