"""driftwatch: a streaming, out-of-core data-drift monitor.

Names are imported on first use, so that ``import driftwatch`` and ``driftwatch --help`` do not wait for Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftwatch import stats as stats
    from driftwatch.api import backtest as backtest
    from driftwatch.api import check as check
    from driftwatch.api import compare as compare
    from driftwatch.api import explain as explain
    from driftwatch.api import fit as fit
    from driftwatch.api import history as history
    from driftwatch.api import inspect as inspect
    from driftwatch.detect.reference import Reference as Reference
    from driftwatch.detect.reference import load as load
    from driftwatch.errors import DriftwatchError as DriftwatchError
    from driftwatch.monitor.monitor import Monitor as Monitor
    from driftwatch.outputs.prometheus import MetricsCollector as MetricsCollector
    from driftwatch.results import Result as Result
    from driftwatch.results import WindowResult as WindowResult
    from driftwatch.stats.streaming import BlockMMD as BlockMMD
    from driftwatch.stats.streaming import LinearMMD as LinearMMD

_HOMES = {
    "BlockMMD": "stats.streaming",
    "DriftwatchError": "errors",
    "LinearMMD": "stats.streaming",
    "MetricsCollector": "outputs.prometheus",
    "Monitor": "monitor.monitor",
    "Reference": "detect.reference",
    "Result": "results",
    "WindowResult": "results",
    "backtest": "api",
    "check": "api",
    "compare": "api",
    "explain": "api",
    "fit": "api",
    "history": "api",
    "inspect": "api",
    "load": "detect.reference",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "stats":
        return import_module("driftwatch.stats")
    if name == "__version__":
        return import_module("importlib.metadata").version("driftwatch-mmd")
    if name not in _HOMES:
        raise AttributeError(f"module 'driftwatch' has no attribute {name!r}")
    return getattr(import_module(f"driftwatch.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "stats"]
