"""What all compiled code shares: the decorators, a vector type, threads and random numbers."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lkmnd.kernels.compiling import inline, kernel

__all__ = ["Codes", "Floats", "Longs", "frozen", "inline", "kernel"]

type Floats = NDArray[np.float32]
type Codes = NDArray[np.int32]
type Longs = NDArray[np.int64]


def frozen(array: Any, dtype: DTypeLike) -> NDArray[Any]:
    """
    A contiguous, read-only view of an array, copied only if it must be.

    Numba compiles a kernel again for each mix of writable and read-only arguments, and arrays
    from Arrow are read-only, so every input takes that form.
    """
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
