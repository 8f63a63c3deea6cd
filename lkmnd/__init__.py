"""
lkmnd: how much user history does a recommender need?

Names are imported on first use, because every ``lenskit`` command loads this package.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lkmnd.api import StudyResult as StudyResult
    from lkmnd.api import history_curve as history_curve
    from lkmnd.api import load_results as load_results
    from lkmnd.data.reading import read_log as read_log
    from lkmnd.data.synthetic import generate_log as generate_log
    from lkmnd.errors import InputError as InputError
    from lkmnd.errors import LkmndError as LkmndError
    from lkmnd.errors import ModelError as ModelError
    from lkmnd.models.bmf.config import BiasedSGDConfig as BiasedSGDConfig
    from lkmnd.models.bmf.scorer import BiasedSGDScorer as BiasedSGDScorer
    from lkmnd.models.fm.config import BayesianFMConfig as BayesianFMConfig
    from lkmnd.models.fm.scorer import BayesianFMScorer as BayesianFMScorer
    from lkmnd.splitting.folds import Fold as Fold
    from lkmnd.splitting.splits import split_sliding as split_sliding
    from lkmnd.models.time_mf.config import TimeAwareMFConfig as TimeAwareMFConfig
    from lkmnd.models.time_mf.scorer import TimeAwareMFScorer as TimeAwareMFScorer
    from lkmnd.models.knn.config import HybridItemKNNConfig as HybridItemKNNConfig
    from lkmnd.models.knn.scorer import HybridItemKNNScorer as HybridItemKNNScorer
    from lkmnd.errors import IncompleteStudyError as IncompleteStudyError

__version__ = "0.1.0"

_MODULES = {
    "BayesianFMConfig": "models.fm.config",
    "BayesianFMScorer": "models.fm.scorer",
    "BiasedSGDConfig": "models.bmf.config",
    "BiasedSGDScorer": "models.bmf.scorer",
    "Fold": "splitting.folds",
    "HybridItemKNNConfig": "models.knn.config",
    "HybridItemKNNScorer": "models.knn.scorer",
    "IncompleteStudyError": "errors",
    "InputError": "errors",
    "LkmndError": "errors",
    "ModelError": "errors",
    "StudyResult": "api",
    "TimeAwareMFConfig": "models.time_mf.config",
    "TimeAwareMFScorer": "models.time_mf.scorer",
    "generate_log": "data.synthetic",
    "history_curve": "api",
    "load_results": "api",
    "read_log": "data.reading",
    "split_sliding": "splitting.splits",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'lkmnd' has no attribute {name!r}")
    return getattr(import_module(f"lkmnd.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
