"""Single queries, batch prediction and top-N evaluation."""

import numpy as np
import pytest
from lenskit import batch, metrics, recommend
from lenskit.data import ItemListCollection
from lenskit.pipeline import predict_pipeline, topn_pipeline
from lenskit.training import TrainingOptions
from lkmnd.evaluation.shortcuts import route_to
from lkmnd.evaluation.window import Window

import lkmnd
from lkmnd.data.matrix import Matrix
from lkmnd.evaluation.ranking import RankingExam
from lkmnd.evaluation.ranking_metrics import RankingMetrics
from lkmnd.splitting.folds import Fold
from lkmnd.splitting.registry import make_folds
from lkmnd.study.choice import choose_model

QUERIES = 200
NEAREST = {
    "bmf": "als-biased",
    "time-mf": "als-biased",
    "fm-mcmc": "als-biased",
    "bpr": "als-implicit",
    "hybrid-knn": "iknn-explicit",
}


def quick(name):
    """How long a model trains does not change how long it takes to score."""
    settings = {"save_nbrs": 500} if "knn" in name else {"embedding_size": 10, "epochs": 1}
    if name == "fm-mcmc":
        settings["epochs"] = 38  # enough for the default number of draws
    return choose_model(name, settings).fresh()


@pytest.mark.parametrize("name", NEAREST)
@pytest.mark.parametrize("who", ["lkmnd", "LensKit"])
def test_one_query(measure, work, name, who):
    pipeline = topn_pipeline(quick(name if who == "lkmnd" else NEAREST[name]))
    pipeline.train(work.dataset, TrainingOptions(rng=0))
    users = work.test.user_id.unique()[:QUERIES].tolist()
    recommend(pipeline, users[0], 10)
    measure(
        f"one query, {name}",
        who,
        lambda: [recommend(pipeline, u, 10) for u in users],
        scale=1 / len(users),
    )


@pytest.mark.parametrize("who", ["lkmnd", "LensKit"])
def test_batch_prediction(measure, work, who):
    pipeline = predict_pipeline(model := quick("bmf" if who == "lkmnd" else "als-biased"))
    pipeline.train(work.dataset, TrainingOptions(rng=0))
    test = work.test[["user_id", "item_id"]]
    if who == "lkmnd":
        measure("batch prediction", who, lambda: model.score_pairs(test.user_id, test.item_id))
        return
    users = test.user_id.unique()
    some = ItemListCollection.from_df(test[test.user_id.isin(users[:2000])])
    measure(
        "batch prediction", who, lambda: batch.predict(pipeline, some), scale=len(users) / len(some)
    )


@pytest.mark.parametrize("name", ["bpr", "fm-mcmc"])
@pytest.mark.parametrize("who", ["lkmnd", "LensKit"])
def test_top_n_evaluation(measure, work, name, who):
    log = work.log
    fold = make_folds(log, "sliding", 11, 1)[0]
    if len(log.users) * len(log.items) > 2e10:  # the first tenth of the test period
        fold = Fold(fold.test_start, (9 * fold.test_start + fold.test_end) // 10)
    exam = RankingExam(log, fold, "kept", RankingMetrics([], 100))
    route = route_to(model := quick(name), window := Window(Matrix.from_log(log, exam.past)))
    route.train(np.random.default_rng(0))
    if who == "lkmnd":
        lkmnd.history_curve(lkmnd.generate_log(3000).log, "popular", history="1", progress=False)
        measure(f"top-N evaluation, {name}", who, lambda: exam.measure(route, keep_outputs=False))
        return
    pipeline, lists = topn_pipeline(model), exam.test.test_lists()
    pipeline.train(window.dataset(), TrainingOptions(retrain=False))
    test, collector = ItemListCollection.from_arrow(lists[:500]), metrics.MeasurementCollector()
    for metric in (
        metrics.NDCG(10),
        metrics.Recall(10),
        metrics.Hit(10),
        metrics.RecipRank(),
        metrics.RBP(),
    ):
        collector.add_metric(metric)

    def evaluate():
        return collector.measure_run(batch.recommend(pipeline, test, 100), test)

    measure(f"top-N evaluation, {name}", who, evaluate, scale=len(lists) / len(test))
