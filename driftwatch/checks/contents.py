"""Whether a text or vector column is about what it used to be about: an MMD between mean feature vectors."""

import numpy as np

from driftwatch.arrays import Floats
from driftwatch.checks.base import Basis, Change, Check, Judgement, Observation, Test, means, root, sizes, spectrum
from driftwatch.checks.words import risen_words
from driftwatch.encode.content import ContentEncoder
from driftwatch.encode.encoder import FEATURES
from driftwatch.native.bins import VALUE_BINS
from driftwatch.phrases import Phrase, harmless
from driftwatch.stats.moments import spectrum_log_tail

_SPECTRUM_ROWS = 4096


class Contents(Check):
    """Features have length 1, so a mean alone tells its own sampling variance; the reference tells how it is spread."""

    weight = 0.2

    def __init__(self, basis: Basis) -> None:
        layout, sample = basis.layout, basis.whole.summary.sample
        self._columns, self._encoders = (
            layout.with_features,
            [e for e in layout.encoders if isinstance(e, ContentEncoder)],
        )
        self.tests = [Test("content", (layout.names[i],)) for i in self._columns]
        self.baseline = self.measure(basis.whole)
        covariances = []
        for encoder in layout.encoders:
            if isinstance(encoder, ContentEncoder):
                features = encoder.features(layout.tested_values(sample.slice(0, _SPECTRUM_ROWS), encoder.name))[1]
                covariance = np.cov(features, rowvar=False) if len(features) > 1 else np.zeros((FEATURES, FEATURES))
                covariance[0, 0] += 1e-6  # A column of equal values gets the widest null there is: one direction.
                covariances.append(covariance / np.trace(covariance))
        _, self._c2, self._c4 = spectrum(np.reshape(covariances, (-1, FEATURES, FEATURES)))

    def measure(self, observation: Observation) -> Floats:
        rows = observation.summary.counts.bins[self._columns, :VALUE_BINS].sum(axis=1)
        return np.column_stack([rows, observation.summary.counts.features])

    def test(self, stats: Floats, baseline: Floats) -> Judgement:
        n, m, now, before = sizes(stats), sizes(baseline), means(stats), means(baseline)
        distance = np.square(now - before).sum(axis=1)
        pooled = (stats[:, 1:] + baseline[:, 1:]) / (n + m)[:, None]
        spread = np.maximum(1 - np.square(pooled).sum(axis=1), 1e-4) * (1 + 1 / (n + m))
        neg_log_p = -spectrum_log_tail(distance / (spread * (1 / n + 1 / m)), 1, self._c2, self._c4)
        bias = sum(
            (1 - np.square(mean).sum(axis=1)) / np.maximum(rows - 1, 1) for mean, rows in ((now, n), (before, m))
        )
        usable = (n > 1) & (m > 1)
        return Judgement(neg_log_p, root(distance - bias)).only(usable)

    def position(self, stats: Floats, typical: Floats) -> Floats:
        spread = np.maximum(1 - np.square(means(self.baseline)).sum(axis=1), 1e-4)
        return np.asarray(means(stats) * np.sqrt(typical * FEATURES / np.resize(spread, len(stats)))[:, None])

    def describe(self, change: Change) -> Phrase:
        encoder = self._encoders[change.index]
        if encoder.kind == "text":
            return risen_words(*change.samples(encoder.name))
        return harmless("the vectors have shifted" if encoder.size_name == "norm" else "the lists hold other numbers")
