"""
The two switches of Ray that have no public form.

Ray reads each from the environment when it is first imported, which may be long before a study.
"""

from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch


def loopback_only() -> AbstractContextManager[Any]:
    """Inside the block, Ray takes the loopback for this machine's address."""
    return _switched_off("ENABLE_RAY_CLUSTER")


def without_uv_upload() -> AbstractContextManager[Any]:
    """Under ``uv run``, Ray would upload the working folder, data and all, and install from it."""
    return _switched_off("RAY_ENABLE_UV_RUN_RUNTIME_ENV")


def _switched_off(name: str) -> AbstractContextManager[Any]:
    return patch(f"ray._private.ray_constants.{name}", False)
