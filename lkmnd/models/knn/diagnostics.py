"""Why a similarity works: hubness, concentration, and error by neighbours and by user."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import skew

from lkmnd.data.matrix import Matrix
from lkmnd.data.reading import Data, read_log
from lkmnd.data.window import Window
from lkmnd.errors import InputError
from lkmnd.models.knn.scorer import HybridItemKNNScorer

SIMILARITIES: dict[str, dict[str, Any]] = {
    "Pearson": {"structural_term": "none"},
    "Jaccard": {"rating_term": "none"},
    "Pearson × Jaccard": {},
}
_TEST_SHARE = 0.2


class KNNDiagnostics(NamedTuple):
    """What :func:`diagnose_knn` found."""

    structure: pd.DataFrame
    """``similarity``, ``hubness``, ``concentration``, ``train_time``."""
    errors: pd.DataFrame
    """``similarity``, ``max_nbrs``, ``users`` (all, cold, established), ``n``, RMSE and MAE."""


def diagnose_knn(
    train: Data,
    test: Data | None = None,
    similarities: Mapping[str, Mapping[str, Any]] = SIMILARITIES,
    *,
    max_nbrs: Sequence[int] = (5, 10, 20, 40, 80),
    k: int = 10,
    cold: int = 20,
    seed: int = 42,
) -> KNNDiagnostics:
    """
    Compare settings of ``hybrid-knn``.

    Hubness is the skew of the number of times that an item is among the ``k`` nearest of another.
    Concentration is an item's ``k``-th highest similarity over its highest, averaged over the items
    that have ``k`` neighbours; at 1, the nearest cannot be told apart.

    Args:
        train: Ratings, as :func:`~lkmnd.read_log` takes them.
        test: The ratings to predict. By default, a random fifth is held out of ``train``.
        similarities: The settings of each model to compare, by a name for it.
        max_nbrs: The numbers of neighbours to measure the error with.
        k: The number of neighbours for hubness and concentration.
        cold: Users with fewer training ratings than this are cold.
        seed: Of the random fifth.
    """
    log = read_log(train)
    if test is None:
        tested = np.random.default_rng(seed).permutation(len(log)) < _TEST_SHARE * len(log)
        if tested.all():
            raise InputError("one rating is too few to hold some out")
        known, held = (Matrix.from_log(log, np.flatnonzero(rows)) for rows in (~tested, tested))
    else:
        known, held = (Matrix.from_log(part, slice(None)) for part in (log, read_log(test)))
    structure, errors, rng = [], [], np.random.default_rng(seed)
    for name, settings in similarities.items():
        nearest, model = (
            HybridItemKNNScorer(**{**settings, "save_nbrs": k}),
            HybridItemKNNScorer(**settings),
        )
        nearest.fit(Window.of_matrix(known), rng)
        start = perf_counter()
        model.fit(Window.of_matrix(known), rng)
        cost = {"train_time": perf_counter() - start}
        structure.append({"similarity": name} | _structure(nearest, k) | cost)
        for count in max_nbrs:
            limited = copy(model)
            limited.config = type(model.config)(**{**settings, "max_nbrs": count})
            key = {"similarity": name, "max_nbrs": count}
            errors += [key | row for row in _errors(limited, known, held, cold)]
    return KNNDiagnostics(pd.DataFrame(structure), pd.DataFrame(errors))


def _structure(model: HybridItemKNNScorer, k: int) -> dict[str, Any]:
    starts, items, similarities = model.neighbours
    nearest = pd.Series(similarities).groupby(items).agg(["min", "max", "size"])
    full = nearest[nearest["size"] == k]
    return {"hubness": skew(np.diff(starts)), "concentration": (full["min"] / full["max"]).mean()}


def _errors(
    model: HybridItemKNNScorer, known: Matrix, held: Matrix, cold: int
) -> Iterator[dict[str, Any]]:
    scale = known.require_ratings().min(), known.require_ratings().max()
    errors = np.clip(model.score_batch(held.blinded()), *scale) - held.require_ratings().astype(
        float
    )
    counts = np.append(known.user_counts, 0)[known.users.numbers(held.users.ids)][held.user_codes]
    groups = {"all": errors, "cold": errors[counts < cold], "established": errors[counts >= cold]}
    for users, own in groups.items():
        if len(own):
            yield {
                "users": users,
                "n": len(own),
                "RMSE": np.mean(own**2) ** 0.5,
                "MAE": np.abs(own).mean(),
            }
