"""What the tests and the benchmarks share: the ``--benchmark`` switch."""

from pathlib import Path

ROOT = Path(__file__).parent


def pytest_addoption(parser):
    group = parser.getgroup("lkmnd")
    group.addoption("--benchmark", action="store_true", help="run benchmarks/ instead of tests/")
    group.addoption("--sizes", default="100K,1M,10M", help="ratings in the generated logs")
    group.addoption("--shapes", default="movielens,amazon", help="shapes of the generated logs")
    group.addoption("--factors", default="10,64", help="numbers of factors")
    group.addoption("--data", help="benchmark on this data instead of generated logs")


def pytest_ignore_collect(collection_path, config):
    skipped = "tests" if config.getoption("--benchmark") else "benchmarks"
    return collection_path.is_relative_to(ROOT / skipped) or None
