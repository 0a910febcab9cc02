"""Whether a column's values are distributed as they were."""

import math
from dataclasses import replace

import numpy as np

from driftwatch.arrays import Floats
from driftwatch.checks.base import MIN_ROWS, UP, Basis, Change, Check, Observation, Statistic, measured, shares
from driftwatch.checks.histograms import mmd, mmd_test, root, spectrum
from driftwatch.checks.rates import common_values
from driftwatch.checks.words import moved_field, moved_median, moved_values, risen_words
from driftwatch.encode.content import ContentEncoder
from driftwatch.encode.encoder import FEATURES
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.encode.records import RecordsEncoder
from driftwatch.native.bins import VALUE_BINS
from driftwatch.phrases import Phrase, harmless, numbers_apart
from driftwatch.stats.moments import spectrum_log_tail

_GROSS_MMD = 0.15
_LEAST_LEVEL, _GROSS_LEVEL = 0.1, 0.3
"""In robust standard deviations."""
_TRIMMED = 0.05
_FEWEST_VALUES = 10
_THIN_SCALE = 10
"""The mean of a row or two varies as single values do, so its scale is so many times wider."""
_CONTINUOUS_BINS = 30
"""The median of fewer values moves in jumps."""
_SPECTRUM_ROWS = 4096


class Levels(Check):
    """Where numbers lie. Unlike a distance, a level has a direction, so it can be forecast through seasons."""

    def __init__(self, basis: Basis) -> None:
        self.statistics = []
        self.fewest_rows = 1 if basis.is_thin else MIN_ROWS
        for encoder, counts in zip(basis.layout.encoders, basis.whole.summary.counts.bins, strict=True):
            if isinstance(encoder, NumericEncoder) and basis.is_thin:
                self.statistics.append(replace(_level("mean", encoder), scale=_THIN_SCALE * encoder.scale))
            elif isinstance(encoder, NumericEncoder):
                is_continuous = np.count_nonzero(counts) >= _CONTINUOUS_BINS
                for name in ("median", "trimmed mean") if is_continuous else ("trimmed mean",):
                    self.statistics.append(_level(name, encoder))

    def measure(self, observation: Observation) -> Floats:
        lines = np.zeros((len(self.statistics), 3))
        for line, statistic in zip(lines, self.statistics, strict=True):
            if len(ordered := observation.ordered(statistic.columns[0])) >= min(_FEWEST_VALUES, self.fewest_rows):
                level = median_level if statistic.name == "median" else _trimmed_mean
                line[:] = level(ordered, statistic)
        return measured(*lines.T)

    def describe(self, change: Change) -> Phrase:
        [name], layout = change.statistic.columns, change.now.layout
        ordered = change.now.ordered(name)
        if change.statistic.name == "mean":
            return Phrase("mean " + " -> ".join(numbers_apart(change.expected, change.value)), "the mean moved")
        if change.statistic.name == "median" and ordered[0] < ordered[-1]:
            return moved_median(change.expected, change.value, is_positive=ordered[len(ordered) // 10] > 0)
        return moved_values(layout.encoder(name), change.before(name), change.now.values(name))


def _level(name: str, encoder: NumericEncoder) -> Statistic:
    return Statistic(
        name,
        (encoder.name,),
        "level",
        least=_LEAST_LEVEL,
        gross=_GROSS_LEVEL,
        centre=encoder.centre,
        scale=encoder.scale,
        needs_past=True,
        of_bulk=True,
    )


def _on_scale(values: Floats, statistic: Statistic) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(np.arcsinh(np.clip((values - statistic.centre) / statistic.scale, -1e30, 1e30)))


def median_level(ordered: Floats, statistic: Statistic) -> tuple[float, int, float]:
    """The median, its rows and its standard error. The ranks √n to either side lie two standard errors away."""
    rows, reach = len(ordered), math.isqrt(len(ordered))
    low, high = _on_scale(ordered[[max(rows // 2 - reach, 0), min(rows // 2 + reach, rows - 1)]], statistic)
    return ordered[rows // 2], rows, (high - low) / 4


def _trimmed_mean(ordered: Floats, statistic: Statistic) -> tuple[float, int, float]:
    """On the statistic's scale, with the outer values moved in to the nearest inner one."""
    rows, outer = len(ordered), int(_TRIMMED * len(ordered))
    scaled = _on_scale(ordered, statistic)
    np.clip(scaled, scaled[outer], scaled[-1 - outer], out=scaled)
    mean = scaled.sum() / rows
    variance = max(scaled @ scaled / rows - mean**2, 0)
    return statistic.centre + statistic.scale * math.sinh(mean), rows, math.sqrt(variance / rows)


class Histograms(Check):
    """Each column's MMD from the reference, over all rows. It sees what no other statistic foresees."""

    needs_sample = False

    def __init__(self, basis: Basis) -> None:
        self._columns = basis.layout.tested
        encoders = [basis.layout.encoders[i] for i in self._columns]
        self._kernels = np.array([encoder.bin_kernel() for encoder in encoders])
        self.statistics = []
        for encoder in encoders:
            gross = math.inf if encoder.kind == "categorical" else _GROSS_MMD  # A new mix of known values is no fault.
            distance = Statistic("MMD", (encoder.name,), "mmd", UP, gross=gross, weight=12, relative=True)
            self.statistics.append(replace(distance, of_bulk=encoder.kind in ("numeric", "categorical")))

    def follow(self, basis: Basis) -> None:
        self._before = basis.whole.summary.counts.bins[self._columns, :VALUE_BINS]

    def measure(self, observation: Observation) -> Floats:
        now = observation.summary.counts.bins[self._columns, :VALUE_BINS]
        rows = np.where(self._before.sum(axis=1) > 1, now.sum(axis=1), 0)
        return measured(mmd(self._kernels, self._before, now), rows, *mmd_test(self._kernels, self._before, now))

    def describe(self, change: Change) -> Phrase:
        [name] = change.statistic.columns
        if not change.now.summary.sample.num_rows:  # As in a small segment
            return harmless("its values changed")
        return moved_values(change.now.layout.encoder(name), change.before(name), change.now.values(name))


class Mix(Check):
    """The share of each common value. In a mix that wanders, one value can be far steadier than the whole."""

    needs_sample = False

    def __init__(self, basis: Basis) -> None:
        self._values = [value for value in common_values(basis) if value.is_named and value.is_category]
        self.statistics = [
            Statistic(value.label.after("share of "), (value.name,), "share", odds=2, needs_past=True, of_values=True)
            for value in self._values
        ]

    def measure(self, observation: Observation) -> Floats:
        counts = observation.summary.counts.bins
        rows = counts[:, :VALUE_BINS].sum(axis=1)
        return shares([(counts[value.column, value.bin], rows[value.column]) for value in self._values])

    def describe(self, change: Change) -> Phrase:
        label = self._values[change.index].label
        return Phrase(f"{label} {change.shares}", f"one value {change.shares}")


class Contents(Check):
    """Whether texts or vectors are about what they used to be about: an MMD between mean feature vectors.

    Features have length 1, so a mean alone tells its own sampling variance. The reference tells how that is spread.
    """

    def __init__(self, basis: Basis) -> None:
        layout, sample = basis.layout, basis.whole.summary.sample.slice(0, _SPECTRUM_ROWS)
        self._columns = layout.with_features
        self._encoders = [encoder for encoder in layout.encoders if isinstance(encoder, ContentEncoder)]
        self.statistics = [
            Statistic("MMD of the content", (encoder.name,), "mmd", UP, gross=_GROSS_MMD, weight=20, relative=True)
            for encoder in self._encoders
        ]
        covariances = []
        for encoder in self._encoders:
            features = encoder.features(layout.tested_values(sample, encoder.name))[1]
            covariance = np.cov(features, rowvar=False) if len(features) > 1 else np.zeros((FEATURES, FEATURES))
            covariance[0, 0] += 1e-6  # A column of equal values gets the widest null there is: one direction.
            covariances.append(covariance / np.trace(covariance))
        _, self._c2, self._c4 = spectrum(np.reshape(covariances, (-1, FEATURES, FEATURES)))

    def follow(self, basis: Basis) -> None:
        self._before = self._means(basis.whole)

    def measure(self, observation: Observation) -> Floats:
        (m, old), (n, new) = self._before, self._means(observation)
        distance = np.square(new - old).sum(axis=1)
        pooled = (m[:, None] * old + n[:, None] * new) / (m + n)[:, None]
        noise = np.maximum(1 - np.square(pooled).sum(axis=1), 1e-4) * (1 + 1 / (m + n)) * (1 / m + 1 / n)
        neg_log_p = -spectrum_log_tail(distance / noise, 1, self._c2, self._c4)
        bias = sum((1 - np.square(mean).sum(axis=1)) / np.maximum(rows - 1, 1) for rows, mean in ((m, old), (n, new)))
        rows = np.where((m > 1) & (n > 1), n, 0)
        return measured(root(distance - bias), rows, noise * root(2 * self._c2), neg_log_p)

    def describe(self, change: Change) -> Phrase:
        encoder = self._encoders[change.index]
        if isinstance(encoder, RecordsEncoder):
            return moved_field(encoder, change.before(encoder.name), change.now.values(encoder.name))
        if encoder.kind == "text":
            return risen_words(change.before(encoder.name), change.now.values(encoder.name))
        return harmless("the vectors have shifted" if encoder.size_name == "norm" else "the lists hold other numbers")

    def _means(self, observation: Observation) -> tuple[Floats, Floats]:
        counts = observation.summary.counts
        rows = np.maximum(counts.bins[self._columns, :VALUE_BINS].sum(axis=1), 1).astype(np.float64)
        return rows, counts.features / rows[:, None]
