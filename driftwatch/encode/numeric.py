"""Numbers: a robust scale, and up to 64 bins cut at the reference's quantiles."""

import functools
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pyarrow as pa
from scipy import special

from driftwatch.arrays import Array, Codes, Flags, Floats, Singles
from driftwatch.encode.buffers import numbers, quantities
from driftwatch.encode.encoder import MISSING_DISTANCE, NO_EXTRAS, Encoder, Extras
from driftwatch.native.bins import CLIP, MISSING, VALUE_BINS, bin_numbers, search_table
from driftwatch.results import Kind

_HEAVY_SHARE = 1 / 24
_ROUNDING = 2.0**-21
"""The relative change that storing a number as float32 stays under."""
# Odd fractions of a gap, so that an edge falls on no round number.
_ACROSS_GAP, _BESIDE_TIE, _FAR_REACH = 0.4472, 0.0917, 1.0313


@dataclass(frozen=True, eq=False)
class NumericEncoder(Encoder):
    """Bin i holds the standardised values in (edges[i - 1], edges[i]]."""

    centre: float
    scale: float
    edges: Singles
    scores: Floats
    """The normal score of each bin's mid-rank."""
    usual: tuple[float, float]
    """Values outside these bounds are far out."""
    zero_bin: int
    has_missing: bool
    verbatim: bool = False
    """Whether only plain numerals are numbers, because format version 1 counted this column's others as invalid."""
    kind: ClassVar[Kind | None] = "numeric"

    @classmethod
    def learn(cls, name: str, values: Array) -> "NumericEncoder":
        finite = np.sort(values[np.isfinite(values)]).astype(np.float64)
        finite = np.clip(finite if len(finite) else np.zeros(1), -1e300, 1e300)
        centre = _quantile(finite, 0.5)
        scale = _robust_scale(finite, centre)
        distinct, counts = _runs(finite)
        usual = _usual_range(finite, distinct, centre, scale)
        fixed = np.concatenate([usual, _around(0.0, distinct, scale, 0.01 * scale)])
        heavy = (counts >= max(_HEAVY_SHARE * len(finite), 5)) & (distinct != 0)
        fixed = np.concatenate([fixed, *(_around(value, distinct, scale) for value in distinct[heavy])])
        between = _quantile_edges(distinct, counts, heavy | (distinct == 0), scale, VALUE_BINS - 1 - len(fixed))
        edges = np.unique(_standardise(np.concatenate([fixed, between]), centre, scale))
        below = np.searchsorted(_standardise(finite, centre, scale), edges, side="right") / len(finite)
        ranks = (np.append(0, below) + np.append(below, 1)) / 2
        scores = np.full(VALUE_BINS, CLIP)
        scores[: len(ranks)] = np.clip(special.ndtri(ranks), -CLIP, CLIP)
        zero_bin = int(np.searchsorted(edges, _standardise(np.zeros(1), centre, scale)[0]))
        return cls(name, centre, scale, edges, scores, usual, zero_bin, bool(np.isnan(values).any()))

    @property
    def width(self) -> int:
        return 2 if self.has_missing else 1

    @functools.cached_property
    def _table(self) -> Singles:
        return search_table(self.edges)

    def far_bins(self) -> Flags:
        low, high = np.searchsorted(self.edges, _standardise(np.array(self.usual), self.centre, self.scale))
        bins = np.arange(VALUE_BINS)
        return np.asarray((bins <= low) | (bins > high))

    def conform(self, array: pa.Array) -> pa.Array:
        return array if self.verbatim else quantities(array)

    def upgraded(self, sample: pa.Array) -> "NumericEncoder":
        return replace(self, verbatim=not np.array_equal(numbers(quantities(sample)), numbers(sample), equal_nan=True))

    def encode(self, array: pa.Array, bins: Codes, coordinates: Singles, own: bool) -> Extras:
        self.encode_numbers(numbers(self.conform(array)), bins, coordinates)
        return NO_EXTRAS

    def encode_numbers(self, values: Array, bins: Codes, coordinates: Singles) -> None:
        # Where the reference has no missing values, they go to the rim, so that the joint test sees them too.
        missing_at = 0.0 if self.has_missing else -CLIP
        bin_numbers(values, self.centre, self.scale, missing_at, self._table, bins, coordinates[0])
        if self.has_missing:
            np.multiply(bins == MISSING, np.float32(MISSING_DISTANCE), out=coordinates[1])

    def bin_kernel(self) -> Floats:
        """A wide Gaussian for shifts, a narrow one for local changes, and a little of "the same bin" for ties."""
        squared = np.square(self.scores[:, None] - self.scores)
        return np.asarray(0.6 * np.exp(-squared / 2) + 0.3 * np.exp(-8 * squared) + 0.1 * np.eye(VALUE_BINS))


def _standardise(values: Floats, centre: float, scale: float) -> Singles:
    with np.errstate(over="ignore"):
        return np.clip((values - centre) * (1 / scale), -1e30, 1e30).astype(np.float32)


def _quantile(ordered: Floats, level: float) -> float:
    return float(ordered[round(level * (len(ordered) - 1))])


def _runs(ordered: Floats) -> tuple[Floats, Array]:
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    return ordered[starts], np.diff(starts, append=len(ordered))


def _robust_scale(ordered: Floats, centre: float) -> float:
    """The standard deviation of a normal law with these quantiles; if nearly all values tie, from the rest."""
    spread = max(
        (_quantile(ordered, 0.75) - _quantile(ordered, 0.25)) / 1.349,
        (_quantile(ordered, 0.95) - _quantile(ordered, 0.05)) / 3.29,
    )
    noise = max(1e-13 * abs(centre), 1e-300)
    if spread > noise:
        return spread
    deviations = np.abs(ordered - centre)
    deviations = deviations[deviations > noise]
    if len(deviations):
        return float(np.median(deviations)) / 2
    return 4 * _ROUNDING * abs(centre) if abs(centre) > 1e-290 else 1e-9


def _around(value: float, distinct: Floats, scale: float, widest: float = np.inf) -> tuple[float, float]:
    """Edges that give `value` a bin to itself, wide enough for its rounding error."""
    at = np.searchsorted(distinct, value)
    gaps = np.abs(distinct[max(at - 1, 0) : at + 2] - value)
    margin = min(_BESIDE_TIE * gaps[gaps > 0].min() if gaps.any() else scale / 2, widest)
    margin = max(margin, min(_ROUNDING * abs(value), scale / 4), _ROUNDING * abs(value - distinct[len(distinct) // 2]))
    return value - margin, value + margin


def _usual_range(ordered: Floats, distinct: Floats, centre: float, scale: float) -> tuple[float, float]:
    """Beyond each 0.1% tail by a margin that grows with the tail's length. A sign that never occurs is far out too."""

    def margin(end: float, shoulder: float) -> float:
        return _FAR_REACH * max(min(1.5 * abs(end - shoulder), abs(end - centre)), scale / 2)

    low, high = _quantile(ordered, 0.001), _quantile(ordered, 0.999)
    low, high = low - margin(low, _quantile(ordered, 0.05)), high + margin(high, _quantile(ordered, 0.95))
    if ordered[0] >= 0:
        low = max(low, _around(0.0, distinct, scale, 0.01 * scale)[0])
    return low, high


def _quantile_edges(distinct: Floats, counts: Array, tied: Flags, scale: float, most: int) -> Floats:
    """Edges in the gaps between the untied values, at even steps of their mass, with finer steps in the tails."""
    mass = np.cumsum(np.where(tied, 0, counts))
    gaps = np.diff(distinct)
    wide = gaps > np.minimum(2 * _ROUNDING * np.abs(distinct[1:]), 1e-5 * scale)
    usable = np.flatnonzero(wide & ~tied[1:] & ~tied[:-1])
    if not len(usable):
        return np.zeros(0)
    tails = np.array([0.003, 0.997] if mass[-1] >= 3000 else [])
    steps = int(min(most - len(tails), mass[-1] // 12 + 1))
    targets = np.append(np.arange(1, steps + 1) / (steps + 1), tails) * mass[-1]
    chosen = usable[np.unique(np.minimum(np.searchsorted(mass[usable], targets), len(usable) - 1))]
    return np.asarray(distinct[chosen] + _ACROSS_GAP * gaps[chosen])
