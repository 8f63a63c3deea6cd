"""
Measure accuracy on MovieLens 100K's published folds, and write it into docs/models/README.md.

    python -m benchmarks.accuracy FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from lenskit import batch, topn_pipeline
from lenskit.data import ItemListCollection, from_interactions_df
from lenskit.metrics import NDCG, MeasurementCollector
from lenskit.training import TrainingOptions

import lkmnd
from benchmarks.table import PAGE, markdown, replace_table
from lkmnd.study.choice import choose_model

RATERS = [
    "bmf",
    "time-mf",
    "time-mf:embedding_size=0",
    "fm-mcmc:epochs=200",
    "fm-mcmc:epochs=200,time_features=true,implicit_features=true",
    "hybrid-knn",
]
RANKERS = ["popular", "bpr", "plsa", "plsa:tempering=0.8", "lda"]


def errors(name, train, test):
    model = choose_model(name).fresh()
    model.train(from_interactions_df(train), TrainingOptions(rng=0))
    gaps = (
        np.clip(model.score_pairs(test.user_id, test.item_id, test.timestamp), 1, 5) - test.rating
    )
    return {"Model": f"`{name}`", "RMSE": (gaps**2).mean() ** 0.5, "MAE": gaps.abs().mean()}


def ndcg(name, train, test):
    pipeline = topn_pipeline(choose_model(name).fresh())
    collector = MeasurementCollector()
    pipeline.train(from_interactions_df(train), TrainingOptions(rng=0))
    collector.add_metric(NDCG(10))
    liked = test[test.rating > test.user_id.map(train.groupby("user_id").rating.mean())]
    lists = ItemListCollection.from_df(liked, "user_id")
    summary = collector.measure_run(batch.recommend(pipeline, lists, 10), lists).summary_metrics
    return {"Model": f"`{name}`", "NDCG@10": summary["NDCG@10.mean"]}


def similarities(train, test):
    structure, found = lkmnd.diagnose_knn(train, test, max_nbrs=(10, 20, 40))
    by_count = found.query("users == 'all'").pivot(
        index="similarity", columns="max_nbrs", values="MAE"
    )
    by_user = found.query("users != 'all' and max_nbrs == 20").pivot(
        index="similarity", columns="users", values="MAE"
    )
    return structure.drop(columns="train_time").join(
        by_count.join(by_user).add_prefix("MAE, "), "similarity"
    )


def main(folder):
    folds = [
        [lkmnd.read_log(Path(folder, f"u{n}.{part}")).to_frame() for part in ("base", "test")]
        for n in range(1, 6)
    ]
    rows = [errors(name, *fold) for name in RATERS for fold in folds] + [
        ndcg(name, *fold) for name in RANKERS for fold in folds
    ]
    tables = [
        pd.DataFrame(rows).groupby("Model", sort=False).mean(),
        pd.concat(similarities(*fold) for fold in folds).groupby("similarity", sort=False).mean(),
    ]
    cells = [
        table.map("{:.4f}".format, na_action="ignore").fillna("").reset_index() for table in tables
    ]
    replace_table(PAGE.parent / "models" / "README.md", "\n".join(map(markdown, cells)))


if __name__ == "__main__":
    main(sys.argv[1])
