"""The base class of components that can be saved with ``pickle``."""

import pkgutil
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, SupportsIndex

from lenskit.data import ItemList
from lenskit.pipeline import Component

import lkmnd
from lkmnd.errors import InputError
from lkmnd.models.saving import format_1
from lkmnd.models.saving.plain import declared_types, from_plain, to_plain

MODEL_FORMAT = 2
"""The version of the state that a pickled component holds."""


class Stored(Component[ItemList]):
    """
    A component that pickles as its public name, its settings and plain arrays.

    Its learned state is the attributes that its class annotates. Their names, and the names of
    their fields, are the format; classes and modules may be renamed freely. A ``cached_property``
    is not saved. Any other attribute, such as one that a user's subclass adds, is pickled as it is.
    """

    def __new__(cls, config: object | None = None, *args: Any, **kwargs: Any) -> Self:
        # This is the only code of ours that pickle runs before it looks up the classes in a state.
        format_1.provide_old_classes()
        return super().__new__(cls)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        name = type(self).__name__
        if getattr(lkmnd, name, None) is type(self):
            return _PublicClass(name), (), self.__getstate__()
        return super().__reduce_ex__(protocol)

    def __getstate__(self) -> dict[str, Any]:
        declared = declared_types(type(self))
        learned = {}
        for name, value in vars(self).items():
            is_cache = isinstance(getattr(type(self), name, None), cached_property)
            if name != "config" and not is_cache:
                learned[name] = to_plain(value) if name in declared else value
        return {"format": MODEL_FORMAT, "config": self.dump_config(), "learned": learned}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state["format"]
        if version > MODEL_FORMAT:
            raise InputError(f"this model was saved in format {version}; upgrade lkmnd to load it")
        if version == 1:
            state = format_1.upgrade(type(self), state)
        self.config = self.validate_config(state["config"])
        declared = declared_types(type(self))
        for name, value in state["learned"].items():
            vars(self)[name] = from_plain(value, declared[name]) if name in declared else value


@dataclass(frozen=True)
class _PublicClass:
    """Stands for the class ``lkmnd.<name>``, and pickles as that path, wherever it is defined."""

    name: str

    def __call__(self) -> Any:
        return getattr(lkmnd, self.name)()

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"lkmnd:{self.name}",)
