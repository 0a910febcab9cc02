"""Where values lie along an axis that has to show both the reference and the current data."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from driftwatch.arrays import Floats
from driftwatch.outputs.html.canvas import Tick

_TAIL = 0.005
_HEAVY = 12
"""A range of this many interquartile ranges would squeeze the bulk into a few bins."""
_ROOM = 30
"""How many characters fit along an axis on a phone."""


@dataclass(frozen=True)
class Scale:
    """Equal bins from `low` to `high`. With `softness`, the axis turns logarithmic that far from `centre`."""

    low: float
    high: float
    bins: int
    centre: float = 0
    softness: float | None = None

    @classmethod
    def fit(cls, before: Floats, now: Floats, bins: int) -> "Scale":
        """Cover all but the far tails of each side's values, which are finite."""
        sides = [values for values in (before, now) if len(values)] or [np.zeros(1)]
        ranks = [_TAIL, 0.25, 0.5, 0.75, 1 - _TAIL]
        ends = np.array([np.quantile(values, ranks, method="nearest") for values in sides])
        distinct = np.unique(np.concatenate(sides))
        low, high = float(ends[:, 0].min()), float(ends[:, -1].max())
        if low == high:
            low, high = float(distinct[0]), float(distinct[-1])
        if low == high:
            return cls(low - (abs(low) or 1), high + (abs(low) or 1), bins | 1)
        step = min(float(np.diff(distinct).min()), high - low)
        spreads = ends[:, 3] - ends[:, 1]
        spread = max(float(spreads[spreads > 0].min(initial=high - low)), step, (high - low) * 1e-12)
        if high - low > _HEAVY * spread and high - low > 2 * bins * step:
            centre = float(ends[0, 2]) if abs(ends[0, 2]) > 4 * spread else 0
            softness = min(spread / 2, float(ends[:, 1].min()) / 4) if low > 0 and not centre else spread / 2
            return cls(low, high, bins, centre, max(softness, bins * step / 4, spread * 1e-6))
        if high - low > 20 * bins * step:
            return cls(low, high, bins)
        # Rounded values need a whole number of steps in each bin, or the histogram grows teeth.
        steps = round((high - low) / step) + 1
        each = math.ceil(steps / bins)
        bins = math.ceil(steps / each)
        return cls(low - step / 2, max(low - step / 2 + bins * each * step, high), bins)

    @property
    def edges(self) -> Floats:
        return np.linspace(0, 1, self.bins + 1)

    def place(self, values: Floats) -> Floats:
        """From 0 to 1 for values on the axis."""
        low, high = self._warp(np.array([self.low, self.high]))
        with np.errstate(over="ignore"):
            return np.asarray((self._warp(values) - low) / (high - low))

    def ticks(self, most: int = 5) -> list[Tick]:
        if self.softness is None:
            step = _round(1.4 * (self.high - self.low) / most) or self.high - self.low
            values = np.unique(step * (np.ceil(self.low / step) + np.arange(2 * most)))
        else:
            low, high = self._warp(np.array([self.low, self.high]))
            offsets = self.softness * np.sinh(np.linspace(low, high, most + 2)[1:-1])
            offsets[np.abs(offsets) < self.softness / 2] = 0
            centre = round(self.centre, -int(np.floor(np.log10(self.softness))))
            values = np.unique([centre + _round(offset) for offset in offsets.tolist()])
        places = self.place(values)
        shown = (places >= 0) & (places <= 1)
        ticks: list[Tick] = []
        for tick in map(Tick, places[shown].tolist(), numerals(values[shown])):
            if not ticks or (tick.at - ticks[-1].at) * _ROOM > (len(tick.text) + len(ticks[-1].text)) / 2 + 1:
                ticks.append(tick)
        return ticks

    def _warp(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return values if self.softness is None else np.arcsinh((values - self.centre) / self.softness)


def _round(value: float) -> float:
    """The nearest of 1, 2 or 5 times a power of ten.

    >>> _round(870), _round(-0.031)
    (1000.0, -0.02)
    """
    digits, exponent = map(float, f"{value:e}".split("e"))
    return float(min((0, 1, 2, 5, 10), key=lambda step: abs(step - abs(digits))) * np.sign(digits) * 10**exponent)


def numerals(values: Iterable[float]) -> list[str]:
    """Short, but with enough digits to tell the values apart.

    >>> numerals([0, 2500, 3e9]), numerals([1.00001, 1.00002])
    (['0', '2,500', '3e+09'], ['1.00001', '1.00002'])
    """
    values = list(values)
    for digits in range(6, 18):
        texts = [f"{value + 0.0:,.{digits}g}" for value in values]
        if len(set(texts)) == len(texts):
            break
    return texts
