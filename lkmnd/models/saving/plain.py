"""
Between a model's learned state and plain values: numbers, text, arrays, lists and dictionaries.

The plain form names no class. Loading rebuilds each value from the annotation of its attribute.
"""

from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeAliasType, Union, get_args, get_origin, get_type_hints

import pyarrow as pa
from lenskit.data import Vocabulary


def is_ours(kind: type) -> bool:
    """Whether lkmnd defines a class."""
    return kind.__module__.startswith("lkmnd.")


@cache
def declared_types(kind: type) -> dict[str, Any]:
    """The type of each attribute that one of lkmnd's classes declares for instances of ``kind``."""
    declared: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        if is_ours(base):
            declared |= get_type_hints(base)
    return declared


def to_plain(value: Any) -> Any:
    """A value with each of our records as a dictionary, and each Arrow array as bytes."""
    if isinstance(value, Vocabulary):
        return {"name": value.name, "ids": to_plain(value.id_array())}
    if isinstance(value, pa.Array):
        return _arrow_bytes(value)
    kind: type = type(value)
    if is_ours(kind):
        return {name: to_plain(getattr(value, name)) for name in declared_types(kind)}
    if kind is dict:
        return {key: to_plain(entry) for key, entry in value.items()}
    if kind in (list, tuple):
        return kind(to_plain(entry) for entry in value)
    return value


def from_plain(value: Any, annotation: Any) -> Any:
    """The inverse of :func:`to_plain`, for a value of the annotated type."""
    if value is None:
        return None
    if isinstance(annotation, TypeAliasType):
        return from_plain(value, annotation.__value__)
    if get_origin(annotation) is not None:
        return _from_generic(value, get_origin(annotation), get_args(annotation))
    if annotation is Vocabulary:
        return Vocabulary(from_plain(value["ids"], pa.Array), value["name"], reorder=False)
    if isinstance(annotation, type) and issubclass(annotation, pa.Array):
        return pa.ipc.open_stream(value).read_next_batch().column(0)
    if isinstance(annotation, type) and is_ours(annotation):
        return _from_fields(value, annotation)
    return value


def _from_generic(value: Any, origin: Any, arguments: tuple[Any, ...]) -> Any:
    if origin in (Union, UnionType):
        options = [option for option in arguments if option is not NoneType]
        return from_plain(value, options[0]) if len(options) == 1 else value
    if origin is dict:
        return {key: from_plain(entry, arguments[1]) for key, entry in value.items()}
    if origin is list or (origin is tuple and arguments[-1] is Ellipsis):
        return origin(from_plain(entry, arguments[0]) for entry in value)
    if origin is tuple:
        return tuple(from_plain(entry, kind) for entry, kind in zip(value, arguments, strict=True))
    return value


def _from_fields(value: dict[str, Any], kind: type) -> Any:
    """One of our records. Its constructor is passed over, since it may do the work of training."""
    types = declared_types(kind)
    fields = {name: from_plain(entry, types[name]) for name, entry in value.items()}
    if issubclass(kind, tuple):
        return kind(**fields)
    record: Any = object.__new__(kind)
    vars(record).update(fields)
    return record


def _arrow_bytes(values: pa.Array) -> bytes:
    """An array in Arrow's stream format."""
    compact = pa.concat_arrays([values])  # a slice would be padded with the values after it
    batch = pa.record_batch({"values": compact})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())
