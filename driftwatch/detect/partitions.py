"""Which partitions of the current data have drifted.

Every partition of a sorted table differs from the reference, and so does each country. So a partition must also stand
out from its siblings, and its difference must show in the whole: were it natural, the others would offset it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.base import MIN_ROWS, Observation, root
from driftwatch.detect.detector import Detector
from driftwatch.detect.verdict import Verdict
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.encode.summary import Summary
from driftwatch.native.bins import BINS, INVALID, MISSING, VALUE_BINS
from driftwatch.results import Finding, PartitionResult

PARTITION_SHARE = 0.1
"""Of alpha, for all partitions together."""
_MOST_FINDINGS = 20
_LOUD = 4
"""Only a distance this many times its noise is worth a proper test."""


@dataclass(frozen=True, eq=False)
class _Gaps:
    """How far some histograms of one column lie from the reference's, under a kernel."""

    pulls: Floats
    """K d, for the difference d of each one's shares."""
    squared: Floats
    noise: Floats

    @classmethod
    def of(cls, histograms: Floats, reference: Floats, kernel: Floats) -> "_Gaps":
        rows, before = np.maximum(histograms.sum(axis=1), 1), reference / reference.sum()
        gaps = histograms / rows[:, None] - before
        pulls = gaps @ kernel
        spread = before @ np.diag(kernel) - before @ kernel @ before
        return cls(pulls, np.einsum("ps,ps->p", pulls, gaps), spread * (1 / rows + 1 / reference.sum()) + 1e-12)

    @property
    def effects(self) -> Floats:
        return root(self.squared - self.noise)


def judge_partitions(
    detector: Detector, whole: Summary, parts: Mapping[str, Summary], reference_parts: Sequence[Summary]
) -> tuple[list[PartitionResult], list[Finding]]:
    """The partitions, the most drifted first, and what was found in them."""
    layout, counts = detector.layout, [part.counts for part in parts.values()]
    effects, suspects = np.zeros(len(counts)), []
    for index, encoder in enumerate(layout.encoders):
        histograms = np.array([part.bins[index] for part in counts], np.float64)
        reference = detector.reference.whole.counts.bins[index].astype(np.float64)
        effects = np.maximum(effects, _Gaps.of(histograms, reference, encoder.kernel()).effects)
        earlier = np.array([part.counts.bins[index] for part in reference_parts if part.rows >= MIN_ROWS], np.float64)
        suspects.append(_suspects(detector, index, histograms, whole.counts.bins[index].astype(np.float64), earlier))

    results, findings = [], []
    for (path, part), effect, suspect in zip(parts.items(), effects.tolist(), np.transpose(suspects), strict=True):
        found = _confirm(detector, part, suspect, len(counts)) if suspect.any() else []
        cause, words = [finding.columns[0] for finding in found], found[0].summary if found else ""
        results.append(PartitionResult(path, part.rows, effect, bool(found), cause, words))
        findings += [replace(finding, partition=path) for finding in found[:1]]
    findings.sort(key=lambda finding: -finding.score)
    return sorted(results, key=lambda result: (not result.drift, -result.effect)), findings[:_MOST_FINDINGS]


def _suspects(detector: Detector, index: int, histograms: Floats, whole: Floats, earlier: Floats) -> Flags:
    """The partitions that, in one column, stand out from their siblings, and are not offset by them."""
    reference = detector.reference.whole.counts.bins[index].astype(np.float64)
    rows, kernel = histograms.sum(axis=1), _magnifying_kernel(detector, index, reference)
    gaps, judged = _Gaps.of(histograms, reference, kernel), rows >= MIN_ROWS
    if judged.sum() < 2:
        return np.zeros(len(rows), np.bool_)
    typical = np.quantile(gaps.effects[judged], 0.5, method="lower")
    standing_out = judged & (gaps.effects > 2 * typical) & (gaps.squared > _LOUD * gaps.noise)

    pooled = (whole + reference) / (whole.sum() + reference.sum())
    shown = gaps.pulls @ (whole / whole.sum() - reference / reference.sum())
    expected = gaps.squared * rows / whole.sum()
    noise = (np.square(gaps.pulls) @ pooled - np.square(gaps.pulls @ pooled)) * (1 / whole.sum() + 1 / reference.sum())
    bar = -special.ndtri(detector.options.alpha * PARTITION_SHARE / max(standing_out.sum(), 1))
    unbalanced = (shown > expected / 2) & (shown > bar * root(noise))
    # A small partition hardly moves the whole. But if the reference's partitions were all alike, it need not.
    if len(earlier) >= max(judged.sum() / 2, 4) and np.median(gaps.squared[judged] / gaps.noise[judged]) < 2:
        before = _Gaps.of(earlier, reference, kernel)
        unbalanced |= (gaps.effects > 2 * before.effects.max()) & (shown > -2 * root(noise)) & (np.abs(shown) > 1e-12)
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


def _confirm(detector: Detector, part: Summary, suspect: Flags, partitions: int) -> list[Finding]:
    """What the tests of the `suspect` columns find in this partition."""
    names = {name for name, flag in zip(detector.layout.names, suspect, strict=True) if flag}
    able = [segment is None and check.counts_suffice for segment, _, check in detector.checks]
    observation = Observation(part, detector.layout.encode(part.sample))
    stats = [
        check.measure(observation) if is_able else np.zeros_like(check.baseline)
        for (*_, check), is_able in zip(detector.checks, able, strict=True)
    ]
    level = detector.options.alpha * PARTITION_SHARE / partitions / sum(able[place] for place in detector.owners)
    scores = detector.judge(stats, level=level)
    scores = replace(scores, score=scores.score * [not names.isdisjoint(test.columns) for test in detector.tests])
    return Verdict(detector, part, scores).findings({})
