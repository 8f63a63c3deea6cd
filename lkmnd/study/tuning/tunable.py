"""The models of a study that is tuned: what is searched for each, and how settings are applied."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from lenskit.pipeline import Component, Pipeline
from pydantic import BaseModel

from lkmnd.data.log import Log
from lkmnd.errors import InputError
from lkmnd.models.registry import MODELS
from lkmnd.study.choice import Model, choose_model, components_of
from lkmnd.study.identity import digest
from lkmnd.study.model_settings import parse_settings, write_settings
from lkmnd.study.spec import Study
from lkmnd.study.study_models import StudyModel, study_models
from lkmnd.study.tuning.spaces import (
    ModelSettings,
    Range,
    Space,
    n_combinations,
    read_space,
    shipped_space,
)

DEFAULT_TRIALS = 20


@dataclass(eq=False, kw_only=True)
class Tunable:
    """A model of a study, and the settings to try on it. With an empty space it runs as it is."""

    source: Any
    """What the study lists: a name, a class, a file or an object."""
    fixed: ModelSettings
    """The settings that a table gives with the name or class."""
    default: StudyModel
    study: Study
    log: Log
    component: str = "scorer"
    """Of a pipeline, the one that is tuned."""
    space: Space = field(default_factory=dict)
    n_trials: int = 0
    """For each policy and length, with the defaults as the first."""

    def __post_init__(self) -> None:
        self._variants = {repr({}): self.default}

    @cached_property
    def listed(self) -> StudyModel:
        """The model as the results name it."""
        if not self.space:
            return self.default
        model = self.default.model
        variant = "tuned" if model.variant == "default" else f"{model.variant},tuned"
        identity = digest(self.default.identity, repr(self.space))
        return replace(self.default, model=replace(model, variant=variant), identity=identity)

    @property
    def tuned_part(self) -> Any:
        """The component or plain object whose settings change, if the model has it."""
        prototype = self.default.model.prototype
        if isinstance(prototype, Pipeline):
            return components_of(prototype).get(self.component)
        return prototype

    def default_settings(self) -> ModelSettings:
        """Each setting that the model has, with its value. Nested ones are there by both names."""
        part = self.tuned_part
        if isinstance(part, Component):
            return _flattened(part.dump_config())
        arguments = self.default.model.arguments
        if arguments is None:  # an object, which lkmnd cannot make again
            return {}
        parameters = inspect.signature(type(part)).parameters
        return {name: parameter.default for name, parameter in parameters.items()} | arguments

    def given_names(self) -> set[str]:
        """The settings that the user gave. A pipeline's are only where the search starts."""
        if isinstance(self.default.model.prototype, Pipeline):
            return set()
        if isinstance(self.source, Component):
            return set(getattr(self.source.config, "model_fields_set", ()))
        if isinstance(self.source, str) and "=" in self.source:
            last_colon = self.source.rindex(":", 0, self.source.index("="))
            return {*parse_settings(self.source[last_colon + 1 :]), *self.fixed}
        return set(self.fixed)

    def variant(self, settings: ModelSettings) -> StudyModel:
        """The model with some settings changed. An ``InputError`` says that it refuses them."""
        key = repr(settings)
        if key not in self._variants:
            self._variants[key] = StudyModel.of(self._make(settings), self.study, self.log)
        return self._variants[key]

    def _make(self, settings: ModelSettings) -> Model:
        prototype = self.default.model.prototype
        if isinstance(prototype, Pipeline):
            builder = prototype.modify()
            changed = _reconfigured(self.tuned_part, settings)
            builder.replace_component(self.component, changed.prototype)
            return choose_model(builder.build())
        if isinstance(self.source, Component):
            return _reconfigured(self.source, settings)
        return choose_model(self.source, self.fixed | settings)


def tunable_models(listed: list[Any], study: Study, log: Log) -> list[Tunable]:
    """
    Every model that is listed, with its space.

    That is its ``grid``; or else that of the study's search file, if the model has all its
    settings; or else the one that lkmnd ships for its class.
    """
    file = study.tune if isinstance(study.tune, Path) else None
    component, file_space = ("scorer", {}) if file is None else read_space(file)
    is_file_used = False
    by_label: dict[str, Tunable] = {}
    for given in listed:
        tunable, grid = _read_entry(given, study, log)
        from_file = replace(tunable, component=component)
        if grid:
            tunable.space = grid
        elif file_space and _has_settings(from_file, file_space):
            tunable = from_file
            tunable.space = _without(file_space, tunable.given_names())
            is_file_used = True
        else:
            tunable.space = _without(_space_of_class(tunable.tuned_part), tunable.given_names())
        tunable.n_trials = _count_trials(tunable.space, study.trials, is_grid=bool(grid))
        if not grid:
            _check_values(tunable)
        namesake = by_label.setdefault(tunable.listed.label, tunable)
        if namesake.listed.identity != tunable.listed.identity:
            _add_under_a_number(tunable, by_label)

    if file is not None and not is_file_used:
        raise InputError(
            f"{file} suits no model here: none without a grid has {', '.join(file_space)}"
        )
    if not any(tunable.space for tunable in by_label.values()):
        raise InputError(
            f"there is nothing to tune in {', '.join(by_label)}; name a search file with "
            "--tune FILE, or give a model a grid, and pass a plain class as the class itself"
        )
    return list(by_label.values())


def _read_entry(given: Any, study: Study, log: Log) -> tuple[Tunable, Space]:
    """A model without a space yet, and its grid."""
    first, *_ = study_models([given], study, log)  # which checks every combination of a grid
    if not isinstance(given, Mapping):
        return Tunable(source=given, fixed={}, default=first, study=study, log=log), {}
    fixed = dict(given)
    source = fixed.pop("name")
    grid = dict(fixed.pop("grid", {}))
    try:
        default = StudyModel.of(choose_model(source, fixed), study, log)
    except InputError:  # it needs a setting of the grid, whose first values then stand in
        default = replace(first, model=replace(first.model, variant=write_settings(fixed)))
    return Tunable(source=source, fixed=fixed, default=default, study=study, log=log), grid


def _add_under_a_number(tunable: Tunable, by_label: dict[str, Tunable]) -> None:
    """List a model whose label another one has."""
    listed = tunable.listed
    number = 1
    while tunable.listed.label in by_label:
        number += 1
        renamed = replace(listed.model, name=f"{listed.model.name} ({number})")
        tunable.listed = replace(listed, model=renamed)
    by_label[tunable.listed.label] = tunable


def _space_of_class(part: Any) -> Space:
    kind = type(part)
    for name, entry in MODELS.items():
        if entry.path.endswith(f":{kind.__name__}") and resolve_name(entry.path) is kind:
            return shipped_space(name)
    return {}


def _has_settings(tunable: Tunable, space: Space) -> bool:
    known = tunable.default_settings()
    return all(name.partition(".")[0] in known for name in space)


def _without(space: Space, given: set[str]) -> Space:
    """A space without the settings that were given, in whole or in part."""

    def overlap(one: str, other: str) -> bool:
        return one == other or one.startswith(f"{other}.") or other.startswith(f"{one}.")

    return {
        name: values
        for name, values in space.items()
        if not any(overlap(name, other) for other in given)
    }


def _count_trials(space: Space, asked: int | None, *, is_grid: bool) -> int:
    if not space:
        return 0
    enough = 1 + n_combinations(space)
    return int(min(asked or (enough if is_grid else DEFAULT_TRIALS), enough))


def _check_values(tunable: Tunable) -> None:
    """Refuse a setting of which the model takes no value. Other refusals only fail a trial."""
    for name, values in tunable.space.items():
        refusals = []
        examples = [values.low, values.high] if isinstance(values, Range) else values
        for value in examples:
            try:
                tunable.variant({name: value})
                break
            except InputError as error:
                refusals.append(error)
        if len(refusals) == len(examples):
            raise InputError(f"the search space does not suit {refusals[0]}")


def _reconfigured(component: Component[Any], settings: ModelSettings) -> Model:
    """A new component like this one, but for some settings."""
    config = component.config
    if isinstance(config, BaseModel):
        kept = config.model_dump(exclude_unset=True)
    else:
        kept = component.dump_config()
    return choose_model(type(component), kept | settings)


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> ModelSettings:
    flat = {}
    for key, value in settings.items():
        flat[prefix + key] = value
        if isinstance(value, Mapping):
            flat |= _flattened(value, prefix=f"{prefix}{key}.")
    return flat
