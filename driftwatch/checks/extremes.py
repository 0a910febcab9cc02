"""Whether numbers lie where none belong: a few impossible values, or one placeholder such as -999 over and over.

Either is too small a share to move a histogram, and a column with long tails always has some far-out values.
"""

import numpy as np

from driftwatch.arrays import Array, Floats
from driftwatch.checks.base import Basis, Change, Judgement, Observation, Test, sizes
from driftwatch.checks.shares import Shares, in_words, odds_rose, share_of
from driftwatch.encode.buffers import Rows, numbers
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.phrases import Phrase, harmless, number

_ASPECTS = ("impossible", "low placeholder", "high placeholder")
_IMPOSSIBLE_WIDTHS = 10
"""How many times the width of a window's usual range a value must lie beyond it."""
_LEAST_PLACEHOLDERS = 0.01
_NEAR = 0.1
"""Of the width of the range that is not far out."""
_MOST_WINDOWS = 64


class Extremes(Shares):
    """The usual range is that which four in five of the reference's windows keep to, so broken ones do not widen it."""

    weight = 0.1
    windows = "preferred"
    gross_effect = special_effect = 0.01

    def __init__(self, basis: Basis) -> None:
        self._layout = basis.layout
        self._bounds: dict[str, tuple[float, float, float, float]] = {}
        """For each column: below and above what a value is impossible, and below and above what it is far out."""
        for encoder in basis.layout.encoders:
            if isinstance(encoder, NumericEncoder):
                samples = [basis.windows[i].sample for i in basis.usable(encoder.name)[-_MOST_WINDOWS:]]
                samples = samples if len(samples) >= 5 else [basis.whole.summary.sample]
                values = (self._finite(sample, encoder.name) for sample in samples)
                ends = [(own.min(), own.max()) for own in values if len(own)] or [(0, 0)]
                low, high = np.sort(np.array(ends, np.float64) * [1, -1], axis=0)[len(ends) // 5] * [1, -1]
                if 0 < high / 2 - low / 2 < 1e300:
                    self._bounds[encoder.name] = _bounds(float(low), encoder.centre, float(high))
        self.tests = [Test(aspect, (name,)) for name in self._bounds for aspect in _ASPECTS]
        self._impossible = np.array([test.aspect == "impossible" for test in self.tests])
        self.baseline = self.measure(basis.whole)

    def measure(self, observation: Observation) -> Floats:
        stats = []
        for name in self._bounds:
            values = self._finite(observation.summary.sample, name)
            stats += [(len(values), len(odd)) for odd in self._odd(name, values)]
        return np.array(stats, np.float64).reshape(-1, 2)

    def test(self, stats: Floats, baseline: Floats) -> Judgement:
        now = share_of(stats)
        news = odds_rose(now, share_of(baseline), 4) & (self._impossible | (now >= _LEAST_PLACEHOLDERS))
        # What no window has ever had has no variation to allow for, and an exact chance of falling in this one.
        never, shares = self._impossible & (baseline[:, 1] == 0), super().test(stats, baseline)
        neg_log_p = np.where(never, stats[:, 1] * np.log1p(baseline[:, 0] / sizes(stats)), shares.neg_log_p)
        return Judgement(neg_log_p, now, exempt=True, calibrated=never).only(news)

    def describe(self, change: Change) -> Phrase:
        [name], aspect = self.tests[change.index].columns, self.tests[change.index].aspect
        odd = self._odd(name, self._finite(change.current.sample, name))[_ASPECTS.index(aspect)]
        shares = in_words(change)
        hidden = f"impossible values {shares}" if aspect == "impossible" else f"one far-out value {shares}"
        if not len(odd):
            return harmless(hidden)
        value = number(float(odd[np.abs(odd).argmax()]), 7)
        return Phrase(f"{hidden}, such as {value}" if aspect == "impossible" else f"value {value}: {shares}", hidden)

    def _odd(self, name: str, values: Array) -> tuple[Array, ...]:
        """The values that each of the aspects counts."""
        floor, ceiling, low, high = map(np.float64, self._bounds[name])
        below, above = values[values < low].astype(np.float64), values[values > high].astype(np.float64)
        placeholders = (_placeholder(far, values, (high - low) * _NEAR) for far in (below, above))
        return np.append(below[below < floor], above[above > ceiling]), *placeholders

    def _finite(self, rows: Rows, name: str) -> Array:
        values = numbers(self._layout.tested_values(rows, name))
        return values if (finite := np.isfinite(values)).all() else values[finite]


def _bounds(low: float, centre: float, high: float) -> tuple[float, float, float, float]:
    """Placeholders are mostly low, and long tails high. Numbers that start near zero, and never cross it, cannot."""
    width, centre = high - low, min(max(centre, low), high)
    floor, far_below = low - _IMPOSSIBLE_WIDTHS * width, low - max((centre - low) / 4, width / 20)
    if 0 <= low < width:
        floor, far_below = -centre / 10, max(far_below, 0)
    return floor, high + _IMPOSSIBLE_WIDTHS * width, far_below, high + max(high - centre, width / 10)


def _placeholder(far: Array, values: Array, near: float) -> Array:
    """All copies of the commonest `far` value, if it repeats and stands alone. A season moves its neighbours too."""
    if len(far) < 2:
        return far[:0]
    distinct, counts = np.unique(far, return_counts=True)
    value, copies = distinct[counts.argmax()], counts.max()
    neighbours = np.count_nonzero((values >= value - near) & (values <= value + near)) - copies
    return np.asarray(far[far == value] if copies > max(neighbours, 1) else far[:0])
