"""Operations on integers stored in a float vector's bits. A lane holds one int32, a *pair* of int16, or four bytes."""

import functools
import platform
from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types

from driftwatch.native.jit.simd import FLOATS, I32, INTS, LANES, address, broadcast, primitive

_BYTE = ir.IntType(8)
_PAIRS, _WIDE_PAIRS = ir.VectorType(ir.IntType(16), 2 * LANES), ir.VectorType(I32, 2 * LANES)
_BYTES, _NARROW = ir.VectorType(_BYTE, 4 * LANES), ir.VectorType(_BYTE, LANES)
_X86 = platform.machine().lower() in ("x86_64", "amd64")


def _alternate(builder: Any, vector: Any, first: int) -> Any:
    """Every second element."""
    count = vector.type.count
    return builder.shuffle_vector(vector, vector, ir.VectorType(I32, count // 2)(list(range(first, count, 2))))


@primitive()
def to_floats(builder: Any, integers: Any) -> Any:
    return builder.sitofp(builder.bitcast(integers, INTS), FLOATS)


@primitive()
def to_integers(builder: Any, whole_numbers: Any) -> Any:
    return builder.bitcast(builder.fptosi(whole_numbers, INTS), FLOATS)


@primitive()
def load_bytes(builder: Any, array: Any, offset: Any) -> Any:
    """Elements of a uint8 array, as int32."""
    return builder.bitcast(builder.zext(builder.load(address(builder, array, offset, _NARROW), align=1), INTS), FLOATS)


@primitive(types.none)
def store_bytes(builder: Any, array: Any, offset: Any, integers: Any) -> None:
    """Store small int32 into a uint8 array."""
    narrow = builder.trunc(builder.bitcast(integers, INTS), _NARROW)
    builder.store(narrow, address(builder, array, offset, _NARROW), align=1)


@primitive()
def pack_pairs(builder: Any, first: Any, second: Any) -> Any:
    """The low 16 bits of two vectors of whole numbers, as pairs."""
    low, high = builder.fptosi(first, INTS), builder.fptosi(second, INTS)
    bits = builder.or_(builder.and_(low, INTS([0xFFFF] * LANES)), builder.shl(high, INTS([16] * LANES)))
    return builder.bitcast(bits, FLOATS)


@primitive()
def add_integers(builder: Any, a: Any, b: Any) -> Any:
    return builder.bitcast(builder.add(builder.bitcast(a, INTS), builder.bitcast(b, INTS)), FLOATS)


@primitive()
def add_pairs(builder: Any, a: Any, b: Any) -> Any:
    return builder.bitcast(builder.add(builder.bitcast(a, _PAIRS), builder.bitcast(b, _PAIRS)), FLOATS)


@primitive()
def add_pair_products(builder: Any, a: Any, b: Any, total: Any) -> Any:
    """`total` plus the dot product of two pairs: twice the work of an `fma`, in as little time on most hosts."""
    products = builder.mul(*(builder.sext(builder.bitcast(pairs, _PAIRS), _WIDE_PAIRS) for pairs in (a, b)))
    dot = builder.add(_alternate(builder, products, 0), _alternate(builder, products, 1))
    return builder.bitcast(builder.add(builder.bitcast(total, INTS), dot), FLOATS)


@primitive()
def byte_products(builder: Any, unsigned: Any, signed: Any) -> Any:
    """The dot products of each lane's first two bytes and of its last two, as a pair. They must fit."""
    a, b = builder.bitcast(unsigned, _BYTES), builder.bitcast(signed, _BYTES)
    even, odd = (
        builder.mul(
            builder.zext(_alternate(builder, a, first), _WIDE_PAIRS),
            builder.sext(_alternate(builder, b, first), _WIDE_PAIRS),
        )
        for first in (0, 1)
    )
    dots = builder.add(even, odd)
    if _X86:  # The instruction (pmaddubsw) saturates, so LLVM emits it only for a saturating sum.
        for relation, limit in ("<", 2**15 - 1), (">", -(2**15)):
            limits = _WIDE_PAIRS([limit] * 2 * LANES)
            dots = builder.select(builder.icmp_signed(relation, dots, limits), dots, limits)
    return builder.bitcast(builder.trunc(dots, _PAIRS), FLOATS)


def _count_passed(builder: Any, vector: Any, edges: Iterable[Any]) -> Any:
    passed = (builder.zext(builder.fcmp_ordered(">", vector, edge), INTS) for edge in edges)
    return functools.reduce(builder.add, passed)


@primitive()
def find_group(builder: Any, table: Any, vector: Any) -> Any:
    """Which of 8 groups of 8 ascending edges each lane falls in, as an int32. table[i, g] is edge i of group g."""
    last_edges = (broadcast(builder, builder.load(builder.gep(table, [I32(56 + g)]))) for g in range(7))
    return builder.bitcast(_count_passed(builder, vector, last_edges), FLOATS)


@primitive()
def count_below(builder: Any, table: Any, vector: Any, group: Any) -> Any:
    """How many of the table's edges lie below each lane, given its group. LLVM makes each look-up one permutation."""
    group = builder.bitcast(group, INTS)

    def edge(index: int) -> Any:
        row = builder.load(address(builder, table, I32(8 * index), ir.VectorType(ir.FloatType(), 8)), align=4)
        row.set_metadata("invariant.load", builder.module.add_metadata([]))  # Keeps the loaded value in a register.
        picked = FLOATS(ir.Undefined)
        for lane in map(I32, range(LANES)):
            element = builder.extract_element(row, builder.extract_element(group, lane))
            picked = builder.insert_element(picked, element, lane)
        return picked

    within = _count_passed(builder, vector, map(edge, range(7)))
    return builder.bitcast(builder.add(builder.shl(group, INTS([3] * LANES)), within), FLOATS)
