"""A wheel, and an install from git, each work outside the checkout and without write access."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from zipfile import ZipFile

import pytest

import lkmnd
from tests.helpers import CONFIGS
from tests.system.test_docs import blocks

pytestmark = pytest.mark.system
ROOT = CONFIGS.parent
UV = os.environ.get("UV") or shutil.which("uv") or ROOT / ".tools/bin/uv"


def run(*command, **settings):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **settings).stdout


def outside_the_checkout(folder):
    """The settings for a command that runs in a folder, and finds nothing of this checkout."""
    env = {
        key: value
        for key, value in os.environ.items()
        if key not in ("NUMBA_CACHE_DIR", "PYTHONPATH", "PYTEST_XDIST_WORKER")
    }
    return {"cwd": folder, "env": env | {"XDG_CACHE_HOME": str(folder / "cache")}}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, as a release is."""
    folder = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--quiet", "-o", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def venv(tmp_path_factory, wheel):
    """An environment with the wheel and only what it declares."""
    folder = tmp_path_factory.mktemp("venv")
    run(UV, "venv", "--quiet", "--seed", "--python", sys.executable, folder)
    run(UV, "pip", "install", "--quiet", "--python", folder, f"{wheel}[demo]")
    yield folder
    shutil.rmtree(folder)


def test_the_wheel_has_every_file_of_the_package(wheel):
    tracked = run("git", "ls-files", "lkmnd", cwd=ROOT).splitlines()
    assert "lkmnd/configs/search/bmf.toml" in tracked
    assert set(tracked) <= set(ZipFile(wheel).namelist())


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_demo_and_a_study(venv, source, ratings_file, tmp_path):
    if source == "git":
        run(venv / "bin/pip", "uninstall", "--quiet", "--yes", "lkmnd")
        run(venv / "bin/pip", "install", "--quiet", f"lkmnd[demo] @ git+{ROOT.as_uri()}")
    package = next(venv.glob("lib/*/site-packages/lkmnd"))
    assert (package / "py.typed").exists()
    here = outside_the_checkout(tmp_path)
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    folders = [package, *(path for path in package.rglob("*") if path.is_dir())]
    for folder in folders:
        folder.chmod(0o555)
    try:
        assert "more history still helps" in run(*unprivileged, venv / "bin/lkmnd", "demo", **here)
        curve = ["curve", ratings_file, "-m", "bmf", "-o", "out"]
        run(*unprivileged, venv / "bin/lenskit", "mnd", *curve, **here)
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert (tmp_path / "out/report.html").exists()
    assert list(tmp_path.glob("cache/**/*.nbi")) and not list(package.rglob("*.nbi"))


def test_the_wheel_brings_the_pytest_plugin_of_the_manual(venv, wheel, movielens, tmp_path):
    install = [UV, "pip", "install", "--quiet", "--python", venv]
    run(*install, "--reinstall-package", "lkmnd", f"{wheel}[benchmark]")
    project = tmp_path / "project"
    project.mkdir()
    (project / "pytest.ini").write_text("[pytest]\naddopts = --benchmark-min-rounds=1\n")
    (tmp_path / "logs").mkdir()
    ratings = movielens.to_frame()
    ratings.to_csv(project / "ratings.csv", index=False)
    ratings[::2].to_csv(tmp_path / "logs/other.csv", index=False)
    (_, example), (_, commands), *_ = blocks(ROOT / "docs/benchmarking.md")
    (project / "test_history.py").write_text(example)

    here = outside_the_checkout(project)
    assert "1 skipped" in run(venv / "bin/pytest", **here)
    _, compared, on_other_data = [
        run(venv / "bin/pytest", *shlex.split(line, comments=True)[1:], **here)
        for line in commands.splitlines()
    ]

    (saved,) = project.glob(".benchmarks/*/0001_before.json")
    rows = {row["name"]: row for row in json.loads(saved.read_text())["benchmarks"]}
    assert len(rows) == 6
    rmse = rows["test_history[bmf 4y]"]["extra_info"]["lkmnd"]["metrics"]["RMSE"]
    study = lkmnd.history_curve(project / "ratings.csv", "bmf", history="1y,4y,all")
    points = study.curves.set_index(["metric", "population", "history"])["value"]
    assert rmse == points["RMSE", "all", "4y"]
    assert re.search(rf"\[bmf 4y\] +RMSE {rmse:.4f} \(0001_before\)", compared)
    assert "on other.csv" in on_other_data and "min_rounds=1 " in on_other_data
