"""The models of a study, each with its task and a label of its own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

from lkmnd.data.log import Log
from lkmnd.errors import InputError
from lkmnd.models.registry import Task
from lkmnd.models.scoring.base import ArrayScorer
from lkmnd.results.tables import series_label
from lkmnd.study.choice import Model, choose_model, components_of
from lkmnd.study.identity import model_identity
from lkmnd.study.spec import Study

MAX_MODELS = 1000

_DEFAULTS = {"rating": ["bias", "bmf", "fm-mcmc"], "topn": ["popular", "bpr"]}


@dataclass(frozen=True, eq=False)
class Entrant:
    """A model, and what it is measured on."""

    model: Model
    task: Task
    identity: str
    """Equal only for models that give equal results."""

    @property
    def label(self) -> str:
        return series_label(self.model.name, self.model.variant)


def enter_models(study: Study, log: Log) -> list[Entrant]:
    """Every model of the study, checked against the data."""
    rated = log.ratings is not None
    listed = study.models or _DEFAULTS[study.task or ("rating" if rated else "topn")]
    items = log.items if log.tags is None else log.tags.describe(log.items, 0, 0)
    entrants: dict[tuple[str, str], Entrant] = {}
    for model in (model for given in listed for model in _expand(given)):
        for component in components_of(model.prototype).values():
            if isinstance(component, ArrayScorer):
                component.check_data(log.users, items)
        entrant = Entrant(model, _task(model, study.task, rated=rated), model_identity(model))
        key, number = (model.name, model.variant), 1
        while key in entrants and entrants[key].identity != entrant.identity:
            number += 1
            key = (f"{model.name} ({number})", model.variant)
        entrants[key] = replace(entrant, model=replace(model, name=key[0]))
        if len(entrants) > MAX_MODELS:
            raise InputError(f"a study takes at most {MAX_MODELS:,} models")
    return list(entrants.values())


def _expand(given: Any) -> Iterator[Model]:
    """A table with a ``name``, settings and perhaps a ``grid`` stands for each combination."""
    if not isinstance(given, Mapping):
        yield choose_model(given)
        return
    settings = dict(given)
    name, grid = settings.pop("name", None), settings.pop("grid", {})
    if not isinstance(name, str):
        raise InputError(f"the model {dict(given)} needs a `name`")
    if not isinstance(grid, Mapping) or not all(isinstance(v, list) and v for v in grid.values()):
        raise InputError(f"{name}: a grid has a list of values for each setting")
    if prod(map(len, grid.values())) > MAX_MODELS:
        raise InputError(f"{name}: the grid has more than {MAX_MODELS:,} combinations")
    for values in product(*grid.values()):
        yield choose_model(name, settings | dict(zip(grid, values, strict=True)))


def _task(model: Model, asked: Task | None, *, rated: bool) -> Task:
    if not rated and (model.needs_ratings or asked == "rating" or "topn" not in model.tasks):
        raise InputError(
            f"{model.name} needs ratings here, but the data has none; name their column with "
            "--columns rating=NAME, or rank with a model such as bpr"
        )
    task = asked or (model.tasks[0] if rated else "topn")
    if task not in model.tasks:
        does = "predict ratings" if task == "rating" else "recommend items"
        raise InputError(f"{model.name} does not {does}, so it cannot run with --task {task}")
    return task
