"""
``pytest --benchmark``: a model's time and accuracy at each length of history.

pytest loads this package in every run of an environment that has lkmnd. So it imports nothing
heavy before the fixture is used, and all that it registers has ``lkmnd`` in its name.
"""

from typing import TYPE_CHECKING, Any

import pytest

from lkmnd.pytest_plugin import arguments

if TYPE_CHECKING:
    from lkmnd.pytest_plugin.fixture import HistoryBenchmark

_FIXTURE = "lkmnd_benchmark"
_RESTART = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("lkmnd")
    group.addoption(
        "--lkmnd-benchmark",
        action="store_true",
        help="Run the benchmarks instead of the tests. Also spelt --benchmark.",
    )
    group.addoption(
        "--lkmnd-data",
        metavar="PATH",
        help=f"The log for {_FIXTURE}, instead of the one that a test names. Also spelt --data.",
    )


@pytest.hookimpl(trylast=True)  # when the conftest files have added their options
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> None:
    """Read ``--benchmark`` and ``--data`` as ours, unless they are somebody else's."""
    if not arguments.may_be_ours(args):
        return
    unclaimed = arguments.unclaimed(parser, args)
    typed = [str(arg) for arg in early_config.invocation_params.args]
    joined = arguments.with_data_joined(typed, unclaimed)
    if joined != typed:
        early_config.stash[_RESTART] = joined
        # The others may be options of a conftest file that only the new start will find.
        args[:] = [arg for arg in args if arg not in unclaimed]
        return
    args[:] = arguments.spelt_out(args, unclaimed)
    if "--lkmnd-benchmark" in args:
        _require_pytest_benchmark(early_config)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    """
    Start again with ``--data=PATH``, if it was written with a space.

    pytest looks for its configuration before it loads any plug-in. It then takes the path for a
    test's, and looks beside the data, so it misses the project's settings and conftest files.
    """
    if _RESTART not in config.stash:
        return None
    capture = config.pluginmanager.get_plugin("capturemanager")
    if capture is not None:
        capture.stop_global_capturing()  # which gives standard input back, for --pdb
    return pytest.main(config.stash[_RESTART], plugins=config.invocation_params.plugins)


def pytest_configure(config: pytest.Config) -> None:
    if _is_benchmarking(config):
        from lkmnd.pytest_plugin.tables import AccuracyTables

        config.pluginmanager.register(AccuracyTables())
    elif config.getoption("lkmnd_data") is not None:
        raise pytest.UsageError("--data names the log for lkmnd's benchmarks; add --benchmark")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Run lkmnd's benchmarks only when they are asked for, and then in place of the tests."""
    for item in items:
        if not _uses(item, _FIXTURE):
            continue
        if _is_benchmarking(config):
            _require_pytest_benchmark(config)
        else:
            item.add_marker(pytest.mark.skip(reason="a benchmark; run it with --benchmark"))

    if config.getoption("lkmnd_benchmark"):
        config.hook.pytest_deselected(items=[i for i in items if not _uses(i, "benchmark")])
        items[:] = [item for item in items if _uses(item, "benchmark")]


def pytest_report_collectionfinish(config: pytest.Config, items: list[pytest.Item]) -> list[str]:
    if config.getoption("lkmnd_benchmark") and not items:
        return [f"--benchmark found no test that uses the fixture {_FIXTURE} or benchmark"]
    return []


@pytest.fixture
def lkmnd_benchmark(benchmark: Any, request: pytest.FixtureRequest) -> "HistoryBenchmark":
    """Times models at each length of history. Call it as you would ``lkmnd.history_curve``."""
    from lkmnd.pytest_plugin.fixture import HistoryBenchmark

    config = request.config
    given = config.getoption("lkmnd_data")
    data = None if given is None else arguments.located(given, config.invocation_params.dir)
    return HistoryBenchmark(benchmark, data=data)


def _uses(item: pytest.Item, fixture: str) -> bool:
    return fixture in getattr(item, "fixturenames", ())


def _is_benchmarking(config: pytest.Config) -> bool:
    """Whether our switch is on, or a conftest file's ``--benchmark``, or pytest-benchmark's."""
    switches = ("--lkmnd-benchmark", "--benchmark", "--benchmark-only")
    return any(config.getoption(switch, default=None) is True for switch in switches)


def _require_pytest_benchmark(config: pytest.Config) -> None:
    if not hasattr(config.hook, "pytest_benchmark_generate_json"):
        raise pytest.UsageError(
            "lkmnd's benchmarks need the plug-in pytest-benchmark: pip install pytest-benchmark"
        )
