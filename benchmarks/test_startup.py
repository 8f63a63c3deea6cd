"""Start-up, and the compilation that the first use pays for."""

import subprocess
import sys

import pytest

import lkmnd
from benchmarks.commands import LKMND, time_process

EVERY_MODEL = """
import lkmnd
from lkmnd.data.demo import demo_log
log = demo_log().take(slice(3000))
models = ["bias", "bmf", "time-mf", "fm-mcmc", "hybrid-knn", "bpr", "plsa", "lda", "tfidf"]
models += ["trending", "repeat", "time-knn"]
lkmnd.history_curve(log, models, history="1", folds=1, progress=False)
"""


def test_help(measure):
    time_process(measure, "lkmnd --help", "lkmnd", LKMND, "--help")


def test_cost_to_lenskit(measure):
    """All that the plug-in adds to a `lenskit` command is this import."""
    time_process(measure, "import of the plug-in", "lkmnd", "import lkmnd.cli")


def test_cost_to_lenskit_baseline(measure):
    time_process(measure, "import of the plug-in", "click alone", "import click, pathlib, logging")


def test_first_use(measure, tmp_path):
    env = {"NUMBA_CACHE_DIR": str(tmp_path)}
    time_process(measure, "first use of all models", "lkmnd", EVERY_MODEL, env=env, once=True)


@pytest.mark.parametrize("who", ["lkmnd", "LensKit's import"])
def test_demo(measure, tmp_path, who):
    if who != "lkmnd":
        time_process(measure, "lkmnd demo", who, "import lenskit.pipeline")
        return
    subprocess.run([sys.executable, "-c", EVERY_MODEL], check=True)
    time_process(measure, "lkmnd demo", who, LKMND, "demo", "-o", tmp_path / "out", once=True)
    measure.record(training=lkmnd.load_results(tmp_path / "out").summary.train_time.sum())
