"""``pytest --benchmark`` in a project of a user's. tests/system/test_install.py installs it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import lkmnd
from tests.helpers import CONFIGS

PLUGINS = ["-p", "lkmnd.pytest_plugin", "-p", "pytest_benchmark.plugin"]
DESIGN = {"history": "1,all", "folds": 2}
MODEL = """
class ItemMean:
    def __init__(self, shift=0):
        self.shift = shift

    def fit(self, events, seed):
        self.mean = events["rating"].mean()
        self.means = events.groupby("item_id")["rating"].mean()

    def predict(self, queries, items):
        return self.means.reindex(items).fillna(self.mean).to_numpy() + self.shift
"""
# Asking the CPU for its name takes seconds.
QUICK_SAVING = "def pytest_benchmark_generate_machine_info():\n    return {}\n"
SHOWS_DATA = """
def test_bench(benchmark, request):
    benchmark.pedantic(lambda: None)
    print("data is", request.config.getoption("lkmnd_data"), "in", request.config.rootpath.name)

def test_other():
    assert False
"""


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    """Writes a test file into a folder of its own, and runs pytest there."""
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "pytest.ini").write_text("[pytest]\n")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(test, *args, conftest=QUICK_SAVING, status=0, plugins=PLUGINS):
        Path("conftest.py").write_text(conftest)
        Path("test_mine.py").write_text(test)
        try:
            code = pytest.main([*plugins, "-p", "no:cacheprovider", *map(str, args)])
        finally:
            sys.modules.pop("test_mine", None)
        output = "".join(capsys.readouterr())
        assert code == status, output
        return output

    return run


def benchmark_of(arguments):
    return f"{MODEL}\ndef test_it(lkmnd_benchmark):\n    lkmnd_benchmark({arguments}, **{DESIGN})\n"


def rows_in(file):
    return {row["name"]: row for row in json.loads(Path(file).read_text())["benchmarks"]}


def test_each_length_has_a_row_with_the_accuracy_of_a_study(project, ratings_file):
    named = ["bmf:epochs=3", "popular"]
    test = benchmark_of(f"'replaced.csv', {named}")
    options = ["--benchmark-json=run.json", "--benchmark-min-rounds=2"]
    output = project(test, "--benchmark", "--data", ratings_file, *options)

    curves = lkmnd.history_curve(ratings_file, named, progress=False, **DESIGN).curves
    rows = rows_in("run.json")
    assert len(rows) == 4
    for label, metric in zip(named, ["RMSE", "NDCG@10"], strict=True):
        for length in ["1", "all"]:
            own = curves[(curves.model == label.split(":")[0]) & (curves.history == length)]
            values = own[own.population == "all"].set_index("metric")["value"].to_dict()
            name = f"test_it[{label} {length}]"
            about = rows[name]["extra_info"]["lkmnd"]
            assert about["metrics"] == values
            assert about["train_ratings"] == own["train_ratings"].iloc[0]
            assert rows[name]["stats"]["rounds"] == 2
            assert re.search(rf"{re.escape(name)} +{metric} {values[metric]:.4f} +\d", output)


def test_the_time_is_the_models_own_without_its_first_run(project, ratings_file, monkeypatch):
    clock = SimpleNamespace(now=0.0, process_time=lambda: 0.0)
    clock.perf_counter = lambda: clock.now
    monkeypatch.setattr("lkmnd.study.meter.time", clock)
    test = f"""{MODEL}
from lkmnd.study.meter import time as clock

compiled_for = set()

class Slow(ItemMean):
    def fit(self, events, seed):
        clock.now += len(events) if len(events) in compiled_for else 1e6
        compiled_for.add(len(events))
        super().fit(events, seed)

    def predict(self, queries, items):
        clock.now += 0.25
        return super().predict(queries, items)

def test_it(lkmnd_benchmark):
    lkmnd_benchmark({str(ratings_file)!r}, Slow, **{DESIGN})
"""
    project(test, "--benchmark", "--benchmark-json=run.json", "--benchmark-min-rounds=2")
    rows = rows_in("run.json").values()
    assert len(rows) == 2
    for row in rows:
        about = row["extra_info"]["lkmnd"]
        assert about["train_time"] == about["train_ratings"]
        assert about["infer_time"] == 0.25
        assert row["stats"]["data"] == [about["train_ratings"] + 0.25] * 2


def test_a_comparison_shows_the_accuracy_that_was_saved(project, frame, ratings_file):
    options = ["--benchmark", "--benchmark-min-rounds=1", f"--data={ratings_file}"]
    project(benchmark_of("models=ItemMean()"), *options, "--benchmark-save=good")
    options.append("--benchmark-compare=0001")
    output = project(benchmark_of("models=ItemMean(1)"), *options, "--benchmark-save=shifted")

    before, after = (
        f"{rows_in(file)['test_it[ItemMean all]']['extra_info']['lkmnd']['metrics']['RMSE']:.4f}"
        for file in sorted(Path(".benchmarks").rglob("*.json"))
    )
    assert before != after
    assert f"[ItemMean all] RMSE {before} (0001_good)" in output
    assert f"[ItemMean all] RMSE {after} (NOW)" in output
    assert re.search(rf"^ItemMean +all .* {after} +[\d.,]+ +{before}$", output, re.M)
    assert "The saved run had other data" not in output

    frame[100:].to_csv(ratings_file, index=False)
    output = project(benchmark_of("models=ItemMean()"), *options)
    assert f"RMSE {before}* (0001_good)" in output
    assert "The saved run had other data" in output


def test_without_timing_a_benchmark_still_gives_its_result(project, ratings_file):
    test = f"""{MODEL}
def test_it(lkmnd_benchmark):
    result = lkmnd_benchmark(models=ItemMean, **{DESIGN})
    assert len(result.summary) == 4 and len(result.deletions)
"""
    output = project(test, "--benchmark", "--benchmark-disable", f"--data={ratings_file}")
    assert "1 passed" in output and "Train ms" not in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("models='bmf'", "no data: give lkmnd_benchmark a log, or run pytest with --data PATH"),
        ("'missing.csv', 'bmf'", "missing.csv"),
        ("'../ratings.csv', 'bmff'", "did you mean 'bmf'"),
        ("'../ratings.csv', 'bmf', sed=1", "did you mean 'seed'"),
        ("'../ratings.csv', 'bmf', tune=True", "tune first"),
        ("'../ratings.csv', 'bmf', output='out'", "call save() on the result"),
        ("'../ratings.csv', 'bmf', ray=True", "does not take `ray`"),
    ],
)
def test_bad_input_fails_with_its_cause(project, ratings_file, arguments, cause):
    output = project(benchmark_of(arguments), "--benchmark", status=1)
    (shown,) = re.findall(r"_ test_it _+\n(.*?)\n[=-]{3}", output, re.S)
    assert cause in shown and "\n" not in shown


def test_rows_share_a_table_only_if_they_took_the_same_test(project, ratings_file):
    test = f"""{MODEL}
import pytest

@pytest.mark.parametrize("shift, folds", [(0, 1), (1, 1), (0, 2)])
def test_it(lkmnd_benchmark, shift, folds):
    lkmnd_benchmark("../ratings.csv", ItemMean(shift), history="1", folds=folds)
"""
    project(test, "--benchmark", "--benchmark-json=run.json", "--benchmark-min-rounds=1")
    plain, shifted, other_folds = (row["group"] for row in rows_in("run.json").values())
    assert plain == shifted != other_folds


def test_a_second_benchmark_in_one_test_is_refused(project, ratings_file):
    test = benchmark_of("'../ratings.csv', ItemMean") + "    lkmnd_benchmark('../ratings.csv')\n"
    output = project(test, "--benchmark", "--benchmark-disable", status=1)
    assert "a test runs one benchmark" in output


def test_a_models_own_error_shows_where_it_was_raised(project, ratings_file):
    output = project(benchmark_of("'../ratings.csv', ItemMean('a')"), "--benchmark", status=1)
    assert "ItemMean failed" in output
    assert re.search(r'test_mine.py", line \d+, in predict', output)


def test_benchmarks_and_tests_each_run_without_the_other(project):
    assert "1 skipped" in project(benchmark_of("'missing.csv'"))
    assert "1 passed, 1 deselected" in project(SHOWS_DATA, "--benchmark")
    assert "found no test that uses" in project("def test_a(): pass", "--benchmark", status=5)
    assert "add --benchmark" in project(SHOWS_DATA, "--data", "log.csv", status=4)


@pytest.mark.parametrize("option", ["--data", "--lkmnd-data"])
@pytest.mark.parametrize("is_joined", [True, False])
def test_data_outside_the_project_leaves_its_settings_in_force(
    project, tmp_path, option, is_joined
):
    data = tmp_path / "my logs" / "log.csv"
    data.parent.mkdir()
    data.touch()
    conftest = "def pytest_addoption(parser):\n    parser.addoption('--sizes')\n"
    given = [f"{option}={data}"] if is_joined else [option, data]
    output = project(SHOWS_DATA, "-s", "--benchmark", *given, "--sizes", "1M", conftest=conftest)
    assert f"data is {data} in project" in output


OWN_OPTIONS = """
def pytest_addoption(parser):
    parser.addoption("--benchmark", type=int)
    parser.addoption("--data", nargs=2)
"""
READS_OPTIONS = """
def test_own(request):
    print("got", *(request.config.getoption(name, None) for name in ["benchmark", "data"]))
"""


def test_a_projects_own_options_stay_its_own(project):
    options = ["-s", "--benchmark", 3, "--data", "a", "b"]
    assert "got 3 ['a', 'b']" in project(READS_OPTIONS, *options, conftest=OWN_OPTIONS)


def test_a_conftest_that_is_found_late_can_add_the_same_options(project):
    Path("deep/down").mkdir(parents=True)
    Path("deep/down/conftest.py").write_text(OWN_OPTIONS)
    Path("deep/down/test_deep_down.py").write_text(READS_OPTIONS)
    assert "got None None" in project("", "-s")


def test_a_projects_own_switch_runs_the_benchmarks_beside_its_tests(project, ratings_file):
    conftest = OWN_OPTIONS.replace("type=int", "action='store_true'")
    test = benchmark_of("'../ratings.csv', ItemMean") + "def test_other(): pass\n"
    output = project(test, "--benchmark", "--benchmark-min-rounds=1", conftest=conftest)
    assert "2 passed" in output and "Train ms" in output


def test_without_pytest_benchmark_it_says_what_to_install(project):
    alone = {"plugins": PLUGINS[:2], "conftest": ""}
    assert "1 skipped" in project(benchmark_of("'log.csv'"), **alone)
    output = project("", "--benchmark", "--benchmark-save=a", status=4, **alone)
    assert "pip install pytest-benchmark" in output


def test_other_runs_import_nothing_heavy(tmp_path):
    (tmp_path / "test_mine.py").write_text("def test_a(): pass\n" + benchmark_of("'log.csv'"))
    program = """
import sys, pytest, pytest_benchmark.plugin
before = set(sys.modules)
assert pytest.main(sys.argv[1:]) == 0
new = {name.split(".")[0] for name in sys.modules} - {name.split(".")[0] for name in before}
print(*sorted(new - sys.stdlib_module_names))
assert not {"numpy", "pandas", "numba", "torch", "lenskit"} & set(sys.modules)
"""
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(CONFIGS.parent)}
    command = [sys.executable, "-c", program, *PLUGINS]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 passed, 1 skipped" in done.stdout
    assert done.stdout.splitlines()[-1] == "lazy_loader lkmnd test_mine"
