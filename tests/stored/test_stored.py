import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lenskit.data import ItemListCollection

import lkmnd
from lkmnd.models.registry import MODELS
from tests.stored.make import answers

FOLDERS = sorted(Path(__file__).parent.glob("format-*"))


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


def test_stored_results_open_whole_and_can_be_judged_again(cli, folder, tmp_path):
    expected = json.loads((folder / "expected.json").read_text())
    cli("report", shutil.copytree(folder / "results", tmp_path / "copy"))
    for result in map(lkmnd.load_results, (folder / "results", tmp_path / "copy")):
        assert result.curves.value.tolist() == pytest.approx(expected["values"])
        lists = [len(ItemListCollection.load_parquet(file)) for file in result.outputs.values()]
        assert len(lists) == expected["outputs"] and min(lists) > 0


def test_stored_models_score_as_they_did(folder):
    for name, scores in json.loads((folder / "expected.json").read_text())["scores"].items():
        model = pickle.loads((folder / f"models/{name}.pkl").read_bytes())
        found = answers(model, model_format=int(folder.name.removeprefix("format-")))
        np.testing.assert_allclose(found, scores, atol=1e-4, err_msg=name)


def test_every_model_has_a_stored_example():
    stored = {file.stem for folder in FOLDERS for file in folder.glob("models/*.pkl")}
    assert stored >= {name for name, entry in MODELS.items() if entry.path.startswith("lkmnd")}


def test_format_1_keeps_its_verdicts_until_it_is_judged_again(cli, tmp_path, no_pictures):
    stored = FOLDERS[0] / "results"
    result = lkmnd.load_results(stored)
    result.save(tmp_path / "copy")
    written = pd.read_csv(stored / "verdicts.csv", dtype=str)
    assert list(result.verdicts) == list(written)
    assert result.verdicts.reason.tolist() == written.reason.tolist()
    assert "as lkmnd 0.1.0 judged it" in lkmnd.load_results(tmp_path / "copy").headlines[0]

    cli("report", tmp_path / "copy")
    judged = lkmnd.load_results(tmp_path / "copy")
    assert judged.study["format"] == 2 and judged.is_of_format_1
    assert judged.verdicts.cost.notna().any()
