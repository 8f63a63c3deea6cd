"""Two more operations on the vectors of :mod:`lkmnd.kernels.simd`."""

from typing import Any

from numba.core.types.containers import UniTuple
from numba.extending import intrinsic

from lkmnd.kernels.simd import LANES, lane_mask


@intrinsic
def where_less(_: Any, left: Any, right: Any, vector: Any) -> Any:
    """The vector in the lanes where ``left < right``, and 0 in the others. NaN is never less."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        is_less = builder.fcmp_ordered("<", args[0], args[1])
        return builder.select(is_less, args[2], args[2].type(None))

    return vector(left, right, vector), emit


@intrinsic
def unzip(_: Any, first: Any, second: Any) -> Any:
    """The even lanes of two vectors that stand side by side, and the odd lanes."""
    both = UniTuple(first, 2)

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        choices = [lane_mask(list(range(parity, 2 * LANES, 2))) for parity in (0, 1)]
        halves = [builder.shuffle_vector(args[0], args[1], lanes) for lanes in choices]
        return context.make_tuple(builder, both, halves)

    return both(first, second), emit
