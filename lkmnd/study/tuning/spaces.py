"""Search spaces: which settings of a model are tried, and over which values."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import log2, prod
from pathlib import Path
from typing import Any

from lenskit.schemas.tuning import SearchParam
from pydantic import ValidationError

from lkmnd.errors import InputError, explain

SHIPPED = Path(__file__).parents[2] / "configs" / "search"


@dataclass(frozen=True)
class Range:
    """The numbers from ``low`` to ``high``, inclusive."""

    low: float
    high: float
    is_whole: bool
    is_logarithmic: bool


type ModelSettings = dict[str, Any]
type Choices = Range | list[Any]
type Space = dict[str, Choices]
"""The values to try for each setting. A nested setting is named as in ``damping.user``."""


def n_combinations(space: Space) -> float:
    """How many different settings a space has. A range counts as endless."""
    return prod(len(v) if isinstance(v, list) else float("inf") for v in space.values())


def shipped_space(name: str) -> Space:
    """The space that lkmnd has for a registered model, which is empty if it has none."""
    file = SHIPPED / f"{name}.toml"
    return read_space(file)[1] if file.is_file() else {}


def read_space(file: Path) -> tuple[str, Space]:
    """The component that a search file of ``lenskit tune`` is for, and its space."""
    try:
        components = tomllib.loads(file.read_text("utf-8-sig")).get("space")
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read the search file {file} as TOML: {cause}") from None
    if not isinstance(components, dict) or len(components) != 1:
        raise InputError(
            f"{file} needs the settings of exactly one component, in tables such as "
            "[space.scorer.embedding_size]"
        )
    ((component, settings),) = components.items()
    try:
        return component, dict(_read_settings(settings, prefix=""))
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def _read_settings(table: Any, prefix: str) -> Iterator[tuple[str, Choices]]:
    if not isinstance(table, Mapping) or not table:
        raise InputError(f"{prefix.rstrip('.') or 'the space'} needs a table with a `type`")
    for key, entry in table.items():
        name = prefix + key
        if isinstance(entry, Mapping) and any(isinstance(v, Mapping) for v in entry.values()):
            yield from _read_settings(entry, prefix=f"{name}.")
            continue
        try:
            yield name, _values(SearchParam.model_validate(entry, extra="forbid"))
        except ValidationError as error:
            raise InputError(f"{name}: {explain(error, SearchParam.model_fields)}") from None
        except (TypeError, ValueError) as error:
            raise InputError(f"{name}: {error}") from None


def _values(parameter: SearchParam) -> Choices:
    """The values that one of LensKit's parameters stands for."""
    if parameter.type == "bool":
        return [False, True]
    if parameter.type == "choice":
        return list(parameter.choices)
    low = parameter.min
    high = parameter.max
    assert low is not None and high is not None  # LensKit has checked it
    is_whole = parameter.type == "int"
    if not float("-inf") < low <= high < float("inf"):
        raise ValueError(f"min and max must be finite and in order, not {low} and {high}")
    if is_whole and (low % 1 or high % 1):
        raise ValueError(f"min and max must be whole numbers, not {low} and {high}")
    if parameter.scale != "uniform" and low <= 0:
        raise ValueError(f"min must be above 0 on the {parameter.scale} scale, not {low}")
    if parameter.scale == "pow2":
        return [2**power for power in range(int(log2(low)), int(log2(high)) + 1)]
    if is_whole:
        return Range(int(low), int(high), is_whole=True, is_logarithmic=parameter.scale == "log")
    return Range(low, high, is_whole=False, is_logarithmic=parameter.scale == "log")
