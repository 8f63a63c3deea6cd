"""
Running a kernel on several cores.

Work is cut into parts by the size of the data alone, and each part writes only its own output, so
no result depends on the number of threads. The threads are Python's: numba's own layer can abort
when LensKit calls a component from several threads.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from lkmnd.support.lenskit_threads import start_lenskit_threads
from lkmnd.support.limits import cpu_limit

_limit: ContextVar[int | None] = ContextVar("lkmnd_threads", default=None)


def thread_count() -> int:
    """The limit set by :func:`use_threads`, or else LensKit's, within a container's quota."""
    return _limit.get() or min(start_lenskit_threads(at_most=cpu_limit()), cpu_limit())


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Run kernels on ``count`` threads inside the block; ``None`` changes nothing."""
    token = _limit.set(count or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def single_blas() -> AbstractContextManager[Any]:
    """Keep BLAS to the thread that calls it, while our own threads have the cores."""
    return _blas().limit(limits=1, user_api="blas")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="lkmnd")


def run_parts[T](work: Callable[[int], T], n_parts: int) -> list[T]:
    """``[work(0), work(1), ...]``, computed by this thread and as many helpers as allowed."""
    if n_parts == 1:
        return [work(0)]
    results: dict[int, T] = {}
    waiting = list(range(n_parts))[::-1]

    def drain() -> None:
        while True:
            try:
                part = waiting.pop()
            except IndexError:
                return
            results[part] = work(part)

    n_helpers = min(thread_count(), n_parts) - 1
    helpers = [_pool(os.getpid()).submit(drain) for _ in range(n_helpers)]
    try:
        drain()
    finally:
        waiting.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[part] for part in range(n_parts)]


def run_ranges[T](work: Callable[[int, int], T], cuts: list[int]) -> list[T]:
    """``work(start, end)`` for each pair of neighbouring cuts."""
    return run_parts(lambda part: work(cuts[part], cuts[part + 1]), len(cuts) - 1)


def _part_count(cost: float, part_cost: float) -> int:
    """A power of two, which shares out evenly, and at most 64."""
    return 1 << min(int(cost / part_cost) >> 1, 63).bit_length()


def even_cuts(size: int, part_size: float) -> list[int]:
    """Cut ``range(size)`` into equal ranges of at least ``part_size``."""
    n_parts = _part_count(size, part_size)
    return [size * part // n_parts for part in range(n_parts + 1)]


def weighted_cuts(running_cost: NDArray[np.integer], part_cost: float) -> list[int]:
    """Cut rows into ranges of equal cost, given the cost before each row and after the last."""
    n_rows = len(running_cost) - 1
    total_cost = running_cost.item(-1)
    n_parts = _part_count(total_cost, part_cost)
    if n_parts == 1:  # as for a single query, which should not pay for the search
        return [0, n_rows]
    shares = np.linspace(0, total_cost, n_parts + 1)
    return [0, *np.searchsorted(running_cost, shares[1:-1]).tolist(), n_rows]
