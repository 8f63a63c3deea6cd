"""Runs each benchmark for each size, shape and number of factors, and prints the ratios."""

import ctypes
import gc
import logging
import re
import time
from pathlib import Path
from timeit import timeit
from typing import Any, NamedTuple

import pytest
import structlog
from numba.core import event

from benchmarks import table, workloads

structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
_entries = []
_REPEATS = 5
_PATIENCE = 4.0
"""A call is not repeated after so many seconds."""


def pytest_generate_tests(metafunc):
    def listed(name):
        return metafunc.config.getoption(name).split(",")

    if "work" in metafunc.fixturenames:
        chosen = [(shape, size) for size in listed("sizes") for shape in listed("shapes")]
        if data := metafunc.config.getoption("data"):
            chosen = [(data, "own")]
        metafunc.parametrize("work", chosen, ids="-".join, indirect=True, scope="session")
    if "factors" in metafunc.fixturenames:
        metafunc.parametrize("factors", [int(count) for count in listed("factors")])


@pytest.fixture(scope="session")
def work(request):
    return workloads.load(*request.param)


def _megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


class _Timing(NamedTuple):
    result: Any
    seconds: float
    memory: float
    """What the call added to the process at its peak, in MB."""
    compiled: bool


def _time(call):
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _megabytes("VmRSS")
    with event.install_recorder("numba:compile") as compilations:
        start = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - start
    return _Timing(result, seconds, _megabytes("VmHWM") - before, bool(compilations.buffer))


@pytest.fixture
def measure(benchmark, request):
    """
    Time a call as one contender's entry in a job's group, and return what it returns.

    A call that compiled a kernel does not count. A quick one is repeated, and its best time counts.
    ``scale`` multiplies the time of a call that does only a part of the job.
    """

    def run(job, who, call, *, scale=1, once=False):
        given = request.node.funcargs
        work, factors = given.get("work"), given.get("factors")
        case = {"job": job, "factors": factors, "data": work and f"{work.shape} {work.size}"}
        benchmark.group = " ".join(str(value) for value in case.values() if value)
        first = benchmark.pedantic(lambda: _time(call))
        if first.compiled:
            first = _time(call)
        times = [first.seconds]
        while not once and len(times) < _REPEATS and sum(times) < _PATIENCE:
            times.append(timeit(call, setup=gc.enable, number=1))
        costs = {"seconds": min(times) * scale, "scaled": scale > 1, "memory": first.memory}
        benchmark.extra_info.update(case | {"who": who} | costs)
        _entries.append(benchmark.extra_info)
        return first.result

    run.record = benchmark.extra_info.update
    return run


def pytest_terminal_summary(terminalreporter):
    if _entries:
        terminalreporter.section("lkmnd against its peers")
        terminalreporter.line(table.comparison(_entries).to_string(index=False))
