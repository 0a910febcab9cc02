"""The one way from a summary to a result, for a data set, a window and the partitions of either."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from driftwatch.checks.base import MIN_ROWS, Observation
from driftwatch.checks.joint import JointMeasurement
from driftwatch.detect.detector import Detector
from driftwatch.detect.inspection import blind_columns
from driftwatch.detect.location import located
from driftwatch.detect.partitions import judge_partitions
from driftwatch.detect.verdict import Verdict
from driftwatch.encode.layout import Encoded
from driftwatch.encode.outcomes import NO_OUTCOMES, Outcomes
from driftwatch.encode.summary import Summary
from driftwatch.results import JointResult, NullName, Result, Rows


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A result, and the verdict behind it. There is none with too few rows."""

    result: Result
    verdict: Verdict | None = None


def evaluate(
    summary: Summary,
    detector: Detector,
    *,
    encoded: Encoded | None = None,
    draw: int = 0,
    joint: JointMeasurement | None = None,
    partitions: Mapping[str, Summary] | None = None,
    reference_partitions: Sequence[Summary] = (),
    outcomes: Outcomes = NO_OUTCOMES,
    thorough: bool = False,
    locate: bool = True,
) -> Evaluation:
    """Judge `summary` against the detector's reference.

    The caller may have all of its rows `encoded`, which then stand in for its sample, or have measured the `joint`
    test on more rows than that. With `thorough`, the columns that did not drift are described too. Without
    `locate`, no time is spent on the slice and the onset of a change.
    """
    if summary.rows < MIN_ROWS:
        rows = Rows(detector.reference.rows, summary.rows)
        return Evaluation(too_few_rows(rows, detector.null, detector.options.method))
    observation = Observation(summary, encoded or detector.layout.encode(summary.sample), draw)
    joint = joint or detector.joint.measurement(observation)
    scores = detector.judge(detector.measure(observation, joint.stats), summary.span.context, joint.exact_p)
    verdict = Verdict(detector, summary, scores, thorough)
    joint_drift = bool(scores.score[detector.span_of("joint")][0] > 1)
    result = verdict.result(detector.joint.result(joint, joint_drift), blind_columns(detector))
    if partitions is not None:
        found, score = judge_partitions(detector, summary, partitions, reference_partitions)
        cause = list(dict.fromkeys([*result.cause, *(name for partition in found for name in partition.cause)]))
        status = "drift" if score > 1 else result.status
        result = replace(result, status=status, cause=cause, score=max(result.score or 0, score), partitions=found)
    if locate:
        result = located(result, detector, summary.sample)
    if detector.model:
        result = detector.model.assess(result, summary, outcomes)
    return Evaluation(result, verdict)


def too_few_rows(rows: Rows, null: NullName, method: str) -> Result:
    """No verdict, which must not be mistaken for "no drift"."""
    return Result("too_few_rows", [], null, None, rows, JointResult(method))


def annotated(result: Result, rejected: int, notes: Sequence[str]) -> Result:
    """`result` with what reading its rows has shown."""
    return replace(result, rows=replace(result.rows, rejected=rejected), notes=[*notes, *result.notes])
