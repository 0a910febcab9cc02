"""Whether a telling share has changed: of missing, invalid, far-out, zero or unseen values.

Rare corruption barely moves a column's MMD, and a share can be steady in a column whose values swing widely.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from driftwatch.arrays import Array, Floats
from driftwatch.checks.base import ENOUGH_WINDOWS, Basis, Change, Judgement, Observation, Test
from driftwatch.checks.shares import Shares, beyond_a_clump, in_words, odds_rose, share_of
from driftwatch.checks.words import odd_values
from driftwatch.encode.categorical import CategoricalEncoder
from driftwatch.encode.content import ContentEncoder
from driftwatch.encode.encoder import Encoder
from driftwatch.encode.layout import Encoded
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.native.bins import BINS, INVALID, MISSING
from driftwatch.phrases import Phrase

_CORRUPTION = ("missing", "invalid", "far")
"""A significant doubling of these is drift, however small its effect."""
_EITHER_WAY = ("missing", "invalid", "zero")
"""These count when they fall, too."""
_COMPANION_ROWS = 8192
_SURE_CHANGE, _SURE_NOVELTY = 0.05, 0.07
"""A share that moves so far counts however large the clumps of rows are."""
_TURNOVER = 0.01
"""The share of new values that any open set of categories is taken to have."""


def _watched(encoder: Encoder) -> Iterator[tuple[str, Array | int]]:
    """Each share that is watched in a column, with the bins that make it up."""
    yield "missing", MISSING
    numeric = encoder.size if isinstance(encoder, ContentEncoder) else encoder
    if isinstance(numeric, NumericEncoder):
        yield "invalid", INVALID
        yield "far", np.flatnonzero(numeric.far_bins())
        yield "zero", numeric.zero_bin
    if isinstance(encoder, CategoricalEncoder):
        yield "unseen", np.zeros(0, np.int64)


def _companions(sample: Encoded) -> dict[int, int]:
    """For each column that goes missing together with another, that other one.

    A storm empties departure and arrival times alike, by any amount. One of them alone going missing is a fault.
    """
    missing = sample.bins[:, : min(sample.counts.rows, _COMPANION_ROWS)] == MISSING
    gappy = np.flatnonzero((missing.sum(axis=1) >= 10) & ~missing.all(axis=1))
    gaps = missing[gappy].astype(np.float32)
    both, each = gaps @ gaps.T, gaps.sum(axis=1)
    # The difference of two counts is itself a count only if one column's gaps lie within the other's.
    overlap = np.where(both >= 0.995 * np.minimum.outer(each, each), both / np.maximum.outer(each, each), 0)
    np.fill_diagonal(overlap, 0)
    return {int(i): int(gappy[row.argmax()]) for i, row in zip(gappy, overlap, strict=True) if row.max() >= 0.5}


class Rates(Shares):
    """The missing share is of all rows, the others of the rows that have a value."""

    weight = 0.25
    special_effect = 0.3
    counts_suffice = True

    def __init__(self, basis: Basis) -> None:
        layout, reference = basis.layout, basis.whole
        self._encoders = layout.encoders
        companions, names = _companions(reference.encoded), layout.names
        plain = [(i, *share) for i, encoder in enumerate(layout.encoders) for share in _watched(encoder)]
        self.tests = [Test("missing", (names[i],), companion=names[other]) for i, other in companions.items()]
        self.tests += [Test(aspect, (names[i],)) for i, aspect, _ in plain]
        self._companions = list(companions.values())
        watched = [*((i, "missing", MISSING) for i in companions), *plain]
        self._columns = np.array([i for i, _, _ in watched])
        self._aspects = np.array([aspect for _, aspect, _ in watched])
        self._bins = np.zeros((len(watched), BINS), np.int64)
        for row, (_, _, bins) in zip(self._bins, watched, strict=True):
            row[bins] = 1
        self._corruption, self._either_way = np.isin(self._aspects, _CORRUPTION), np.isin(self._aspects, _EITHER_WAY)
        self._either_way[: len(companions)] = False  # An excess also falls when the companion breaks.
        self._missing, self._unseen = self._aspects == "missing", self._aspects == "unseen"
        self._clumps, self._sure = basis.clumps[self._columns], np.where(self._unseen, _SURE_NOVELTY, _SURE_CHANGE)
        # Hindsight hides a turnover of values in the reference. Given windows, the check of novelty allows for it.
        has_windows = len(basis.usable()) >= ENOUGH_WINDOWS
        is_open = np.array([isinstance(e, CategoricalEncoder) and e.named < len(e.known) for e in layout.encoders])
        self._novel_odds, self._turnover = 10 if has_windows else 2, _TURNOVER * has_windows * is_open[self._columns]
        self.baseline = self.measure(reference)

    def measure(self, observation: Observation) -> Floats:
        counts = observation.summary.counts
        histograms = counts.bins[self._columns]
        hits = np.einsum("ts,ts->t", histograms, self._bins) + self._unseen * counts.unseen[self._columns]
        beyond = slice(len(self._companions))
        hits[beyond] = np.maximum(hits[beyond] - counts.bins[self._companions, MISSING], 0)
        rows = counts.rows - np.where(self._missing, 0, histograms[:, MISSING])
        return np.column_stack([rows, hits]).astype(np.float64)

    def test(self, stats: Floats, baseline: Floats) -> Judgement:
        now, before = share_of(stats), share_of(baseline)
        doubled = odds_rose(now, before, 2)
        # An open set of categories always brings new values, so only a multiple of that trickle is news.
        novel = odds_rose(now, before + self._turnover, self._novel_odds)
        news = np.where(self._unseen, novel, self._either_way | (now > before))
        news &= beyond_a_clump(stats, baseline, self._clumps, self._sure)
        return replace(super().test(stats, baseline).only(news), exempt=self._corruption & doubled)

    def describe(self, change: Change) -> Phrase:
        encoder = self._encoders[self._columns[change.index]]
        return odd_values(encoder, self.tests[change.index].aspect, in_words(change), change.samples(encoder.name)[1])
