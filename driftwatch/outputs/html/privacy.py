"""A result without the data's values. Of its sentences, only the redacted wording of each `Phrase` is kept."""

import re
from dataclasses import replace
from typing import TypeVar

from driftwatch.phrases import Phrase, harmless
from driftwatch.results import Condition, Finding, Incident, Result, Slice, WindowResult

AnyResult = TypeVar("AnyResult", bound=Result)
AnyIncident = TypeVar("AnyIncident", bound=Incident)


def without_values(result: AnyResult) -> AnyResult:
    """Segments and files are numbered, as their names can be values. The samples stay, for pictures without labels."""
    if isinstance(result, WindowResult) and result.incident:
        result = replace(result, incident=incident_without_values(result.incident))
    segments, partitions = result.segments, result.partitions
    if segments:
        segments = [replace(s, value=f"#{i}", summary=_summary(s.summary)) for i, s in enumerate(segments, 1)]
    if partitions:
        partitions = [replace(p, path=f"file #{i}", summary=_summary(p.summary)) for i, p in enumerate(partitions, 1)]
    return replace(
        result,
        columns=[replace(c, summary=_summary(c.summary) if c.drift else "") for c in result.columns],
        pairs=[replace(p, summary=_summary(p.summary)) for p in result.pairs],
        skipped=[replace(c, summary=_summary(c.summary)) for c in result.skipped],
        notes=list(dict.fromkeys(map(_note, result.notes))),
        segments=segments,
        partitions=partitions,
        findings=list(map(_finding, result.findings)),
        examples=None,
        _since_onset=_summary(result._since_onset),
        where=result.where and _slice(result.where),
    )


def incident_without_values(incident: AnyIncident) -> AnyIncident:
    return replace(incident, findings=list(map(_finding, incident.findings)))


def path_without_values(path: str) -> str:
    """Hive folders are named after values.

    >>> path_without_values("lake/city=Oslo/day=3")
    'lake/city=…/day=…'
    """
    return re.sub(r"=[^/]*", "=…", path)


def _finding(finding: Finding) -> Finding:
    """Its numbers go too, as those of a level are values."""
    summary, statistic = _summary(finding.summary), finding.statistic
    statistic = harmless(statistic.redacted) if isinstance(statistic, Phrase) else None
    return replace(
        finding, summary=summary, segment=None, partition=None, statistic=statistic, value=None, expected=None
    )


def _slice(where: Slice) -> Slice:
    return Slice(
        where.column,
        also=where.also and Condition(where.also.column),
        share=where.share,
        description=_summary(where.description),
        changed=where.changed,
        summary=_summary(where.summary),
    )


def _summary(text: str) -> str:
    return harmless(text.redacted if isinstance(text, Phrase) else text and "its values changed")


def _note(text: str) -> str:
    return harmless(text.redacted if isinstance(text, Phrase) else "A note is left out, since it may quote the data.")
