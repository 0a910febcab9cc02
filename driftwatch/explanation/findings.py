"""A verdict's findings, each with its numbers and what changed in words."""

import functools
from collections.abc import Mapping, Sequence

from driftwatch.checks.base import Change, Observation
from driftwatch.detect.suite import part_of
from driftwatch.detect.verdict import Verdict
from driftwatch.phrases import NOTHING, Phrase, harmless, joined
from driftwatch.results import Finding

_MOST_FINDINGS, _MOST_CLAUSES = 64, 3
_ACCOUNTED = 0.6
"""A clause accounts for a column's change if its effect is this much of the column's MMD."""


def findings(verdict: Verdict, remarks: Mapping[str, Phrase], before: Observation | None = None) -> list[Finding]:
    """One for each column or pair, and for each check of the table, in each segment. The likeliest cause is first.

    The words are of the detector's normal rows, unless the verdict was against others `before`.
    """
    statistics, groups = verdict.scores.rule.statistics, dict[object, list[int]]()
    for index in verdict.news:
        statistic = statistics[index]
        groups.setdefault((statistic.segment, frozenset(statistic.columns) or statistic.check), []).append(index)

    def precedence(group: list[int]) -> tuple[object, ...]:
        """A broken column can make rows look alike, or fewer. But a shift may come from the rows that came."""
        statistic, is_broken = statistics[group[0]], verdict.scores.broken[group[0]]
        is_first = len(statistic.columns) == 1 if is_broken else not statistic.columns
        place = min((verdict.cause.index(name) for name in statistic.columns if name in verdict.cause), default=-1)
        return statistic.segment is not None, not is_broken, not is_first, place, min(group)

    ranked = sorted(groups.values(), key=precedence)[:_MOST_FINDINGS]
    return [_finding(verdict, group, remarks, before) for group in ranked]


def _finding(
    verdict: Verdict, group: Sequence[int], remarks: Mapping[str, Phrase], before: Observation | None
) -> Finding:
    scores = verdict.scores
    told = _worth_telling(verdict, sorted(group))
    lead = scores.rule.statistics[told[0]]
    columns = verdict.cause if lead.of_rows else sorted(lead.columns, key=lambda c: [*verdict.cause, c].index(c))
    remark = remarks.get(columns[0], NOTHING) if len(lead.columns) == 1 else NOTHING
    return Finding(
        check=lead.check,
        columns=list(columns),
        score=float(verdict.score[list(group)].max()),
        summary=_with_remark(remark, verdict, told, before),
        segment=lead.segment,
        severity="broken" if scores.broken[list(group)].any() else "shifted",
        statistic=lead.name if isinstance(lead.name, Phrase) else harmless(lead.name),
        value=float(scores.value[told[0]]),
        expected=float(scores.expected[told[0]]),
        _is_share=lead.kind == "share",
    )


def describe_column(verdict: Verdict, own: Sequence[int], remark: Phrase) -> Phrase:
    """What changed, given a column's `own` statistics. Without drift, that is what its MMD saw, if anything."""
    scores, statistics = verdict.scores, verdict.scores.rule.statistics
    if fired := [index for index in own if verdict.unmuted[index] > 1]:
        return _with_remark(remark, verdict, _worth_telling(verdict, fired))
    # Words come from samples, which differ even between two copies of a table. So no effect, no words.
    distance = next((index for index in own if statistics[index].kind == "mmd"), None)
    return _with_remark(remark, verdict, [distance] if distance is not None and scores.value[distance] > 0 else [])


def _with_remark(remark: Phrase, verdict: Verdict, told: Sequence[int], before: Observation | None = None) -> Phrase:
    clauses = joined(clause(verdict, index, before) for index in told)
    return remark if remark.startswith(clauses) else joined([remark, clauses])


def _worth_telling(verdict: Verdict, fired: Sequence[int]) -> list[int]:
    """The checks speak in their order, until one has accounted for the change."""
    scores, statistics, owners = verdict.scores, verdict.scores.rule.statistics, verdict.detector.suite.owners
    distances = [index for index in fired if statistics[index].kind == "mmd"]
    whole = scores.effect[distances].max(initial=0)
    told = [fired[0]]
    for index in fired[1:]:
        statistic = statistics[index]
        last = statistics[told[-1]]
        if statistic.check == last.check:
            # Of one check, only the shares of a column say different things.
            is_plain_share = statistic.form and statistic.kind == "share" and not statistic.given
            if not (is_plain_share and statistic.columns and owners[index] is owners[told[-1]]):
                continue
        elif last.kind != "share" or scores.effect[told].max() >= _ACCOUNTED * whole:
            break
        told.append(index)
    # Gaps come first, then where the values lie, and then the details.
    return sorted(told[:_MOST_CLAUSES], key=lambda i: (statistics[i].name != "missing", statistics[i].kind == "share"))


def clause(verdict: Verdict, index: int, before: Observation | None = None) -> Phrase:
    """One statistic's own account of its change."""
    detector, scores, outlook = verdict.detector, verdict.scores, verdict.outlook
    statistic, member = scores.rule.statistics[index], detector.suite.owners[index]
    context = verdict.observation.summary.span.context
    likeness, like = outlook.choice.like(index, context) if scores.by_past[index] else (-1, "")
    alike = outlook.past.alike(context)[likeness] if like else None
    normal = functools.partial(detector.values_before, segment=statistic.segment, alike=alike)
    words = member.check.describe(
        Change(
            index=index - member.places.start,
            statistic=statistic,
            value=float(scores.value[index]),
            expected=float(scores.expected[index]),
            has_drifted=bool(scores.score[index] > 1),
            band=functools.partial(scores.band_of, index),
            before=before.values if before else normal,
            now=part_of(verdict.observation, statistic.segment),
            like=like,
        )
    )
    if words and like and like not in words and len(statistic.columns) < 2:
        return Phrase(f"{words} for {like}", f"{words.redacted} for {like}")
    return words
