"""An interrupted study can be reported, and justifies nothing."""

import json

import pandas as pd
import pytest

import lkmnd
from lkmnd.results.cells import CellStore
from tests.helpers import study
from tests.report.reading import section

MODELS = ["bias", "bias:damping=50"]
SETTINGS = {"folds": 3, "history": "2,all", "tolerance": 0.5, "jobs": 1}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    file = tmp_path_factory.mktemp("log") / "log.parquet"
    lkmnd.generate_log(20_000, n_users=1500, n_items=100, stay=0.3).log.to_frame().to_parquet(file)
    return file


def interrupt(log, folder, *, after, models=MODELS):
    """Run a study until it has stored so many cells."""
    put = CellStore.put
    stored = []

    def put_or_stop(store, key, result):
        if len(stored) == after:
            raise KeyboardInterrupt
        stored.append(key)
        return put(store, key, result)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CellStore, "put", put_or_stop)
        study(log, models, output=folder, **SETTINGS)


def test_the_whole_folds_are_reported_and_delete_nothing(cli, log, tmp_path, undrawn):
    interrupt(log, tmp_path, after=9)
    assert "8 of its 12 tests" in cli("report", tmp_path).stdout
    page = (tmp_path / "report.html").read_text()
    assert "Partial results" in page.partition("<nav")[0]
    assert "Partial results" in section(page, "for-the-record")
    partial = lkmnd.load_results(tmp_path)
    assert set(partial.verdicts.status) <= {"inconclusive", "not-saturated"}
    for ground in ("--results", "--decision"):
        refused = cli("minimize", log, ground, tmp_path, "-m", "bias", "--dry-run", status=3)
        assert "interrupted" in refused.stderr

    whole = study(log, MODELS, output=tmp_path, **SETTINGS)
    assert "partial" not in lkmnd.load_results(tmp_path).study and whole.decision["choices"]
    assert not (tmp_path / ".plan.json").exists()
    columns = ["model", "variant", "fold", "history", "test_start", "RMSE.global"]
    expected = whole.summary.query("fold < 2")[columns].reset_index(drop=True)
    pd.testing.assert_frame_equal(partial.summary[columns], expected)


def test_a_model_without_a_whole_fold_is_named(cli, log, tmp_path, no_pictures):
    interrupt(log, tmp_path, after=1)
    assert "no model finished a test period" in cli("report", tmp_path, status=2).stderr
    interrupt(log, tmp_path, after=2)
    assert "Not shown: bias:damping=50." in cli("report", tmp_path).stdout
    interrupt(log, tmp_path, after=1)
    assert "4 of its 12 tests" in cli("report", tmp_path).stdout


def test_partial_results_never_replace_whole_ones(cli, log, tmp_path, no_pictures):
    study(log, "bias", output=tmp_path, **SETTINGS)
    interrupt(log, tmp_path, after=2)
    shown = cli("report", tmp_path, "--json")
    assert "A later study in this folder was interrupted" in shown.stderr
    assert json.loads(shown.stdout)["decision"]["choices"]


@pytest.mark.parametrize("content", ["{", "[]", '{"study": {}, "cells": [{"key": "../x"}]}'])
def test_a_damaged_plan_is_named(cli, tmp_path, content):
    (tmp_path / ".plan.json").write_text(content)
    assert "is damaged; run the study again" in cli("report", tmp_path, status=2).stderr
