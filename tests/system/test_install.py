"""A wheel, and an install from git, each work outside the checkout and without write access."""

import os
import shutil
import subprocess
import sys
from zipfile import ZipFile

import pytest

from tests.helpers import CONFIGS

pytestmark = pytest.mark.system
ROOT = CONFIGS.parent
UV = os.environ.get("UV") or shutil.which("uv") or ROOT / ".tools/bin/uv"


def run(*command, **settings):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **settings).stdout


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
    env = {
        key: value
        for key, value in os.environ.items()
        if key not in ("NUMBA_CACHE_DIR", "PYTHONPATH")
    }
    here = {"cwd": tmp_path, "env": env | {"XDG_CACHE_HOME": str(tmp_path / "cache")}}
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
