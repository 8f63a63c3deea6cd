"""
lkmnd: how much user history does a recommender need?

``__init__.pyi`` lists the public names. Each is imported on first use, because every ``lenskit``
command loads this package, and so does pytest, for the plug-in. This mark keeps pytest from warning
if a program has imported the package first: PYTEST_DONT_REWRITE
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
