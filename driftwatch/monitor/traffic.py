"""A reference is often a sample of the real traffic. If the stream starts at another level, that level is learned."""

import math
import statistics
from dataclasses import dataclass, field

from driftwatch.phrases import Phrase, harmless, number

_WINDOWS = 7
_REFINED_AT = (1, 3, _WINDOWS)
_ANOTHER_LEVEL = 2
_FEWEST_EXPECTED = 20


@dataclass
class Traffic:
    """The stream's level during its first windows. A state folder stores these fields by name."""

    is_known: bool = False
    level: float = 1.0
    """The stream's rows over the reference's."""
    ratios: list[float] = field(default_factory=list)
    windows: int = 0
    """How many the stream has had while its level was being learned."""

    def observe(self, rows: int, mean: float, usual: tuple[int, int]) -> float:
        """Given what was expected of a whole window at the present `level`: the factor by which that level changes."""
        if self.is_known or not rows or max(mean, rows) < _FEWEST_EXPECTED or mean < 1:
            return 1
        ratio, before = rows / mean * self.level, self.level
        if not self.ratios:
            holds = not usual[0] <= rows <= usual[1] or abs(math.log(ratio)) > math.log(_ANOTHER_LEVEL)
        else:
            holds = len(self.ratios) > 2 or abs(math.log(ratio / self.level)) < abs(math.log(ratio))
        self.ratios = [*self.ratios, ratio]
        self.is_known = not holds or len(self.ratios) == _WINDOWS
        if not holds:
            self.level = 1
        elif len(self.ratios) in _REFINED_AT:
            self.level = statistics.median(self.ratios)
        return self.level / before

    @property
    def note(self) -> Phrase:
        return harmless(
            f"The stream starts with {number(self.level, 2)} times the rows that the reference has. If it stays so, "
            "one is a sample of the other, and row counts are judged at the stream's level."
        )
