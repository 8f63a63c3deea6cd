"""
The private parts of pytest-benchmark that the plug-in uses.

Its fixture makes one row, from a call that it times itself. A study makes many rows, and times
only the model's part of each cell.
"""

from collections.abc import Iterable
from copy import copy
from typing import Any


def claim(benchmark: Any) -> bool:
    """Mark a test's ``benchmark`` fixture as used, and say whether it was still free."""
    was_free = not benchmark._mode
    benchmark._mode = "lkmnd_benchmark(...)"
    return was_free


def rounds_of(benchmark: Any) -> int:
    """What ``--benchmark-min-rounds`` or the test's mark asks for; 0 if timing is disabled."""
    return int(benchmark._min_rounds) if benchmark.enabled else 0


def add_row(
    benchmark: Any,
    *,
    label: str,
    group: str,
    params: dict[str, str],
    extra_info: dict[str, Any],
    seconds: Iterable[float],
) -> None:
    """Add a row to pytest-benchmark's table and JSON, given the time of each round."""
    row = copy(benchmark)
    row.name = f"{benchmark.name}[{label}]"
    row.fullname = f"{benchmark.fullname}[{label}]"
    row.group = benchmark.group or group
    row.params = params | (benchmark.params or {})
    row.extra_info = benchmark.extra_info | extra_info
    stats = row._make_stats(iterations=1)
    for duration in seconds:
        stats.update(duration)


def saved_row(config: Any, path: str, fullname: str) -> dict[str, Any]:
    """A row as it stands in a saved run that ``--benchmark-compare`` loaded."""
    runs = {str(file): rows for file, rows in config._benchmarksession.compared_mapping.items()}
    return dict(runs[path][fullname])
