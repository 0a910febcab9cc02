"""Whether a window of time has as many rows as windows like it."""

from dataclasses import replace

import numpy as np
from scipy import special

from driftwatch.arrays import Floats
from driftwatch.checks.base import Basis, Change, Check, Judgement, Observation, Test, root, sizes
from driftwatch.checks.collapse import fall_neg_log_p, level, level_stats
from driftwatch.phrases import Phrase, counted, harmless

_NOISE = 0.075
"""Even the steadiest traffic is allowed to vary by this share."""
_FEW_ROWS = 10
"""Added before the logarithm is taken, since thin hours vary most."""
_FEWEST_TO_COUNT = 60
"""Between smaller counts than this, one order or one visit makes the difference."""


class Volume(Check):
    """Two tests: whether the count is unusual, and whether it has collapsed. Each window is one observation."""

    weight = 0.5
    windows = "required"
    fewest_rows = 0
    gross_effect = 0.4
    special_effect = np.inf

    def __init__(self, basis: Basis) -> None:
        timed = any(window.span.context for window in basis.windows)
        self.tests = [Test("count", ()), Test("collapse", ())] * timed
        self.baseline = np.zeros((2, 4))

    def measure(self, observation: Observation) -> Floats:
        span = observation.summary.span
        whole = np.full(2, float(span.context is not None and not span.partial))
        return level_stats(whole, whole * observation.summary.rows)

    def test(self, stats: Floats, baseline: Floats) -> Judgement:
        now, before = level(stats), level(baseline)
        deviance = 2 * special.kl_div(now, before + 0.5 / sizes(baseline))  # Of a Poisson count
        neg_log_p = -np.log(2) - special.log_ndtr(-root(deviance))
        collapsed = now[1] < before[1] * (1 - self.gross_effect if before[1] >= _FEWEST_TO_COUNT else 0.1)
        neg_log_p[1] = min(neg_log_p[1], fall_neg_log_p(stats, baseline, np.ones(2))[1]) * collapsed
        neg_log_p[0] *= max(now[0], before[0]) >= _FEWEST_TO_COUNT
        effect = 1 - np.minimum(now, before) / np.maximum(np.maximum(now, before), 1)
        judgement = Judgement(neg_log_p, effect).only((stats[:, 0] > 0) & (baseline[:, 0] > 0))
        return replace(judgement, calibrated=np.array([False, True]))

    def position(self, stats: Floats, typical: Floats) -> Floats:
        return np.asarray(np.log(level(stats) + _FEW_ROWS) / _NOISE)[:, None]

    def describe(self, change: Change) -> Phrase:
        rows, like = counted(change.current.rows, "row"), change.like or "a window"
        if change.usual is None:
            return harmless(f"{rows}, where {like} has about {level(change.before):,.0f}")
        return harmless("{}, where {} has {:,} to {:,}".format(rows, like, *row_range(change.usual)))


def row_range(positions: tuple[float, float]) -> tuple[int, int]:
    """The counts that lie at two positions."""
    low, high = np.maximum(np.exp(np.minimum(_NOISE * np.array(positions), 40)) - _FEW_ROWS, 0)
    return int(low), int(np.ceil(high))
