"""Whether two columns depend on each other as they did. This is what sees a broken join, where no column changes.

The squared norm of the cross-covariance of two columns' rank features is an HSIC. The test is on its change.
"""

import math

import numpy as np

from driftwatch.arrays import Codes, Floats, Ints
from driftwatch.checks.base import Basis, Change, Check, Judgement, Observation, Test, means, root, sizes, spectrum
from driftwatch.native.bins import BINS, VALUE_BINS
from driftwatch.native.dependence import MOMENTS, WAVES, cross_moments, influence_covariances
from driftwatch.phrases import Phrase, harmless
from driftwatch.stats.moments import spectrum_log_tail

_ALL_PAIRS_UP_TO = 12
"""With more columns than this, each one keeps only its most dependent partners."""
_PARTNERS = 2
_CHOOSING_ROWS = 1024
_PSEUDO_ROWS = 2
"""Two rare flags that meet once are no Gaussian event, so every variance gets this many rows' worth added."""


class Pairs(Check):
    """Ranks are taken within the observed rows, so a column that merely shifts leaves its pairs alone."""

    weight = 0.2
    special_effect = np.inf

    def __init__(self, basis: Basis) -> None:
        layout, reference = basis.layout, basis.whole
        varied = [i for i in layout.tested if np.count_nonzero(reference.summary.counts.bins[i, :VALUE_BINS]) > 1]
        bins, rows = reference.encoded.bins, reference.encoded.counts.rows
        if len(varied) <= _ALL_PAIRS_UP_TO:
            chosen = np.column_stack(np.triu_indices(len(varied), 1))
        else:
            # The winners among many pairs owe something to luck, so other rows must set their baseline.
            spent = min(_CHOOSING_ROWS, rows // 4)
            chosen = _most_dependent(bins[varied, :spent])
            bins, rows = np.ascontiguousarray(bins[:, spent:]), rows - spent
        self._pairs = np.ascontiguousarray(np.array(varied, np.int64)[chosen])
        self.tests = [Test("pair", (layout.names[a], layout.names[b])) for a, b in self._pairs]
        self.baseline = cross_moments(bins, rows, self._pairs)
        self._covariances = influence_covariances(bins, rows, self._pairs)

    def measure(self, observation: Observation) -> Floats:
        return cross_moments(observation.encoded.bins, observation.encoded.counts.rows, self._pairs)

    def test(self, stats: Floats, baseline: Floats) -> Judgement:
        n, m = sizes(stats), sizes(baseline)
        noise = 1 / n + 1 / m
        distance = np.square(means(stats) - means(baseline)).sum(axis=1)
        c1, c2, c4 = spectrum(self._covariances + (_PSEUDO_ROWS * noise)[:, None, None] * np.eye(MOMENTS))
        neg_log_p = -spectrum_log_tail(distance / noise, c1, c2, c4)
        usable = (n > 1) & (m > 1)
        return Judgement(neg_log_p, root(distance - c1 * noise) / WAVES).only(usable)

    def position(self, stats: Floats, typical: Floats) -> Floats:
        return np.asarray(2 * means(stats) * np.sqrt(typical)[:, None])

    def describe(self, change: Change) -> Phrase:
        before, now = _strength(change.before), _strength(change.now)
        reformed = "pair" in change.told and abs(now - before) < change.effect
        return harmless(f"dependence {before:.2f} -> {now:.2f}{', of another form' * bool(reformed)}")


def _strength(stats: Floats) -> float:
    """A pair's dependence, from 0 for none to 1 for two continuous columns in lockstep."""
    rows, *moments = stats.tolist()
    rows = max(rows, 1)
    return min(math.sqrt(max((math.hypot(*moments) / rows) ** 2 * 4 / WAVES - WAVES / rows, 0)), 1)


def _most_dependent(bins: Codes) -> Ints:
    """For each column of bins[column, row], its best partners, by one product of all columns' rank features."""
    columns, rows = bins.shape
    counts = np.array([np.bincount(line, minlength=BINS) for line in bins])
    ranks = (counts.cumsum(axis=1) - counts / 2) / max(rows, 1)
    waves = np.cos(np.pi * np.arange(1, 3)[:, None, None] * ranks).astype(np.float32)
    features = np.take_along_axis(waves, bins[None].astype(np.int64), axis=2).reshape(2 * columns, rows)
    features -= features.sum(axis=1, keepdims=True) / max(rows, 1)
    strength = np.square(features @ features.T).reshape(2, columns, 2, columns).sum(axis=(0, 2))
    np.fill_diagonal(strength, -1)
    partners = np.argpartition(-strength, _PARTNERS, axis=1)[:, :_PARTNERS]
    pairs = np.column_stack([np.repeat(np.arange(columns), _PARTNERS), partners.ravel()])
    return np.unique(np.sort(pairs, axis=1), axis=0)
