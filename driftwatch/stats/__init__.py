"""Kernel tests on arrays, for small samples, for digging into an alarm, and for research.

Names are loaded on first use, so that importing one submodule does not import the rest.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from driftwatch.stats.block_hsic import BlockHSIC
    from driftwatch.stats.estimates import energy_distance, mmd2, witness
    from driftwatch.stats.feature_selection import select_features
    from driftwatch.stats.hotelling import hotelling_test
    from driftwatch.stats.independence import distance_correlation, hsic_test
    from driftwatch.stats.kernel_selection import KernelSelection, select_kernel
    from driftwatch.stats.kernels import Kernel
    from driftwatch.stats.matching import match_attributes
    from driftwatch.stats.outcomes import MMDResult, SignificanceResult
    from driftwatch.stats.three_variables import conditional_independence_test, interaction_test
    from driftwatch.stats.two_sample import aggregated_mmd_test, mmd_test

__all__ = [
    "BlockHSIC",
    "Kernel",
    "KernelSelection",
    "MMDResult",
    "SignificanceResult",
    "aggregated_mmd_test",
    "conditional_independence_test",
    "distance_correlation",
    "energy_distance",
    "hotelling_test",
    "hsic_test",
    "interaction_test",
    "match_attributes",
    "mmd2",
    "mmd_test",
    "select_features",
    "select_kernel",
    "witness",
]

_MODULES = {
    "block_hsic": ("BlockHSIC",),
    "estimates": ("energy_distance", "mmd2", "witness"),
    "feature_selection": ("select_features",),
    "hotelling": ("hotelling_test",),
    "independence": ("distance_correlation", "hsic_test"),
    "kernel_selection": ("KernelSelection", "select_kernel"),
    "kernels": ("Kernel",),
    "matching": ("match_attributes",),
    "outcomes": ("MMDResult", "SignificanceResult"),
    "three_variables": ("conditional_independence_test", "interaction_test"),
    "two_sample": ("aggregated_mmd_test", "mmd_test"),
}


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:  # Hidden from type checkers, which would otherwise accept any misspelt name.

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
