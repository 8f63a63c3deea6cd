"""Ranking from shared and own scores gives what ranking every item's score gives."""

import numpy as np
import pandas as pd
import pytest

import lkmnd
from lkmnd.evaluation.adapters import base
from lkmnd.evaluation.candidates import Absences, Candidates
from lkmnd.evaluation.ranks import ItemRanges, RankingInputs, Ranks, rank_queries
from lkmnd.evaluation.sparse_ranks import rank_sparsely
from lkmnd.kernels import frozen
from lkmnd.kernels.threads import use_threads
from lkmnd.models.scoring.sparse import OwnScores, SparseScores

N_QUERIES = 600
N_MOMENTS = 40


def some_scores(rng, size):
    """Distinct scores, small and huge groups of ties, and missing ones."""
    kinds = [rng.normal(size=size), rng.integers(-9, 9, size), 0, np.nan, -np.inf]
    shares = rng.dirichlet([1, 1, 2, 1, 0.2])
    return np.choose(rng.choice(5, size, p=shares), kinds).astype(np.float32)


def some_ranges(rng, n_items, most):
    starts = np.append(0, np.cumsum(rng.integers(0, most, N_QUERIES)))
    return ItemRanges.of(rng.integers(-1, n_items, starts[-1]), starts[:-1], starts[1:])


def some_absences(rng, items):
    return Absences.of(items, *rng.integers(0, N_MOMENTS + 1, (2, len(items))))


def some_inputs(rng, n_items):
    return RankingInputs(
        targets=some_ranges(rng, n_items, 6),
        hidden=some_ranges(rng, n_items, 20),
        rated=some_ranges(rng, n_items, 30),
        moments=frozen(np.sort(rng.integers(0, N_MOMENTS, N_QUERIES)), np.int32),
        absent=some_absences(rng, rng.integers(0, n_items, n_items)),
        retired=some_absences(rng, rng.permutation(n_items)[::2]),
        popularity=frozen(rng.integers(0, 3, n_items), np.int32),
        length=min(n_items, 100),
        seed=7,
        drops_rejected=False,
    )


def both_rankings(scores, inputs, n_listed):
    queries = frozen(np.arange(N_QUERIES), np.int64)
    dense, sparse = (Ranks.empty(N_QUERIES, len(inputs.targets.items), n_listed) for _ in "ab")
    rank_queries(queries, frozen(scores.dense(0, N_QUERIES), np.float32), inputs, dense)
    candidates = Candidates(
        items=None, numbers=None, moments=None, absent=inputs.absent, retired=inputs.retired
    )
    rank_sparsely(base.SparseRanker(queries, scores), candidates, inputs, sparse)
    for ranks in (dense, sparse):
        ranks.scores[ranks.lists < 0] = 0
    return dense, sparse


@pytest.mark.twin
@pytest.mark.parametrize("n_items", [1, 12, 150, 6000])
@pytest.mark.parametrize("seed", range(6))
def test_sparse_ranks_equal_dense_ranks(n_items, seed):
    rng = np.random.default_rng([seed, n_items])
    inputs = some_inputs(rng, n_items)
    touched = [rng.permutation(n_items)[: rng.integers(40)] for _ in range(N_QUERIES)]
    starts = np.append(0, np.cumsum([len(items) for items in touched]))
    items = np.concatenate(touched)
    values = some_scores(rng, len(items))
    scores = SparseScores(
        shared=np.array([some_scores(rng, n_items) for _ in range(2)]),
        rows=(np.arange(N_QUERIES) > 50).astype(np.int64),
        own=lambda first, last: OwnScores.of(starts[first : last + 1], items, values),
    )
    with use_threads(1 + seed % 3):
        dense, sparse = both_rankings(scores, inputs, n_listed=inputs.length * (seed % 2))
    for name in Ranks._fields:
        np.testing.assert_array_equal(getattr(sparse, name), getattr(dense, name), name)


def test_a_place_among_many_ties_is_uniform():
    n_items = 5000
    rng = np.random.default_rng(0)
    nothing = Absences.of(*np.zeros((3, 0), np.int32))
    nobody = ItemRanges.of([], np.zeros(N_QUERIES), np.zeros(N_QUERIES))
    ends = np.arange(1, N_QUERIES + 1)
    targets = ItemRanges.of(np.full(N_QUERIES, 4321), ends - 1, ends)
    inputs = some_inputs(rng, n_items)._replace(
        targets=targets, hidden=nobody, rated=targets, absent=nothing, retired=nothing
    )
    shared = (np.arange(n_items) < 200).astype(np.float32)
    scores = SparseScores(shared[np.newaxis], np.zeros(N_QUERIES, np.int64))
    _, ranks = both_rankings(scores, inputs, n_listed=0)
    places = np.sort(ranks.rivals - 200) / (n_items - 201)
    assert np.abs(places - np.linspace(0, 1, N_QUERIES)).max() < 0.07


@pytest.mark.parametrize("settings", [{}, {"candidates": "all", "exclude_seen": "none"}])
def test_a_study_measures_the_same_either_way(monkeypatch, settings):
    log = lkmnd.generate_log(6000, "amazon").log
    models = ["popular", "trending", "repeat", "time-knn", "hybrid-knn"]
    results = []
    for many_items in (0, np.inf):
        monkeypatch.setattr(base, "MANY_ITEMS", many_items)
        result = lkmnd.history_curve(
            log, models, task="topn", history="1y,all", folds=2, progress=False, **settings
        )
        results.append(result.user_metrics)
    pd.testing.assert_frame_equal(*results, check_exact=True)
