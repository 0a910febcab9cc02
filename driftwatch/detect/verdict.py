"""From findings to a result that a person can read."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from driftwatch.arrays import Floats
from driftwatch.checks.base import MIN_ROWS, Aspect, Test, means
from driftwatch.checks.pairs import Pairs
from driftwatch.checks.rates import Rates
from driftwatch.detect.attribution import attribute, attribute_within
from driftwatch.detect.detector import Detector, Findings
from driftwatch.detect.renames import find_renames
from driftwatch.detect.words import describe, worth_telling
from driftwatch.encode.buffers import column, storages
from driftwatch.encode.encoder import PresenceEncoder
from driftwatch.encode.summary import Summary
from driftwatch.native.bins import MISSING
from driftwatch.phrases import NOTHING, Phrase, harmless, joined, quoted
from driftwatch.results import (
    ColumnResult,
    JointResult,
    NullName,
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
    """The findings on one summary. With `thorough`, even the columns that did not drift are described."""

    detector: Detector
    summary: Summary
    findings: Findings
    joint: JointResult
    thorough: bool = False

    @functools.cached_property
    def lost(self) -> list[str]:
        """The reference's columns that the current data does not have at all."""
        counts, there = self.detector.reference.whole.totals.counts, set(self.summary.sample.column_names)
        expected = (1 - counts.bins[:, MISSING] / counts.rows) * self.summary.rows
        empty = self.summary.totals.counts.bins[:, MISSING] == self.summary.rows
        candidates = np.flatnonzero(empty & (expected >= _EXPECTED_VALUES))
        return [name for name in (self.detector.layout.names[i] for i in candidates) if name not in there]

    @functools.cached_property
    def cause(self) -> list[str]:
        found = attribute(self.detector, self.findings.score > 1, self.findings.score, self.findings.effect)
        return list(dict.fromkeys([*self.lost, *sorted(found, key=self._is_bystander)]))

    def _is_bystander(self, name: str) -> bool:
        """Whether a column stands out only beside a companion that has itself changed, as by losing its gaps."""
        own = self._fired(name)
        companion = own[0].companion if len(own) == 1 else None
        return companion is not None and any(test.companion is None for test in self._fired(companion))

    def _fired(self, name: str, segment: str | None = None) -> list[Test]:
        return [self.detector.tests[i] for i in self.detector.column_tests[segment, name] if self.findings.score[i] > 1]

    def result(self, rejected: int, blind: list[str], notes: list[str]) -> Result:
        detector, layout = self.detector, self.detector.layout
        known = {*layout.names, detector.options.time_column}
        new = [name for name in self.summary.sample.column_names if name not in known]
        renames = find_renames(detector.reference, self.summary.sample, self.cause, new)
        remarks = self._remarks(renames)
        scores = {name: self._column_score(name) for name in layout.names}
        place = {name: index for index, name in enumerate(self.cause)}
        ranked = sorted(layout.encoders, key=lambda e: (place.get(e.name, len(place)), -scores[e.name]))

        columns, skipped = [], []
        for rank, encoder in enumerate(ranked):
            name, score = encoder.name, scores[encoder.name]
            words = self._describe(None, name) if score > 1 or (self.thorough and rank < _DESCRIBED) else NOTHING
            if name in remarks:
                words = joined([remarks[name], words])
            if isinstance(encoder, PresenceEncoder):
                skipped.append(SkippedColumn(name, encoder.reason, score > 1, words))
            elif encoder.kind:
                tests = detector.column_tests[None, name]
                p_value = _p_value(self.findings.neg_log_p[tests].max() - np.log(len(tests)))
                effect = float(self.findings.effect[tests].max())
                columns.append(ColumnResult(name, encoder.kind, effect, p_value, score, score > 1, words or _NO_CHANGE))
        skipped += [SkippedColumn(name, "it is not in the reference", False, remarks.get(name, "")) for name in new]
        changes = [f"{c.name}: {self._retyped[c.name]}" for c in columns if c.name in self._retyped and not c.drift]

        score = max(float(self.findings.score.max()), _LOST_SCORE * bool(self.lost))
        pairs = self._pairs()
        return Result(
            status="drift" if score > 1 else "ok",
            cause=self.cause,
            null=detector.null,
            score=score,
            rows=Rows(detector.reference.rows, self.summary.rows, rejected),
            joint=self.joint,
            columns=columns,
            pairs=pairs,
            skipped=skipped,
            blind=blind,
            notes=notes,
            segments=self._segments() if layout.by else None,
            _schema_changes=[*changes, *(f"new column {name}" for name in new)],
            _samples=self._samples(columns, pairs) if self.thorough or score > 1 else None,
        )

    def _column_score(self, name: str) -> float:
        score = float(self.findings.score[self.detector.column_tests[None, name]].max())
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

    def _describe(self, segment: str | None, name: str) -> Phrase:
        detector, tests = self.detector, self._fired(name, segment)
        if name in self.lost:
            return NOTHING
        fired: list[Aspect] = list(dict.fromkeys(test.aspect for test in tests))
        encoder = detector.layout.encoders[detector.layout.names.index(name)]
        shares = self._shares[segment][name]
        effects = {detector.tests[i].aspect: self.findings.effect[i] for i in detector.column_tests[segment, name]}
        if encoder.kind and not fired:
            if not any(effects.values()):  # Words come from samples, which differ even between two copies of a table.
                return NOTHING
            fired = ["shape"]
        fired = worth_telling(encoder, fired, shares, effects)
        before = detector.reference_parts[segment].sample
        words = describe(encoder, shares, fired, column(before, name), column(self._parts[segment].sample, name))
        companions = [test.companion for test in tests if test.aspect == "missing"]
        if len(companions) == 1 and companions[0]:  # The share itself is ordinary, so it alone would explain nothing.
            return joined([words, harmless(f"more often missing than {quoted(companions[0])}, unlike before")])
        return words

    @functools.cached_property
    def _shares(self) -> dict[str | None, dict[str, dict[Aspect, tuple[float, float]]]]:
        return {
            segment: watched_shares(check, tally)
            for (segment, check), tally in zip(self.detector.checks, self.findings.tallies, strict=True)
            if isinstance(check, Rates)
        }

    def _pairs(self, segment: str | None = None) -> list[PairResult]:
        findings, found = self.findings, []
        for (where, check), span, tally in zip(
            self.detector.checks, self.detector.spans, findings.tallies, strict=True
        ):
            if where == segment and isinstance(check, Pairs):
                before, now, scores = check.strength(check.baseline), check.strength(tally), findings.score[span]
                effects, neg_log_p = findings.effect[span].tolist(), findings.neg_log_p[span].tolist()
                for i in np.argsort(-scores, kind="stable").tolist():
                    first, second = check.tests[i].columns
                    words = f"dependence {before[i]:.2f} -> {now[i]:.2f}"
                    if scores[i] > 1 and abs(now[i] - before[i]) < effects[i]:
                        words += ", of another form"
                    p_value, drift = _p_value(neg_log_p[i]), bool(scores[i] > 1)
                    found.append(PairResult((first, second), effects[i], p_value, drift, harmless(words)))
        return found

    def _segments(self) -> list[SegmentResult]:
        findings, found = self.findings, []
        for value in {**self.detector.suites, **self._parts}:
            if value is None:
                continue
            rows = self._parts[value].rows if value in self._parts else 0
            cause = attribute_within(self.detector, value, findings.score > 1, findings.score, findings.effect)
            judged = value in self.detector.suites and rows >= MIN_ROWS
            status: Status = "drift" if cause else "ok" if judged else "too_few_rows"
            found.append(
                SegmentResult(value, rows, status, cause, self._segment_words(value, cause[0]) if cause else "")
            )
        return sorted(found, key=lambda segment: (segment.status != "drift", -segment.rows, segment.value))

    def _segment_words(self, segment: str, name: str) -> Phrase:
        if self.findings.score[self.detector.column_tests[segment, name]].max() > 1:
            return self._describe(segment, name)
        pair = next(pair for pair in self._pairs(segment) if name in pair.columns)
        return harmless(f"{' and '.join(pair.columns)}: {pair.summary}")

    def _samples(self, columns: Sequence[ColumnResult], pairs: Sequence[PairResult]) -> Samples:
        names = {*(c.name for c in columns[:_PICTURED]), *(name for pair in pairs[:3] for name in pair.columns)}
        before, now = (
            table.select(sorted(names.intersection(table.column_names))).slice(0, _PICTURED_ROWS)
            for table in (self.detector.reference.whole.sample, self.summary.sample)
        )
        return Samples(before, now)


def too_few_rows(rows: Rows, null: NullName, method: str, notes: list[str]) -> Result:
    """No verdict, which must not be mistaken for "no drift"."""
    return Result("too_few_rows", [], null, None, rows, JointResult(method), notes=notes)


def watched_shares(rates: Rates, tally: Floats) -> dict[str, dict[Aspect, tuple[float, float]]]:
    """Each column's watched shares, in the reference and in `tally`."""
    shares: dict[str, dict[Aspect, tuple[float, float]]] = {}
    for test, before, now in zip(
        rates.tests, means(rates.baseline)[:, 0].tolist(), means(tally)[:, 0].tolist(), strict=True
    ):
        shares.setdefault(test.columns[0], {})[test.aspect] = before, now
    return shares


def _p_value(neg_log_p: float) -> float:
    return float(np.exp(-min(max(neg_log_p, 0), 690)))
