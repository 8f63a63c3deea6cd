"""The models of a study, each with its task and a label of its own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from lkmnd.data.log import Log
from lkmnd.data.window import Window, training_window
from lkmnd.errors import InputError
from lkmnd.evaluation.adapters.base import ModelAdapter
from lkmnd.evaluation.adapters.shortcuts import adapter_class
from lkmnd.evaluation.protocol import EVERY_ROW, NAMED_RULES, default_rule
from lkmnd.evaluation.tasks import RANKING, TASKS, Task
from lkmnd.models.scoring.base import ArrayScorer
from lkmnd.results.tables import series_label
from lkmnd.study.choice import Model, choose_model, components_of
from lkmnd.study.identity import digest, model_identity
from lkmnd.study.spec import Study

MAX_MODELS = 1000


@dataclass(frozen=True, eq=False, kw_only=True)
class StudyModel:
    """A model, and what it is measured on."""

    model: Model
    task: Task
    positives: str
    """The rule for the events that it is given."""
    identity: str
    """Equal only for models that give equal results."""

    @classmethod
    def of(cls, model: Model, study: Study, log: Log) -> "StudyModel":
        """A model, checked against the data."""
        has_ratings = log.ratings is not None
        task = _task(model, study.task, has_ratings=has_ratings)
        _check_data(model, log)
        positives = EVERY_ROW
        predicts_ratings = has_ratings and model.abilities.is_rating_model
        if task.ability == RANKING and not predicts_ratings:
            model, positives = _with_positives(model, study.positives, has_ratings=has_ratings)
        identity = digest(model_identity(model), task.name, positives)
        return cls(model=model, task=task, positives=positives, identity=identity)

    @property
    def label(self) -> str:
        return series_label(self.model.name, self.model.variant)

    def prepare(self, window: Window) -> None:
        """Derive the window's matrix, which models share, so that no training's time has it."""
        if not self.model.is_plain and getattr(self.model.prototype, "uses_matrix", True):
            _ = window.matrix

    def trained(self, window: Window, rng: np.random.Generator) -> ModelAdapter:
        """A fresh copy of the model, trained on a window."""
        (own_stream,) = rng.spawn(1)  # which leaves the model's random numbers as they are
        model = self.model.fresh(seed=int(own_stream.integers(2**31)))
        adapter = adapter_class(model, self.task.ability)(model, self.positives)
        adapter.fit(window, rng)
        return adapter


def study_models(listed: list[Any], study: Study, log: Log) -> list[StudyModel]:
    """Every model that is listed. Different models of one name get a number after it."""
    by_label: dict[tuple[str, str], StudyModel] = {}
    for given in listed:
        for model in _expand(given):
            found = StudyModel.of(model, study, log)
            name = model.name
            number = 1
            while by_label.get((name, model.variant), found).identity != found.identity:
                number += 1
                name = f"{model.name} ({number})"
            by_label[name, model.variant] = replace(found, model=replace(found.model, name=name))
            if len(by_label) > MAX_MODELS:
                raise InputError(f"a study takes at most {MAX_MODELS:,} models")
    return list(by_label.values())


def default_task(study: Study, log: Log) -> Task:
    """The task of a study that names no model: the one asked for, or the first that suits."""
    if study.task is not None:
        return TASKS[study.task]
    has_ratings = log.ratings is not None
    return next(task for task in TASKS.values() if has_ratings or not task.ability.needs_ratings)


def _expand(given: Any) -> Iterator[Model]:
    """A table with a ``name``, settings and perhaps a ``grid`` stands for each combination."""
    if not isinstance(given, Mapping):
        yield choose_model(given)
        return
    settings = dict(given)
    name = settings.pop("name", None)
    grid = settings.pop("grid", {})
    if not isinstance(name, str | type):
        raise InputError(f"the model {dict(given)} needs a `name`")
    if not isinstance(grid, Mapping) or not all(isinstance(v, list) and v for v in grid.values()):
        raise InputError(f"{name}: a grid has a list of values for each setting")
    if prod(map(len, grid.values())) > MAX_MODELS:
        raise InputError(f"{name}: the grid has more than {MAX_MODELS:,} combinations")
    for values in product(*grid.values()):
        yield choose_model(name, settings | dict(zip(grid, values, strict=True)))


def _task(model: Model, asked: str | None, *, has_ratings: bool) -> Task:
    abilities = model.abilities
    able = [TASKS[name] for name in abilities.names]
    if asked is not None:
        task = TASKS[asked]
        if task.ability.name not in abilities.names:
            raise InputError(
                f"{model.name} does not {task.ability.action}, so it cannot run with --task {asked}"
            )
        able = [task]
    if not has_ratings:
        able = [task for task in able if not task.ability.needs_ratings]
        if abilities.needs_ratings or not able:
            raise InputError(
                f"{model.name} needs ratings here, but the data has none; name their column with "
                "--columns rating=NAME, or rank with a model such as time-knn"
            )
    if len(able) > 1 and not abilities.is_known:
        choices = " or ".join(f"--task {task.name} to {task.ability.action}" for task in able)
        raise InputError(
            f"lkmnd cannot tell what the scores of {model.name} mean; give {choices}, "
            f"or give its class an attribute such as tasks = ({able[0].name!r},)"
        )
    return able[0]


def _check_data(model: Model, log: Log) -> None:
    items = training_window(log, slice(0), start=0, cutoff=0).items
    for component in components_of(model.prototype).values():
        if isinstance(component, ArrayScorer):
            component.check_data(log.users, items)


def _with_positives(model: Model, asked: str | None, *, has_ratings: bool) -> tuple[Model, str]:
    """
    A ranker, and the rule for the events that it is given.

    A model that has a ``positives`` setting chooses among all events itself, as far as it can. One
    that learns from low ratings too gets them by default.
    """
    own = _positives_configs(model.prototype)
    if not own:
        parts = components_of(model.prototype).values()
        weighs_ratings = any(getattr(part, "weighs_ratings", False) for part in parts)
        return model, asked or default_rule(has_ratings=has_ratings and not weighs_ratings)
    if asked is None or any("positives" in config.model_fields_set for config in own):
        return model, EVERY_ROW

    is_named = asked in NAMED_RULES
    prototype = model.fresh()
    for config in _positives_configs(prototype):
        config.positives = asked if is_named else EVERY_ROW
    return replace(model, prototype=prototype), EVERY_ROW if is_named else asked


def _positives_configs(model: Any) -> list[Any]:
    """The configurations of those of a model's components that have a ``positives`` setting."""
    ours = [part for part in components_of(model).values() if isinstance(part, ArrayScorer)]
    return [part.config for part in ours if hasattr(part.config, "positives")]
