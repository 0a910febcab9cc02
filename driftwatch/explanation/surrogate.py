"""A small stand-in for the user's model, which tells how far a change in each column moves the predictions."""

import numpy as np

from driftwatch.arrays import Array, Floats, Ints
from driftwatch.encode.layout import Encoded, Layout
from driftwatch.native.bins import BINS, VALUE_BINS

_ROUNDS, _MOST_ROWS = 8, 16_384
_PRIOR_ROWS = 2
"""A bin's level is shrunk as if it had this many more rows, all of them average."""


class Surrogate:
    """An additive model: each bin of each column adds a level of its own. It is fitted by backfitting.

    It does not see interactions, and it shares the credit between columns that say the same.
    """

    def __init__(self, layout: Layout, encoded: Encoded, prediction: int, values: Array) -> None:
        """`values` are those of the column `prediction` in the `encoded` rows, as numbers."""
        rows = np.flatnonzero(np.isfinite(values))[:_MOST_ROWS]
        self._levels: dict[int, Floats] = {}
        self.spread = float(values[rows].std()) if len(rows) else 0.0
        """The standard deviation of the predictions."""
        if not len(rows):
            return
        residuals = values[rows] - values[rows].mean(dtype=np.float64)
        bins = {
            i: encoded.bins[i, rows] for i in layout.tested if layout.encoders[i].kind in ("numeric", "categorical")
        }
        sizes = {i: np.bincount(bins[i], minlength=BINS) for i in bins}
        alone = {i: _levels(bins[i], sizes[i], residuals) for i in bins}
        # The strongest column goes first, so that one which merely follows it gets little.
        inputs = sorted(bins.keys() - {prediction}, key=lambda i: -sizes[i] @ alone[i] ** 2)
        levels = {i: np.zeros(BINS) for i in inputs}
        for i in inputs * _ROUNDS:
            residuals = residuals + levels[i][bins[i]]
            levels[i] = _levels(bins[i], sizes[i], residuals)
            residuals -= levels[i][bins[i]]
        self._levels = levels | {prediction: alone[prediction]}
        for i, found in self._levels.items():
            filled = np.flatnonzero(sizes[i][:VALUE_BINS])
            if layout.encoders[i].kind == "numeric" and len(filled):  # An unseen number acts like its neighbours.
                found[:VALUE_BINS] = np.interp(np.arange(VALUE_BINS), filled, found[filled])

    def impact(self, column: int, before: Ints, now: Ints) -> float | None:
        """The earth mover's distance between what `column` adds to the predictions, under two histograms of it."""
        if (levels := self._levels.get(column)) is None:
            return None
        order = np.argsort(levels)
        moved = np.cumsum(now[order] / max(now.sum(), 1) - before[order] / max(before.sum(), 1))
        return float(np.abs(moved[:-1]) @ np.diff(levels[order]))


def _levels(bins: Array, sizes: Ints, residuals: Floats) -> Floats:
    """Each bin's mean residual, shrunk to nothing where the bins differ no more than by chance (James and Stein)."""
    levels = np.bincount(bins, residuals, BINS) / (sizes + _PRIOR_ROWS)
    explained = float(sizes @ levels**2)
    chance = int(np.count_nonzero(sizes)) * (float(residuals @ residuals) - explained) / len(residuals)
    return np.asarray(levels * max(1 - chance / explained, 0) if explained else levels)
