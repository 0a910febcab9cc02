"""A level that is always there and has collapsed: rows that did not come, a value that has gone, a lost dependence.

Such a level varies in proportion to its size, so a fall to nearly nothing is far rarer than a rise by as much. The
window null's tail cannot tell that. A gamma law, with the mean and variance of the reference's windows, can.
"""

import numpy as np
from scipy import special

from driftwatch.arrays import Floats
from driftwatch.checks.base import sizes

_LEAST_VARIATION = 0.15
"""Of the level, from window to window, however steady the reference happened to be."""
_PRIOR_WINDOWS = 6


def level_stats(rows: Floats, totals: Floats) -> Floats:
    """The statistics of a level, which is a total over some rows: those two, its weighted square, and one window."""
    return np.column_stack([rows, totals, np.square(totals) / np.maximum(rows, 1), rows > 0]).astype(np.float64)


def level(stats: Floats) -> Floats:
    return np.asarray(stats[..., 1] / np.maximum(stats[..., 0], 1))


def fall_neg_log_p(stats: Floats, baseline: Floats, resolution: Floats) -> Floats:
    """-log of the chance that an ordinary window's level is no higher than this one's, give or take `resolution`."""
    mean, windows = np.maximum(level(baseline), 1e-12), np.maximum(baseline[:, 3], 1)
    variance = (baseline[:, 2] / sizes(baseline) - mean**2) * (windows + 1) / np.maximum(windows - 1, 1)
    thinner = np.maximum(sizes(baseline) / windows / sizes(stats), 1)
    shape = mean**2 / np.maximum(variance * thinner, np.square(_LEAST_VARIATION * mean))
    chance = special.gammainc(shape, shape * (np.maximum(level(stats), 0) + resolution) / mean)
    # A variance from a few windows can be too small by luck, so the tail is made heavier, as Student's is.
    freedom = windows + _PRIOR_WINDOWS
    return np.asarray(freedom / 2 * np.log1p(-2 * np.log(np.maximum(chance, 1e-300)) / freedom))
