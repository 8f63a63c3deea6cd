"""A model's settings as they are written after its name: ``key=value,key=[a,b]``."""

import re
import tomllib
from collections.abc import Mapping
from typing import Any

from lkmnd.errors import InputError

_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])")
_WORDS = {"true": True, "false": False, "none": None}


def parse_settings(text: str) -> dict[str, Any]:
    """Settings from text. A value is TOML, or else plain text."""
    settings = {}
    for pair in _COMMA_OUTSIDE_BRACKETS.split(text):
        if not pair.strip():
            continue
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals or key in settings:
            raise InputError(f"{pair!r}: give each of a model's settings once, as key=value")
        settings[key] = _parse_value(value)
    return settings


def write_settings(settings: Mapping[str, Any]) -> str:
    """Settings as a user would type them, or ``default`` if there are none."""
    return ",".join(f"{key}={_written(value)}" for key, value in settings.items()) or "default"


def nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    """``{"damping.user": 5}`` as ``{"damping": {"user": 5}}``."""
    result: dict[str, Any] = {}
    for key, value in settings.items():
        outer, dot, inner = key.partition(".")
        if not dot:
            result[outer] = value
        elif isinstance(result.get(outer), dict):
            result[outer] = result[outer] | {inner: value}
        else:
            result[outer] = {inner: value}
    return result


def _parse_value(text: str) -> Any:
    if text.startswith("[") and text.endswith("]"):
        parts = (part.strip() for part in text[1:-1].split(","))
        return [_parse_value(part) for part in parts if part]
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _written(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_written, value))}]"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(value)
