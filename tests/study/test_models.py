"""Naming models, and adding models and splitters from other packages."""

import numpy as np
import pytest
from lenskit.basic import BiasScorer
from lenskit.data import ItemList
from lenskit.pipeline import Component, topn_pipeline

import lkmnd
from lkmnd.study.choice import choose_model
from tests.helpers import study

TOY = """
from lkmnd import Fold
from lenskit.basic import BiasScorer
from lenskit.pipeline import predict_pipeline

def piped(damping=1):
    return predict_pipeline(BiasScorer(damping=damping))

def halves(times, segments, folds):
    return [Fold(times[len(times) // 2], times[-1] + 1, [times[len(times) // 4]])]

def overlapping(times, segments, folds):
    return [Fold(times[100], times[300]), Fold(times[200], times[400])]
"""
ENTRY_POINTS = """
[lkmnd.models]
toy = tests.helpers:Constant
toy-pipeline = toy_plugin:piped
toy-missing = no_such_module:thing
[lkmnd.splitters]
halves = toy_plugin:halves
overlapping = toy_plugin:overlapping
"""


@pytest.fixture
def toy_package(tmp_path, monkeypatch):
    (tmp_path / "toy_plugin.py").write_text(TOY)
    (info := tmp_path / "toy-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path)


def test_another_package_adds_models_and_splitters(frame, toy_package, cli):
    summary = study(frame, ["toy", "toy-pipeline:damping=3"], split="halves", history="1").summary
    assert summary.model.tolist() == ["toy", "toy-pipeline"]
    assert summary.variant.tolist() == ["default", "damping=3"]
    assert (set(summary.train_ratings), set(summary.test_ratings)) == ({825}, {1650})
    assert summary["MAE.global"][0] == pytest.approx((frame.rating[1650:] - 3).abs().mean())
    assert "toy-pipeline" in cli("models").output
    with pytest.raises(lkmnd.InputError, match="cannot load toy-missing"):
        study(frame, "toy-missing")
    with pytest.raises(lkmnd.InputError, match="overlap"):
        study(frame, split="overlapping")


def test_settings_are_typed():
    model = choose_model("fm-mcmc: epochs=5, time_features=True,item_attributes=[genres, year]")
    config = model.prototype.config
    assert (config.epochs, config.time_features, config.item_attributes) == (
        5,
        True,
        ["genres", "year"],
    )
    assert model.variant == "epochs=5,time_features=true,item_attributes=[genres,year]"
    assert choose_model("bias:damping.user=2").prototype.config.damping == {"user": 2}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("fm-mcm", "did you mean 'fm-mcmc'"),
        ("bmf:epoks=3", "did you mean 'epochs'"),
        ("als-biased:epoks=3", "did you mean 'epochs'"),
        ("svd:embeding_size=3", "did you mean 'embedding_size'"),
        ("bmf:epochs=-1", "epochs = -1"),
        ("bmf:epochs", "key=value"),
        ("nowhere.toml", "does not exist"),
        (7, "not a model"),
    ],
)
def test_a_bad_model_is_explained(given, message):
    with pytest.raises(lkmnd.InputError, match=message):
        choose_model(given)


@pytest.mark.filterwarnings("ignore:.*does not fully implement Trainable")
def test_a_component_that_lenskit_would_never_train_is_refused():
    class Forgetful(Component[ItemList]):
        config: None

        def train(self, data, options): ...
        def __call__(self, items: ItemList) -> ItemList: ...

    with pytest.raises(lkmnd.InputError, match="no is_trained"):
        choose_model(topn_pipeline(Forgetful(), predicts_ratings=True))


def test_models_with_one_name_stay_apart(frame):
    summary = study(frame, [BiasScorer(), BiasScorer(damping=9), "bias", "bias"]).summary
    assert summary.model.unique().tolist() == ["BiasScorer", "BiasScorer (2)", "bias"]
    assert len(summary) == 3 * 6


def test_a_subclass_is_called_through_its_own_methods(frame):
    class Gloomy(lkmnd.BiasedSGDScorer):
        def __call__(self, query: object, items: ItemList) -> ItemList:
            return ItemList(items, scores=super().__call__(query, items).scores() - 2)

    assert study(frame, Gloomy(epochs=1)).summary["MAE.global"].min() > 1.5


class Weighted:
    def __init__(self, weights=None):
        self.weights = weights

    def fit(self, events, seed):
        pass

    def score(self, queries, items):
        return np.tile(np.asarray(self.weights)[items + 100], (len(queries), 1))


def test_a_study_file_may_name_a_model_whose_last_setting_is_a_file(frame, tmp_path):
    (tmp_path / "study.toml").write_text(f'models = ["{__name__}:Weighted:weights=w.json"]')
    cells = lkmnd.plan_study(frame, config=tmp_path / "study.toml", segments=6)
    assert set(cells.variant) == {"weights=w.json"}


def test_settings_that_only_print_alike_do_not_share_their_cells(frame):
    weights = np.arange(5000.0)
    reversed_inside = np.concatenate([weights[:10], weights[-11:9:-1], weights[-10:]])
    assert repr(weights) == repr(reversed_inside)
    models = [{"name": Weighted, "weights": given} for given in (weights, reversed_inside)]
    summary = study(frame, models, history="all", folds=1).summary
    assert summary["RecipRank.mean"].nunique() == 2


class Panicking(Weighted):
    def fit(self, events, seed):
        raise type("PanicException", (BaseException,), {})("index out of bounds")


def test_a_panic_in_one_model_does_not_stop_the_others(frame):
    with pytest.raises(lkmnd.IncompleteStudyError, match="Panicking failed: Panic") as raised:
        study(frame, [Panicking, "bias"])
    assert set(raised.value.result.summary.model) == {"bias"}
