"""Studies that are killed, run out of disk, or are too large."""

import errno
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pytest

import lkmnd
from tests.helpers import CONFIGS, assert_same_results, study

KILLER = """
import glob, os, random, signal, sys, time
import lkmnd.report.page
from lkmnd.results.cells import CellStore
from tests.helpers import study

CellStore.is_marked_running = lambda *_: False  # a new process after each kill would take minutes
lkmnd.report.page.write_page = lambda *_: None
log = lkmnd.read_log(sys.argv[1])
random.seed(0)

def run(folder):
    settings = {"history": "1..4,all", "folds": 3, "repeats": 2, "jobs": 1}
    study(log, ["bias", "bmf", "bpr"], output=folder, **settings)

def stored():
    return len(glob.glob(sys.argv[2] + "/cells/*.cell"))

run(sys.argv[2] + "-undisturbed")
for kill in range(1, 21):  # the last few come while the tables are written
    child = os.fork()
    if child == 0:
        run(sys.argv[2])
        time.sleep(99)
    while stored() < min(4 * kill, 72):
        time.sleep(0.001)
    time.sleep(random.uniform(0, 0.01 if kill < 18 else 1))
    os.kill(child, signal.SIGKILL)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    if os.path.exists(sys.argv[2] + "/study.json"):
        lkmnd.load_results(sys.argv[2])
run(sys.argv[2])
"""


def test_a_study_killed_twenty_times_ends_as_an_undisturbed_one(ratings_file, tmp_path):
    command = [sys.executable, "-W", "ignore", "-c", KILLER, ratings_file, tmp_path / "out"]
    subprocess.run(command, check=True, cwd=CONFIGS.parent, timeout=200)
    assert_same_results(
        *(lkmnd.load_results(tmp_path / name) for name in ("out", "out-undisturbed"))
    )
    assert not list(tmp_path.glob("out/**/*.partial"))


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (OSError(errno.ENOSPC, "No space left"), 2, "No space left"),
        (KeyboardInterrupt(), 130, "resumes"),
    ],
)
def test_a_full_disk_or_ctrl_c_loses_no_finished_cell(
    cli, ratings_file, tmp_path, monkeypatch, no_pictures, error, status, message
):
    command = ["curve", ratings_file, "-m", "bias", "-o", tmp_path / "out"]
    command += ["--segments", "11", "--folds", "4", "--history", "1..7,all"]
    calls = iter(range(99))

    def failing(file):
        if next(calls) == 5:
            raise error

    with monkeypatch.context() as patch:
        patch.setattr("lkmnd.results.cells.sync", failing)
        assert message in cli(*command, status=status).stderr
    assert [file.suffix for file in (tmp_path / "out/cells").iterdir()] == [".cell"] * 5
    assert "32 cells, of which 5 are stored" in cli(*command, "--dry-run").stdout
    assert "Reusing 5 of 31" in cli(*command).stderr


def test_a_dry_run_lists_the_cells_and_writes_nothing(cli, ratings_file, tmp_path):
    options = ["--segments", "11", "--folds", "4", "--history", "1,all", "--dry-run"]
    output = cli("curve", ratings_file, "-o", tmp_path / "out", *options).stdout
    table, _, design = output.partition("\n\n")
    assert len(table.splitlines()) == 1 + 3 * 4 * 2 and "Design: " in design
    assert not (tmp_path / "out").exists()


def test_a_model_that_cannot_fit_is_refused_at_once(frame, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=10**9))
    with pytest.raises(lkmnd.InputError, match=r"needs 2 GB .* has 1 GB"):
        study(frame, "fm-mcmc:embedding_size=512,max_draws=4000,epochs=5000")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"segments": 10**9}, "1000"),
        ({"segments": 900, "folds": 400, "history": "1..300"}, "limit is 100,000"),
    ],
)
def test_studies_past_the_limits_are_refused(frame, settings, message):
    with pytest.raises(lkmnd.InputError, match=message):
        study(frame, **settings)


def test_a_shorter_window_is_the_same_whatever_ran_before(frame):
    again = frame.sample(frac=0.5, random_state=0).assign(
        rating=1.0, timestamp=frame.timestamp[::2].to_numpy()
    )
    repeated = lkmnd.read_log(pd.concat([frame, again]))
    alone, after = (
        study(repeated, "bmf", history=h).summary.query("history == '1'") for h in ("1", "1,3,all")
    )
    assert alone["RMSE.global"].tolist() == after["RMSE.global"].tolist()


@pytest.mark.parametrize("file", sorted(CONFIGS.glob("studies/*.toml")), ids=lambda file: file.stem)
def test_each_study_file_runs_on_real_ratings(movielens, file):
    result = lkmnd.history_curve(
        movielens.take(slice(88_000, None)), config=file, folds=1, progress=False
    )
    assert len(result.headlines) >= len(result.study["study"]["models"])
    assert result.curves.value.notna().all()
