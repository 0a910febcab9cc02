"""How every routine is compiled: once, into a cache, and without the GIL."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba import types

from driftwatch.native.jit.cache import Cache

Function = TypeVar("Function", bound=Callable[..., Any])

f4, f8, i4, i8 = types.float32, types.float64, types.int32, types.int64
u1, u4, u8 = types.uint8, types.uint32, types.uint64


def reads(dtype: Any, dimensions: int = 1) -> Any:
    """A contiguous input array. Declared read-only, one signature takes Arrow's buffers and NumPy's alike."""
    return types.Array(dtype, dimensions, "C", readonly=True)


def writes(dtype: Any, dimensions: int = 1) -> Any:
    """A contiguous output array."""
    return types.Array(dtype, dimensions, "C")


def compiled(*signatures: tuple[Any, ...], reorder_sums: bool = False) -> Callable[[Function], Function]:
    """Make an entry point that is compiled, or loaded from the cache, on its first call.

    Several signatures must differ in the dtype of their first argument. Full fast-math would break NaN tests, so
    `reorder_sums` allows only what a vectorised reduction needs.
    """
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"} if reorder_sums else False}

    def decorate(function: Function) -> Function:
        @functools.cache
        def machine_code(dtype: Any) -> Any:
            [signature] = [s for s in signatures if dtype is None or s[0].dtype == numba.from_dtype(dtype)]
            dispatcher = numba.njit(**options)(function)
            dispatcher._cache = Cache(f"{function.__module__.rpartition('.')[2]}.{function.__name__}")
            dispatcher.compile(signature)
            dispatcher.disable_compile()
            return dispatcher

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            return machine_code(arguments[0].dtype if len(signatures) > 1 else None)(*arguments)

        return cast(Function, call)

    return decorate


def helper(function: Function) -> Function:
    """Compile a routine that only compiled code calls. It is cached as part of its callers."""
    return cast(
        Function,
        numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function),
    )
