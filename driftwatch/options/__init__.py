"""Options, each declared once for Python, the command line and YAML."""

from driftwatch.options.base import OptionGroup, option
from driftwatch.options.groups import (
    BacktestOptions,
    CheckOptions,
    ColumnOptions,
    CompareOptions,
    FitOptions,
    KernelName,
    LearningOptions,
    ListenOptions,
    MonitorOptions,
    ReportOptions,
    ScanOptions,
    VerdictOptions,
    WatchOptions,
)
from driftwatch.options.reading import ReadOptions
from driftwatch.options.values import Address, AddressOption, Window

__all__ = [
    "Address",
    "AddressOption",
    "BacktestOptions",
    "CheckOptions",
    "ColumnOptions",
    "CompareOptions",
    "FitOptions",
    "KernelName",
    "LearningOptions",
    "ListenOptions",
    "MonitorOptions",
    "OptionGroup",
    "ReadOptions",
    "ReportOptions",
    "ScanOptions",
    "VerdictOptions",
    "WatchOptions",
    "Window",
    "option",
]
