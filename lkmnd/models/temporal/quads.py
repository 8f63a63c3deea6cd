"""
A vector of four doubles for use inside kernels: one for each half-life, kind of pair or horizon.

Decays span too many powers of ten for the floats of ``kernels.simd``. Quads support ``+``, ``*``
and ``/``. Rows count in fours from the start of a C-contiguous array of any shape.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, models, register_model

from lkmnd.kernels.simd import address_of, define_operator

_WIDTH = 4
_DOUBLES = ir.VectorType(ir.DoubleType(), _WIDTH)
_FLOATS = ir.VectorType(ir.FloatType(), _WIDTH)

type Quad = Any


class _QuadType(types.Type):
    def __init__(self) -> None:
        super().__init__("float64x4")


_quad = _QuadType()


@register_model(_QuadType)
class _QuadModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _DOUBLES)


def _row_address(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    offset = builder.mul(args[1], args[1].type(_WIDTH))
    address = address_of(context, builder, signature, [args[0], offset], _WIDTH)
    return builder.bitcast(address, kind.as_pointer())


@intrinsic
def load_quad(_: Any, array: Any, row: Any) -> Any:
    """A row of an array of doubles."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row_address(context, builder, signature, args, _DOUBLES), align=8)

    suits = array.dtype == types.float64 and array.layout == "C"
    return (_quad(array, types.intp), emit) if suits else None


@intrinsic
def store_quad(_: Any, array: Any, row: Any, quad: Any) -> Any:
    """Write a row of an array of doubles or of floats."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = args[2] if array.dtype == types.float64 else builder.fptrunc(args[2], _FLOATS)
        builder.store(values, _row_address(context, builder, signature, args, values.type), align=4)

    suits = array.dtype in (types.float32, types.float64) and array.layout == "C" and array.mutable
    return (types.void(array, types.intp, _quad), emit) if suits else None


@intrinsic
def quad_of(_: Any, scalar: Any) -> Any:
    """The scalar, four times."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        quad = _DOUBLES(None)
        for lane in range(_WIDTH):
            quad = builder.insert_element(quad, args[0], ir.IntType(32)(lane))
        return quad

    return _quad(types.float64), emit


@intrinsic
def zero_below(_: Any, quad: Any, least: Any) -> Any:
    """The quad with 0 for each number that is less than that of ``least``."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">=", *args), args[0], _DOUBLES(None))

    return _quad(_quad, _quad), emit


define_operator(_quad, (operator.add, operator.iadd), "fadd")
define_operator(_quad, (operator.mul,), "fmul")
define_operator(_quad, (operator.truediv,), "fdiv")
