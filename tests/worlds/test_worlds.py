"""Default studies of worlds whose answer is known. benchmarks/worlds.py runs many seeds."""

import numpy as np
import pytest

import lkmnd
from lkmnd.report.study_page import study_page
from tests.worlds import generators
from tests.worlds.trials import TOLERANCE, WORLDS, trial


@pytest.mark.parametrize("name", WORLDS)
@pytest.mark.parametrize("models", ["time-knn", pytest.param(None, marks=pytest.mark.system)])
def test_the_default_study_is_right(name, models):
    found = trial(WORLDS[name], seed=0, models=models)
    assert (found.true_cost <= TOLERANCE).all(), found
    assert WORLDS[name].is_right(*found.loc["time-knn", ["status", "days"]]), found


@pytest.mark.parametrize(
    ("generate", "model", "use", "words"),
    [
        (generators.favourites, "repeat", "profile", "it is the user's profile that needs"),
        (generators.companions, "time-knn", "training", "it is training that needs"),
    ],
)
@pytest.mark.usefixtures("no_pictures")
def test_the_use_that_needs_the_history_is_named(cli, tmp_path, generate, model, use, words):
    log = generate(np.random.default_rng(0), 3 * generators.YEAR, 1.0)
    log.to_parquet(tmp_path / "log.parquet")
    options = "--policy training-only --policy profile-only --history 90d,1y,all --folds 4 --jobs 1"
    out = tmp_path / "out"
    printed = cli("curve", tmp_path / "log.parquet", "-m", model, "-o", out, *options.split())
    result = lkmnd.load_results(out)
    assert result.uses.needs.tolist() == [use]
    assert words in printed.output
    sections = {section.title: section.elements for section in study_page(result).sections}
    assert words in sections["Which use needs the history"][0].text
    for policy in ("training-only", "profile-only"):
        with pytest.raises(lkmnd.InputError, match="cuts one use of history"):
            lkmnd.minimize_log(log, results=result, policy=policy)


def test_lists_full_of_retired_items_justify_nothing():
    log = generators.retired_items(np.random.default_rng(0), 3 * generators.YEAR, 1.0)
    settings = {"history": "90d,all", "candidates": "all", "jobs": 1, "progress": False}
    result = lkmnd.history_curve(log, "popular", **settings)
    assert result.verdicts.sufficient_history.iloc[-1] == "90d"
    assert "Caution: retired items took" in result.headlines[0]
    with pytest.raises(lkmnd.InputError, match="--candidates live"):
        lkmnd.minimize_log(log, results=result)


def test_repeat_targets_and_a_weak_model_are_pointed_out():
    log = generators.favourites(np.random.default_rng(0), 2 * generators.YEAR, 0.5)
    models = ["trending", "repeat", "trending:half_life=0.1,seasonal=false"]
    result = lkmnd.history_curve(log, models, history="1y,all", folds=3, jobs=1, progress=False)
    assert ["does not beat trending" in text for text in result.headlines] == [False, False, True]
    points = result.curves.query("model == 'repeat' and population == 'all' and history == '1y'")
    scores = points.set_index("metric").value
    assert scores["RepeatNDCG@10"] > 5 * scores["NewNDCG@10"]
    assert f"had before it scores {scores['RepeatNDCG@10']:.3f}" in result.target_sentences[1]
