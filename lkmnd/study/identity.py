"""What decides whether a stored cell can be used again: data, model, protocol and code."""

import hashlib
import inspect
import json
import platform
import sys
from dataclasses import asdict, replace
from datetime import date
from functools import cache
from importlib.metadata import version
from numbers import Number
from pathlib import Path, PurePath
from typing import Any
from uuid import uuid4

import pyarrow as pa
from lenskit.pipeline import Component

import lkmnd
from lkmnd.data.log import Log
from lkmnd.evaluation.protocol import Protocol
from lkmnd.study.choice import Model, components_of
from lkmnd.study.sources import changed_since_start, definition_identity, file_hash

_LIBRARIES = (
    "duckdb",
    "lenskit",
    "numba",
    "numpy",
    "pandas",
    "pyarrow",
    "scikit-learn",
    "scipy",
    "torch",
)
_AFTER_MEASURING = ("analysis", "cli", "minimizing", "pytest_plugin", "report")
"""The packages that no measurement depends on. All other code counts as measuring."""
_PROCESS_TOKEN = uuid4().hex


def digest(*parts: Any) -> str:
    """A hash of JSON data."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@cache
def versions() -> dict[str, str]:
    """The releases that results depend on."""
    own = {"lkmnd": lkmnd.__version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _LIBRARIES}


def measuring_code() -> list[Path]:
    """The source files of lkmnd that a measurement may depend on."""
    root = Path(lkmnd.__file__).parent
    files = sorted(root.rglob("*.py"))
    return [file for file in files if file.relative_to(root).parts[0] not in _AFTER_MEASURING]


@cache
def installed_code() -> str:
    """A hash of the releases, and of lkmnd's own source, which may be edited between releases."""
    return digest(versions(), [file_hash(file) for file in measuring_code()])


def code_identity() -> str:
    """:func:`installed_code`, or a token of this process if it may be running other code."""
    is_edited = any(map(changed_since_start, measuring_code()))
    return _PROCESS_TOKEN if is_edited else installed_code()


def attribute_identity(log: Log) -> str:
    """A hash of the attributes, which the log's fingerprint leaves out."""
    found = hashlib.sha256()
    for entities in (log.users, log.items):
        found.update(json.dumps(list(entities.attributes)).encode())
        for values in entities.attributes.values():
            found.update(pa.record_batch([values], ["values"]).serialize())
    if log.tags is not None:
        tags = {"item": log.tags.item_ids, "text": log.tags.texts, "time": log.tags.times}
        found.update(pa.record_batch(tags).serialize())
    return found.hexdigest()


def mark_identity(log: Log) -> dict[str, str]:
    """A hash of the rows that meet each condition, which may be on columns that are not read."""
    return {text: hashlib.sha256(rows.tobytes()).hexdigest() for text, rows in log.marks.items()}


def model_identity(model: Model) -> str:
    """A model's configuration and source; a new token if these do not say all about it."""
    if not model.is_plain:
        sources = [source_identity(part) for part in components_of(model.fresh()).values()]
    elif model.arguments is None or not _is_literal(model.arguments):  # it may hold anything
        sources = [None]
    else:
        sources = [source_identity(type(model.prototype))]
    return uuid4().hex if None in sources else digest(model.configuration(), sources)


def protocol_identity(protocol: Protocol) -> str:
    """How a task is measured; a new token with a metric from outside LensKit, which may change."""
    paths = [name for name in protocol.metrics if "." in name or ":" in name]
    if not all(path.startswith("lenskit.") for path in paths):
        return uuid4().hex
    labels = set(protocol.metrics) - set(protocol.standard_metrics)
    return digest(asdict(replace(protocol, metrics=tuple(sorted(labels)), description="")))


def source_identity(component: Any) -> list[str] | None:
    """
    Hashes of the files that define a component, a function or a plain class.

    ``None`` if something else may decide what it does: a closure, an object's own attributes, or
    code without a file.
    """
    if inspect.isfunction(component):
        if component.__closure__:
            return None
        definitions: Any = [component]
    elif inspect.isclass(component):
        definitions = component.__mro__
    elif isinstance(component, Component):
        definitions = type(component).__mro__
        if not _is_released(type(component)) and vars(component).keys() - {"config"}:
            return None
    else:
        return None

    hashes = []
    for definition in definitions:
        if _is_released(definition):
            continue
        identity = definition_identity(definition)
        is_local_class = inspect.isclass(definition) and "<locals>" in definition.__qualname__
        if identity is None or is_local_class:
            return None
        hashes.append(identity)
    return hashes


def _is_literal(value: Any) -> bool:
    """Whether a value's ``repr`` says all about it, as that of a large array does not."""
    if isinstance(value, dict):
        return all(map(_is_literal, value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_literal, value))
    return value is None or isinstance(value, str | Number | date | PurePath)


def _is_released(definition: Any) -> bool:
    """Whether :func:`code_identity` already covers a class or function."""
    package = definition.__module__.partition(".")[0]
    return package in ("lkmnd", "lenskit") or package in sys.stdlib_module_names
