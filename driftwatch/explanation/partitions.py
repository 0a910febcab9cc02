"""Which partitions of the current data have drifted, each from its namesake, or else from the whole reference.

Every partition of a sorted table differs from the reference, and between two periods each differs from its namesake.
So the rule judges only those that stand out from their siblings, and whose difference the others do not offset.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy import special

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.base import MIN_ROWS, Observation
from driftwatch.checks.histograms import GROUPS, coarse_groups, deviance, mmd, root
from driftwatch.checks.words import changed_values
from driftwatch.detect.rule import Rule, Scores
from driftwatch.detect.verdict import Verdict
from driftwatch.encode.sample import Drawn
from driftwatch.encode.summary import Summary
from driftwatch.explanation.findings import findings
from driftwatch.explanation.location import having, slice_of
from driftwatch.explanation.parts import Part
from driftwatch.phrases import harmless
from driftwatch.results import PartitionResult
from driftwatch.sources.names import HiveKeys

_MOST_DESCRIBED = 20
_LOUD = 4
"""Only a difference of so many standard errors is worth a proper test."""
_STANDS_OUT = 4
"""By this factor in divergence, which is a factor of 2 in effect."""
_UNDESCRIBED = harmless("its values changed")


@dataclass(frozen=True, eq=False)
class Partition:
    """Its summaries have only counts."""

    number: int
    path: str
    keys: HiveKeys
    summary: Summary
    namesake: Summary | None


Sampler = Callable[[Sequence[Partition]], tuple[pa.Table | None, Drawn]]
"""Gives some rows of the partitions' namesakes, if they have any, and of their own."""


def judge_partitions(
    whole: Verdict, partitions: Sequence[Partition], earlier: Sequence[Summary], sample: Sampler, alpha: float
) -> tuple[list[PartitionResult], list[Part]]:
    """Each one's result, the most drifted first, and the first findings. `earlier` are the reference's partitions."""
    detector, layout = whole.detector, whole.detector.layout
    reference = detector.basis.whole.summary
    baselines = [_baseline(partition, reference) for partition in partitions]
    has_namesake = np.array([baseline is not reference for baseline in baselines])
    filled = [part for part in earlier if part.rows >= MIN_ROWS]
    effects, suspects = np.zeros(len(partitions)), []
    for index, encoder in enumerate(layout.encoders):
        before, now = _histograms(baselines, index), _histograms([each.summary for each in partitions], index)
        effects = np.maximum(effects, mmd(encoder.kernel(), before, now))
        coarse = np.eye(GROUPS)[coarse_groups(encoder, reference.counts.bins[index])]
        wholes = _histograms([reference, whole.observation.summary, *filled], index) @ coarse
        suspects.append(_suspects(before @ coarse, now @ coarse, has_namesake, wholes[:2], wholes[2:], alpha))

    rule = detector.rule.with_bar(-np.log(detector.rule.shares * alpha / len(partitions)))
    results, drifted = {}, {}
    for partition, effect, suspect in zip(partitions, effects.tolist(), np.transpose(suspects), strict=True):
        verdict = _judge(whole, partition, suspect, rule) if suspect.any() else None
        cause = verdict.cause if verdict else []
        words = _UNDESCRIBED if cause else ""
        results[partition] = PartitionResult(partition.path, partition.summary.rows, effect, bool(cause), cause, words)
        if verdict and cause:
            drifted[partition] = verdict

    parts = list[Part]()
    for partition in sorted(drifted, key=lambda each: -results[each].effect)[:_MOST_DESCRIBED]:
        own = _described(partition, drifted[partition], sample)
        results[partition] = replace(results[partition], summary=own[0].finding.summary)
        name = own[0].finding.columns[0]
        if all(name not in other.finding.columns for other in parts):
            alike = [each for each in drifted if name in results[each].cause]
            own[0] = _named_by_keys(own[0], alike, partitions, whole, sample)
        parts += own
    return sorted(results.values(), key=lambda result: (not result.drift, -result.effect)), parts


def _baseline(partition: Partition, reference: Summary) -> Summary:
    return partition.namesake if partition.namesake and partition.namesake.rows else reference


def _histograms(summaries: Sequence[Summary], index: int) -> Floats:
    return np.array([summary.counts.bins[index] for summary in summaries], np.float64)


def _divergence(before: Floats, now: Floats) -> tuple[Floats, Floats]:
    """The G statistic beyond chance: for each row, and in standard errors. Unlike an MMD, it sees rare corruption."""
    freedom = np.maximum(np.count_nonzero(before + now, axis=-1) - 1, 1)
    excess = np.maximum(deviance(before, now) - freedom, 0)
    m, n = (np.maximum(counts.sum(axis=-1), 1) for counts in (before, now))
    return excess * (1 / m + 1 / n), excess / np.sqrt(2 * freedom)


def _suspects(before: Floats, now: Floats, has_namesake: Flags, wholes: Floats, earlier: Floats, alpha: float) -> Flags:
    """The partitions that, in one column, stand out from their siblings, and are not offset by them."""
    reference, whole = wholes
    rows = now.sum(axis=1)
    judged = rows >= MIN_ROWS
    if judged.sum() < 2:
        return np.zeros(len(rows), np.bool_)
    divergence, loudness = _divergence(before, now)
    is_copy = np.mean((before == now).all(axis=1)[judged]) >= 0.25
    usual = 0 if is_copy else np.quantile(divergence[judged], 0.5, method="lower")
    standing_out = judged & (divergence > _STANDS_OUT * usual) & (loudness > _LOUD)

    # How far the whole has moved in the direction in which each partition differs
    old, new = ((side + 0.5) / (side + 0.5).sum(axis=1, keepdims=True) for side in (before, now))
    pulls, pooled = np.log(new / old) * (before + now > 0), wholes.sum(axis=0) / wholes.sum()
    shown = pulls @ (whole / whole.sum() - reference / reference.sum())
    expected = (pulls * (new - old)).sum(axis=1) * rows / whole.sum()
    noise = root((np.square(pulls) @ pooled - np.square(pulls @ pooled)) * (1 / wholes.sum(axis=1)).sum())
    unbalanced = (shown > expected / 2) & (shown > -special.ndtri(alpha / max(standing_out.sum(), 1)) * noise)

    # A small partition hardly moves the whole. It need not, if it differs far more than any should.
    is_far_out = has_namesake & (divergence > _STANDS_OUT**2 * usual)
    if len(earlier) >= max(judged.sum() / 2, 4) and np.median(loudness[judged]) < _LOUD / 2:
        widest = _divergence(reference, earlier)[0].max()
        is_far_out |= ~has_namesake & (divergence > _STANDS_OUT * widest) & (shown > -2 * noise)
    return np.asarray(standing_out & (unbalanced | (is_far_out & (np.abs(shown) > 1e-12))))


def _judge(whole: Verdict, partition: Partition, suspect: Flags, rule: Rule) -> Verdict:
    """What the `rule` finds in the counts of a partition's `suspect` columns."""
    detector, forecast = whole.detector, whole.scores.forecast
    observation = Observation(partition.summary, detector.layout)
    measured = detector.suite.measure(observation)
    if (baseline := _baseline(partition, detector.basis.whole.summary)) is partition.namesake:
        basis = replace(detector.basis, whole=Observation(baseline, detector.layout))
        for member in detector.suite.members:
            if member.segment is None and not member.check.needs_sample:
                check = copy.copy(member.check)
                check.follow(basis)
                measured[member.places] = check.measure(observation)
        values, rows = detector.suite.measure(basis.whole).T[:2]
        centres = np.where(rule.is_mmd, forecast.centres, rule.link(values))
        forecast = replace(forecast, centres=centres, mean=np.where(rule.is_mmd, 0, values), rows=rows)
    scores = Scores(rule, measured, forecast, whole.scores.design_effect)
    names = [name for name, flag in zip(detector.layout.names, suspect, strict=True) if flag]
    return Verdict(detector, observation, scores, whole.outlook, among=rule.about(names))


def _described(partition: Partition, verdict: Verdict, sample: Sampler) -> list[Part]:
    """Its first finding, and any others on what is broken."""
    detector, (before, now) = verdict.detector, sample([partition])
    if before is None or not before.num_rows:
        before = detector.rows_before(verdict.cause[0]).summary.sample
    verdict = replace(verdict, observation=Observation(partition.summary.with_sample(now.rows), detector.layout))
    first, *others = findings(verdict, {}, Observation(partition.summary.with_sample(before), detector.layout))
    told = [first, *(finding for finding in others if finding.severity == "broken")]
    return [Part(replace(finding, partition=partition.path), before, now) for finding in told]


def _named_by_keys(
    part: Part, broken: Sequence[Partition], partitions: Sequence[Partition], whole: Verdict, sample: Sampler
) -> Part:
    """`part` with a slice, if all the partitions that are `broken` in its column have one or two keys in common."""
    keys = {pair for pair in broken[0].keys if all(pair in partition.keys for partition in broken)}
    members = [partition for partition in partitions if keys.issubset(partition.keys)]
    if not 0 < len(keys) <= 2 or 2 * len(broken) < len(members):
        return part
    [name], words = part.finding.columns, part.finding.summary
    if len(members) > 1:
        layout = whole.detector.layout
        before, now = sample(members)
        part = replace(part, before=before, now=now)
        words = changed_values(layout.encoder(name), *(layout.tested_values(rows, name) for rows in (before, now.rows)))
    share = sum(partition.summary.rows for partition in members) / whole.observation.summary.rows
    return replace(part, where=slice_of([having(*pair) for pair in sorted(keys)], share, name, words))
