"""
Turning 16 rows of a table into columns, so that each row has one lane of every vector, and back.

Rows are moved a quad, or four floats, at a time. Every CPU shuffles quickly within a quad.
"""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.types.containers import UniTuple
from numba.extending import intrinsic

from lkmnd.kernels import Codes, Floats, inline
from lkmnd.kernels.simd import (
    LANES,
    Vector,
    address_of,
    holds_floats,
    lane_mask,
    load,
    peek,
    prefetch,
    store,
    vector_type,
)

QUAD = 4
_OFFSETS = UniTuple(types.intp, QUAD)


@inline
def gather_quad(
    rows: Floats, codes: Codes, first: int, lane: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """``rows[codes[first : first + 16], lane : lane + 4].T``."""
    a, b, c, d = _transpose_quads(
        _load_quads(rows, _quad_offsets(rows, codes, first, lane)),
        _load_quads(rows, _quad_offsets(rows, codes, first + 1, lane)),
        _load_quads(rows, _quad_offsets(rows, codes, first + 2, lane)),
        _load_quads(rows, _quad_offsets(rows, codes, first + 3, lane)),
    )
    return a, b, c, d


@inline
def gather_columns(rows: Floats, codes: Codes, first: int, n_lanes: int, columns: Floats) -> None:
    """``columns[:n_lanes] = rows[codes[first : first + 16], :n_lanes].T``, in whole quads."""
    for lane in range(0, n_lanes, QUAD):
        a, b, c, d = gather_quad(rows, codes, first, lane)
        store(columns, lane * LANES, a)
        store(columns, (lane + 1) * LANES, b)
        store(columns, (lane + 2) * LANES, c)
        store(columns, (lane + 3) * LANES, d)


@inline
def scatter_columns(rows: Floats, codes: Codes, first: int, n_lanes: int, columns: Floats) -> None:
    """The inverse of :func:`gather_columns`."""
    for lane in range(0, n_lanes, QUAD):
        a, b, c, d = _transpose_quads(
            load(columns, lane * LANES),
            load(columns, (lane + 1) * LANES),
            load(columns, (lane + 2) * LANES),
            load(columns, (lane + 3) * LANES),
        )
        _store_quads(rows, _quad_offsets(rows, codes, first, lane), a)
        _store_quads(rows, _quad_offsets(rows, codes, first + 1, lane), b)
        _store_quads(rows, _quad_offsets(rows, codes, first + 2, lane), c)
        _store_quads(rows, _quad_offsets(rows, codes, first + 3, lane), d)


@inline
def prefetch_rows(rows: Floats, codes: Codes, first: int) -> None:
    """Ask for the rows ``codes[first : first + 16]``, if there are that many codes."""
    if first + LANES <= len(codes):
        # Most models have rows of one vector, and are spared the set-up of the second loop.
        width = rows.shape[1]
        for n in range(LANES):
            prefetch(rows, peek(codes, first + n) * width)
        for lane in range(LANES, width, LANES):
            for n in range(LANES):
                prefetch(rows, peek(codes, first + n) * width + lane)


@inline
def _quad_offsets(rows: Floats, codes: Codes, first: int, lane: int) -> tuple[int, int, int, int]:
    """Where a lane is in the rows ``codes[first : first + 16 : 4]``."""
    width = rows.shape[1]
    return (
        peek(codes, first) * width + lane,
        peek(codes, first + QUAD) * width + lane,
        peek(codes, first + 2 * QUAD) * width + lane,
        peek(codes, first + 3 * QUAD) * width + lane,
    )


def _quad_addresses(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """The addresses of the quads of the array ``args[0]`` at the offsets ``args[1]``."""
    pointer = ir.VectorType(ir.FloatType(), QUAD).as_pointer()
    offsets = [builder.extract_value(args[1], n) for n in range(QUAD)]
    return [
        builder.bitcast(address_of(context, builder, signature, (args[0], offset), QUAD), pointer)
        for offset in offsets
    ]


def _pick(builder: Any, left: Any, right: Any, lanes: list[int]) -> Any:
    """Some lanes of two vectors, numbered through the left and then the right."""
    return builder.shuffle_vector(left, right, lane_mask(lanes))


@intrinsic
def _load_quads(_: Any, array: Any, offsets: Any) -> Any:
    """The quads at four offsets, as one vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = _quad_addresses(context, builder, signature, args)
        a, b, c, d = (builder.load(address, align=4) for address in addresses)
        low = _pick(builder, a, b, list(range(2 * QUAD)))
        high = _pick(builder, c, d, list(range(2 * QUAD)))
        return _pick(builder, low, high, list(range(LANES)))

    return (vector_type(array, _OFFSETS), emit) if holds_floats(array) else None


@intrinsic
def _store_quads(_: Any, array: Any, offsets: Any, vector: Any) -> Any:
    """Store a vector's quads at four offsets."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for n, address in enumerate(_quad_addresses(context, builder, signature, args)):
            quad = _pick(builder, args[2], args[2], list(range(n * QUAD, (n + 1) * QUAD)))
            builder.store(quad, address, align=4)

    writable = holds_floats(array) and array.mutable
    return (types.void(array, _OFFSETS, vector_type), emit) if writable else None


@intrinsic
def _transpose_quads(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Transpose the matrix of the four vectors' first quads, that of their second, and so on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def interleave(left: Any, right: Any, first: int) -> Any:
            pattern = (first, LANES + first, first + 1, LANES + first + 1)
            lanes = [quad + lane for quad in range(0, LANES, QUAD) for lane in pattern]
            return _pick(builder, left, right, lanes)

        # Two perfect shuffles transpose a matrix of four by four.
        vectors = args
        for _ in range(2):
            vectors = [
                interleave(vectors[n], vectors[n + 2], first) for n in (0, 1) for first in (0, 2)
            ]
        return context.make_tuple(builder, signature.return_type, vectors)

    return UniTuple(vector_type, QUAD)(vector_type, vector_type, vector_type, vector_type), emit
