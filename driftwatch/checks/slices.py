"""Whether a column has changed grossly in one small slice of the rows, such as one store in forty.

Such a fault is too small a share of the table to reach `min_effect`.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from driftwatch.arrays import Array, Codes, Floats, Ints
from driftwatch.checks.base import Basis, Change, Check, Judgement, Observation, Test, means, root
from driftwatch.checks.slicing import LARGEST_SHARE, Slicing
from driftwatch.encode.content import ContentEncoder
from driftwatch.encode.encoder import Encoder
from driftwatch.encode.layout import Counts
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.native.bins import BINS, INVALID, MISSING, VALUE_BINS, count_pairs
from driftwatch.phrases import NOTHING, Phrase, harmless, percent, quoted
from driftwatch.stats.moments import spectrum_log_tail

GROUPS = 12
_QUANTILES, _ZERO, _UNUSUAL = 8, 8, 9

_ASPECTS = ("slice", "range")
_FEWEST_ROWS = 8
_GROSS = 10
"""A change within a slice must be this many times `min_effect`."""
_CONFINED = 4
"""The slice's squared effect must be this many times that of the average row."""
_NEWLY_ODD = 0.02
"""A column in which this share of the rows is newly missing, invalid or unseen makes no reliable slices."""
_NOISE = 5.0
"""With a -log p below this, the worst of many slices is only the luckiest, and has no effect to speak of."""


def coarse_groups(encoder: Encoder, reference: Ints) -> Codes:
    """For each of a column's bins, one of a few groups, so that even a small slice can fill their histogram."""
    mass = reference[:VALUE_BINS]
    groups = np.zeros(BINS, np.uint8)
    if encoder.kind == "categorical":
        groups[np.argsort(-mass, kind="stable")] = np.arange(VALUE_BINS) % _UNUSUAL
    else:
        groups[:VALUE_BINS] = (mass.cumsum() - mass / 2) / max(mass.sum(), 1) * _QUANTILES
    groups[:VALUE_BINS][mass == 0] = _UNUSUAL
    if isinstance(numeric := encoder.size if isinstance(encoder, ContentEncoder) else encoder, NumericEncoder):
        groups[:VALUE_BINS][numeric.far_bins()] = _UNUSUAL
        groups[numeric.zero_bin] = _ZERO
    groups[[INVALID, MISSING]] = _UNUSUAL + 1, _UNUSUAL + 2
    return groups


def deviance(before: Array, now: Array) -> Floats:
    """The G statistic between histograms, which lie along the last axis.

    >>> deviance(np.array([[30, 10]]), np.array([[10, 30]])).round(2)
    array([20.93])
    """

    def log_likelihood(counts: Array) -> Floats:
        total = counts.sum(axis=-1)
        return np.asarray(special.xlogy(counts, counts).sum(axis=-1) - special.xlogy(total, total))

    return np.asarray(np.maximum(2 * (log_likelihood(before) + log_likelihood(now) - log_likelihood(before + now)), 0))


def neg_log_p(before: Array, now: Array) -> Floats:
    """Of the G-test between histograms, which lie along the last axis."""
    freedom = np.maximum(np.count_nonzero(before + now, axis=-1) - 1, 1).astype(np.float64)
    return np.asarray(-spectrum_log_tail(deviance(before, now), freedom, freedom, freedom))


class _Worst(NamedTuple):
    """For each pair of a slicing column and a tested one, the slice that changed the most."""

    evidence: Floats
    effect: Floats
    z: Floats
    """Scaled down by a small effect: on ordinary days, slices move a little, however surely."""
    share: Floats
    rows: int


class Slices(Check):
    """Two tests a column, by categories and by numbers: each on its worst slice, with a p-value that pays for all.

    The slices' tables would be too large to keep for every window. So the statistics are sums over the rows of what
    their own window showed, and several windows together are judged by their average.
    """

    weight = 0.06
    gross_effect = 0.5 / _GROSS
    special_effect = np.inf

    def __init__(self, basis: Basis) -> None:
        self._layout, self._slicing = basis.layout, Slicing(basis)
        self._groups = np.array(list(map(coarse_groups, basis.layout.encoders, basis.whole.summary.counts.bins)))
        sliced_by = self._slicing.columns
        pairs = [(line, tested) for tested in self._slicing.tested for line in sliced_by if sliced_by[line] != tested]
        self._pairs = np.array(pairs, np.int64).reshape(-1, 2)
        # Two numbers often drift against each other with the seasons, which must not blunt the test by categories.
        kinds = [self._layout.encoders[sliced_by[line]].kind == "numeric" for line, _ in pairs]
        keys, self._firsts, self._owners = np.unique(
            2 * self._pairs[:, 1] + kinds, return_index=True, return_inverse=True
        )
        self.tests = [Test(_ASPECTS[int(key % 2)], (self._layout.names[int(key // 2)],)) for key in keys]
        self.baseline = np.zeros((len(self.tests), 4))

        self._slicers = np.array([sliced_by[line] for line, _ in pairs], np.int64)
        self._odd = _odd_shares(basis.whole.summary.counts)
        self._before = self._tables(basis.whole)
        self._rows = self._before.sum(axis=2)
        self._shares = self._rows / np.maximum(self._rows.sum(axis=1, keepdims=True), 1)
        self._histograms = self._before / np.maximum(self._rows, 1)[:, :, None]
        self._small = (self._shares <= LARGEST_SHARE) & (self._rows >= _FEWEST_ROWS)
        self._log_slices = np.log(np.maximum(np.bincount(self._owners, self._small.sum(axis=1)), 1))

    def measure(self, observation: Observation) -> Floats:
        worst = self._worst(observation)
        evidence, z = (np.maximum.reduceat(values, self._firsts) for values in (worst.evidence, worst.z))
        effect = np.maximum.reduceat(worst.effect * (worst.evidence == evidence[self._owners]), self._firsts)
        evidence = np.maximum(evidence - self._log_slices, 0)
        found = [np.ones(len(z)), evidence, effect * (evidence > _NOISE) / _GROSS, z / np.sqrt(max(worst.rows, 1))]
        return np.asarray(worst.rows * np.column_stack(found))

    def test(self, stats: Floats, baseline: Floats) -> Judgement:
        return Judgement(*means(stats).T[:2])

    def position(self, stats: Floats, typical: Floats) -> Floats:
        # The worst slice has the same z by chance in a small window as in a typical one.
        return np.asarray(means(stats)[:, 2] * np.sqrt(np.minimum(stats[:, 0], typical)))[:, None]

    def describe(self, change: Change) -> Phrase:
        aspect = self.tests[change.index].aspect
        if set(change.told) - set(_ASPECTS[_ASPECTS.index(aspect) :]):  # Any other clause says more.
            return NOTHING
        worst = self._worst(Observation(change.current, self._layout.encode(change.current.sample)))
        pair = np.argmax(np.where(self._owners == change.index, worst.evidence, -1))
        slicer = quoted(self._layout.names[self._slicers[pair]])
        return harmless(f"a gross change in one slice of {slicer} ({percent(worst.share[pair])} of the rows)")

    def _tables(self, observation: Observation) -> Array:
        tables = np.zeros((len(self._pairs), BINS, GROUPS), np.int32)
        if len(tables):
            count_pairs(*self._slicing.bins(observation), self._groups, self._pairs, tables)
        return tables.astype(np.float32)

    def _worst(self, observation: Observation) -> _Worst:
        tables = self._tables(observation)
        rows = np.einsum("psg->ps", tables)
        now, before, total = tables / np.maximum(rows, 1)[:, :, None], self._histograms, max(rows[0].sum(), 1)
        bias = (1 - _squares(now)) / np.maximum(rows - 1, 1) + (1 - _squares(before)) / np.maximum(self._rows - 1, 1)
        squared = (_squares(now - before) - bias) * (rows > 1) * (self._rows > 1)
        # Where rows have moved into a slice or out of it, the fault is in the slicing column.
        expected = self._shares * total
        steady = np.abs(rows - expected) <= 0.3 * expected + 2.5 * np.sqrt(expected)
        steady &= (_odd_shares(observation.summary.counts) < self._odd + _NEWLY_ODD)[self._slicers, None]
        eligible = np.logical_and(self._small & steady, rows >= _FEWEST_ROWS)
        worst = np.arange(len(rows)), np.argmax(np.where(eligible, rows * squared, -np.inf), axis=1)

        old, new = self._before[worst].astype(np.float64), tables[worst].astype(np.float64)
        # A broken join changes some slices grossly too, but it also disturbs the average row of one of the columns.
        columns, disturbed = np.column_stack([self._slicers, self._pairs[:, 1]]), np.zeros(len(self._groups))
        np.maximum.at(disturbed, columns, np.einsum("ps,ps->p", rows, squared)[:, None] / total)
        found = eligible.any(axis=1)
        confined = found & (squared[worst] > _CONFINED * disturbed[columns].max(axis=1))
        effect = root(squared[worst])
        z = np.sqrt(deviance(old, new)) * np.minimum(effect, 1) * found
        return _Worst(neg_log_p(old, new) * confined, effect, z, rows[worst] / total, int(rows[0].sum()))


def _odd_shares(counts: Counts) -> Floats:
    return np.asarray((counts.bins[:, VALUE_BINS:].sum(axis=1) + counts.unseen) / max(counts.rows, 1))


def _squares(histograms: Array) -> Array:
    return np.asarray(np.einsum("psg,psg->ps", histograms, histograms))
