"""What other packages register through entry points."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any

from lkmnd.errors import InputError


def plugins(kind: str) -> dict[str, EntryPoint]:
    """The entry points of ``lkmnd.models`` or ``lkmnd.splitters``, none of them loaded yet."""
    return {point.name: point for point in entry_points(group=f"lkmnd.{kind}")}


def load_plugin(point: EntryPoint) -> Any:
    """The object behind an entry point."""
    try:
        return point.load()
    except Exception as error:
        raise InputError(f"cannot load {point.name} from {point.value}: {error}") from error
