"""How kernels are compiled, and when a compiled kernel on the disk may be used again."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from numba import config, njit
from numba.core.compiler_lock import global_compiler_lock


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function on first use, cache it on disk, and run it without the GIL."""
    compiled = _jit(function, nogil=True)

    # Numba notices edits to the kernel's own file only. It names the cache's files after the
    # function, so a name with a hash of the rest keeps it from loading outdated code.
    name = function.__qualname__
    function.__qualname__ = f"{name}-{_dependency_hash(function.__module__)}"
    with suppress(RuntimeError):  # neither the package nor the user's cache folder can be written
        compiled.enable_caching()
    function.__qualname__ = name
    return cast(F, compiled)


def inline[F: Callable[..., Any]](function: F) -> F:
    """
    Compile a helper into the kernels that call it. It must not make or return an array.

    That spares it numba's reference counts, which are atomic, and so slow when threads share them.
    Python must not call it: alone it is not cached, and would be compiled in every run.
    """
    return cast(F, _jit(function, forceinline=True, _nrt=False))


def _jit(function: Callable[..., Any], **options: bool) -> Any:
    """``njit``, even under NUMBA_DISABLE_JIT: vector instructions have no form in Python."""
    with _jit_enabled():
        compiled = njit(error_model="numpy", **options)(function)
    if config.DISABLE_JIT:
        compiled.compile = _jit_enabled()(compiled.compile)
    return compiled


@contextmanager
def _jit_enabled() -> Iterator[None]:
    with global_compiler_lock:
        was_disabled = config.DISABLE_JIT
        config.DISABLE_JIT = False
        try:
            yield
        finally:
            config.DISABLE_JIT = was_disabled


@cache
def _dependency_hash(module_name: str) -> str:
    """A hash of what numba builds into a module's kernels: imported helpers and constants."""
    parts = [_source_hash(__name__), str(config.BOUNDSCHECK)]
    for name, value in sorted(vars(sys.modules[module_name]).items()):
        if isinstance(value, Number):
            parts.append(f"{name}={value}")
        elif isinstance(value, type) and hasattr(value, "_fields"):  # a named tuple
            parts.append(f"{name}={value._fields}")
        elif (origin := _helper_module(value)) not in (None, module_name):
            parts += [_source_hash(origin), _dependency_hash(origin)]
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:12]


def _helper_module(value: Any) -> str | None:
    """The module of a compiled function, or a module of lkmnd that was imported as a whole."""
    if isinstance(value, ModuleType):
        is_helper = value.__name__.startswith("lkmnd.") and not hasattr(value, "__path__")
        return value.__name__ if is_helper else None
    if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
        origin = value.__wrapped__.__module__
        return None if origin.startswith("numba.") else origin
    return None


@cache
def _source_hash(module_name: str) -> str:
    file = Path(sys.modules[module_name].__file__ or "")
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""
