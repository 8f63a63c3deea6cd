"""The base class of components that can be saved."""

from typing import Any

from lenskit.data import ItemList
from lenskit.pipeline import Component

from lkmnd.errors import InputError
from lkmnd.models.saving.format_1 import restore_old_names

MODEL_FORMAT = 1
"""The version of the state that a pickled component holds."""


restore_old_names()


class Stored(Component[ItemList]):
    """A component whose pickled state has a version."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"config": self.dump_config(), "format": MODEL_FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop("format")) > MODEL_FORMAT:
            raise InputError(f"this model was saved in format {version}; upgrade lkmnd to load it")
        vars(self).update(state, config=self.validate_config(state["config"]))
