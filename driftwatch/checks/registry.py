"""The table of checks, by the names that findings and ``--skip-checks`` use."""

from collections.abc import Callable

from driftwatch.checks.base import Basis, Check
from driftwatch.checks.contents import Contents
from driftwatch.checks.duplicates import Duplicates
from driftwatch.checks.extremes import Extremes
from driftwatch.checks.joint import Joint
from driftwatch.checks.lookups import Lookups
from driftwatch.checks.novelty import Novelty
from driftwatch.checks.pairs import Pairs
from driftwatch.checks.presence import Presence
from driftwatch.checks.profile import Profile
from driftwatch.checks.rates import Rates
from driftwatch.checks.shapes import Shapes
from driftwatch.checks.slices import Slices
from driftwatch.checks.volume import Volume

CHECKS: dict[str, Callable[[Basis], Check]] = {
    "distribution": Shapes,
    "rates": Rates,
    "dependence": Pairs,
    "content": Contents,
    "slice": Slices,
    "joint": Joint.of,
    "volume": Volume,
    "duplicates": Duplicates,
    "presence": Presence,
    "novelty": Novelty,
    "extremes": Extremes,
    "profile": Profile,
    "lookup": Lookups,
}
SCHEMA = "schema"
"""The finding that a column is lost, which needs no test."""
