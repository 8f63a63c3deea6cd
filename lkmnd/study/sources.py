"""Identifying the code that is running by its files, which may have changed since it was read."""

import hashlib
import inspect
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

import psutil

_tokens: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


def definition_identity(definition: Any) -> str | None:
    """
    A hash of the file of a class or function; ``None`` if it has none, as in a notebook.

    A file that changed while this process ran may not be what was imported. Its hash gets a token
    that lasts as long as the definition, so no other process, and no reloaded module, matches it.
    """
    try:
        file = Path(inspect.getfile(definition))
        identity = file_hash(file)
        if changed_since_start(file):
            identity += _tokens.setdefault(definition, uuid4().hex)
    except (OSError, TypeError):
        return None
    return identity


def file_hash(file: Path) -> str:
    """The SHA-256 of a file's content."""
    return hashlib.sha256(file.read_bytes()).hexdigest()


def changed_since_start(file: Path) -> bool:
    """Whether a file was written, or moved into place, after this process started."""
    status = file.stat()
    return max(status.st_mtime, status.st_ctime) > _process_start()


@cache
def _process_start() -> float:
    start = psutil.Process().create_time()
    if sys.platform == "linux":  # it counts from a boot time that is cut to whole seconds
        exact_boot_time = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        start += exact_boot_time - psutil.boot_time()
    return start
