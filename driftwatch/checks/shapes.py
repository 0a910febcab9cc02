"""Whether the values that a column has are distributed as they were: an MMD between two histograms."""

import numpy as np
from scipy import special

from driftwatch.arrays import Floats
from driftwatch.checks.base import Basis, Change, Check, Judgement, Observation, Test, means, root, sizes, spectrum
from driftwatch.checks.words import moved_bins, moved_values
from driftwatch.native.bins import VALUE_BINS
from driftwatch.phrases import Phrase
from driftwatch.stats.moments import spectrum_log_tail


class Shapes(Check):
    """With a kernel matrix K over the bins, MMD² is d'Kd for the difference d of the shares."""

    weight = 0.45
    counts_suffice = True

    def __init__(self, basis: Basis) -> None:
        layout = basis.layout
        self._columns, self._encoders = layout.tested, [layout.encoders[i] for i in layout.tested]
        self.tests = [Test("shape", (layout.names[i],)) for i in self._columns]
        self._kernels = np.array([encoder.bin_kernel() for encoder in self._encoders])
        self.baseline = self.measure(basis.whole)

    def measure(self, observation: Observation) -> Floats:
        histograms = observation.summary.counts.bins[self._columns, :VALUE_BINS]
        return np.column_stack([histograms.sum(axis=1), histograms]).astype(np.float64)

    def test(self, stats: Floats, baseline: Floats) -> Judgement:
        n, m, now, before = sizes(stats), sizes(baseline), means(stats), means(baseline)
        pooled = (stats[:, 1:] + baseline[:, 1:]) / (n + m)[:, None]
        shares = np.stack([now, before, now - before, pooled], axis=1)
        smoothed = shares @ self._kernels
        within_now, within_before, distance, within_pooled = np.einsum("tks,tks->kt", shares, smoothed)

        # The null's spectrum is that of the kernel times the covariance of one row's bin, diag(p) - pp'.
        product = self._kernels - smoothed[:, 3, :, None]
        product *= pooled[:, None, :]
        statistic = distance / (1 / n + 1 / m) * (1 - 1 / (n + m)) * _sparsity_discount(now, before, pooled, n, m)
        neg_log_p = -spectrum_log_tail(statistic, *spectrum(product))

        bias = (1 - within_now) / np.maximum(n - 1, 1) + (1 - within_before) / np.maximum(m - 1, 1)
        usable = (n > 1) & (m > 1) & (within_pooled < 1 - 1e-12)
        return Judgement(neg_log_p, root(distance - bias)).only(usable)

    def position(self, stats: Floats, typical: Floats) -> Floats:
        # Anscombe's transform gives every bin's count the same noise, however full the bin is.
        shares = means(stats)
        steadied = 2 * np.sqrt(shares * typical[:, None] + 3 / 8)
        # A seasonal column fills other bins each window, but never just one, as it does when it is stuck.
        concentration = 6 * np.sqrt(typical) * np.square(shares).sum(axis=1)
        return np.column_stack([steadied, concentration])

    def describe(self, change: Change) -> Phrase:
        encoder = self._encoders[change.index]
        before, now = change.samples(encoder.name)
        if len(now):
            return moved_values(encoder, before, now, zeros_told="zero" in change.told)
        return moved_bins(encoder, before, *means(np.stack([change.before, change.now])))


def _sparsity_discount(now: Floats, before: Floats, pooled: Floats, n: Floats, m: Floats) -> Floats:
    """A few rows in a nearly empty bin are far likelier than a normal law says.

    So each bin's part in the distance shrinks by its likelihood-ratio statistic over its Pearson statistic. That is
    about 1 for well-filled bins, and makes the test of a rare flag the G-test.
    """

    def divergence(shares: Floats) -> Floats:
        return np.asarray(special.rel_entr(shares, pooled) + special.rel_entr(1 - shares, 1 - pooled))

    deviance = 2 * (n[:, None] * divergence(now) + m[:, None] * divergence(before))
    discounted = (deviance * pooled * (1 - pooled)).sum(axis=1) * (1 / n + 1 / m)
    return np.asarray(np.clip(discounted / np.maximum(np.square(now - before).sum(axis=1), 1e-300), 0, 1))
