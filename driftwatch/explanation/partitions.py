"""Which partitions of the current data have drifted.

Every partition of a sorted table differs from the reference, and so does each country. So a partition must also stand
out from its siblings, and its difference must show in the whole: were it natural, the others would offset it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.base import MIN_ROWS, Observation
from driftwatch.checks.histograms import mmd, root
from driftwatch.detect.detector import Detector
from driftwatch.detect.rule import Rule, Scores
from driftwatch.detect.verdict import Verdict
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.encode.summary import Summary
from driftwatch.explanation.findings import findings
from driftwatch.native.bins import BINS, INVALID, MISSING, VALUE_BINS
from driftwatch.results import Finding, PartitionResult, Result, worst

PARTITION_SHARE = 0.1
"""Of alpha, for all partitions together."""
_MOST_FINDINGS = 20
_LOUD = 4
"""Only a distance this many times its noise is worth a proper test."""


def with_partitions(
    result: Result, verdict: Verdict, parts: Mapping[str, Summary], reference_parts: Sequence[Summary]
) -> Result:
    """`result` with its partitions, the most drifted first, and with what was found in them."""
    detector, whole = verdict.detector, verdict.observation.summary
    layout, counts = detector.layout, [part.counts for part in parts.values()]
    effects, suspects = np.zeros(len(counts)), []
    for index, encoder in enumerate(layout.encoders):
        histograms = np.array([part.bins[index] for part in counts], np.float64)
        reference = detector.basis.whole.summary.counts.bins[index].astype(np.float64)
        effects = np.maximum(effects, mmd(encoder.kernel(), reference, histograms))
        earlier = np.array([part.counts.bins[index] for part in reference_parts if part.rows >= MIN_ROWS], np.float64)
        suspects.append(_suspects(detector, index, histograms, whole.counts.bins[index].astype(np.float64), earlier))

    alpha = detector.options.alpha * PARTITION_SHARE / len(counts)
    rule = Rule(detector.rule.statistics, layout.names, detector.options.model_copy(update={"alpha": alpha}))
    partitions, in_partitions = [], []
    for (path, part), effect, suspect in zip(parts.items(), effects.tolist(), np.transpose(suspects), strict=True):
        found = _confirm(verdict, part, suspect, rule) if suspect.any() else []
        cause, words = [finding.columns[0] for finding in found], found[0].summary if found else ""
        partitions.append(PartitionResult(path, part.rows, effect, bool(found), cause, words))
        in_partitions += [replace(finding, partition=path) for finding in found[:1]]
    partitions.sort(key=lambda partition: (not partition.drift, -partition.effect))
    every = [*result.findings, *sorted(in_partitions, key=lambda finding: -finding.score)[:_MOST_FINDINGS]]
    return replace(
        result,
        status="drift" if every else result.status,
        cause=list(dict.fromkeys([*result.cause, *(name for partition in partitions for name in partition.cause)])),
        score=max([result.score or 0, *(finding.score for finding in in_partitions)]),
        findings=every,
        severity=worst(every),
        partitions=partitions,
    )


def _suspects(detector: Detector, index: int, histograms: Floats, whole: Floats, earlier: Floats) -> Flags:
    """The partitions that, in one column, stand out from their siblings, and are not offset by them."""
    reference = detector.basis.whole.summary.counts.bins[index].astype(np.float64)
    rows, kernel = histograms.sum(axis=1), _magnifying_kernel(detector, index, reference)
    judged, before = rows >= MIN_ROWS, reference / reference.sum()
    if judged.sum() < 2:
        return np.zeros(len(rows), np.bool_)
    gaps = histograms / np.maximum(rows, 1)[:, None] - before
    pulls, spread = gaps @ kernel, before @ np.diag(kernel) - before @ kernel @ before
    squared, chance = (pulls * gaps).sum(axis=1), spread * (1 / np.maximum(rows, 1) + 1 / reference.sum()) + 1e-12
    effects = root(squared - chance)
    standing_out = (
        judged & (effects > 2 * np.quantile(effects[judged], 0.5, method="lower")) & (squared > _LOUD * chance)
    )

    pooled = (whole + reference) / (whole.sum() + reference.sum())
    shown = pulls @ (whole / whole.sum() - reference / reference.sum())
    expected = squared * rows / whole.sum()
    noise = (np.square(pulls) @ pooled - np.square(pulls @ pooled)) * (1 / whole.sum() + 1 / reference.sum())
    bar = -special.ndtri(detector.options.alpha * PARTITION_SHARE / max(standing_out.sum(), 1))
    unbalanced = (shown > expected / 2) & (shown > bar * root(noise))
    # A small partition hardly moves the whole. But if the reference's partitions were all alike, it need not.
    if len(earlier) >= max(judged.sum() / 2, 4) and np.median(squared[judged] / chance[judged]) < 2:
        usual = root(np.square(mmd(kernel, reference, earlier, noise=0)) - spread / earlier.sum(axis=1)).max()
        unbalanced |= (effects > 2 * usual) & (shown > -2 * root(noise)) & (np.abs(shown) > 1e-12)
    return np.asarray(standing_out & unbalanced)


def _magnifying_kernel(detector: Detector, index: int, reference: Floats) -> Floats:
    """The column's kernel, with more weight on the kinds of corruption that are rare in the reference."""
    encoder = detector.layout.encoders[index]
    kernel, kinds = encoder.kernel(), [np.arange(BINS) == MISSING, np.arange(BINS) == INVALID]
    if isinstance(encoder, NumericEncoder):
        kinds.append(np.pad(encoder.far_bins(), (0, BINS - VALUE_BINS)))
    for members in kinds:
        kernel = kernel + np.outer(members, members) * 0.05 / (reference[members].sum() / reference.sum() + 1e-3)
    return kernel


def _confirm(whole: Verdict, part: Summary, suspect: Flags, rule: Rule) -> list[Finding]:
    """What the `rule` finds in the `suspect` columns of one partition."""
    detector = whole.detector
    names = [name for name, flag in zip(detector.layout.names, suspect, strict=True) if flag]
    observation, clumps = Observation(part, detector.layout), whole.scores.design_effect
    scores = Scores(rule, detector.suite.measure(observation), whole.scores.forecast, clumps)
    return findings(Verdict(detector, observation, scores, whole.outlook, among=rule.about(names)), {})
