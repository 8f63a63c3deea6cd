"""Replay holds neither each query's history nor each query's scores all at once."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import lkmnd

N_ITEMS = 10_000
"""Each is in the one heavy user's history, and is a candidate."""


class Reader:
    def fit(self, events, seed):
        pass

    def predict(self, queries, items):
        return queries.history.groupby("query").rating.mean().to_numpy()


def peak_bytes(model, n_visits, serve):
    items = np.append(np.arange(N_ITEMS), np.arange(n_visits))
    seconds = np.append(np.arange(N_ITEMS), 86_400 + np.arange(n_visits))
    times = pd.Timestamp("2021-01-01") + pd.to_timedelta(seconds, "s")
    log = lkmnd.read_log(
        pd.DataFrame({"user": 1, "item": items, "rating": 1.0 + items % 5, "time": times})
    )
    settings = {"split": "2021-01-02", "history": "all", "max_queries": n_visits, "jobs": 1}
    tracemalloc.start()
    lkmnd.history_curve(log, model, serve=serve, relevant="all", progress=False, **settings)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize(
    ("model", "serve"), [("bpr:epochs=1", "fresh"), (Reader, "fresh"), (Reader, "frozen")]
)
def test_memory_does_not_grow_with_queries_times_history_or_items(model, serve):
    lkmnd.history_curve(lkmnd.generate_log(300).log, "bpr", history="all", progress=False)
    few, many = 100, 500
    growth = peak_bytes(model, many, serve) - peak_bytes(model, few, serve)
    one_float_for_each = 4 * (many - few) * N_ITEMS
    assert growth < one_float_for_each / 4
