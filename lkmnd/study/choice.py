"""From what a user names as a model to something that can be trained afresh for each cell."""

import re
import sys
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from lenskit.pipeline import Component, Pipeline
from lenskit.training import Trainable
from pydantic import TypeAdapter, ValidationError

from lkmnd.errors import InputError, explain, unknown
from lkmnd.models.registry import MODELS, is_pipeline_file
from lkmnd.study.abilities import Abilities, abilities_of
from lkmnd.study.model_settings import nested, parse_settings, write_settings
from lkmnd.support.plugins import load_plugin, plugins

_IMPORT_PATH = re.compile(r"(?P<path>[\w.]+:[\w.]+)(:(?P<settings>.*))?", re.DOTALL)


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """A model as the user gave it. ``name`` and ``variant`` label its results."""

    name: str
    variant: str = "default"
    prototype: Any
    """A pipeline, a component, or an instance of a plain class. It is never trained itself."""
    abilities: Abilities
    arguments: dict[str, Any] | None = field(default=None)
    """What a plain class was called with, if lkmnd called it."""

    @property
    def is_plain(self) -> bool:
        return not isinstance(self.prototype, Component | Pipeline)

    def fresh(self, seed: int | None = None) -> Any:
        """A copy that has learned nothing. A seed goes to stochastic rankers that have none."""
        if self.is_plain:
            return deepcopy(self.prototype)
        if not isinstance(self.prototype, Pipeline):
            return _untrained(self.prototype, seed)
        builder = self.prototype.modify()
        for name, component in components_of(self.prototype).items():
            builder.replace_component(name, _untrained(component, seed))
        return builder.build()

    def configuration(self) -> dict[str, Any]:
        """Its classes and all their settings, as JSON data."""
        if isinstance(self.prototype, Pipeline):
            dumped: dict[str, Any] = self.fresh().config.model_dump(mode="json", exclude_none=True)
            return dumped
        kind = type(self.prototype)
        if self.is_plain:
            config = {key: repr(value) for key, value in (self.arguments or {}).items()}
        else:
            config = self.prototype.dump_config()
        return {"class": f"{kind.__module__}:{kind.__qualname__}", "config": config}


def components_of(model: Any) -> dict[str, Any]:
    """A model's components, by the name of their node."""
    if isinstance(model, Pipeline):
        return {name: model.component(name) for name in model.component_names()}
    return {"scorer": model}


def choose_model(given: Any, settings: Mapping[str, Any] | None = None) -> Model:
    """
    A model from what stands in a study's ``models``.

    That is a name or an import path, either with settings, a pipeline file, a pipeline, or a
    component or plain class, or an instance of one.
    """
    settings = dict(settings or {})
    if is_pipeline_file(given):
        model = _from_file(Path(given))
    elif isinstance(given, str):
        return _from_text(given.strip(), settings)
    elif isinstance(given, type):
        return _from_maker(given.__name__, given, settings)
    else:
        model = _from_object(given)
    if settings:
        raise InputError(f"{model.name}: settings apply to a model's name or class only")
    return model


def _from_text(text: str, settings: dict[str, Any]) -> Model:
    name, _, written = text.partition(":")
    name = name.strip()
    if name in MODELS:
        entry = MODELS[name]
        settings = parse_settings(written) | settings
        model = _from_maker(name, resolve_name(entry.path), entry.settings | settings)
        return replace(model, variant=write_settings(settings))

    others = plugins("models")
    if name in others:
        return _from_maker(name, load_plugin(others[name]), parse_settings(written) | settings)

    found = _IMPORT_PATH.fullmatch(text)
    if found is None:
        raise InputError(unknown("model", name, [*MODELS, *others]))
    settings = parse_settings(found["settings"] or "") | settings
    return _from_maker(found["path"], _import(found["path"]), settings)


def _import(path: str) -> Any:
    """The object at ``module:name``. The working folder is searched last."""
    folder = str(Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        return resolve_name(path)
    except Exception as error:
        raise InputError(f"cannot load the model {path}: {error}") from error


def _from_maker(name: str, maker: Any, settings: dict[str, Any]) -> Model:
    """Call a class or a plug-in's function, refusing keys that LensKit would ignore."""
    is_component = isinstance(maker, type) and issubclass(maker, Component)
    config_class = maker.config_class() if is_component else None
    try:
        if config_class is None:
            made = maker(**settings)
        else:
            config = TypeAdapter(config_class).validate_python(nested(settings), extra="forbid")
            made = maker(config)
    except ValidationError as error:
        raise InputError(f"{name}: {explain(error, _field_names(config_class))}") from None
    except Exception as error:
        raise InputError(f"{name}: {error}") from error
    return replace(
        _from_object(made),
        name=name,
        variant=write_settings(settings),
        arguments=settings if isinstance(maker, type) else None,
    )


def _field_names(config_class: Any) -> list[str]:
    of_model = getattr(config_class, "model_fields", None)
    return list(of_model or getattr(config_class, "__dataclass_fields__", ()))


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
    name = type(given).__name__
    if isinstance(given, Component | Pipeline):
        _check_trainable(given)
    elif callable(getattr(given, "fit", None)):
        _check_copyable(given)
    else:
        raise InputError(
            f"{given!r} is not a model's name, a pipeline, a component or a class with fit()"
        )
    if isinstance(given, Pipeline):
        has_scorer = given.node("scorer", missing=None) is not None
        scorer_name = type(given.component("scorer")).__name__ if has_scorer else "pipeline"
        name = given.name or scorer_name
    return Model(name=name, prototype=given, abilities=abilities_of(given))


def _check_trainable(model: Any) -> None:
    for component in components_of(model).values():
        if hasattr(component, "train") and not isinstance(component, Trainable):
            kind = type(component).__name__
            raise InputError(f"{kind} has train() but no is_trained(), so it is never trained")


def _check_copyable(model: Any) -> None:
    try:
        deepcopy(model)
    except Exception as error:
        raise InputError(
            f"{type(model).__name__} cannot be copied for each cell ({error}); "
            "make what it holds in fit(), not in __init__()"
        ) from error


def _untrained(component: Any, seed: int | None) -> Any:
    """A trained component is rebuilt from its configuration, since its state could leak."""
    if not isinstance(component, Component):
        if isinstance(component, Trainable) and component.is_trained():
            kind = type(component).__name__
            raise InputError(f"{kind} is already trained; pass an untrained one")
        return deepcopy(component)

    config = deepcopy(getattr(component, "config", None))
    own_seed = getattr(config, "rng", False)
    if seed is not None and own_seed in (None, "user"):
        config.rng = seed if own_seed is None else (seed, own_seed)  # type: ignore[union-attr]
        return type(component)(config)
    if isinstance(component, Trainable) and component.is_trained():
        return type(component)(config)
    return deepcopy(component)
