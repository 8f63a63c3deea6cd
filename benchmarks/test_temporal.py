"""time-knn's training, with the fitting of its weights, beside a plain item-to-item cosine."""

import pytest

import lkmnd
from benchmarks.test_training import train
from lkmnd.kernels.threads import thread_count


@pytest.mark.parametrize("who", ["lkmnd", "similaripy"])
def test_time_knn(measure, work, who):
    from similaripy import cosine

    model = lkmnd.TimeKNNScorer()
    if who == "lkmnd":
        train(measure, "time-knn", model, work.dataset)
        return
    by_item = work.sparse.T.tocsr()
    settings = {"k": model.config.save_nbrs, "verbose": False, "format_output": "csr"}
    measure("time-knn", who, lambda: cosine(by_item, num_threads=thread_count(), **settings))
