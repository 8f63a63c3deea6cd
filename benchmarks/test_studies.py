"""Whole studies: the paper's 7 lengths on 4 folds."""

import time

import numpy as np
import pytest
from lenskit import batch
from lenskit.data import ItemListCollection, from_interactions_df
from lenskit.metrics import MAE, RMSE, MeasurementCollector
from lenskit.pipeline import predict_pipeline

import lkmnd
from benchmarks import peers
from benchmarks.commands import LKMND, time_process
from lkmnd.data.matrix import Matrix
from lkmnd.study.choice import choose_model

PAPER = ["bmf:epochs=30", "fm-mcmc:epochs=30"]
CELLS = 28


def sweep(work, models):
    return lkmnd.history_curve(work.log, models, history="1..7", progress=False)


def middle_cell(log):
    """The rows of the cell of average size: the newest segment, and the four before it."""
    step = len(log) // 11
    return slice(6 * step, 10 * step), slice(10 * step, None)


def test_the_papers_study(measure, work):
    lkmnd.history_curve(lkmnd.generate_log(3000).log, PAPER, history="1", progress=False)
    result = measure("the paper's study", "lkmnd", lambda: sweep(work, PAPER), once=True)
    curves = result.curves.query("population == 'all' and metric == 'RMSE'")
    points = curves.merge(result.frontier[["model", "history", "train_time"]])
    measure.record(
        by_history=points[["model", "history", "value", "train_time"]].to_dict("records")
    )


def test_the_papers_study_as_a_command(measure, work, tmp_path):
    work.log.to_frame().to_parquet(tmp_path / "log.parquet")
    args = ["curve", tmp_path / "log.parquet", "-m", PAPER[0], "-m", PAPER[1], "--history", "1..7"]
    time_process(
        measure,
        "lkmnd curve, with report",
        "lkmnd",
        LKMND,
        *args,
        "-o",
        tmp_path / "out",
        once=True,
    )


def test_the_papers_study_on_peers(measure, work):
    """One cell of each, and two of myFM's sweeps. Only building inputs and training are counted."""
    matrix = Matrix.from_log(work.log, middle_cell(work.log)[0])

    def cell():
        start, fm = time.perf_counter(), peers.MyFM(matrix, 10)
        peers.Cornac(matrix, 10).fit()
        return time.perf_counter() - start + fm.fit(2).seconds

    measure.record(
        seconds=CELLS
        * measure("the paper's study", "myFM and Cornac", cell, scale=CELLS, once=True)
    )


@pytest.mark.parametrize("model", ["bias", "als-biased:embedding_size=10"])
@pytest.mark.parametrize("who", ["lkmnd", "LensKit"])
def test_a_study_of_a_lenskit_model(measure, work, model, who):
    job = f"a study of {model.partition(':')[0]}"
    if who == "lkmnd":
        measure(job, who, lambda: sweep(work, model))
        return
    train, test = map(work.log.to_frame, middle_cell(work.log))
    users, collector = test.user_id.unique(), MeasurementCollector()
    collector.add_metric(RMSE())
    collector.add_metric(MAE())
    some = test[test.user_id.isin(users[:3000])]

    def cell():
        start, pipeline = time.perf_counter(), predict_pipeline(choose_model(model).fresh())
        pipeline.train(from_interactions_df(train))
        trained, lists = time.perf_counter(), ItemListCollection.from_df(some, "user_id")
        collector.measure_run(batch.predict(pipeline, lists), lists)
        return trained - start + (time.perf_counter() - trained) * len(users) / len(lists)

    measure.record(seconds=CELLS * measure(job, who, cell, scale=CELLS))


def test_the_verdict(measure, work):
    result = sweep(work, "bias")
    judged = measure("curves and verdict", "lkmnd", result.judge)
    assert np.isfinite(judged.curves.value).all()
