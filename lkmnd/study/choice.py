"""From what a user names as a model to something that can be trained afresh for each cell."""

import re
import tomllib
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from lenskit.pipeline import Component, Pipeline
from lenskit.training import Trainable
from pydantic import TypeAdapter, ValidationError

from lkmnd.errors import InputError, explain, unknown
from lkmnd.models.registry import BOTH, MODELS, RANKING, Task, is_pipeline_file
from lkmnd.support.plugins import load_plugin, plugins

type Recommender = Component[Any] | Pipeline


@dataclass(frozen=True, eq=False)
class Model:
    """A model of a study. ``name`` and ``variant`` label its results."""

    name: str
    variant: str
    prototype: Recommender
    """Never trained itself."""
    tasks: tuple[Task, ...]
    needs_ratings: bool = False

    def fresh(self) -> Recommender:
        """A copy that has learned nothing."""
        if not isinstance(self.prototype, Pipeline):
            return _untrained(self.prototype)
        builder = self.prototype.modify()
        for name, component in components_of(self.prototype).items():
            builder.replace_component(name, _untrained(component))
        return builder.build()

    def configuration(self) -> dict[str, Any]:
        """Its classes and all their settings, as JSON data."""
        if isinstance(fresh := self.fresh(), Pipeline):
            return fresh.config.model_dump(mode="json", exclude_none=True)
        kind = type(fresh)
        path = f"{kind.__module__}:{kind.__qualname__}"
        return {"class": path, "config": fresh.dump_config()}


def components_of(model: Recommender) -> dict[str, Any]:
    """A model's components, by the name of their node."""
    if isinstance(model, Pipeline):
        return {name: model.component(name) for name in model.component_names()}
    return {"scorer": model}


def choose_model(given: Any, settings: Mapping[str, Any] | None = None) -> Model:
    """A model from a name with settings, a pipeline file, a pipeline or a component."""
    if is_pipeline_file(given):
        model = _from_file(Path(given))
    elif isinstance(given, str):
        name, _, written = given.partition(":")
        return _from_name(name.strip(), _parse_settings(written) | dict(settings or {}))
    else:
        model = _from_object(given)
    if settings:
        raise InputError(f"{model.name}: settings apply to registered models only")
    return model


def _from_name(name: str, settings: dict[str, Any]) -> Model:
    variant = ",".join(f"{key}={_written(value)}" for key, value in settings.items()) or "default"
    if name in MODELS:
        entry = MODELS[name]
        component = _configured(name, resolve_name(entry.path), entry.settings | settings)
        return Model(name, variant, component, entry.tasks, entry.needs_ratings)
    if name not in (others := plugins("models")):
        raise InputError(unknown("model", name, [*MODELS, *others]))
    made = _configured(name, load_plugin(others[name]), settings)
    return replace(_from_object(made), name=name, variant=variant)


def _configured(name: str, maker: Any, settings: dict[str, Any]) -> Any:
    """Call a component class or a plug-in's function, refusing keys that LensKit would ignore."""
    kind = (
        maker.config_class() if isinstance(maker, type) and issubclass(maker, Component) else None
    )
    try:
        if kind is None:
            return maker(**settings)
        return maker(TypeAdapter(kind).validate_python(_nested(settings), extra="forbid"))
    except ValidationError as error:
        keys = getattr(kind, "model_fields", None) or getattr(kind, "__dataclass_fields__", ())
        raise InputError(f"{name}: {explain(error, keys)}") from None
    except Exception as error:
        raise InputError(f"{name}: {error}") from error


def _from_file(path: Path) -> Model:
    if not path.is_file():
        raise InputError(f"the pipeline file {path} does not exist")
    try:
        pipeline = Pipeline.load_config(path)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None
    except Exception as error:
        raise InputError(f"cannot load the pipeline {path}: {error}") from error
    return replace(_from_object(pipeline), name=pipeline.name or path.stem)


def _from_object(given: Any) -> Model:
    if isinstance(given, type) and issubclass(given, Component):
        given = given()
    if isinstance(given, Component):
        model = Model(type(given).__name__, "default", given, getattr(given, "tasks", BOTH))
    elif isinstance(given, Pipeline):
        nodes = ("rating-predictor", "recommender")
        tasks = tuple(
            t for t, node in zip(BOTH, nodes, strict=True) if given.node(node, missing=None)
        )
        if not tasks:
            raise InputError(f"the pipeline {given.name or ''} has no {' or '.join(nodes)} node")
        scorer = given.node("scorer", missing=None) and given.component("scorer")
        if getattr(scorer, "tasks", None) == RANKING and "topn" in tasks:
            tasks = RANKING
        name = given.name or (type(scorer).__name__ if scorer else "pipeline")
        model = Model(name, "default", given, tasks)
    else:
        raise InputError(f"{given!r} is not a model's name, a pipeline or a component")
    for component in components_of(given).values():
        if hasattr(component, "train") and not isinstance(component, Trainable):
            kind = type(component).__name__
            raise InputError(f"{kind} has train() but no is_trained(), so it is never trained")
    return model


def _untrained(component: Any) -> Any:
    """A trained component is rebuilt from its configuration, since its state could leak."""
    if not isinstance(component, Trainable):
        return component
    if not component.is_trained():
        return deepcopy(component)
    if not isinstance(component, Component):
        raise InputError(f"{type(component).__name__} is already trained; pass an untrained one")
    return type(component)(deepcopy(component.config))


def _parse_settings(text: str) -> dict[str, Any]:
    """``key=value,key=[a,b]``, where a value is TOML or else plain text."""
    settings = {}
    for pair in filter(str.strip, re.split(r",(?![^\[]*\])", text)):
        key, equals, value = map(str.strip, pair.partition("="))
        if not equals or key in settings:
            raise InputError(f"{pair!r}: give each of a model's settings once, as key=value")
        settings[key] = _parse_value(value)
    return settings


def _parse_value(text: str) -> Any:
    if text.startswith("[") and text.endswith("]"):
        return [_parse_value(part.strip()) for part in text[1:-1].split(",") if part.strip()]
    words = {"true": True, "false": False, "none": None}
    try:
        return words[text.lower()] if text.lower() in words else tomllib.loads(f"v = {text}")["v"]
    except tomllib.TOMLDecodeError:
        return text


def _written(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_written, value))}]"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _nested(settings: dict[str, Any]) -> dict[str, Any]:
    """``{"damping.user": 5}`` as ``{"damping": {"user": 5}}``."""
    nested: dict[str, Any] = {}
    for key, value in settings.items():
        outer, dot, inner = key.partition(".")
        so_far = nested.get(outer)
        nested[outer] = (
            (so_far if isinstance(so_far, dict) else {}) | {inner: value} if dot else value
        )
    return nested
