"""Whether a telling share has changed: of missing, invalid, far-out, zero or unseen values.

Rare corruption barely moves a column's MMD, and a share can be steady in a column whose values swing widely.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from driftwatch.arrays import Array, Floats
from driftwatch.checks.base import Aspect, Check, Judgement, Observation, Test, root, sizes
from driftwatch.encode.categorical import CategoricalEncoder
from driftwatch.encode.content import ContentEncoder
from driftwatch.encode.encoder import Encoder
from driftwatch.encode.layout import Encoded, Layout
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.native.bins import BINS, INVALID, MISSING

_CORRUPTION = ("missing", "invalid", "far")
"""A significant doubling of these is drift, however small its effect."""
_EITHER_WAY = ("missing", "invalid", "zero")
"""These count when they fall, too."""
_COMPANION_ROWS = 8192


def _watched(encoder: Encoder) -> Iterator[tuple[Aspect, Array | int]]:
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


class Rates(Check):
    """A G-test of two proportions. The missing share is of all rows, the others of the rows that have a value."""

    weight = 0.25

    def __init__(self, layout: Layout, reference: Observation) -> None:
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
        self.baseline = self.measure(reference)

    def measure(self, observation: Observation) -> Floats:
        counts = observation.counts
        histograms = counts.bins[self._columns]
        hits = np.einsum("ts,ts->t", histograms, self._bins) + self._unseen * counts.unseen[self._columns]
        beyond = slice(len(self._companions))
        hits[beyond] = np.maximum(hits[beyond] - counts.bins[self._companions, MISSING], 0)
        rows = counts.rows - np.where(self._missing, 0, histograms[:, MISSING])
        return np.column_stack([rows, hits]).astype(np.float64)

    def judge(self, tally: Floats, baseline: Floats) -> Judgement:
        n, m = sizes(tally), sizes(baseline)
        now, before = tally[:, 1] / n, baseline[:, 1] / m
        pooled = (tally[:, 1] + baseline[:, 1]) / (n + m)
        excess = tally[:, 1] - n * pooled
        excess = np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0)  # Yates's correction for continuity.
        deviance = sum(
            2 * rows * (special.rel_entr(share, pooled) + special.rel_entr(1 - share, 1 - pooled))
            for rows, share in ((n, pooled + excess / n), (m, pooled - excess / m))
        )
        neg_log_p = -np.log(2) - special.log_ndtr(-root(np.asarray(deviance)))

        doubled = now * (1 - before) >= 2 * before * (1 - now)  # In odds, so that a share above a half can double.
        # An open set of categories always brings new values, so only a doubling of that trickle is news.
        counts = (
            (self._either_way | (now > before)) & (doubled | ~self._unseen) & (tally[:, 0] > 0) & (baseline[:, 0] > 0)
        )
        noise = now * (1 - now) / n + before * (1 - before) / m
        effect = root(2 * (np.square(now - before) - noise))
        return Judgement(np.where(counts, neg_log_p, 0), np.where(counts, effect, 0), self._corruption & doubled)

    def position(self, tally: Floats, typical: Floats) -> Floats:
        share = (tally[:, 1] / sizes(tally) * typical + 3 / 8) / (typical + 3 / 4)
        return np.asarray(2 * np.sqrt(typical + 0.5) * np.arcsin(np.sqrt(share)))[:, None]
