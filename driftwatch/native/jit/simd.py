"""Explicit SIMD for Numba: a vector of float32 as wide as the host's registers, and how to define operations on it.

LLVM's auto-vectoriser cannot keep a tile of accumulators in registers, which is where the speed comes from. Operations
are written in portable LLVM. Offsets count elements from the start of a contiguous array of any shape, and nothing
checks bounds.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, register_model

Vector = Any


def _host_lanes() -> int:
    features = config.CPU_FEATURES if config.CPU_FEATURES is not None else codegen.get_host_cpu_features()
    enabled = features.split(",")
    return 16 if "+avx512f" in enabled else 8 if "+avx" in enabled else 4


LANES = _host_lanes()

I32 = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTS = ir.VectorType(I32, LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


register_model(_VectorType)(_VectorModel)
VECTOR = _VectorType()


def primitive(returns: Any = VECTOR) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn ``emit(builder, *values)`` into an intrinsic. An array arrives as a pointer to its first element."""

    def decorate(emit: Callable[..., Any]) -> Callable[..., Any]:
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
                for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True)
            ]
            result = emit(builder, *values)
            return context.get_dummy_value() if returns is types.none else result

        def resolve(_context: Any, *kinds: Any) -> Any:
            return returns(types.StarArgTuple.from_types(kinds)), lower

        resolve.__name__, resolve.__doc__ = emit.__name__, emit.__doc__
        return cast(Callable[..., Any], intrinsic(resolve))

    return decorate


def call_llvm(builder: Any, name: str, *operands: Any) -> Any:
    kind = ir.FunctionType(FLOATS, [FLOATS] * len(operands))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), operands)


def address(builder: Any, array: Any, offset: Any, kind: Any = FLOATS) -> Any:
    return builder.bitcast(builder.gep(array, [offset]), kind.as_pointer())


def broadcast(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, LANES)(ir.Undefined), scalar, I32(0))
    return builder.shuffle_vector(first, first, INTS([0] * LANES))
