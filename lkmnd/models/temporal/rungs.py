"""Arithmetic on the four half-lives of a pair at once. Their decays need doubles."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from lkmnd.kernels.simd import _address

_RUNGS = ir.VectorType(ir.DoubleType(), 4)


@intrinsic
def add_rungs(_: Any, sums: Any, row: Any, table: Any, table_row: Any, factor: Any) -> Any:
    """``sums[row] += factor * table[table_row]``, for contiguous rows of four doubles."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def row_address(argument: int) -> Any:
            offset = builder.mul(args[argument + 1], args[argument + 1].type(_RUNGS.count))
            access = types.void(signature.args[argument], types.intp)
            address = _address(context, builder, access, [args[argument], offset], _RUNGS.count)
            return builder.bitcast(address, _RUNGS.as_pointer())

        factors = _RUNGS(None)
        for lane in range(_RUNGS.count):
            factors = builder.insert_element(factors, args[4], ir.IntType(32)(lane))
        target = row_address(0)
        terms = builder.fmul(factors, builder.load(row_address(2), align=8))
        builder.store(builder.fadd(builder.load(target, align=8), terms), target, align=8)

    if any(array.dtype != types.float64 or array.layout != "C" for array in (sums, table)):
        return None
    return types.void(sums, types.intp, table, types.intp, types.float64), emit
