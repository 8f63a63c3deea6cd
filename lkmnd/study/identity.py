"""What decides whether a stored cell can be used again: data, model, protocol and code."""

import hashlib
import inspect
import json
import platform
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
from lenskit.pipeline import Component

import lkmnd
from lkmnd.data.log import Log
from lkmnd.evaluation.ranking_metrics import RankingMetrics
from lkmnd.study.choice import Model, components_of

_LIBRARIES = "lenskit numba numpy pandas pyarrow scikit-learn scipy torch".split()
_MEASURING_CODE = ("data", "evaluation", "kernels", "models", "splitting", "study")


def digest(*parts: Any) -> str:
    """A hash of JSON data."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@cache
def versions() -> dict[str, str]:
    """The releases that results depend on."""
    own = {"lkmnd": lkmnd.__version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _LIBRARIES}


@cache
def code_identity() -> str:
    """The releases, and lkmnd's own source, which may be edited between releases."""
    root = Path(lkmnd.__file__).parent
    files = sorted(file for part in _MEASURING_CODE for file in (root / part).rglob("*.py"))
    return digest(versions(), [_file_hash(file) for file in files])


def attribute_identity(log: Log) -> str:
    """A hash of the attributes, which the log's fingerprint leaves out."""
    found = hashlib.sha256()
    for entities in (log.users, log.items):
        found.update(json.dumps(list(entities.attributes)).encode())
        for values in entities.attributes.values():
            found.update(pa.record_batch([values], ["values"]).serialize())
    if (tags := log.tags) is not None:
        found.update(
            pa.record_batch([tags.item_ids, tags.texts, tags.times], list("abc")).serialize()
        )
    return found.hexdigest()


def model_identity(model: Model) -> str:
    """A model's configuration and source; a new token if these do not say all about it."""
    sources = [_source_identity(component) for component in components_of(model.fresh()).values()]
    return uuid4().hex if None in sources else digest(model.configuration(), sources)


def metric_identity(metrics: RankingMetrics) -> list[Any]:
    """What is measured; a new token for a metric from outside LensKit, whose code may change."""
    paths = [name for name, label in metrics.labels.items() if label in metrics.imported]
    tokens = [path if path.startswith("lenskit.") else uuid4().hex for path in paths]
    return [metrics.length, sorted(metrics.own), sorted(tokens)]


def _source_identity(component: Any) -> list[str] | None:
    if inspect.isfunction(component):
        if component.__closure__:
            return None
        definitions: Any = [component]
    elif isinstance(component, Component):
        definitions = type(component).__mro__
        is_known = type(component).__module__.split(".")[0] in ("lkmnd", "lenskit")
        if not is_known and (vars(component).keys() - {"config"} or _is_local(type(component))):
            return None
    else:
        return None
    try:
        return [
            _file_hash(Path(inspect.getfile(definition)))
            for definition in definitions
            if definition.__module__.split(".")[0]
            not in ("lkmnd", "lenskit", *sys.stdlib_module_names)
        ]
    except (OSError, TypeError):  # defined in a notebook or at the prompt
        return None


def _is_local(kind: type) -> bool:
    return "<locals>" in kind.__qualname__


def _file_hash(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
