"""The harness's numbers, against LensKit's own."""

import numpy as np
import pytest
from lenskit.als import BiasedMFScorer
from lenskit.basic import BiasScorer
from lenskit.data import ItemListCollection
from lenskit.metrics import MAE, RMSE, MeasurementCollector
from lenskit.pipeline import predict_pipeline

import lkmnd
from lkmnd.models.registry import MODELS
from tests.helpers import CONFIGS, Constant, Silent, study

RATERS = [name for name, entry in MODELS.items() if entry.tasks[0] == "rating"]


def test_metrics_equal_lenskits_on_the_saved_outputs(frame, tmp_path, no_pictures):
    study(frame, ["bmf", "iknn-explicit"], save_outputs=True, output=tmp_path, history="1,all")
    result = lkmnd.load_results(tmp_path)
    folders = {model["model"]: model["outputs"] for model in result.study["study"]["models"]}
    for cell in result.summary.to_dict("records"):
        name = f"recent-fold{cell['fold']}-history{cell['history']}-repeat0.parquet"
        outputs = ItemListCollection.load_parquet(tmp_path / folders[cell["model"]] / name)
        test = ItemListCollection.load_parquet(
            tmp_path / f"outputs/test-rating-fold{cell['fold']}.parquet"
        )
        collector = MeasurementCollector()
        collector.add_metric(RMSE())
        collector.add_metric(MAE())
        collector.add_collection_measurements(outputs, test)

        expected = collector.summary_metrics()
        assert {key: cell[key] for key in expected} == pytest.approx(expected, rel=1e-5)
        table = result.user_metrics
        own = table[
            (
                table[["model", "fold", "history"]]
                == [cell["model"], cell["fold"], cell["history"]]
            ).all(axis=1)
        ]
        theirs = collector.list_metrics()
        assert own.user_id.tolist() == theirs.index.tolist()
        np.testing.assert_allclose(own[["RMSE", "MAE"]], theirs[["RMSE", "MAE"]], rtol=1e-5)


def test_curves_pool_the_ratings_of_all_folds(frame):
    result = study(frame)
    cells = result.summary.query("history == '2'")
    curve = result.curves.query("history == '2' and population == 'all'").set_index("metric")
    pooled = np.sqrt(np.average(cells["RMSE.global"] ** 2, weights=cells.test_ratings))
    assert curve.value["RMSE"] == pytest.approx(pooled)
    assert curve.value["MAE"] == pytest.approx(
        np.average(cells["MAE.global"], weights=cells.test_ratings)
    )
    assert curve.data_share["RMSE"] == pytest.approx((2 + 2) / (5 + 4))


@pytest.mark.parametrize("name", [name for name in RATERS if MODELS[name].path.startswith("lkmnd")])
def test_our_models_score_the_same_through_their_pipeline_file(frame, name):
    direct, piped = (
        study(frame, m, history="1,all", folds=1)
        for m in (name, CONFIGS / f"pipelines/{name}.toml")
    )
    np.testing.assert_allclose(direct.user_metrics.RMSE, piped.user_metrics.RMSE, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "scorer"),
    [
        ("bias", BiasScorer(damping=5)),
        ("als-biased:embedding_size=8", BiasedMFScorer(embedding_size=8)),
    ],
)
def test_registered_models_equal_a_pipeline_with_a_damped_fallback(frame, name, scorer):
    pipeline = predict_pipeline(scorer, fallback=BiasScorer(damping=5))
    direct, piped = (
        study(frame, model, history="1,all").user_metrics for model in (name, pipeline)
    )
    np.testing.assert_allclose(direct.RMSE, piped.RMSE, rtol=1e-4)
    assert direct.n_fallback.equals(piped.n_fallback)


def test_missing_scores_are_filled_by_the_damped_bias_model(frame):
    silent, bias = (study(frame, model) for model in (Silent(), "bias"))
    np.testing.assert_allclose(silent.user_metrics.RMSE, bias.user_metrics.RMSE, rtol=1e-5)
    assert (set(silent.summary.fallback_share), set(bias.summary.fallback_share)) == ({1}, {0})
    assert "the fallback, not the model, scored 100%" in silent.headlines[0]


def test_predictions_are_clipped_to_the_scale_before_the_cutoff(frame):
    class Huge(Constant):
        config: None
        score = 1e6

    frame.loc[len(frame) - 1, "rating"] = 80
    result = study(frame, Huge(), folds=1, history="1")
    test = frame.rating[-result.summary.test_ratings.item() :]
    assert result.summary["MAE.global"].item() == pytest.approx(np.abs(test - 5).mean())


@pytest.mark.parametrize(
    "name", [name for name in RATERS if MODELS[name].path.startswith("lenskit")]
)
def test_each_of_lenskits_rating_models_runs(frame, name, monkeypatch):
    monkeypatch.setenv("LK_TORCH_COMPILE", "0")
    summary = study(frame, name, history="all", folds=1).summary
    assert summary["RMSE.global"].item() < 1.3 * frame.rating.std()
    assert summary.fallback_share.item() < 0.6


def test_more_history_helps_on_real_ratings(movielens):
    curve = lkmnd.history_curve(movielens, "bias", segments=11, progress=False).curves
    values = curve.query("population == 'all' and metric == 'RMSE'").set_index("history").value
    assert values.index.tolist() == [*"1234567", "all"]
    assert 0.95 < values["all"] < values["1"] < 1.05
