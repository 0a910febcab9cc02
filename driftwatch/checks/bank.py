"""The joint test's kernel: one bandwidth or a bank of them, with the constants of each one's null."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from driftwatch.arrays import Floats, Singles
from driftwatch.options import FitOptions
from driftwatch.stats.kernels import Kernel, distances, median_bandwidth
from driftwatch.stats.moments import NullConstants

_MOST_LEVELS = 7
"""Down to a sixty-fourth of the median distance."""
_FEWEST_CLOSE_PAIRS = 100
_STEEPEST_FALL = 1 / 256
_ROUNDING = 1e-3
"""A narrower kernel would tell equal rows apart by their rounding errors."""


@dataclass(frozen=True)
class Bank:
    """The widest kernel, and null constants for it and for each halving of its bandwidth."""

    ROWS: ClassVar[int] = 512

    kernel: Kernel
    constants: tuple[NullConstants, ...]

    @classmethod
    def learn(cls, points: Singles, options: FitOptions) -> "Bank":
        """From the reference's sampled rows, in random order."""
        points = points[: cls.ROWS]
        bandwidth = given = options.bandwidth
        if isinstance(bandwidth, str):
            bandwidth = max(median_bandwidth(points, options.kernel), _ROUNDING)
        kernel = Kernel(options.kernel, bandwidth)
        apart = distances(kernel.name, points, points)
        constants, previous = [], np.inf
        for level in range(_MOST_LEVELS if given == "select" else 1):
            gram = _narrowed(kernel, level).of_distances(np.minimum(apart, 16 * kernel.bandwidth / 2**level))
            np.fill_diagonal(gram, 0)
            squares = gram * gram
            closeness = squares.sum()
            too_few_close = closeness**2 <= 2 * _FEWEST_CLOSE_PAIRS * np.vdot(squares, squares)
            # Closeness collapses where many columns vary freely, and stands still where only exact ties are left.
            if level and (too_few_close or not _STEEPEST_FALL * previous < closeness < 0.95 * previous):
                break
            constants.append(_allow_for_rare_rows(NullConstants.estimate(gram), len(points)))
            previous = closeness
        return cls(kernel, tuple(constants))

    def __len__(self) -> int:
        return len(self.constants)

    def bandwidth(self, level: int) -> float:
        return _narrowed(self.kernel, level).bandwidth

    def grams(self, points: Singles) -> list[Floats]:
        apart = distances(self.kernel.name, points, points)
        return [_narrowed(self.kernel, level).of_distances(apart) for level in range(len(self))]


def _narrowed(kernel: Kernel, level: int) -> Kernel:
    return replace(kernel, bandwidth=kernel.bandwidth / 2**level)


def _allow_for_rare_rows(constants: NullConstants, rows: int) -> NullConstants:
    """Add a kind of row too rare to have been among `rows`, so that a nearly constant table keeps a null."""
    return NullConstants(constants.c2 + 4 / rows**2, constants.c3 + 8 / rows**3, constants.e3 + 8 / rows**2)
