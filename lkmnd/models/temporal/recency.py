"""How much an event of a history says about what comes next: less with each step, and each day."""

from functools import cache

import numpy as np

from lkmnd.kernels import Codes, Floats, frozen, inline
from lkmnd.kernels.simd import LANES, Vector, load, splat, with_lane
from lkmnd.models.temporal.decay import Doubles

STEP_HALF_LIVES = np.array([1.0, 4.0, 32.0])
DAY_HALF_LIVES = np.array([1024.0, 64.0, 4.0, 1 / 4, 1 / 64])
"""Each is a sixteenth of the one before."""
_N_STEP_HALF_LIVES = len(STEP_HALF_LIVES)
_N_DAY_HALF_LIVES = len(DAY_HALF_LIVES)
N_RECENCIES = _N_STEP_HALF_LIVES * _N_DAY_HALF_LIVES
"""A recency is the product of a decay in steps and one in days. A model blends them all."""


@cache
def step_decays(max_history: int) -> Floats:
    """A row for each number of steps, and a column for each recency, padded to ``LANES``."""
    steps = np.arange(max_history)[:, None]
    decays = np.exp2(-steps / STEP_HALF_LIVES)
    table = np.zeros((max_history, LANES))
    table[:, :N_RECENCIES] = np.where(decays < 1e-9, 0, decays).repeat(_N_DAY_HALF_LIVES, axis=1)
    return frozen(table, np.float32)


@inline
def count_steps(ages: Doubles, count: int, steps: Codes) -> None:
    """
    How many events followed each of the first ``count``, whose ``ages`` ascend.

    Events at one time, such as a basket, have no order, so all are as far back as their middle one.
    """
    first = 0
    while first < count:
        last = first + 1
        while last < count and ages[last] == ages[first]:
            last += 1
        for event in range(first, last):
            steps[event] = (first + last - 1) // 2
        first = last


@inline
def recencies_at(age: float, by_step: Floats, steps: int) -> Vector:
    """An event's ``N_RECENCIES``: for each half-life in steps, those for each in days."""
    decay = np.exp2(-age / DAY_HALF_LIVES[0])
    by_day = splat(0)
    for column in range(_N_DAY_HALF_LIVES):
        single = np.float32(decay)
        for row in range(_N_STEP_HALF_LIVES):
            by_day = with_lane(by_day, row * _N_DAY_HALF_LIVES + column, single)
        if decay < 0.25:  # its sixteenth power is negligible
            decay = 0.0
        for _ in range(4):
            decay *= decay
    return by_day * load(by_step, steps * LANES)
