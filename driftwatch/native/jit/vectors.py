"""Operations on vectors of float32."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import overload

from driftwatch.native.jit.simd import FLOATS, I32, INTS, LANES, VECTOR, address, broadcast, call_llvm, primitive


@primitive()
def load(builder: Any, array: Any, offset: Any) -> Any:
    return builder.load(address(builder, array, offset), align=4)


@primitive()
def load_one(builder: Any, array: Any, offset: Any) -> Any:
    """One element, in every lane."""
    return broadcast(builder, builder.load(builder.gep(array, [offset])))


@primitive()
def splat(builder: Any, number: Any) -> Any:
    """A float, in every lane."""
    return broadcast(builder, builder.fptrunc(number, ir.FloatType()))


@primitive(types.none)
def store(builder: Any, array: Any, offset: Any, vector: Any) -> None:
    builder.store(vector, address(builder, array, offset), align=4)


@primitive(types.none)
def prefetch(builder: Any, array: Any, offset: Any) -> None:
    """Ask for an element's cache line ahead of its use. An offset beyond the array does no harm."""
    line = address(builder, array, offset, ir.IntType(8))
    kind = ir.FunctionType(ir.VoidType(), [line.type, I32, I32, I32])
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [line, I32(0), I32(2), I32(1)]
    )


@primitive()
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the host can."""
    return call_llvm(builder, "fmuladd", a, b, c)


@primitive()
def absolute(builder: Any, a: Any) -> Any:
    return call_llvm(builder, "fabs", a)


@primitive()
def sqrt(builder: Any, a: Any) -> Any:
    return call_llvm(builder, "sqrt", a)


@primitive()
def rounded(builder: Any, a: Any) -> Any:
    return call_llvm(builder, "rint", a)


@primitive(types.float64)
def lane_sum(builder: Any, a: Any) -> Any:
    for power in range(LANES.bit_length() - 1):
        a = builder.fadd(a, builder.shuffle_vector(a, a, INTS([lane ^ 1 << power for lane in range(LANES)])))
    return builder.fpext(builder.extract_element(a, I32(0)), ir.DoubleType())


@primitive()
def if_greater(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b, which NaN never is."""
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@primitive()
def if_nan(builder: Any, a: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_unordered("uno", a, a), then, otherwise)


@primitive()
def load_standardised(builder: Any, array: Any, offset: Any, centre: Any, factor: Any) -> Any:
    """(value - centre) * factor for floats of either precision, worked out in double precision."""
    stored, doubles = ir.VectorType(array.type.pointee, LANES), ir.VectorType(ir.DoubleType(), LANES)
    values = builder.load(address(builder, array, offset, stored), align=1)
    values = values if stored == doubles else builder.fpext(values, doubles)
    values = builder.fmul(builder.fsub(values, broadcast(builder, centre)), broadcast(builder, factor))
    return builder.fptrunc(values, FLOATS)


# A minimax fit of 2^f on [-1/2, 1/2], highest power first, that is exactly 1 at 0. Relative error 2e-7.
_EXP2 = (0.0013264727, 0.009671513, 0.055507336, 0.24022242, 0.69314698, 1.0)


@primitive()
def exp2(builder: Any, power: Any, floor: Any) -> Any:
    """2^power for power ≤ 0, held above 2^floor so that no slow denormal arises from it."""
    power = builder.select(builder.fcmp_ordered(">", power, floor), power, floor)
    # Adding 1.5 × 2^23 rounds to a whole number and leaves that number in the low bits.
    rounder = FLOATS([12582912.0] * LANES)
    shifted = builder.fadd(power, rounder)
    fraction = builder.fsub(power, builder.fsub(shifted, rounder))
    value = FLOATS([_EXP2[0]] * LANES)
    for coefficient in _EXP2[1:]:
        value = call_llvm(builder, "fmuladd", value, fraction, FLOATS([coefficient] * LANES))
    exponent = builder.shl(builder.bitcast(shifted, INTS), INTS([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(value, INTS), exponent), FLOATS)


@primitive(types.none)
def transpose(builder: Any, source: Any, start: Any, stride: Any, target: Any, offset: Any, step: Any) -> None:
    """Copy a square of LANES × LANES elements, transposed. Its rows lie `stride` apart, and then `step` apart."""

    def row(array: Any, first: Any, distance: Any, index: int) -> Any:
        return address(builder, array, builder.add(first, builder.mul(distance, distance.type(index))))

    half = LANES // 2
    zips = [INTS([base + lane // 2 + lane % 2 * LANES for lane in range(LANES)]) for base in (0, half)]
    rows = [builder.load(row(source, start, stride, index), align=4) for index in range(LANES)]
    for _ in range(LANES.bit_length() - 1):
        rows = [builder.shuffle_vector(rows[i], rows[i + half], order) for i in range(half) for order in zips]
    for index, vector in enumerate(rows):
        builder.store(vector, row(target, offset, step, index), align=4)


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    operation = primitive()(lambda builder, a, b: getattr(builder, instruction)(a, b))

    def resolve(a: Any, b: Any) -> Any:
        def apply(a: Any, b: Any) -> Any:
            return operation(a, b)

        return apply if a == b == VECTOR else None

    overload(symbol)(resolve)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
