"""
Loading models that were saved in format 1, which pickled a model's attributes as they were.

Such a file names the module in which its scorer is defined, so those modules stay where they are.
Every other name that it uses is listed here.
"""

import sys
from collections import namedtuple
from functools import cache
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from lkmnd.models.saving.plain import declared_types, to_plain


class _Fields(SimpleNamespace):
    """Takes the attributes of an instance of an ordinary class."""


_OLD_CLASSES: dict[str, type] = {
    "lkmnd.data.matrix:Lists": namedtuple("Lists", ["starts", "items"]),
    "lkmnd.models.fm.posterior:FieldDraws": _Fields,
    "lkmnd.models.knn.similarity:Neighbours": namedtuple(
        "Neighbours", ["starts", "items", "similarities"]
    ),
    "lkmnd.models.scale:Scale": namedtuple(
        "Scale", ["low", "high", "centre", "unit", "mean", "spread"]
    ),
    "lkmnd.models.time_mf.kernels:Timeline": namedtuple("Timeline", ["starts", "periods", "rows"]),
}
"""Stand-ins for internal classes. A class that still has its old path must keep its old fields."""


@cache
def provide_old_classes() -> None:
    """Put a stand-in where ``pickle`` will look for each class that has moved or gone."""
    for path, stand_in in _OLD_CLASSES.items():
        module_name, class_name = path.split(":")
        try:
            module = import_module(module_name)
        except ModuleNotFoundError:
            module = sys.modules[module_name] = ModuleType(module_name)
        vars(module).setdefault(class_name, stand_in)


def upgrade(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """The state in format 2 that scores as this one did."""
    declared = declared_types(kind)
    learned = {
        name: _plain(value) if name in declared else value
        for name, value in state.items()
        if name not in ("format", "config")
    }
    if "users" in learned:
        _add_missing_state({base.__name__ for base in kind.__mro__}, learned, len(state["users"]))
    return {"format": 2, "config": state["config"], "learned": learned}


def _add_missing_state(classes: set[str], learned: dict[str, Any], n_users: int) -> None:
    """
    Give a trained model what format 1 lacks, such that it treats histories as it did.

    The classes' defaults do the rest: repeats count once, and ``time-mf`` folds in without times.
    """
    if classes & {"HybridItemKNNScorer", "TFIDFScorer"}:
        # These took any history that was not empty, and 0 is the digest of the empty one alone.
        learned["digests"] = {"items": np.zeros(n_users, np.uint64)}
    elif "HistoryScorer" in classes:
        # These kept a known user's trained row, as they do when no digest can differ.
        learned["digests"] = {}
    if "BPRScorer" in classes:
        learned["least_negatives"] = 4096


def _plain(value: Any) -> Any:
    """:func:`to_plain`, for a value that may hold stand-ins."""
    if isinstance(value, _Fields):
        value = vars(value)
    elif type(value) in _OLD_CLASSES.values():
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    return to_plain(value)
