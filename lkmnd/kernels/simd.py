"""
A vector of 16 floats for use inside kernels.

Numba does not vectorise short loops over a row of factors well. With this type a row update is a
few instructions, which LLVM lowers to whatever the CPU has. Vectors support ``+``, ``-``, ``*``
and ``/``. Offsets count elements from the start of a C-contiguous array of any shape.
"""

import operator
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

from lkmnd.kernels import Floats

LANES = 16
_BYTES = 4 * LANES
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_TWO = ir.VectorType(ir.FloatType(), 2)
_INDEX = ir.IntType(32)

type Vector = Any


def padded(width: int) -> int:
    """The least whole number of vectors' lanes that holds ``width`` floats."""
    return -(-width // LANES) * LANES


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector of a padded row straddles two."""
    size = prod(shape)
    raw = np.zeros(size + LANES, np.float32)
    skip = -raw.ctypes.data % _BYTES // 4
    return raw[skip : skip + size].reshape(shape)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("float32x16")


vector_type = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def address_of(context: Any, builder: Any, signature: Any, args: Any, lanes: int = LANES) -> Any:
    """The address of ``array.flat[offset]``, checked if NUMBA_BOUNDSCHECK is set."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    if context.enable_boundscheck:
        for lane in (0, lanes - 1):
            index = builder.add(args[1], args[1].type(lane))
            outside = builder.icmp_unsigned(">=", index, array.nitems)
            with cgutils.if_unlikely(builder, outside):
                context.call_conv.return_user_exc(builder, IndexError, ("vector out of bounds",))
    return builder.gep(array.data, [args[1]])


def holds_floats(array: Any) -> bool:
    """Whether numba's type is that of an array which vectors can be read from."""
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def lane_mask(lanes: list[int]) -> Any:
    """The lanes that a shuffle picks, as LLVM takes them."""
    return ir.Constant(ir.VectorType(_INDEX, len(lanes)), lanes)


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, lane_mask(lanes))


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = address_of(context, builder, signature, args)
    return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)


def _splat(builder: Any, scalar: Any) -> Any:
    return _shuffle(builder, builder.insert_element(_VECTOR(None), scalar, _INDEX(0)), [0] * LANES)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """``array.flat[offset : offset + 16]``."""
    return (vector_type(array, types.intp), _load) if holds_floats(array) else None


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """``array.flat[offset : offset + 16] = vector``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = address_of(context, builder, signature, args)
        builder.store(args[2], builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    writable = holds_floats(array) and array.mutable
    return (types.void(array, types.intp, vector_type), emit) if writable else None


@intrinsic
def load_two(_: Any, array: Any, offset: Any) -> Any:
    """``array.flat[offset : offset + 2]`` in the first two lanes, and zeros in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = address_of(context, builder, signature, args, 2)
        two = builder.load(builder.bitcast(address, _TWO.as_pointer()), align=4)
        lanes = [0, 1] + [2] * (LANES - 2)
        return builder.shuffle_vector(two, _TWO(None), lane_mask(lanes))

    return (vector_type(array, types.intp), emit) if holds_floats(array) else None


@intrinsic
def store_two(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """``array.flat[offset : offset + 2] = vector[:2]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = address_of(context, builder, signature, args, 2)
        address = builder.bitcast(address, _TWO.as_pointer())
        builder.store(_shuffle(builder, args[2], [0, 1]), address, align=4)

    writable = holds_floats(array) and array.mutable
    return (types.void(array, types.intp, vector_type), emit) if writable else None


@intrinsic
def add_quad(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """``array.flat[offset : offset + 4] += vector[:4]``. LLVM drops the work on the other lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        quad = _shuffle(builder, args[2], [0, 1, 2, 3])
        address = address_of(context, builder, signature, args, 4)
        address = builder.bitcast(address, quad.type.as_pointer())
        builder.store(builder.fadd(builder.load(address, align=4), quad), address, align=4)

    writable = holds_floats(array) and array.mutable
    return (types.void(array, types.intp, vector_type), emit) if writable else None


@intrinsic
def peek(_: Any, array: Any, offset: Any) -> Any:
    """``array.flat[offset]``, without numba's test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address_of(context, builder, signature, args, 1))

    return (array.dtype(array, types.intp), emit) if array.layout == "C" else None


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line of ``array.flat[offset]``. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.void(array, types.intp), emit


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """The scalar in every lane."""
    return vector_type(types.float32), lambda _c, builder, _s, args: _splat(builder, args[0])


@intrinsic
def with_lane(_: Any, vector: Any, lane: Any, scalar: Any) -> Any:
    """The vector with one lane replaced. ``lane`` should be a constant."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.insert_element(args[0], args[2], args[1])

    return vector_type(vector_type, types.int32, types.float32), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, always added in the same order."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        sums = args[0]
        half = LANES // 2
        while half:
            low = _shuffle(builder, sums, list(range(half)))
            high = _shuffle(builder, sums, list(range(half, 2 * half)))
            sums = builder.fadd(low, high)
            half //= 2
        return builder.extract_element(sums, _INDEX(0))

    return types.float32(vector_type), emit


@intrinsic
def totals(_: Any, array: Any) -> Any:
    """The sum of each of the array's first 16 vectors, for much less than 16 calls of ``total``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def summed(first: int, count: int) -> Any:
            """``count`` vectors folded into one, where each has ``16 / count`` partial sums."""
            if count == 1:
                offset = context.get_constant(types.intp, first * LANES)
                return _load(context, builder, signature, [args[0], offset])
            left = summed(first, count // 2)
            right = summed(first + count // 2, count // 2)
            run = LANES // count
            low = [lane for lane in range(2 * LANES) if lane // run % 2 == 0]
            high = [lane + run for lane in low]
            return builder.fadd(
                builder.shuffle_vector(left, right, lane_mask(low)),
                builder.shuffle_vector(left, right, lane_mask(high)),
            )

        return summed(0, LANES)

    return (vector_type(array), emit) if holds_floats(array) else None


@intrinsic(prefer_literal=True)
def scratch(_: Any, n_vectors: Any) -> Any:
    """A constant number of vectors on the kernel's stack, as an array of zeros. Never return it."""
    if not isinstance(n_vectors, types.IntegerLiteral):
        return None
    size = n_vectors.literal_value * LANES

    def emit(context: Any, builder: Any, signature: Any, _args: Any) -> Any:
        room = cgutils.alloca_once(builder, ir.ArrayType(ir.FloatType(), size), zfill=True)
        room.align = _BYTES
        array = context.make_array(signature.return_type)(context, builder)
        context.populate_array(
            array,
            data=builder.bitcast(room, array.data.type),
            shape=[context.get_constant(types.intp, size)],
            strides=[context.get_constant(types.intp, 4)],
            itemsize=4,
            meminfo=None,
        )
        return array._getvalue()

    return types.float32[::1](n_vectors), emit


@intrinsic
def root(_: Any, vector: Any) -> Any:
    """The square root of each lane."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.sqrt.v16f32")
        return builder.call(function, args)

    return vector_type(vector_type), emit


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Any:
    """The larger of two vectors in each lane."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return vector_type(vector_type, vector_type), emit


@intrinsic
def smaller(_: Any, left: Any, right: Any) -> Any:
    """The smaller of two vectors in each lane."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args), *args)

    return vector_type(vector_type, vector_type), emit


def define_operator(kind: Any, operators: tuple[Callable[..., Any], ...], instruction: str) -> None:
    """Let some operators on two vectors of this kind stand for an instruction."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            # "contract" lets a product and a sum fuse; unlike fastmath, it leaves NaN alone.
            return getattr(builder, instruction)(*args, flags=["contract"])

        return kind(kind, kind), emit

    def choose(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if left == right == kind else None

    for function in operators:
        overload(function, strict=False, jit_options={"forceinline": True})(choose)


define_operator(vector_type, (operator.add, operator.iadd), "fadd")
define_operator(vector_type, (operator.sub, operator.isub), "fsub")
define_operator(vector_type, (operator.mul, operator.imul), "fmul")
define_operator(vector_type, (operator.truediv,), "fdiv")
