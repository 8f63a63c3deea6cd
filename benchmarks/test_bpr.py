"""
``bpr`` beside implicit's BPR, for equal epochs and to equal accuracy.

The two do not minimise the same loss: implicit draws negatives by popularity, and lkmnd uniformly.
So each side has a few candidate settings, which a search on the generated logs of 100K and 1M rows
found, and runs with whichever serves it best on the log at hand. Both choose on the held-out
rows, and the choice is not timed.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pytest
import torch
from lenskit.training import TrainingOptions

import lkmnd
from benchmarks.peers import EPOCHS
from benchmarks.test_training import ndcg_of, train
from lkmnd.kernels.threads import thread_count

CANDIDATES = {
    "lkmnd": [{"learning_rate": 0.1, "learning_rate_decay": 0.8, "regularization": 0}, {}],
    "implicit": [
        {"learning_rate": 0.003, "regularization": 0.01},
        {"learning_rate": 0.0045, "regularization": 0.0},
        {"learning_rate": 0.01, "regularization": 0.05},
    ],
}
CHECKPOINTS = [1, 2, 4, 6, 8, 10, 12, 15, 18, 22, 26, EPOCHS]
"""The epochs after which accuracy is measured."""
TOLERANCE = 0.003
_USERS = 2000
_BLOCK = 50


class Run(NamedTuple):
    """What some settings reach in so many epochs."""

    settings: dict
    epochs: int
    ndcg: float


def our_model(factors, settings, epochs):
    return lkmnd.BPRScorer(embedding_size=factors, epochs=epochs, positives="all", **settings)


def peer_model(factors, settings, epochs):
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    return BayesianPersonalizedRanking(
        factors, iterations=epochs, num_threads=thread_count(), random_state=0, **settings
    )


def clicks(work):
    return work.sparse.astype(bool).astype(np.float32)


def factor_ndcg(work, user_rows, item_rows):
    """``work.ndcg`` of two tables of factors, for many users at a time."""
    users = work.test.u.unique()[:_USERS]
    best = []
    for first in range(0, len(users), _BLOCK):
        block = users[first : first + _BLOCK]
        scores = torch.from_numpy(user_rows[block]) @ torch.from_numpy(item_rows).T
        scores.numpy()[work.sparse[block].nonzero()] = -np.inf
        best.append(scores.topk(10).indices.numpy())

    n_items = len(item_rows)
    held_out = work.test.u.to_numpy(np.int64) * n_items + work.test.i.to_numpy()
    hits = np.isin(users.astype(np.int64)[:, None] * n_items + np.concatenate(best), held_out)
    weights = 1 / np.log2(np.maximum(np.arange(1, 11), 2))
    n_relevant = np.minimum(np.bincount(work.test.u)[users], 10)
    return float(np.mean(hits @ weights / weights.cumsum()[n_relevant - 1]))


def our_curve(work, factors, settings):
    """A run for each checkpoint. No rate depends on how many epochs are to come."""
    model = our_model(factors, settings, EPOCHS)
    trainer = model.create_trainer(work.dataset, TrainingOptions(rng=0))
    runs = []
    for epoch in range(1, EPOCHS + 1):
        trainer.train_epoch()
        if epoch in CHECKPOINTS:
            ndcg = factor_ndcg(work, model.user_rows, model.item_rows[:-1])
            runs.append(Run(settings, epoch, ndcg))
    return runs


def peer_curve(work, factors, settings):
    model = peer_model(factors, settings, EPOCHS)
    runs = []

    def after_epoch(earlier_epochs, *_):
        if earlier_epochs + 1 in CHECKPOINTS:
            ndcg = factor_ndcg(work, model.user_factors, model.item_factors)
            runs.append(Run(settings, earlier_epochs + 1, ndcg))

    model.fit(clicks(work), show_progress=False, callback=after_epoch)
    return runs


@lru_cache(len(CANDIDATES))
def search(work, factors, who):
    """Every candidate of one side, at every checkpoint."""
    curve = our_curve if who == "lkmnd" else peer_curve
    return [run for settings in CANDIDATES[who] for run in curve(work, factors, settings)]


def most_accurate(runs):
    return max(runs, key=lambda run: run.ndcg)


def time_training(measure, job, work, factors, who, settings, epochs):
    """Train afresh, and record the accuracy of the very model that was timed."""
    if who == "lkmnd":
        model = train(measure, job, our_model(factors, settings, epochs), work.dataset)
        accuracy = ndcg_of(model, work)
        measure.record(accuracy, settings=settings)
        as_searched = factor_ndcg(work, model.user_rows, model.item_rows[:-1])
        assert as_searched == pytest.approx(accuracy["NDCG@10"], abs=5e-4)
        return
    ones = clicks(work)

    def fit():
        model = peer_model(factors, settings, epochs)
        model.fit(ones, show_progress=False)
        return model

    model = measure(job, who, fit)
    measure.record(epochs=epochs, settings=settings)
    measure.record(work.ndcg(lambda user: model.item_factors @ model.user_factors[user]))


@pytest.mark.parametrize("who", ["lkmnd", "implicit"])
def test_bpr(measure, work, factors, who):
    """Both run the same number of epochs. On a large log, each takes its first candidate."""
    settings = CANDIDATES[who][0]
    if not work.is_large:
        finished = [run for run in search(work, factors, who) if run.epochs == EPOCHS]
        settings = most_accurate(finished).settings
    time_training(measure, "bpr", work, factors, who, settings, EPOCHS)


@pytest.mark.parametrize("who", ["lkmnd", "implicit"])
def test_bpr_to_equal_accuracy(measure, work, factors, who):
    """Each side runs the fewest epochs that come within the tolerance of the peer's best."""
    if work.is_large:
        pytest.skip("the peer's search takes minutes")
    goal = most_accurate(search(work, factors, "implicit")).ndcg
    runs = search(work, factors, who)
    reaching = [run for run in runs if run.ndcg >= (1 - TOLERANCE) * goal]
    if not reaching:
        pytest.fail(f"lkmnd reaches {most_accurate(runs).ndcg:.4f}, and implicit {goal:.4f}")
    run = min(reaching, key=lambda run: run.epochs)
    time_training(measure, "bpr, to equal accuracy", work, factors, who, run.settings, run.epochs)
    measure.record(goal=goal)
