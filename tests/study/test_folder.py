"""The results folder."""

import json

import pandas as pd
import pytest
from lenskit.basic import BiasScorer
from lenskit.pipeline import predict_pipeline

import lkmnd
from lkmnd.results.folder import Folder
from tests.helpers import assert_same_results, study

pytestmark = pytest.mark.usefixtures("no_pictures")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_results_open_as_they_were_saved(frame, tmp_path):
    result = study(frame, ["bias", "bmf:epochs=2,embedding_size=3"], history="1,2,9,all")
    result.save(tmp_path / "out")
    loaded = lkmnd.load_results(tmp_path / "out")
    assert_same_results(result, loaded)
    assert_same_results(result, loaded.judge())
    assert loaded.headlines == result.headlines
    assert loaded.study["format"] == 2


def test_the_tables_have_the_documented_columns(frame, tmp_path):
    study(frame, output=tmp_path)
    headers = {f.name: f.read_text().split("\n")[0] for f in tmp_path.glob("*.csv")}
    assert headers["run-summary.csv"].startswith(
        "model,variant,task,split,part,policy,fold,history,repeat,train_start,test_start,test_end,"
        "train_ratings,test_ratings,fallback_share,train_time,train_cpu,train_mem,infer_time,"
        "infer_cpu,RMSE."
    )
    assert headers["curves.csv"] == (
        "model,variant,task,policy,history,population,metric,value,low,high,loss,loss_low,"
        "loss_high,n_users,train_ratings,train_days,data_share,cost,cost_low,cost_high,cost_against"
    )
    assert headers["verdicts.csv"] == (
        "model,variant,task,policy,population,metric,tolerance,confidence,status,reason,"
        "sufficient_history,estimated_history,best_history,effective_users,data_share,"
        "train_ratings,train_days,cost_history,cost_population,cost_against,cost,cost_high,"
        "worst_fold_start,worst_fold_end,worst_fold_loss,remedy,confirmed_tolerance,"
        "untested_history"
    )


@pytest.mark.parametrize("name", ["notes.txt", "study.json", "figures/mine.svg", "cells/a.parquet"])
def test_a_folder_holding_anything_else_is_never_touched(frame, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"format": 1, "files": []}')
    before = contents(tmp_path)
    with pytest.raises(lkmnd.InputError, match=f"holds {name}"):
        study(frame, output=tmp_path)
    with pytest.raises(lkmnd.InputError, match=f"holds {name}"):
        study(frame).save(tmp_path)
    assert contents(tmp_path) == before


def test_new_results_replace_old_ones_whole(frame, tmp_path):
    study(frame, output=tmp_path, save_outputs=True)
    study(frame[:2000], "bmf", output=tmp_path)
    assert set(lkmnd.load_results(tmp_path).summary.model) == {"bmf"}
    assert not (tmp_path / "outputs").exists()
    assert len(list((tmp_path / "cells").iterdir())) == 6


def test_a_write_cut_short_shows_the_new_results_and_is_finished_later(
    frame, tmp_path, monkeypatch
):
    study(frame, "bias").save(tmp_path)
    result, replace = study(frame, "bmf"), type(tmp_path).replace

    def dying(source, target):
        if source.name == "run-summary.csv":
            raise KeyboardInterrupt
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(tmp_path), "replace", dying)
        result.save(tmp_path)
    assert_same_results(lkmnd.load_results(tmp_path), result)
    with Folder(tmp_path).locked():
        assert set(pd.read_csv(tmp_path / "run-summary.csv").model) == {"bmf"}


@pytest.mark.parametrize("at_a_line", [False, True])
@pytest.mark.parametrize(
    "name", ["verdicts.csv", "curves.csv", "run-summary.csv", "run-user-metrics.parquet"]
)
def test_a_truncated_table_is_mended_by_following_the_advice(cli, frame, tmp_path, name, at_a_line):
    result = study(frame, output=tmp_path)
    content = (tmp_path / name).read_bytes()
    end = content.rindex(b"\n", 0, -1) + 1 if at_a_line else -3
    (tmp_path / name).write_bytes(content[:end])
    with pytest.raises(lkmnd.InputError, match=name) as caught:
        lkmnd.load_results(tmp_path)
    if f"`lkmnd report {tmp_path}`" in str(caught.value):
        cli("report", tmp_path)
    else:
        assert "run the study again" in str(caught.value)
        study(frame, output=tmp_path)
    assert_same_results(lkmnd.load_results(tmp_path), result)


def test_a_second_writer_is_turned_away(frame, tmp_path):
    with Folder(tmp_path).locked(), pytest.raises(lkmnd.InputError, match="another run"):
        study(frame, output=tmp_path)


def test_a_later_format_is_neither_read_nor_overwritten(frame, tmp_path):
    study(frame, output=tmp_path)
    manifest = json.loads((tmp_path / "study.json").read_text())
    (tmp_path / "study.json").write_text(json.dumps(manifest | {"format": 3}))
    for attempt in (lambda: lkmnd.load_results(tmp_path), lambda: study(frame, output=tmp_path)):
        with pytest.raises(lkmnd.InputError, match="upgrade lkmnd"):
            attempt()


@pytest.mark.parametrize("name", ["=1+1", "'quoted", "NA", "007"])
def test_a_models_name_stays_text(frame, tmp_path, name):
    study(frame, predict_pipeline(BiasScorer(), name=name), output=tmp_path)
    assert not (tmp_path / "curves.csv").read_text().split("\n")[1].startswith("=")
    assert set(lkmnd.load_results(tmp_path).judge().curves.model) == {name}
