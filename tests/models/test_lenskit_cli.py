"""Each pipeline file and search space, through LensKit's own commands."""

import json
import pickle
import subprocess
import sys

import pytest
from click.testing import CliRunner
from lenskit import recommend
from lenskit.cli.recommend import recommend as recommend_command
from lenskit.cli.train import train
from lenskit.cli.tune import tune

import lkmnd
from lkmnd.api.splits import write_split
from lkmnd.models.registry import MODELS
from tests.helpers import CONFIGS, described

OURS = [name for name, entry in MODELS.items() if entry.path.startswith("lkmnd")]


def run(command, *args):
    result = CliRunner().invoke(command, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    log = described(lkmnd.generate_log(1500, n_users=25, n_items=150, stay=0.6).log)
    write_split(log, lkmnd.find_cutoffs(log), folder := tmp_path_factory.mktemp("split"))
    return folder


def test_trained_pipelines_recommend_the_same_in_a_new_process(split, tmp_path):
    files, expected = [tmp_path / f"{name}.pkl" for name in [*OURS, "bpr-tfidf"]], []
    for file in files:
        run(
            train,
            "--config",
            CONFIGS / f"pipelines/{file.stem}.toml",
            "-o",
            file,
            split / "test/train",
        )
        run(recommend_command, "--no-print", "-n", 5, file, 3)
        listed = recommend(pickle.loads(file.read_bytes()), 3, 5)
        assert len(listed) == 5
        expected.append([listed.ids().tolist(), listed.scores().tolist()])
    code = """if True:
        import json, pickle, sys, lenskit
        lists = [lenskit.recommend(pickle.load(open(file, "rb")), 3, 5) for file in sys.argv[1:]]
        print(json.dumps([[listed.ids().tolist(), listed.scores().tolist()] for listed in lists]))
    """
    assert (
        json.loads(subprocess.check_output([sys.executable, "-c", code, *files]).splitlines()[-1])
        == expected
    )


@pytest.mark.parametrize("name", OURS)
def test_each_search_space_can_be_tuned(split, tmp_path, name):
    data = ["-T", split / "tune/train", "-V", split / "tune/test.parquet"]
    metric = "RMSE" if MODELS[name].tasks[0] == "rating" else "NDCG"
    run(
        tune,
        *data,
        "-m",
        metric,
        "--max-points",
        1,
        CONFIGS / f"search/{name}.toml",
        tmp_path / "out",
    )
    assert 0 < json.loads((tmp_path / "out/best-result.json").read_text())[metric] < 1.5
