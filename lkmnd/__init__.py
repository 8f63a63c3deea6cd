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
    from lkmnd.api import plan_study as plan_study
    from lkmnd.data.reading import read_log as read_log
    from lkmnd.data.synthetic import generate_log as generate_log
    from lkmnd.diagnostics import diagnose_knn as diagnose_knn
    from lkmnd.errors import IncompleteStudyError as IncompleteStudyError
    from lkmnd.errors import InputError as InputError
    from lkmnd.errors import LkmndError as LkmndError
    from lkmnd.errors import ModelError as ModelError
    from lkmnd.minimize import minimize_log as minimize_log
    from lkmnd.models.bmf.config import BiasedSGDConfig as BiasedSGDConfig
    from lkmnd.models.bmf.scorer import BiasedSGDScorer as BiasedSGDScorer
    from lkmnd.models.bpr.config import BPRConfig as BPRConfig
    from lkmnd.models.bpr.scorer import BPRScorer as BPRScorer
    from lkmnd.models.content.blend import ColdItemBlend as ColdItemBlend
    from lkmnd.models.content.blend import ColdItemBlendConfig as ColdItemBlendConfig
    from lkmnd.models.content.tfidf import TFIDFConfig as TFIDFConfig
    from lkmnd.models.content.tfidf import TFIDFScorer as TFIDFScorer
    from lkmnd.models.fm.config import BayesianFMConfig as BayesianFMConfig
    from lkmnd.models.fm.scorer import BayesianFMScorer as BayesianFMScorer
    from lkmnd.models.knn.config import HybridItemKNNConfig as HybridItemKNNConfig
    from lkmnd.models.knn.scorer import HybridItemKNNScorer as HybridItemKNNScorer
    from lkmnd.models.time_mf.config import TimeAwareMFConfig as TimeAwareMFConfig
    from lkmnd.models.time_mf.scorer import TimeAwareMFScorer as TimeAwareMFScorer
    from lkmnd.models.topics.config import LDAConfig as LDAConfig
    from lkmnd.models.topics.config import PLSAConfig as PLSAConfig
    from lkmnd.models.topics.lda import LDAScorer as LDAScorer
    from lkmnd.models.topics.plsa import PLSAScorer as PLSAScorer
    from lkmnd.splitting.census import find_cutoffs as find_cutoffs
    from lkmnd.splitting.cutoffs import Cutoffs as Cutoffs
    from lkmnd.splitting.folds import Fold as Fold
    from lkmnd.splitting.splits import split_global as split_global
    from lkmnd.splitting.splits import split_sliding as split_sliding

__version__ = "0.1.0"

_MODULES = {
    "BPRConfig": "models.bpr.config",
    "BPRScorer": "models.bpr.scorer",
    "BayesianFMConfig": "models.fm.config",
    "BayesianFMScorer": "models.fm.scorer",
    "BiasedSGDConfig": "models.bmf.config",
    "BiasedSGDScorer": "models.bmf.scorer",
    "ColdItemBlend": "models.content.blend",
    "ColdItemBlendConfig": "models.content.blend",
    "Cutoffs": "splitting.cutoffs",
    "Fold": "splitting.folds",
    "HybridItemKNNConfig": "models.knn.config",
    "HybridItemKNNScorer": "models.knn.scorer",
    "IncompleteStudyError": "errors",
    "InputError": "errors",
    "LDAConfig": "models.topics.config",
    "LDAScorer": "models.topics.lda",
    "LkmndError": "errors",
    "ModelError": "errors",
    "PLSAConfig": "models.topics.config",
    "PLSAScorer": "models.topics.plsa",
    "StudyResult": "api",
    "TFIDFConfig": "models.content.tfidf",
    "TFIDFScorer": "models.content.tfidf",
    "TimeAwareMFConfig": "models.time_mf.config",
    "TimeAwareMFScorer": "models.time_mf.scorer",
    "diagnose_knn": "diagnostics",
    "find_cutoffs": "splitting.census",
    "generate_log": "data.synthetic",
    "history_curve": "api",
    "load_results": "api",
    "minimize_log": "minimize",
    "plan_study": "api",
    "read_log": "data.reading",
    "split_global": "splitting.splits",
    "split_sliding": "splitting.splits",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'lkmnd' has no attribute {name!r}")
    return getattr(import_module(f"lkmnd.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
