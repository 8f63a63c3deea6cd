"""A results folder touches only its own files, keeps user ids private, and trusts no bad cell."""

import importlib
import json
import os
import shutil
import stat
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pytest

import lkmnd
from lkmnd.api import splits
from lkmnd.results.cells import CellResult, CellStore
from lkmnd.study import identity
from tests.helpers import CONFIGS, Broken, study

pytestmark = pytest.mark.usefixtures("no_pictures")

KEY = "a" * 32
CELL = CellResult(
    users=pa.table({"user_id": [1, 2], "RMSE": [0.5, 0.75]}),
    summary={"RMSE.global": 0.625},
    outputs=pa.table({"user_id": [1, 2], "score": [3.5, 4.0]}),
)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def log():
    return lkmnd.generate_log(3300, n_users=80, n_items=150, stay=0.3, seed=1).log


@pytest.fixture
def results(log, tmp_path):
    study(log, output=tmp_path / "results", save_outputs=True)
    return tmp_path / "results"


@pytest.fixture
def elsewhere(tmp_path):
    """A user's folder, whose files have names that lkmnd would replace or delete."""
    folder = tmp_path / "elsewhere"
    folder.mkdir()
    for name in ("curves.csv", f"{'0' * 32}.cell", "a-file-with-a-name-of-over-32-letters.txt"):
        (folder / name).write_text("mine")
    return folder


@pytest.mark.parametrize(
    "name",
    ["cells", "outputs", ".ready", ".partial", ".ready/outputs", ".lock", "curves.csv"],
)
def test_no_link_is_followed(cli, log, results, elsewhere, name):
    link = results / name
    link.parent.mkdir(exist_ok=True)
    shutil.rmtree(link, ignore_errors=True)
    link.unlink(missing_ok=True)
    link.symlink_to(elsewhere / "curves.csv" if name in (".lock", "curves.csv") else elsewhere)
    before = contents(elsewhere)

    assert f"{link} is a symbolic link" in cli("report", results, status=2).stderr
    with pytest.raises(lkmnd.InputError, match=name):
        study(log, output=results, save_outputs=True)
    assert contents(elsewhere) == before


def test_a_link_in_place_of_a_cell_is_replaced(tmp_path, elsewhere):
    store = CellStore(tmp_path / "cells")
    store.put(KEY, CELL)
    (store.folder / f"{KEY}.cell").rename(elsewhere / "cell")
    for suffix in ("cell", "partial"):
        (store.folder / f"{KEY}.{suffix}").symlink_to(elsewhere / "cell")
    before = contents(elsewhere)

    assert store.get(KEY, with_outputs=False) is None
    store.put(KEY, CellResult(CELL.users, {"RMSE.global": 1.0}, None))
    assert store.get(KEY, with_outputs=False).summary == {"RMSE.global": 1.0}
    assert contents(elsewhere) == before


def test_a_report_leaves_the_users_own_files_alone(cli, results, elsewhere):
    own = [results / "notes.txt", results / "cells/a-file-with-a-name-of-over-32-letters.txt"]
    for file in own:
        file.write_text("mine")
    (results / "data").symlink_to(elsewhere)
    manifest = json.loads((results / "study.json").read_text())
    manifest["files"] += ["../elsewhere/curves.csv", str(elsewhere / "curves.csv")]
    manifest["files"] += ["data/curves.csv"]
    (results / "study.json").write_text(json.dumps(manifest))

    cli("report", results)
    assert {file.read_text() for file in [*own, elsewhere / "curves.csv"]} == {"mine"}


def test_a_staged_file_does_not_replace_one_of_the_users(cli, results):
    manifest = json.loads((results / "study.json").read_text())
    manifest["files"].append("notes.txt")
    (results / ".ready").mkdir()
    (results / ".ready/study.json").write_text(json.dumps(manifest))
    (results / ".ready/notes.txt").write_text("staged")
    (results / "notes.txt").write_text("mine")

    assert "notes.txt is in the way" in cli("report", results, status=2).stderr
    assert (results / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", [f"{KEY}.cell", f"{KEY}-outputs.parquet"])
def test_a_cell_with_one_bit_changed_is_not_used(tmp_path, name):
    store = CellStore(tmp_path)
    store.put(KEY, CELL)
    whole = (tmp_path / name).read_bytes()
    for bit in np.random.default_rng(0).integers(8 * len(whole), size=300):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        (tmp_path / name).write_bytes(damaged)
        assert store.get(KEY, with_outputs=True) is None

    (tmp_path / name).write_bytes(whole)
    stored = store.get(KEY, with_outputs=True)
    assert (stored.users, stored.summary) == (CELL.users, CELL.summary)


def test_a_cell_under_another_cells_name_is_not_used(tmp_path):
    store = CellStore(tmp_path)
    store.put(KEY, CELL)
    (tmp_path / f"{KEY}.cell").rename(tmp_path / f"{'b' * 32}.cell")
    assert store.get("b" * 32, with_outputs=False) is None


@pytest.fixture
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def readable_by_others(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".lock"]
    shared = [path for path in files if path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)]
    return {path.relative_to(folder).as_posix() for path in shared}


def test_a_studys_files_with_user_ids_are_for_their_owner(cli, log, tmp_path, usual_umask):
    with pytest.raises(lkmnd.IncompleteStudyError):
        study(log, ["bias", Broken()], task="rating", output=tmp_path, save_outputs=True)
    assert (tmp_path / "errors.log").exists() and list(tmp_path.glob("outputs/*/*.parquet"))
    shared = readable_by_others(tmp_path)
    assert {"study.json", "curves.csv", "verdicts.csv"} <= shared
    assert all(name.endswith((".csv", ".json", ".html", ".svg", ".pdf")) for name in shared)


def test_a_splits_data_sets_are_for_their_owner(
    cli, ratings_file, tmp_path, usual_umask, monkeypatch
):
    monkeypatch.setattr(splits, "write_page", lambda *_: None)
    cli("cutoffs", ratings_file, "-o", tmp_path / "split")
    expected = {"cutoffs.json", "temporal.toml", "parts.csv", "training-sizes.csv"}
    assert readable_by_others(tmp_path / "split") == expected


@pytest.mark.parametrize("damage", ["truncated", "emptied", "deleted"])
def test_the_advice_for_a_damaged_manifest_works(cli, log, results, tmp_path, damage):
    manifest = results / "study.json"
    manifest.write_bytes(manifest.read_bytes()[: 100 if damage == "truncated" else 0])
    if damage == "deleted":
        manifest.unlink()
    advice = f"move {results / 'cells'} into a new folder, and run the study again"
    assert advice in cli("report", results, status=2).stderr

    new = tmp_path / "new"
    new.mkdir()
    (results / "cells").rename(new / "cells")
    cells = contents(new / "cells")
    study(log, output=new, save_outputs=True)
    assert contents(new / "cells") == cells  # training again would change the recorded times
    cli("report", new)


SCORER = """
from tests.helpers import Constant

class Edited(Constant):
    config: None
    score = {score}
"""


def test_old_codes_cells_do_not_pass_for_those_of_an_edited_file(log, tmp_path, monkeypatch):
    def error_of(module):
        result = study(log, module.Edited(), task="rating", output=tmp_path / "out")
        return result.summary["RMSE.global"].mean()

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_scorer.py").write_text(SCORER.format(score=3))
    module = importlib.import_module("edited_scorer")
    monkeypatch.setitem(sys.modules, "edited_scorer", module)
    (tmp_path / "edited_scorer.py").write_text(SCORER.format(score=1.25))

    old_error = error_of(module)
    assert error_of(importlib.reload(module)) > old_error + 0.5


IDENTIFY = """
import sys
from pathlib import Path
import mine
from lkmnd.study.sources import definition_identity

if len(sys.argv) > 1:
    Path("mine.py").write_text(sys.argv[1])
print(definition_identity(mine.Mine))
"""


def test_a_file_identifies_a_model_across_processes_unless_it_changed_after_the_import(tmp_path):
    def identify(*edit):
        environment = os.environ | {"PYTHONPATH": str(CONFIGS.parent)}
        command = [sys.executable, "-B", "-c", IDENTIFY, *edit]
        time.sleep(0.05)  # a process's start is rounded down to the clock's tick
        return subprocess.check_output(command, cwd=tmp_path, env=environment)

    (tmp_path / "mine.py").write_text("class Mine: rate = 1")
    old_code_with_new_file = identify("class Mine: rate = 2")
    assert old_code_with_new_file != identify() == identify()


def test_lkmnds_own_source_is_not_trusted_once_it_is_edited(tmp_path, monkeypatch):
    identity.installed_code()
    monkeypatch.setattr(identity, "measuring_code", lambda: sorted(tmp_path.iterdir()))
    assert identity.code_identity() == identity.installed_code()
    (tmp_path / "worker.py").touch()
    assert identity.code_identity() != identity.installed_code()


def test_the_code_that_measures_imports_none_that_is_left_out_of_its_identity():
    covered = identity.measuring_code()
    package = CONFIGS.parent / "lkmnd"
    assert {package / "results/cells.py", package / "study/worker.py"} <= set(covered)
    left_out = {
        file.relative_to(package).parts[0] for file in {*package.rglob("*.py")} - {*covered}
    }
    assert "report" in left_out
    for file in covered:
        if file.parent.name != "api" and file.name != "__main__.py":  # these sit above all else
            source = file.read_text()
            assert not [name for name in left_out if f"from lkmnd.{name}" in source], file
