"""
Tasks: what a model is measured on.

To add one, write an :class:`~lkmnd.evaluation.evaluator.Evaluator` and list it in ``TASKS``.
Listing them imports no evaluator, so stored results can be analysed without LensKit.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lkmnd.evaluation.evaluator import Evaluator


@dataclass(frozen=True)
class Ability:
    """Something that a model can do. A model's ``tasks`` attribute lists these by name."""

    name: str
    action: str
    method: str
    """The method of a plain class that does it."""
    node: str
    """The node of a pipeline that does it."""
    needs_ratings: bool


PREDICTING = Ability("rating", "predict ratings", "predict", "rating-predictor", needs_ratings=True)
RANKING = Ability("topn", "recommend items", "score", "recommender", needs_ratings=False)
ABILITIES = (PREDICTING, RANKING)


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a model is asked, and how its answers are measured."""

    name: str
    ability: Ability
    """What a model must be able to do."""
    evaluator_path: str
    """Its evaluator's class, as ``module:name``."""
    default_metric: str
    error_metrics: tuple[str, ...] = ()
    """Those of its metrics for which lower is better."""
    target_noun: str
    """What its test rows are called."""
    default_models: tuple[str, ...]
    models_for_repeats: tuple[str, ...] = ()
    """More default models, where repeats count as hits."""
    is_replayed: bool = False
    """Whether a study by the calendar serves it fresh, from live candidates, by default."""

    @property
    def evaluator(self) -> "type[Evaluator]":
        """The class that measures it."""
        found: type[Evaluator] = resolve_name(self.evaluator_path)
        return found


RATING = Task(
    name="rating",
    ability=PREDICTING,
    evaluator_path="lkmnd.evaluation.rating:RatingEvaluator",
    default_metric="RMSE",
    error_metrics=("RMSE", "MAE"),
    target_noun="test ratings",
    default_models=("bias", "bmf", "fm-mcmc"),
)
TOP_N = Task(
    name="topn",
    ability=RANKING,
    evaluator_path="lkmnd.evaluation.ranking:RankingEvaluator",
    default_metric="NDCG@10",
    target_noun="relevant test items",
    default_models=("trending", "time-knn"),
    models_for_repeats=("repeat",),
    is_replayed=True,
)

TASKS = {task.name: task for task in (RATING, TOP_N)}
