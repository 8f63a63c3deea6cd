"""Each pipeline file and search space, through LensKit's own commands."""

import json
import pickle
import subprocess
import sys
from pkgutil import resolve_name

import numpy as np
import pytest
from click.testing import CliRunner
from lenskit import Pipeline, recommend
from lenskit.als import ImplicitMFScorer
from lenskit.cli.recommend import recommend as recommend_command
from lenskit.cli.train import train
from lenskit.cli.tune import tune
from lenskit.data import Dataset
from lenskit.training import TrainingOptions
from lenskit.tuning import PipelineTuner, TuningSpec

import lkmnd
from lkmnd.api.splits import write_split
from lkmnd.models.registry import MODELS
from tests.helpers import CONFIGS, described

OURS = [name for name, entry in MODELS.items() if entry.path.startswith("lkmnd")]


def searched(quick):
    """The models that have a search space. The slow ones are left to the system tests."""
    return [
        pytest.param(name, marks=[] if quick(name) else pytest.mark.system)
        for name in MODELS
        if name != "popular"
    ]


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


@pytest.mark.parametrize("name", searched(quick=lambda name: "flexmf" not in name))
def test_a_search_starts_with_the_default_model_and_trains_it_in_full(name):
    tuner = PipelineTuner(TuningSpec.load(CONFIGS / f"search/{name}.toml"))
    scorer = Pipeline.from_config(tuner.pipeline).component("scorer")
    entry = MODELS[name]
    assert scorer.config == resolve_name(entry.path)(**entry.settings).config
    for setting, values in tuner.spec.space["scorer"].items():
        assert values.min <= getattr(scorer.config, setting) <= values.max
    if tuner.iterative:
        assert tuner.spec.search.max_epochs == scorer.config.epochs
        assert tuner.spec.search.plateau_min_rel_improvement <= -1


@pytest.mark.parametrize("name", searched(quick=lambda name: name in ("hybrid-knn", "lda")))
def test_lenskit_tune_ends_no_worse_than_the_defaults(split, tmp_path, monkeypatch, name):
    monkeypatch.setattr("lenskit.tuning._base.spawn_seed", lambda _: np.random.SeedSequence(0))
    file = CONFIGS / f"search/{name}.toml"
    search = TuningSpec.load(file).search
    data = ["-T", split / "tune/train", "-V", split / "tune/test.parquet"]
    run(tune, *data, "-m", search.metric, "--max-points", 2, file, tmp_path)
    default, other = map(json.loads, (tmp_path / "trials.ndjson").read_text().splitlines())
    assert default.get("attempted_epochs", search.max_epochs) == search.max_epochs

    def final_value(trial):
        return trial.get("final_metric", trial[search.metric])

    best = json.loads((tmp_path / "best-result.json").read_text())
    better = min if search.metric == "RMSE" else max
    assert 0 < final_value(best) == better(final_value(default), final_value(other)) < 1.5


def test_implicit_als_can_be_solved_at_the_hardest_point_of_its_search(split):
    space = TuningSpec.load(CONFIGS / "search/als-implicit.toml").space["scorer"]
    scorer = ImplicitMFScorer(
        embedding_size=space["embedding_size"].max,
        regularization=space["regularization"].min,
        weight=space["weight"].max,
    )
    scorer.train(Dataset.load(split / "tune/train"), TrainingOptions(rng=0))
    assert np.isfinite(scorer.item_embeddings).all()
