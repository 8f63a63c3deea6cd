"""Small things that many tests need."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from lenskit.data import ItemList, QueryInput
from lenskit.pipeline import Component

import lkmnd
from lkmnd.data.matrix import Matrix
from lkmnd.data.window import Window

CONFIGS = Path(__file__).parents[1] / "configs"
COSTS = ["train_time", "train_cpu", "train_mem", "infer_time", "infer_cpu"]
QUICK = ["bias", "bmf:epochs=3", "fm-mcmc:epochs=8"]


def study(data, models="bias", **settings):
    defaults = {"segments": 6, "folds": 2, "history": "1,2,all", "progress": False}
    if "test_period" in settings:
        del defaults["segments"]
    return lkmnd.history_curve(data, models, **defaults | settings)


def assert_same_results(one, other):
    pd.testing.assert_frame_equal(
        one.summary.drop(columns=COSTS), other.summary.drop(columns=COSTS), check_exact=True
    )
    for name in ("user_metrics", "curves", "verdicts"):
        pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name), check_exact=True)


def described(log):
    """The log with two made-up genres for each item."""
    genres = [[f"a{item % 7}", f"b{item % 11}"] for item in log.items.ids.to_pylist()]
    return replace(log, items=replace(log.items, attributes={"genres": pa.array(genres)}))


def matrix_of(data):
    return Matrix.from_log(lkmnd.read_log(data), slice(None))


def held_out(log, share=0.2):
    """A random split of a log into a training and a test matrix."""
    tested = np.random.default_rng(0).random(len(log)) < share
    return tuple(Matrix.from_log(log, np.flatnonzero(rows)) for rows in (~tested, tested))


def fitted(kind, matrix, seed=0, **config):
    model = kind(**config)
    model.fit(Window.of_matrix(matrix), np.random.default_rng(seed))
    return model


def rmse(scores, ratings):
    return float(np.sqrt(np.mean((scores - ratings) ** 2)))


def error_on(model, test):
    return rmse(model.score_batch(test.blinded()), test.ratings)


class Constant(Component[ItemList]):
    """Gives every item one score."""

    config: None
    tasks = ("rating", "topn")
    score = 3.0

    def __call__(self, query: QueryInput, items: ItemList) -> ItemList:
        return ItemList(items, scores=np.full(len(items), self.score))


class Silent(Constant):
    config: None
    score = np.nan


class Broken(Constant):
    config: None

    def __call__(self, query: QueryInput, items: ItemList) -> ItemList:
        raise KeyError(f"user {query.user_id}")
