"""What a model can do. It is declared or looked up, and never guessed."""

from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

from lenskit.pipeline import Component, Pipeline

from lkmnd.errors import InputError
from lkmnd.evaluation.tasks import ABILITIES, PREDICTING, RANKING
from lkmnd.models.registry import MODELS, Entry

_EVERYTHING = tuple(ability.name for ability in ABILITIES)


@dataclass(frozen=True)
class Abilities:
    """What a model can be measured on."""

    names: tuple[str, ...]
    is_known: bool = True
    """Whether the first is the model's own. If not, any of them might be."""
    needs_ratings: bool = False
    """Whether it needs them even to rank."""
    is_rating_model: bool = False
    """Whether it ranks by the ratings that it predicts, and so learns from low ones too."""

    @classmethod
    def known(cls, names: tuple[str, ...], *, needs_ratings: bool = False) -> "Abilities":
        """Abilities of which the first is the model's own."""
        return cls(names, needs_ratings=needs_ratings, is_rating_model=names[0] == PREDICTING.name)


def abilities_of(model: Any) -> Abilities:
    """The abilities of a pipeline, a component or an instance of a plain class."""
    if isinstance(model, Pipeline):
        return _of_pipeline(model)
    if isinstance(model, Component):
        return _of_component(model)
    names = tuple(a.name for a in ABILITIES if callable(getattr(model, a.method, None)))
    if not names:
        methods = " or ".join(f"{ability.method}()" for ability in ABILITIES)
        raise InputError(f"{type(model).__name__} has fit(), but needs {methods} too")
    declared = tuple(name for name in getattr(model, "tasks", ()) if name in names)
    if declared or len(names) == 1:
        return Abilities.known(declared or names)
    return Abilities(names, is_known=False)


def _of_component(component: Any) -> Abilities:
    entry = _registered(type(component))
    declared = getattr(component, "tasks", None)
    if getattr(getattr(component, "config", None), "feedback", None) == "implicit":
        return Abilities.known((RANKING.name,))
    if declared is not None:
        names = (declared,) if isinstance(declared, str) else tuple(declared)
        if not names or not set(names) <= set(_EVERYTHING):
            kind = type(component).__name__
            raise InputError(f"{kind}.tasks is {declared!r}; list some of {_EVERYTHING}")
        needs_ratings = entry is not None and entry.needs_ratings and PREDICTING.name in names
        return Abilities.known(names, needs_ratings=needs_ratings)
    if entry is not None:
        return Abilities.known(entry.tasks, needs_ratings=entry.needs_ratings)
    return Abilities(_EVERYTHING, is_known=False)


def _of_pipeline(pipeline: Pipeline) -> Abilities:
    """What it has nodes for, as far as its scorer is able to."""
    names = tuple(a.name for a in ABILITIES if pipeline.node(a.node, missing=None))
    label = f"the pipeline {pipeline.name or ''}".strip()
    if not names:
        raise InputError(f"{label} has no {' or '.join(a.node for a in ABILITIES)} node")
    if not pipeline.node("scorer", missing=None):
        return Abilities.known(names)

    scorer = pipeline.component("scorer")
    own = _of_component(scorer)
    shared = tuple(name for name in own.names if name in names)
    if not shared:
        kind = type(scorer).__name__
        raise InputError(f"{label} has no {RANKING.node} node, and {kind} can only rank")
    return replace(own, names=shared) if own.is_known else Abilities.known(shared)


def _registered(kind: type) -> Entry | None:
    """The first entry for a class, or for the nearest of its bases that has one."""
    for base in kind.__mro__:
        for entry in MODELS.values():
            if entry.path.endswith(f":{base.__name__}") and resolve_name(entry.path) is base:
                return entry
    return None
