"""A verdict laid out as a result: its columns, pairs and segments."""

from collections.abc import Mapping, Sequence

import numpy as np

from driftwatch.checks.base import MIN_ROWS
from driftwatch.detect.attribution import attribute_within
from driftwatch.detect.schema import SchemaChanges
from driftwatch.detect.verdict import LOST_SCORE, Verdict
from driftwatch.encode.encoder import PresenceEncoder
from driftwatch.phrases import NOTHING, Phrase, harmless, joined
from driftwatch.results import (
    ColumnResult,
    Finding,
    JointResult,
    PairResult,
    Result,
    Rows,
    Samples,
    SegmentResult,
    SkippedColumn,
    Status,
)

_DESCRIBED, _PICTURED, _PICTURED_ROWS = 64, 24, 4096
_NO_CHANGE = harmless("no clear change")


def tabulate(verdict: Verdict, rows: Rows, joint: JointResult, blind: list[str], thorough: bool) -> Result:
    """With `thorough`, even the columns that did not drift are described."""
    schema = SchemaChanges(verdict)
    remarks = schema.remarks()
    columns, skipped = _columns(verdict, remarks, thorough)
    skipped += [SkippedColumn(name, "it is not in the reference", False, remarks.get(name, "")) for name in schema.new]
    retyped = [f"{c.name}: {schema.retyped[c.name]}" for c in columns if c.name in schema.retyped and not c.drift]
    pairs, findings = _pairs(verdict), verdict.findings(remarks)
    return Result(
        status="drift" if findings else "ok",
        cause=verdict.cause,
        null=verdict.detector.null,
        score=verdict.score,
        rows=rows,
        joint=joint,
        findings=findings,
        columns=columns,
        pairs=pairs,
        skipped=skipped,
        blind=blind,
        segments=_segments(verdict, findings) if verdict.detector.layout.by else None,
        _schema_changes=[*retyped, *(f"new column {name}" for name in schema.new)],
        _samples=_samples(verdict, columns, pairs) if thorough or findings else None,
    )


def _columns(
    verdict: Verdict, remarks: Mapping[str, Phrase], thorough: bool
) -> tuple[list[ColumnResult], list[SkippedColumn]]:
    detector, scores = verdict.detector, verdict.scores
    tests = {name: np.array(detector.column_tests[None, name]) for name in detector.layout.names}
    highest = {
        name: max(scores.unmuted[own].max(), LOST_SCORE * (name in verdict.absent)) for name, own in tests.items()
    }
    place = {name: index for index, name in enumerate(verdict.cause)}
    ranked = sorted(detector.layout.encoders, key=lambda e: (place.get(e.name, len(place)), -highest[e.name]))
    columns, skipped = [], []
    for rank, encoder in enumerate(ranked):
        name, score, muted = encoder.name, float(highest[encoder.name]), encoder.name in detector.muted
        words = verdict.describe(None, name) if score > 1 or (thorough and rank < _DESCRIBED) else NOTHING
        words, drift = joined([remarks[name], words]) if name in remarks else words, score > 1 and not muted
        if isinstance(encoder, PresenceEncoder):
            skipped.append(SkippedColumn(name, encoder.reason, drift, words))
        elif encoder.kind:
            own = tests[name]
            p_value = _p_value(scores.neg_log_p[own].max() - np.log(len(own)))
            # Effects that are no MMD count only once their tests fire.
            effect = float(scores.effect[own[detector.is_mmd[own] | (scores.unmuted[own] > 1)]].max())
            columns.append(
                ColumnResult(name, encoder.kind, effect, p_value, score, drift, words or _NO_CHANGE, muted=muted)
            )
    return columns, skipped


def _pairs(verdict: Verdict) -> list[PairResult]:
    """Each pair once, by the test that found most."""
    scores, found = verdict.scores, dict[frozenset[str], PairResult]()
    tests = [(index, test) for index, test in verdict.detector.pair_tests if test.segment is None]
    for i, test in sorted(
        tests, key=lambda pair: (not verdict.fired[pair[0]] and pair[1].aspect != "pair", -scores.score[pair[0]])
    ):
        if (key := frozenset(test.columns)) not in found:
            (first, second), drift = test.columns, bool(verdict.fired[i])
            words = verdict.words(i, [test.aspect] * drift)
            found[key] = PairResult(
                (first, second), float(scores.effect[i]), _p_value(scores.neg_log_p[i]), drift, words
            )
    return list(found.values())


def _segments(verdict: Verdict, findings: Sequence[Finding]) -> list[SegmentResult]:
    detector, scores, found = verdict.detector, verdict.scores, []
    for value in {**detector.suites, **verdict.parts}:
        if value is None:
            continue
        rows = verdict.parts[value].rows if value in verdict.parts else 0
        cause = attribute_within(detector, value, verdict.fired, scores.score, scores.effect)
        own = [finding for finding in findings if finding.segment == value]
        status: Status = "ok" if value in detector.suites and rows >= MIN_ROWS else "too_few_rows"
        words = _segment_words(verdict, value, cause[0]) if cause else own[0].summary if own else ""
        found.append(SegmentResult(value, rows, "drift" if cause or own else status, cause, words))
    return sorted(found, key=lambda segment: (segment.status != "drift", -segment.rows, segment.value))


def _segment_words(verdict: Verdict, segment: str, name: str) -> Phrase:
    if verdict.fired[verdict.detector.column_tests[segment, name]].any():
        return verdict.describe(segment, name)
    pairs = ((i, test) for i, test in verdict.detector.pair_tests if test.segment == segment and name in test.columns)
    index, test = max(pairs, key=lambda pair: verdict.scores.score[pair[0]])
    return verdict.words(index, [test.aspect]).after(f"{' and '.join(test.columns)}: ")


def _samples(verdict: Verdict, columns: Sequence[ColumnResult], pairs: Sequence[PairResult]) -> Samples:
    names = {*(c.name for c in columns[:_PICTURED]), *(name for pair in pairs[:3] for name in pair.columns)}
    before, now = (
        verdict.detector.layout.tested_table(table.slice(0, _PICTURED_ROWS), names.intersection(table.column_names))
        for table in (verdict.detector.reference.whole.sample, verdict.summary.sample)
    )
    return Samples(before, now)


def _p_value(neg_log_p: float) -> float:
    return float(np.exp(-min(max(neg_log_p, 0), 690)))
