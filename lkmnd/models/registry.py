"""The models that can be named. Listing them imports none of them."""

import re
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Literal

type TaskName = Literal["rating", "topn"]

RATES_AND_RANKS: tuple[TaskName, ...] = ("rating", "topn")
RANKS_ONLY: tuple[TaskName, ...] = ("topn",)

_FLEXMF = "lenskit.flexmf:FlexMFImplicitScorer"


@dataclass(frozen=True)
class Entry:
    """A registered component."""

    path: str
    """Its class, as ``module:name``."""
    about: str
    tasks: tuple[TaskName, ...] = RATES_AND_RANKS
    """What it can be measured on. The first is its own task."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Where its configuration differs from the class's default."""
    needs_ratings: bool = True


def _ranker(path: str, about: str, **settings: Any) -> Entry:
    return Entry(path, about, RANKS_ONLY, settings, needs_ratings=False)


MODELS = {
    "bmf": Entry("lkmnd:BiasedSGDScorer", "Biased matrix factorization by SGD"),
    "time-mf": Entry("lkmnd:TimeAwareMFScorer", "Matrix factorization with temporal effects"),
    "fm-mcmc": Entry("lkmnd:BayesianFMScorer", "Bayesian factorization machine"),
    "hybrid-knn": Entry(
        "lkmnd:HybridItemKNNScorer", "Item KNN with a hybrid similarity", needs_ratings=False
    ),
    "trending": _ranker("lkmnd:TrendingScorer", "Popularity that decays with age"),
    "repeat": _ranker("lkmnd:RepeatScorer", "The user's own items again, then trending ones"),
    "time-knn": _ranker("lkmnd:TimeKNNScorer", "Item KNN on sequences, with repeats and trends"),
    "bpr": _ranker("lkmnd:BPRScorer", "Bayesian personalized ranking"),
    "plsa": _ranker("lkmnd:PLSAScorer", "Probabilistic latent semantic analysis"),
    "lda": _ranker("lkmnd:LDAScorer", "Latent Dirichlet allocation"),
    "tfidf": _ranker("lkmnd:TFIDFScorer", "Content-based, on item text, genres and tags"),
    "bias": Entry(
        "lenskit.basic:BiasScorer", "Damped user and item means", RATES_AND_RANKS, {"damping": 5}
    ),
    "als-biased": Entry("lenskit.als:BiasedMFScorer", "Biased matrix factorization by ALS"),
    "iknn-explicit": Entry("lenskit.knn:ItemKNNScorer", "Item KNN on ratings"),
    "uknn-explicit": Entry("lenskit.knn:UserKNNScorer", "User KNN on ratings"),
    "flexmf-explicit": Entry(
        "lenskit.flexmf:FlexMFExplicitScorer", "Matrix factorization, PyTorch"
    ),
    "svd": Entry("lenskit.sklearn.svd:BiasedSVDScorer", "Truncated SVD of the bias residuals"),
    "popular": _ranker("lenskit.basic:PopScorer", "The most popular items", score="count"),
    "als-implicit": _ranker("lenskit.als:ImplicitMFScorer", "Implicit matrix factorization by ALS"),
    "iknn-implicit": _ranker(
        "lenskit.knn:ItemKNNScorer", "Item KNN on interactions", feedback="implicit"
    ),
    "uknn-implicit": _ranker(
        "lenskit.knn:UserKNNScorer", "User KNN on interactions", feedback="implicit"
    ),
    "slim": _ranker("lenskit.knn:SLIMScorer", "Sparse linear item model"),
    "ease": _ranker("lenskit.knn:EASEScorer", "Dense linear item model"),
    "flexmf-bpr": _ranker(_FLEXMF, "FlexMF with the pairwise loss", preset="bpr"),
    "flexmf-logistic": _ranker(_FLEXMF, "FlexMF with the logistic loss"),
    "flexmf-warp": _ranker(_FLEXMF, "FlexMF with the WARP loss", preset="warp"),
}


def is_pipeline_file(model: Any) -> bool:
    """Whether a model is given as a file rather than by name."""
    if not isinstance(model, str):
        return isinstance(model, PathLike)
    has_settings = re.match(r"[\w.:-]+:\s*[\w.]+\s*=", model)  # whose last may name a file
    return not has_settings and model.lower().endswith((".toml", ".yaml", ".yml", ".json"))
