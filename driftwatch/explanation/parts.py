"""Findings in a part of the current data, such as one window or one partition, and their place among the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from driftwatch.encode.sample import Drawn
from driftwatch.results import Finding, Result, Slice, worst


@dataclass(frozen=True, eq=False)
class Part:
    """A finding with the rows that show it, and those that they were held against."""

    finding: Finding
    before: pa.Table
    now: Drawn
    where: Slice | None = None

    @property
    def column(self) -> str | None:
        """The one that its finding is about, if there is just one."""
        return self.finding.columns[0] if len(self.finding.columns) == 1 else None


def with_parts(result: Result, losses: Sequence[Finding], parts: Sequence[Part]) -> Result:
    """`result` with more findings, and with its causes in their order."""
    findings = _in_order(result.findings, losses, parts)
    if not findings:
        return result

    blamed = {*result.cause, *(name for part in parts for name in part.finding.columns)}
    cause = list(dict.fromkeys([*(name for f in findings for name in f.columns if name in blamed), *result.cause]))
    scores = {part.column: part.finding.score for part in reversed(parts)}  # A column's first part counts.
    columns = [
        replace(column, drift=True, score=max(column.score, scores[column.name])) if column.name in scores else column
        for column in result.columns
    ]
    return replace(
        result,
        status="drift",
        cause=cause,
        score=max(result.score or 0, *(finding.score for finding in findings)),
        findings=findings,
        severity=worst(findings),
        columns=sorted(columns, key=lambda column: [*cause, column.name].index(column.name)),
        skipped=[replace(column, drift=column.drift or column.name in scores) for column in result.skipped],
    )


def _in_order(of_whole: Sequence[Finding], losses: Sequence[Finding], parts: Sequence[Part]) -> list[Finding]:
    """What is broken comes before any shift. Then lost rows come first, as they explain other changes.

    A part comes before the whole's finding on its column, which only dilutes it. Findings on several columns are last.
    """
    simple = [finding for finding in of_whole if len(finding.columns) < 2]
    ordered, waiting = list(losses), list(parts)
    for finding in simple:
        ordered += [*(part.finding for part in waiting if part.column in finding.columns), finding]
        waiting = [part for part in waiting if part.column not in finding.columns]
    ordered += [part.finding for part in sorted(waiting, key=lambda part: part.column is None)]
    ordered += [finding for finding in of_whole if len(finding.columns) >= 2]
    return sorted(ordered, key=lambda finding: finding.severity != "broken")


def leading_part(result: Result, parts: Sequence[Part]) -> Part | None:
    """The one that holds the first finding on the first cause."""
    lead = result.finding_on(result.cause[0]) if result.cause else None
    return next((part for part in parts if part.finding is lead), None)
