"""Runs each benchmark for each size, shape and number of factors, and prints the ratios."""

import ctypes
import gc
import logging
import re
import time
from pathlib import Path

import pytest
import structlog

from benchmarks import table, workloads

structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
_entries = []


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


@pytest.fixture
def measure(benchmark, request):
    """
    Time a call as one contender's entry in a job's group, and return what it returns.

    A quick call is repeated, and its best time counts. ``scale`` multiplies the time of a call that
    does only a part of the job. Memory is what the call adds to the process, at its peak.
    """

    def run(job, who, call, *, scale=1, once=False):
        given = request.node.funcargs
        work, factors = given.get("work"), given.get("factors")
        case = {"job": job, "factors": factors, "data": work and f"{work.shape} {work.size}"}
        benchmark.group = " ".join(str(value) for value in case.values() if value)
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before, found = _megabytes("VmRSS"), {}

        def timed():
            if "result" in found and (once or found["spent"] > 2.5):
                return
            found.pop("result", None)
            start = time.perf_counter()
            found["result"] = call()
            seconds = time.perf_counter() - start
            found["spent"] = found.get("spent", 0) + seconds
            found["best"] = min(found.get("best", seconds), seconds)

        benchmark.pedantic(timed)
        peak = _megabytes("VmHWM") - before
        for _ in range(4):
            timed()
        costs = {"seconds": found["best"] * scale, "scaled": scale > 1, "memory": peak}
        benchmark.extra_info.update(case | {"who": who} | costs)
        _entries.append(benchmark.extra_info)
        return found["result"]

    run.record = benchmark.extra_info.update
    return run


def pytest_terminal_summary(terminalreporter):
    if _entries:
        terminalreporter.section("lkmnd against its peers")
        terminalreporter.line(table.comparison(_entries).to_string(index=False))
