"""The base of the checks that watch shares of the rows."""

import numpy as np
from scipy import special

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.base import Change, Check, Judgement, root, sizes
from driftwatch.phrases import share_change

_LARGE_CLUMP = 12
"""In usual clumps."""


class Shares(Check):
    """A G-test of two proportions. Each test's statistics are the rows, and how many of them are hits."""

    def test(self, stats: Floats, baseline: Floats) -> Judgement:
        n, m = sizes(stats), sizes(baseline)
        now, before = stats[:, 1] / n, baseline[:, 1] / m
        pooled = (stats[:, 1] + baseline[:, 1]) / (n + m)
        excess = stats[:, 1] - n * pooled
        excess = np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0)  # Yates's correction for continuity.
        deviance = sum(
            2 * rows * (special.rel_entr(share, pooled) + special.rel_entr(1 - share, 1 - pooled))
            for rows, share in ((n, pooled + excess / n), (m, pooled - excess / m))
        )
        neg_log_p = -np.log(2) - special.log_ndtr(-root(np.asarray(deviance)))
        noise = now * (1 - now) / n + before * (1 - before) / m
        judgement = Judgement(neg_log_p, root(2 * (np.square(now - before) - noise)))
        return judgement.only((stats[:, 0] > 0) & (baseline[:, 0] > 0))

    def position(self, stats: Floats, typical: Floats) -> Floats:
        """Anscombe's transform, under which every share has the same noise."""
        share = (stats[:, 1] / sizes(stats) * typical + 3 / 8) / (typical + 3 / 4)
        return np.asarray(2 * np.sqrt(typical + 0.5) * np.arcsin(np.sqrt(share)))[:, None]


def share_of(stats: Floats) -> Floats:
    return np.asarray(stats[..., 1] / np.maximum(stats[..., 0], 1))


def odds_rose(now: Floats, before: Floats, factor: float) -> Flags:
    """Odds, so that a share above a half can still double."""
    return np.asarray((now > before) & (now * (1 - before) >= factor * before * (1 - now)))


def beyond_a_clump(stats: Floats, baseline: Floats, clumps: Floats | float, most: Floats | float) -> Flags:
    """Whether a share has moved by more than one large clump of rows would move it, or else by the `most`.

    The window null cannot tell that for a share that has always been 0.
    """
    least = np.minimum(_LARGE_CLUMP * clumps / sizes(stats), most)
    return np.asarray(np.abs(share_of(stats) - share_of(baseline)) >= least)


def in_words(change: Change) -> str:
    return share_change(float(share_of(change.before)), float(share_of(change.now)))
