"""The smallest sets of columns that tell two data sets apart."""

import math
from collections.abc import Sequence

import numpy as np

from driftwatch.arrays import Ints, Singles
from driftwatch.checks.bank import Bank
from driftwatch.checks.joint import WholeRows
from driftwatch.detect.detector import Detector
from driftwatch.detect.verdict import Verdict
from driftwatch.results import ColumnSet, Explanation, Result
from driftwatch.stats.feature_selection import rank_groups

_RANKING_ROWS = 1000
_SET_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 32)
_MOST_INTERACTIONS = 3


def explain_comparison(result: Result, verdict: Verdict | None) -> Explanation:
    if verdict is None:
        return Explanation(result.status, [], [], result.rows, result.notes)
    sets = [ColumnSet([c.name], c.effect, c.p_value, c.summary) for c in result.columns if c.drift]
    sets += [ColumnSet([c.name], None, None, c.summary) for c in result.skipped if c.drift]
    # The search takes rows to be independent, so under the window null it needs a finding to explain.
    if result.null == "sampling" or result.joint.drift or any(pair.drift for pair in result.pairs):
        search = _Search(verdict.detector, verdict.observation.encoded.points())
        for _ in range(_MOST_INTERACTIONS):
            if (found := search.smallest_set({name for known in sets for name in known.columns})) is None:
                break
            sets.append(found)
    for pair in result.pairs:  # The pair tests see subtler changes than the ranking's few rows can.
        if pair.drift and not any(set(pair.columns) & set(known.columns) for known in sets):
            sets.append(ColumnSet(list(pair.columns), pair.effect, pair.p_value, pair.summary))
    if not sets and result.cause:
        sets.append(ColumnSet(result.cause, None, None, "named by 'compare', which shows where"))
    sets.sort(key=lambda found: len(found.columns))
    return Explanation("drift" if sets else "ok", sets[0].columns if sets else [], sets, result.rows, result.notes)


class _Search:
    def __init__(self, detector: Detector, current: Singles) -> None:
        self._detector, self._layout = detector, detector.layout
        reference = detector.suite.joint.rows.pool
        spent = min(_RANKING_ROWS, len(current) // 2, len(reference) // 2)
        self._ranking_rows = np.concatenate([reference[:spent], current[:spent]])
        self._fresh = reference[spent:], current[spent:]

    def smallest_set(self, explained: set[str]) -> ColumnSet | None:
        columns = [i for i in self._layout.tested if self._layout.names[i] not in explained]
        if len(columns) < 2:
            return None
        labels = np.arange(len(self._ranking_rows)) < len(self._ranking_rows) // 2
        ranked = [columns[i] for i in rank_groups(self._ranking_rows, labels, [self._axes([i]) for i in columns])]
        for size in dict.fromkeys(min(size, len(ranked)) for size in _SET_SIZES):
            chosen = ranked[:size]
            if found := self._confirm(chosen):
                for column in reversed(ranked[:size]):
                    rest = [other for other in chosen if other != column]
                    if rest and (smaller := self._confirm(rest)):
                        chosen, found = rest, smaller
                return found
        return None

    def _axes(self, columns: Sequence[int]) -> Ints:
        return np.concatenate([np.arange(self._layout.axes[i].start, self._layout.axes[i].stop) for i in columns])

    def _confirm(self, columns: Sequence[int]) -> ColumnSet | None:
        options = self._detector.options
        before, now = (np.ascontiguousarray(points[:, self._axes(columns)]) for points in self._fresh)
        joint = WholeRows(Bank.learn(before, options), before, options)
        test = joint.test_of(joint.against_pool(now, max(len(before), len(now)), draw=0), 0)
        if test.estimate is None or test.estimate.log_p > math.log(options.alpha / len(_SET_SIZES) / 2):
            return None
        found = test.result(drift=True)
        if (found.effect or 0) <= options.min_effect:
            return None
        words = "they differ only together" if len(columns) > 1 else "it differs in its fine structure"
        return ColumnSet([self._layout.names[i] for i in columns], found.effect, found.p_value, words)
