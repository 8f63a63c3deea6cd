"""What all compiled code shares: the decorators, a vector type, threads and random numbers."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numpy as np
from numba import njit
from numpy.typing import DTypeLike, NDArray

type Floats = NDArray[np.float32]
type Codes = NDArray[np.int32]
type Longs = NDArray[np.int64]


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function on first use, cache it on disk, and run it without the GIL."""
    compiled = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # neither the package nor the user's cache folder can be written
        compiled.enable_caching()
    return cast(F, compiled)


def inline[F: Callable[..., Any]](function: F) -> F:
    """
    Compile a helper into the kernels that call it. It must not make or return an array.

    That spares it numba's reference counts, which are atomic, and so slow when threads share them.
    """
    return cast(F, njit(forceinline=True, _nrt=False, error_model="numpy")(function))


def frozen(array: Any, dtype: DTypeLike) -> NDArray[Any]:
    """
    A contiguous, read-only view of an array, copied only if it must be.

    Numba compiles a kernel again for each mix of writable and read-only arguments, and arrays
    from Arrow are read-only, so every input takes that form.
    """
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
