"""Single queries, batch prediction and top-N evaluation."""

import numpy as np
import pytest
from lenskit import batch, metrics, recommend
from lenskit.data import ItemList, ItemListCollection
from lenskit.pipeline import predict_pipeline, topn_pipeline
from lenskit.training import TrainingOptions

from lkmnd.data.datasets import to_dataset
from lkmnd.data.window import Window
from lkmnd.evaluation.evaluator import Profile
from lkmnd.splitting.folds import Fold
from lkmnd.splitting.registry import make_folds
from lkmnd.study.choice import choose_model
from lkmnd.study.plan import Plan
from lkmnd.study.spec import Study
from lkmnd.study.worker import Worker
from tests.helpers import described

QUERIES = 200
PEER_LISTS = 2000
"""LensKit's batch runner makes at most so many lists."""
TOP_N_PEERS = {
    "bpr": "bpr",
    "fm-mcmc": "fm-mcmc",
    "hybrid-knn": "iknn-explicit",
    "tfidf": "iknn-explicit",
}
"""The model that LensKit runs in place of each."""
NEAREST = {
    "bmf": "als-biased",
    "time-mf": "als-biased",
    "fm-mcmc": "als-biased",
    "bpr": "als-implicit",
    "hybrid-knn": "iknn-explicit",
}


def quick(name):
    """How long a model trains does not change how long it takes to score."""
    if name == "tfidf":
        return choose_model(name).fresh()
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


@pytest.mark.parametrize("who", ["lkmnd", "LensKit's runner"])
def test_batch_prediction(measure, work, who):
    """One trained model, through ``score_pairs`` and through ``lenskit.batch.predict``."""
    job = "batch prediction, bmf"
    model = quick("bmf")
    pipeline = predict_pipeline(model)
    pipeline.train(work.dataset, TrainingOptions(rng=0))
    test = work.test[["user_id", "item_id"]]
    if who == "lkmnd":
        measure(job, who, lambda: model.score_pairs(test.user_id, test.item_id))
        return
    users = test.user_id.unique()
    some = ItemListCollection.from_df(test[test.user_id.isin(users[:PEER_LISTS])])
    measure(job, who, lambda: batch.predict(pipeline, some), scale=len(users) / len(some))


@pytest.mark.parametrize("name", TOP_N_PEERS)
@pytest.mark.parametrize("who", ["lkmnd", "LensKit"])
def test_top_n_evaluation(measure, work, name, who):
    """The harness, against LensKit's batch runner and metrics."""
    model = name if who == "lkmnd" else TOP_N_PEERS[name]
    log = described(work.log) if model == "tfidf" else work.log
    fold = make_folds(log, "sliding", 11, 1)[0]
    if len(log.users) * len(log.items) > 2e10:  # the first tenth of the test period
        fold = Fold(fold.test_start, (9 * fold.test_start + fold.test_end) // 10)
    study = Study(
        data=log,
        models=[quick(model)],
        task="topn",
        history="all",
        split=lambda times, segments, folds: [fold],
        serve="frozen",
        candidates="all",
        exclude_seen="kept",
    )
    plan = Plan(study)
    evaluator = Worker.of(plan).evaluator(plan.models[0].task, plan.folds[0])
    window = Window.of_log(plan.log, evaluator.past)
    trained = plan.models[0].trained(window, np.random.default_rng(0))
    job = f"top-N evaluation, {name}"
    if who == "lkmnd":
        whole = Profile(cut=lambda histories: histories, is_training_data=True, tags_from=0)
        evaluator.measure(trained, whole, keep_outputs=False)  # loads the kernels
        measure(job, who, lambda: evaluator.measure(trained, whole, keep_outputs=False))
        return

    pipeline = topn_pipeline(trained.model)
    pipeline.train(to_dataset(window), TrainingOptions(retrain=False))
    lists = evaluator.test_lists()
    test = ItemListCollection.from_arrow(lists[: PEER_LISTS if len(log.items) < 20_000 else 200])
    collector = metrics.MeasurementCollector()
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

    peer = "LensKit's runner" if model == name else "LensKit's item KNN"
    measure(job, peer, evaluate, scale=len(lists) / len(test))


@pytest.mark.parametrize("name", ["bmf", "time-mf", "bpr", "plsa"])
@pytest.mark.parametrize("who", ["lkmnd", "LensKit"])
def test_folding_in(measure, work, name, who):
    """One call of the component, whose history is a user's rows but for the last."""
    model = quick(name if who == "lkmnd" else NEAREST.get(name, "als-implicit"))
    model.train(work.dataset, TrainingOptions(rng=0))
    train = work.train
    starts = train.user_starts[:-1]
    ends = train.user_starts[1:] - 1
    item_ids = train.items.ids.to_numpy()[train.item_codes]
    step = max(len(starts) // QUERIES, 1)
    histories = [
        ItemList(item_ids[start:end], rating=train.ratings[start:end])
        for start, end in zip(starts[::step], ends[::step], strict=True)
    ]
    asked = ItemList(item_ids[:1])
    measure(
        f"folding in, {name}",
        who,
        lambda: [model(history, asked) for history in histories],
        scale=1 / len(histories),
    )
