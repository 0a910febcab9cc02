"""Running a routine in NumPy until that has taken long enough for its compiled form to pay."""

import functools
import pkgutil
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_PATIENCE_SECONDS = 0.03


def compiled_once_hot(function: Function) -> Function:
    """Hand over to the routine of the same name and module in `jit`. The two must agree to the last bit."""
    name = f"driftwatch.native.jit.{function.__module__.rpartition('.')[2]}:{function.__name__}"
    compiled, spent = functools.cache(lambda: pkgutil.resolve_name(name)), 0.0

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal spent
        if spent > _PATIENCE_SECONDS:
            return compiled()(*arguments)
        start = time.thread_time()
        result = function(*arguments)
        spent += time.thread_time() - start
        return result

    return cast(Function, call)
