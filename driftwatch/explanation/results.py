"""The one way from a verdict to a result, for a data set and for a window."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from driftwatch.checks.base import MIN_ROWS
from driftwatch.detect.suite import segments_of
from driftwatch.detect.verdict import Verdict
from driftwatch.encode.encoder import PresenceEncoder
from driftwatch.explanation.findings import clause, describe_column, findings
from driftwatch.explanation.inspection import blind_columns
from driftwatch.explanation.pictures import PICTURED_ROWS
from driftwatch.explanation.schema import SchemaChanges
from driftwatch.phrases import NOTHING, Phrase, harmless
from driftwatch.results import (
    ColumnResult,
    Finding,
    JointResult,
    NullName,
    PairResult,
    Result,
    Rows,
    Samples,
    SegmentResult,
    SkippedColumn,
    Status,
    worst,
)

_DESCRIBED, _PICTURED = 64, 24
_NO_CHANGE = harmless("no clear change")
_SPECIAL = harmless("This is a holiday or a special day, so only a gross fault counts, and nothing is learned from it.")


def outline(verdict: Verdict, remarks: Mapping[str, Phrase] | None = None) -> Result:
    """The status, the findings and each column's score, which is all that a replay needs."""
    detector, summary = verdict.detector, verdict.observation.summary
    found = findings(verdict, remarks or {})
    rows = Rows(detector.basis.whole.summary.rows, summary.rows)
    result = too_few_rows(rows, detector.memory.null, detector.options.method)
    if found or (verdict.scores.is_judged & detector.rule.of_bulk).any() or summary.rows >= MIN_ROWS:
        status: Status = "drift" if found else "ok"
        score = float(verdict.score.max())
        result = replace(result, status=status, cause=verdict.cause, score=score, findings=found, severity=worst(found))
    if summary.rows >= MIN_ROWS:
        joint = detector.suite.joint.test(verdict.observation)
        is_drift = any(statistic.of_rows for statistic in detector.rule.among(verdict.fired))
        result = replace(result, joint=joint.result(is_drift), columns=_columns(verdict))
    return _with_expected_rows(result, verdict)


def tabulate(verdict: Verdict, thorough: bool = False) -> Result:
    """The whole result. With `thorough`, even the columns that did not drift are described."""
    detector, summary = verdict.detector, verdict.observation.summary
    if summary.rows < MIN_ROWS:
        return outline(verdict)
    schema = SchemaChanges(verdict)
    remarks = schema.remarks()
    result = outline(verdict, remarks)

    def words(name: str, is_told: bool) -> Phrase:
        own = detector.rule.of_column[name].tolist() if is_told else []
        return describe_column(verdict, own, remarks.get(name, NOTHING))

    columns = [
        replace(column, summary=words(column.name, column.score > 1 or (thorough and rank < _DESCRIBED)) or _NO_CHANGE)
        for rank, column in enumerate(result.columns)
    ]
    skipped = []
    for encoder in detector.layout.encoders:
        if isinstance(encoder, PresenceEncoder):
            own = detector.rule.of_column[encoder.name]
            summary_words = words(encoder.name, bool(verdict.scores.score[own].max() > 1))
            skipped.append(SkippedColumn(encoder.name, encoder.reason, bool(verdict.fired[own].any()), summary_words))
    skipped.sort(key=lambda column: not column.drift)
    skipped += [SkippedColumn(name, "it is not in the reference", False, remarks.get(name, "")) for name in schema.new]

    retyped = [f"{c.name}: {schema.retyped[c.name]}" for c in columns if c.name in schema.retyped and not c.drift]
    pairs = _pairs(verdict, result.findings)
    return replace(
        result,
        columns=columns,
        pairs=pairs,
        skipped=skipped,
        blind=blind_columns(verdict.scores),
        notes=[_SPECIAL] if summary.span.is_special else [],
        segments=_segments(verdict, result.findings) if detector.layout.by else None,
        _schema_changes=[*retyped, *(f"new column {name}" for name in schema.new)],
        _samples=_samples(verdict, columns, pairs, thorough) if thorough or result.findings else None,
    )


def _with_expected_rows(result: Result, verdict: Verdict) -> Result:
    """`result` with the band of its row count. No rows at all are ok where that is usual."""
    scores, is_special = verdict.scores, verdict.observation.summary.span.is_special
    counts = [i for i in np.flatnonzero(scores.rule.is_count).tolist() if scores.rule.statistics[i].segment is None]
    expected = None
    if counts and scores.is_judged[counts[0]]:
        low, high = scores.band_of(counts[0])
        expected = int(np.ceil(low)), int(min(high, 2**62))
    result = replace(result, rows=replace(result.rows, expected=expected))
    if result.status == "too_few_rows" and not result.rows.current and (expected or is_special):
        return replace(result, status="ok", score=0.0, notes=[harmless("No rows came, as is usual at this time.")])
    return result


def too_few_rows(rows: Rows, null: NullName, method: str) -> Result:
    """No verdict, which must not be mistaken for "no drift"."""
    return Result("too_few_rows", [], null, None, rows, JointResult(method))


def annotated(result: Result, rejected: int, notes: Sequence[str]) -> Result:
    """`result` with what reading its rows has shown."""
    return replace(result, rows=replace(result.rows, rejected=rejected), notes=[*notes, *result.notes])


def _columns(verdict: Verdict) -> list[ColumnResult]:
    """The causes first, and then by score."""
    detector, scores, rule = verdict.detector, verdict.scores, verdict.scores.rule
    # Statistics other than MMDs give a column its effect only once they fire.
    effects = np.where(rule.is_mmd, np.nan_to_num(scores.value), scores.effect * (verdict.unmuted > 1))
    neg_log_p = scores.neg_log_p + np.log(rule.shares)
    columns = []
    for encoder in (detector.layout.encoders[i] for i in detector.layout.tested):
        assert encoder.kind
        own, muted = rule.of_column[encoder.name], encoder.name in detector.muted
        tests = own[~rule.needs_past[own]]
        score = float(verdict.unmuted[own].max())
        p_value = _p_value(neg_log_p[tests].max() - np.log(rule.shares[tests].sum()))
        effect, drift = float(effects[own].max()), bool(verdict.fired[own].any())
        columns.append(ColumnResult(encoder.name, encoder.kind, effect, p_value, score, drift, "", muted=muted))
    place = {name: index for index, name in enumerate(verdict.cause)}
    return sorted(columns, key=lambda column: (place.get(column.name, len(place)), -column.score))


def _pairs(verdict: Verdict, known: Sequence[Finding]) -> list[PairResult]:
    """Each pair once, by the statistic that found most. Those with findings are in the order and words of these."""
    told = {
        frozenset(f.columns): f.summary for f in known if len(f.columns) == 2 and f.check != "joint" and not f.segment
    }
    scores, statistics = verdict.scores, verdict.scores.rule.statistics
    found = dict[frozenset[str], PairResult]()
    pairs = [i for i, s in enumerate(statistics) if len(s.columns) == 2 and s.segment is None and scores.is_judged[i]]
    for i in sorted(pairs, key=lambda i: (not verdict.fired[i] and statistics[i].kind != "mmd", -verdict.score[i])):
        first, second = statistics[i].columns
        if (key := frozenset([first, second])) not in found:
            effect, p_value = float(scores.effect[i]), _p_value(scores.neg_log_p[i])
            words = told.get(key) or clause(verdict, i)
            found[key] = PairResult((first, second), effect, p_value, bool(verdict.fired[i]), words)
    return [found[key] for key in dict.fromkeys([*told, *found]) if key in found]


def _segments(verdict: Verdict, found: Sequence[Finding]) -> list[SegmentResult]:
    judged, present = verdict.detector.suite.segments, segments_of(verdict.observation)
    segments = []
    for value in {*judged, *present}:
        rows = present[value].summary.rows if value in present else 0
        status: Status = "ok" if value in judged and rows >= MIN_ROWS else "too_few_rows"
        words, cause = "", verdict.cause_within(value)
        if cause:
            status, words = "drift", _words_within(verdict, value, cause[0])
        elif own := [finding for finding in found if finding.segment == value]:
            status, words = "drift", own[0].summary
        segments.append(SegmentResult(value, rows, status, cause, words))
    return sorted(segments, key=lambda segment: (segment.status != "drift", -segment.rows, segment.value))


def _words_within(verdict: Verdict, segment: str, name: str) -> Phrase:
    """What changed in one column of a segment, or else in a pair that it is part of."""
    statistics = verdict.scores.rule.statistics
    fired = [i for i in np.flatnonzero(verdict.fired).tolist() if statistics[i].segment == segment]
    about = [i for i in fired if name in statistics[i].columns]
    if alone := [i for i in about if len(statistics[i].columns) == 1]:
        return describe_column(verdict, alone, NOTHING)
    return clause(verdict, about[0]).after(f"{' and '.join(statistics[about[0]].columns)}: ")


def _samples(verdict: Verdict, columns: Sequence[ColumnResult], pairs: Sequence[PairResult], whole: bool) -> Samples:
    """A monitor stores them, so it does not keep the `whole` of those that the words came from."""
    detector = verdict.detector
    names = {*(c.name for c in columns[:_PICTURED]), *(name for pair in pairs[:3] for name in pair.columns)}
    reference = detector.rows_before(verdict.cause[0]) if verdict.cause else detector.basis.whole
    most = None if whole else PICTURED_ROWS
    sides = (side.summary.sample.slice(0, most) for side in (reference, verdict.observation))
    return Samples(*(detector.layout.tested_table(rows, names.intersection(rows.column_names)) for rows in sides))


def _p_value(neg_log_p: float) -> float:
    return float(np.exp(-min(max(neg_log_p, 0), 690)))
