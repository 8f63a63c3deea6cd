"""Whole studies: the paper's 7 lengths on 4 folds, and the default ones."""

import time
from tempfile import mkdtemp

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
from lkmnd.report.page import write_page
from lkmnd.report.study_page import study_page
from lkmnd.study.choice import choose_model

PAPER = ["bmf:epochs=30", "fm-mcmc:epochs=30"]
CELLS = 28
TASKS = {"topn": "top-N", "rating": "rating"}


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
        epochs=peers.EPOCHS,
        by_history=points[["model", "history", "value", "train_time"]].to_dict("records"),
    )


def test_the_papers_study_as_a_command(measure, work, tmp_path):
    work.log.to_frame().to_parquet(tmp_path / "log.parquet")
    args = ["curve", tmp_path / "log.parquet", "-m", PAPER[0], "-m", PAPER[1], "--history", "1..7"]
    job = "the paper's study, by command, with report"
    time_process(measure, job, "lkmnd", LKMND, *args, "-o", tmp_path / "out", once=True)


def test_the_papers_study_on_peers(measure, work):
    """Only building inputs and training are counted. A large log gets one cell and two sweeps."""
    log = work.log

    def train(rows, sweeps):
        matrix = Matrix.from_log(log, rows)
        start = time.perf_counter()
        peers.Cornac(matrix, 10).fit()
        fm = peers.MyFM(matrix, 10)
        return time.perf_counter() - start + fm.fit(sweeps).seconds

    def study():
        if work.is_large:
            return CELLS * train(middle_cell(log)[0], sweeps=2)
        windows = map(log.window, nanoseconds(cells.train_start), nanoseconds(cells.test_start))
        return sum(train(rows, peers.EPOCHS) for rows in windows)

    cells = lkmnd.plan_study(log, "bias", history="1..7")
    seconds = measure("the paper's study", "myFM and Cornac", study, once=True)
    measure.record(seconds=seconds, scaled=work.is_large)


def nanoseconds(times):
    return times.astype("int64")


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


def record_parts(measure, result):
    """The work of a study, and the time in its training and scoring."""
    cells = result.summary
    trainings = cells.drop_duplicates(["model", "fold", "train_ratings"])
    tests = cells.drop_duplicates(["model", "fold", "infer_time"])
    measure.record(
        training=trainings.train_time.sum(),
        scoring=tests.infer_time.sum(),
        trainings=len(trainings),
        trained_rows=int(trainings.train_ratings.sum()),
        tested_rows=int(tests.test_ratings.sum()),
    )


def default_study(log, task, **settings):
    return lkmnd.history_curve(log, task=task, progress=False, **settings)


@pytest.fixture(scope="session", params=TASKS)
def task(request, tmp_path_factory):
    """A task whose kernels and report are loaded."""
    log = lkmnd.generate_log(30_000, "amazon").log
    default_study(log, request.param, folds=2, output=tmp_path_factory.mktemp("study"))
    return request.param


def test_a_default_study(measure, work, task, tmp_path):
    """With its results folder. The report is timed again by itself."""
    job = f"a default {TASKS[task]} study"

    def study():
        folder = mkdtemp(dir=tmp_path)  # an earlier one would be resumed
        return folder, default_study(work.log, task, output=folder)

    folder, result = measure(job, "lkmnd", study, once=True)
    record_parts(measure, result)
    stored = lkmnd.load_results(folder)
    start = time.perf_counter()
    write_page(study_page(stored, files=[]), tmp_path)
    measure.record(report=time.perf_counter() - start)


def test_growth(measure, work, task):
    """The default models on the same folds and lengths of every log, so that sizes compare."""
    design = {"test_period": "30d", "folds": 2, "history": "30d,1y,all"}
    job = f"six cells of each default {TASKS[task]} model"
    result = measure(job, "lkmnd", lambda: default_study(work.log, task, **design), once=True)
    record_parts(measure, result)


def test_the_verdict(measure, work):
    result = sweep(work, "bias")
    judged = measure("curves and verdict", "lkmnd", result.judge)
    assert np.isfinite(judged.curves.value).all()
