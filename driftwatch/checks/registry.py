"""The table of checks, by the names that findings carry."""

from collections.abc import Callable

from driftwatch.checks.base import Basis, Check
from driftwatch.checks.contents import Contents
from driftwatch.checks.joint import Joint
from driftwatch.checks.pairs import Pairs
from driftwatch.checks.rates import Rates
from driftwatch.checks.shapes import Shapes
from driftwatch.checks.slices import Slices

CHECKS: dict[str, Callable[[Basis], Check]] = {
    "distribution": Shapes,
    "rates": Rates,
    "dependence": Pairs,
    "content": Contents,
    "slice": Slices,
    "joint": Joint.of,
}
