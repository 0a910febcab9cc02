"""Importing a library that only some sources need."""

import importlib
from typing import Any

from driftwatch.errors import OptionError


def require(module: str, extra: str, purpose: str) -> Any:
    """The module, or an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0].replace("_", "-")
        raise OptionError(f"{purpose} needs {package}: pip install 'driftwatch-mmd[{extra}]'") from None
