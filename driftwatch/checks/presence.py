"""Whether a value that is always there has gone. In a mix that wanders, one bin hardly moves a distance."""

import numpy as np

from driftwatch.arrays import Floats
from driftwatch.checks.base import Basis, Change, Judgement, Observation, Test, sizes
from driftwatch.checks.collapse import fall_neg_log_p, level, level_stats
from driftwatch.checks.shares import Shares, in_words
from driftwatch.encode.buffers import strings
from driftwatch.encode.categorical import CategoricalEncoder
from driftwatch.native.bins import VALUE_BINS
from driftwatch.phrases import Phrase, harmless, quoted

_FEW_VALUES = 12
_LEAST_SHARE, _LEAST_SHARE_OF_FEW = 0.03, 0.005


class Presence(Shares):
    """It watches each common value, and where one value dominates, all the others together."""

    weight = 0.1
    windows = "preferred"
    special_effect = np.inf

    def __init__(self, basis: Basis) -> None:
        layout, self._reference = basis.layout, basis.whole
        self._watched: list[tuple[int, int, bool]] = []
        """The column, the bin, and whether it is all the other bins that are watched."""
        for i in layout.tested:
            encoder, counts = layout.encoders[i], basis.whole.summary.counts.bins[i, :VALUE_BINS]
            shares, few = counts / max(counts.sum(), 1), np.count_nonzero(counts) <= _FEW_VALUES
            if encoder.kind not in ("numeric", "categorical"):
                continue
            named = encoder.named if isinstance(encoder, CategoricalEncoder) else VALUE_BINS * few
            common = np.flatnonzero(shares[:named] >= (_LEAST_SHARE_OF_FEW if few else _LEAST_SHARE))
            self._watched += [(i, index, False) for index in common.tolist()]
            if 0.5 < shares.max() < 1 - _LEAST_SHARE_OF_FEW and np.count_nonzero(counts) > 2:
                self._watched.append((i, int(shares.argmax()), True))
        self.tests = [Test(f"gone {index}{'+' * rest}", (layout.names[i],)) for i, index, rest in self._watched]
        self._columns, self._bins, self._others = np.array(self._watched, np.int64).reshape(-1, 3).T
        self.baseline = self.measure(basis.whole)

    def measure(self, observation: Observation) -> Floats:
        bins = observation.summary.counts.bins
        rows, hits = bins[:, :VALUE_BINS].sum(axis=1)[self._columns], bins[self._columns, self._bins]
        return level_stats(rows, np.where(self._others, rows - hits, hits))

    def test(self, stats: Floats, baseline: Floats) -> Judgement:
        shares = super().test(stats, baseline)
        neg_log_p = np.minimum(shares.neg_log_p, fall_neg_log_p(stats, baseline, 1 / sizes(stats)))
        judgement = Judgement(neg_log_p, shares.effect, exempt=True, calibrated=True)
        return judgement.only(level(stats) < level(baseline) / 10)

    def describe(self, change: Change) -> Phrase:
        (i, index, others), shares = self._watched[change.index], in_words(change)
        hidden = f"all values but one have gone ({shares})" if others else f"one value has gone ({shares})"
        sample, encoded = self._reference.summary.sample, self._reference.encoded
        if not len(rows := np.flatnonzero(encoded.bins[i, : sample.num_rows] == index)):
            return harmless(hidden)
        example = change.layout.tested_values(sample.slice(rows[0], 1), change.layout.names[i])
        value = quoted(strings(example)[0].as_py())
        gone = f"all values but {value} have gone" if others else f"{value} has gone"
        return Phrase(f"{gone} ({shares})", hidden)
