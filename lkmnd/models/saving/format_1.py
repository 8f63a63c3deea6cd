"""Loading models that were saved in format 1, which pickled internal classes by name."""

import sys
from types import ModuleType

from lkmnd.models.training.scale import Scale


def restore_old_names() -> None:
    """Let ``pickle`` find the classes that have moved since."""
    module = ModuleType("lkmnd.models.scale")
    vars(module)["Scale"] = Scale
    sys.modules[module.__name__] = module
