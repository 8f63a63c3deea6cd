"""Why a similarity works: hubness, concentration, and error by neighbours and by user."""

from collections.abc import Iterator, Mapping, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import skew

from lkmnd.data.matrix import Matrix
from lkmnd.data.reading import Data, read_log
from lkmnd.data.window import Window
from lkmnd.errors import InputError
from lkmnd.models.knn.config import HybridItemKNNConfig
from lkmnd.models.knn.scorer import HybridItemKNNScorer

SIMILARITIES: dict[str, dict[str, Any]] = {
    "Pearson": {"structural_term": "none"},
    "Jaccard": {"rating_term": "none"},
    "Pearson × Jaccard": {},
}
_TEST_SHARE = 0.2


class KNNDiagnostics(NamedTuple):
    """
    What :func:`diagnose_knn` found.

    Example:
        >>> found = lkmnd.diagnose_knn("ratings.csv")
        >>> found.structure.sort_values("hubness")
    """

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

    Returns:
        A table of each similarity's structure, and one of its errors.

    Example:
        Compare two structural terms::

            settings = {"Jaccard": {}, "Ochiai": {"structural_term": "ochiai"}}
            structure, errors = lkmnd.diagnose_knn("ratings.csv", similarities=settings)
    """
    rng = np.random.default_rng(seed)
    known, held_out = _split(train, test, rng)
    window = Window.of_matrix(known)
    structure = []
    errors = []
    for name, settings in similarities.items():
        nearest = HybridItemKNNScorer(**{**settings, "save_nbrs": k})
        nearest.fit(window, rng)
        model = HybridItemKNNScorer(**settings)
        start = perf_counter()
        model.fit(window, rng)
        train_time = perf_counter() - start
        structure.append({"similarity": name, **_structure(nearest, k), "train_time": train_time})
        for count in max_nbrs:
            model.config = HybridItemKNNConfig(**{**settings, "max_nbrs": count})
            for row in _errors(model, known, held_out, cold):
                errors.append({"similarity": name, "max_nbrs": count, **row})
    return KNNDiagnostics(structure=pd.DataFrame(structure), errors=pd.DataFrame(errors))


def _split(train: Data, test: Data | None, rng: np.random.Generator) -> tuple[Matrix, Matrix]:
    """The ratings to train on, and those to predict."""
    log = read_log(train)
    if test is not None:
        return Matrix.from_log(log, slice(None)), Matrix.from_log(read_log(test), slice(None))
    is_tested = rng.permutation(len(log)) < _TEST_SHARE * len(log)
    if is_tested.all():
        raise InputError("one rating is too few to hold some out")
    known = Matrix.from_log(log, np.flatnonzero(~is_tested))
    return known, Matrix.from_log(log, np.flatnonzero(is_tested))


def _structure(model: HybridItemKNNScorer, k: int) -> dict[str, Any]:
    """The hubness and the concentration of a model that stores ``k`` neighbours."""
    starts, items, similarities = model.neighbours
    nearest = pd.Series(similarities).groupby(items).agg(["min", "max", "size"])
    full = nearest[nearest["size"] == k]
    return {"hubness": skew(np.diff(starts)), "concentration": (full["min"] / full["max"]).mean()}


def _errors(
    model: HybridItemKNNScorer, known: Matrix, held_out: Matrix, cold: int
) -> Iterator[dict[str, Any]]:
    """The error for all users, for cold ones and for established ones."""
    ratings = known.require_ratings()
    scores = np.clip(model.score_batch(held_out.blinded()), ratings.min(), ratings.max())
    errors = scores - held_out.require_ratings().astype(float)
    known_counts = np.append(known.user_counts, 0)[known.users.numbers(held_out.users.ids)]
    is_cold = known_counts[held_out.user_codes] < cold
    groups = {"all": errors, "cold": errors[is_cold], "established": errors[~is_cold]}
    for users, own in groups.items():
        if len(own):
            yield {
                "users": users,
                "n": len(own),
                "RMSE": np.mean(own**2) ** 0.5,
                "MAE": np.abs(own).mean(),
            }
