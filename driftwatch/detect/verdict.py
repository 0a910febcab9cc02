"""From the tests' scores to a result that a person can read."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from driftwatch.checks.base import MIN_ROWS, Change, Test
from driftwatch.checks.shares import share_of
from driftwatch.detect.attribution import attribute, attribute_within
from driftwatch.detect.detector import Detector, Scores
from driftwatch.detect.renames import find_renames
from driftwatch.encode.buffers import storages
from driftwatch.encode.content import ContentEncoder
from driftwatch.encode.encoder import PresenceEncoder
from driftwatch.encode.summary import Summary
from driftwatch.native.bins import MISSING
from driftwatch.phrases import NOTHING, Phrase, harmless, joined, quoted
from driftwatch.results import (
    ColumnResult,
    JointResult,
    PairResult,
    Result,
    Rows,
    Samples,
    SegmentResult,
    SkippedColumn,
    Status,
)

_LOST_SCORE = 100.0
_EXPECTED_VALUES = 15
"""A sparse key can be absent by chance. A column counts as lost if this many values should have come."""
_DESCRIBED, _PICTURED, _PICTURED_ROWS = 64, 24, 4096
_NO_CHANGE = harmless("no clear change")


@dataclass(frozen=True, eq=False)
class Verdict:
    """What the tests found in one summary. With `thorough`, even the columns that did not drift are described."""

    detector: Detector
    summary: Summary
    scores: Scores
    thorough: bool = False

    @functools.cached_property
    def lost(self) -> list[str]:
        """The reference's columns that the current data does not have at all."""
        if not self.summary.sample.num_rows:  # A partition, whose schema is unknown.
            return []
        counts, there = self.detector.reference.whole.counts, set(self.summary.sample.column_names)
        expected = (1 - counts.bins[:, MISSING] / counts.rows) * self.summary.rows
        empty = self.summary.counts.bins[:, MISSING] == self.summary.rows
        candidates = np.flatnonzero(empty & (expected >= _EXPECTED_VALUES))
        return [name for name in (self.detector.layout.names[i] for i in candidates) if name not in there]

    @functools.cached_property
    def cause(self) -> list[str]:
        found = attribute(self.detector, self.scores.score > 1, self.scores.score, self.scores.effect)
        return list(dict.fromkeys([*self.lost, *sorted(found, key=self._is_bystander)]))

    def _is_bystander(self, name: str) -> bool:
        """Whether a column stands out only beside a companion that has itself changed, as by losing its gaps."""
        own = self._fired(name)
        companion = own[0].companion if len(own) == 1 else None
        return companion is not None and any(test.companion is None for test in self._fired(companion))

    def _fired(self, name: str, segment: str | None = None) -> list[Test]:
        return [self.detector.tests[i] for i in self.detector.column_tests[segment, name] if self.scores.score[i] > 1]

    def result(self, joint: JointResult, blind: list[str]) -> Result:
        detector, layout = self.detector, self.detector.layout
        known = {*layout.names, detector.options.time_column, detector.options.label}
        new = [name for name in self.summary.sample.column_names if name not in known]
        renames = find_renames(detector.reference, self.summary.sample, self.cause, new)
        remarks = self._remarks(renames)
        highest = {name: self._column_score(name) for name in layout.names}
        place = {name: index for index, name in enumerate(self.cause)}
        ranked = sorted(layout.encoders, key=lambda e: (place.get(e.name, len(place)), -highest[e.name]))

        columns, skipped = [], []
        for rank, encoder in enumerate(ranked):
            name, score = encoder.name, highest[encoder.name]
            words = self.describe(None, name) if score > 1 or (self.thorough and rank < _DESCRIBED) else NOTHING
            if name in remarks:
                words = joined([remarks[name], words])
            if isinstance(encoder, PresenceEncoder):
                skipped.append(SkippedColumn(name, encoder.reason, score > 1, words))
            elif encoder.kind:
                tests = detector.column_tests[None, name]
                p_value = _p_value(self.scores.neg_log_p[tests].max() - np.log(len(tests)))
                effect = float(self.scores.effect[tests].max())
                columns.append(ColumnResult(name, encoder.kind, effect, p_value, score, score > 1, words or _NO_CHANGE))
        skipped += [SkippedColumn(name, "it is not in the reference", False, remarks.get(name, "")) for name in new]
        changes = [f"{c.name}: {self._retyped[c.name]}" for c in columns if c.name in self._retyped and not c.drift]

        score = max(float(self.scores.score.max()), _LOST_SCORE * bool(self.lost))
        pairs = self._pairs()
        return Result(
            status="drift" if score > 1 else "ok",
            cause=self.cause,
            null=detector.null,
            score=score,
            rows=Rows(detector.reference.rows, self.summary.rows),
            joint=joint,
            columns=columns,
            pairs=pairs,
            skipped=skipped,
            blind=blind,
            segments=self._segments() if layout.by else None,
            _schema_changes=[*changes, *(f"new column {name}" for name in new)],
            _samples=self._samples(columns, pairs) if self.thorough or score > 1 else None,
        )

    def _column_score(self, name: str) -> float:
        score = float(self.scores.score[self.detector.column_tests[None, name]].max())
        return max(score, _LOST_SCORE) if name in self.lost else score

    @functools.cached_property
    def _retyped(self) -> dict[str, str]:
        """The columns that are stored as another type than in the reference, and that change in words."""
        before, now = self.detector.reference.whole.sample.schema, self.summary.sample.schema
        if before.equals(now):
            return {}
        old, new = storages(before), storages(now)
        return {
            name: f"type {old[name]} -> {kind}"
            for name, kind in new.items()
            if kind and old.get(name) not in (None, kind)
        }

    def _remarks(self, renames: Mapping[str, str]) -> dict[str, Phrase]:
        """What the schema shows: lost columns, changed types, and columns that took another's place."""
        before, now = self.detector.reference.whole.sample.schema, self.summary.sample.schema
        remarks = {name: ["the column is absent"] for name in set(self.detector.layout.names).difference(now.names)}
        remarks |= {name: [change] for name, change in self._retyped.items()}
        for name, successor in renames.items():
            if renames.get(successor) == name:
                remarks.setdefault(name, []).append(f"now looks like the reference's {quoted(successor)} (swapped)")
            else:
                verb = "renamed" if name in self.lost and successor not in before.names else "moved"
                remarks.setdefault(name, []).append(f"seems {verb} to {quoted(successor)}")
                remarks.setdefault(successor, []).append(f"now looks like the reference's {quoted(name)}")
        return {name: joined(map(harmless, clauses)) for name, clauses in remarks.items()}

    @functools.cached_property
    def _parts(self) -> Mapping[str | None, Summary]:
        return dict([(None, self.summary), *self.summary.by_segment(self.detector.layout).items()])

    def describe(self, segment: str | None, name: str) -> Phrase:
        """What changed in a column: odd values first, then how the bulk moved, and no clause that repeats another."""
        detector, fired = self.detector, self._fired(name, segment)
        if name in self.lost:
            return NOTHING
        tests = {detector.tests[i].aspect: i for i in detector.column_tests[segment, name]}
        effects = {aspect: float(self.scores.effect[i]) for aspect, i in tests.items()}
        told = list(dict.fromkeys(test.aspect for test in fired))
        # Words come from samples, which differ even between two copies of a table. So no effect, no words.
        if not told and "shape" in tests and any(effects.values()):
            told = ["shape"]

        def share(aspect: str) -> float:
            return float(share_of(self._change(tests[aspect]).now)) if aspect in told else 0

        if share("far") > 0.05 and "shape" not in told:
            told.append("shape")
        repeats = ["far"] * (share("far") > 0.5 and bool(self.summary.sample.num_rows))
        if share("unseen") > 0.5 * effects.get("shape", np.inf):
            repeats = ["shape"]
        elif isinstance(detector.layout.encoders[detector.layout.names.index(name)], ContentEncoder) and "zero" in told:
            repeats = [a for a in ("shape", "far", "content") if effects[a] <= 1.2 * effects["zero"] + 0.02]
        told = sorted((a for a in told if a not in repeats), key=lambda aspect: {"shape": 1, "far": 2}.get(aspect, 0))
        clauses = [self._words(tests[aspect], told) for aspect in told]
        companions = [test.companion for test in fired if test.aspect == "missing"]
        if len(companions) == 1 and companions[0]:  # The share itself is ordinary, so it alone would explain nothing.
            clauses.append(harmless(f"more often missing than {quoted(companions[0])}, unlike before"))
        return joined(clauses)

    def _change(self, test: int, told: Sequence[str] = ()) -> Change:
        place = self.detector.owners[test]
        (segment, _, check), index = self.detector.checks[place], test - self.detector.spans[place].start
        reference, current = self.detector.suites[segment].basis.whole.summary, self._parts.get(segment, self.summary)
        before, now = check.baseline[index], self.scores.stats[place][index]
        return Change(
            index, before, now, reference, current, float(self.scores.effect[test]), self.detector.layout, told
        )

    def _words(self, test: int, told: Sequence[str]) -> Phrase:
        return self.detector.checks[self.detector.owners[test]][2].describe(self._change(test, told))

    def _pairs(self, segment: str | None = None) -> list[PairResult]:
        scores, found = self.scores, []
        for i, test in sorted(self.detector.pair_tests, key=lambda pair: -scores.score[pair[0]]):
            if test.segment == segment:
                (first, second), drift = test.columns, bool(scores.score[i] > 1)
                words = self._words(i, [test.aspect] * drift)
                found.append(
                    PairResult((first, second), float(scores.effect[i]), _p_value(scores.neg_log_p[i]), drift, words)
                )
        return found

    def _segments(self) -> list[SegmentResult]:
        scores, found = self.scores, []
        for value in {**self.detector.suites, **self._parts}:
            if value is None:
                continue
            rows = self._parts[value].rows if value in self._parts else 0
            cause = attribute_within(self.detector, value, scores.score > 1, scores.score, scores.effect)
            judged = value in self.detector.suites and rows >= MIN_ROWS
            status: Status = "drift" if cause else "ok" if judged else "too_few_rows"
            found.append(
                SegmentResult(value, rows, status, cause, self._segment_words(value, cause[0]) if cause else "")
            )
        return sorted(found, key=lambda segment: (segment.status != "drift", -segment.rows, segment.value))

    def _segment_words(self, segment: str, name: str) -> Phrase:
        if self.scores.score[self.detector.column_tests[segment, name]].max() > 1:
            return self.describe(segment, name)
        pair = next(pair for pair in self._pairs(segment) if name in pair.columns)
        return harmless(f"{' and '.join(pair.columns)}: {pair.summary}")

    def _samples(self, columns: Sequence[ColumnResult], pairs: Sequence[PairResult]) -> Samples:
        names = {*(c.name for c in columns[:_PICTURED]), *(name for pair in pairs[:3] for name in pair.columns)}
        before, now = (
            self.detector.layout.tested_table(table.slice(0, _PICTURED_ROWS), names.intersection(table.column_names))
            for table in (self.detector.reference.whole.sample, self.summary.sample)
        )
        return Samples(before, now)


def _p_value(neg_log_p: float) -> float:
    return float(np.exp(-min(max(neg_log_p, 0), 690)))
