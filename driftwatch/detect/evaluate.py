"""The one way from a summary to a result, for a data set, a window and the partitions of either."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from driftwatch.checks.base import MIN_ROWS, Observation
from driftwatch.checks.joint import JointMeasurement
from driftwatch.detect.detector import Detector
from driftwatch.detect.inspection import blind_columns
from driftwatch.detect.location import located
from driftwatch.detect.partitions import judge_partitions
from driftwatch.detect.tables import tabulate
from driftwatch.detect.verdict import Verdict
from driftwatch.encode.layout import Encoded
from driftwatch.encode.outcomes import NO_OUTCOMES, Outcomes
from driftwatch.encode.sketch import Sketch
from driftwatch.encode.summary import Summary
from driftwatch.phrases import harmless
from driftwatch.results import JointResult, NullName, Result, Rows, Status

_NEXT_TO_NO_ROWS = 5
_SPECIAL = harmless("This is a holiday or a special day, so only a gross fault counts, and nothing is learned from it.")


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A result, and the verdict behind it. There is none without a reference to judge by."""

    result: Result
    verdict: Verdict | None = None


def evaluate(
    summary: Summary,
    detector: Detector,
    *,
    encoded: Encoded | None = None,
    previous: Mapping[str, Sketch] | None = None,
    draw: int = 0,
    joint: JointMeasurement | None = None,
    partitions: Mapping[str, Summary] | None = None,
    reference_partitions: Sequence[Summary] = (),
    outcomes: Outcomes = NO_OUTCOMES,
    thorough: bool = False,
    brief: bool = False,
) -> Evaluation:
    """Judge `summary` against the detector's reference.

    The caller may have all of its rows `encoded`, which then stand in for its sample, or have measured the `joint`
    test on more rows than that. `previous` are the sketches of the window before. With `thorough`, the columns that
    did not drift are described too. A `brief` result has only the status, the score and the cause.
    """
    context, method = summary.span.context, detector.options.method
    observation = Observation(summary, encoded or detector.layout.encode(summary.sample), draw, previous or {})
    rows = Rows(
        detector.reference.rows,
        summary.rows,
        expected=None if summary.span.partial else detector.expected_rows(context),
    )
    if summary.rows < MIN_ROWS:
        verdict = Verdict(detector, summary, detector.judge(detector.measure(observation), context))
        return Evaluation(_by_volume_alone(verdict, too_few_rows(rows, detector.null, method)), verdict)
    joint = joint or detector.joint.measurement(observation)
    verdict = Verdict(
        detector, summary, detector.judge(detector.measure(observation, joint.stats), context, joint.exact_p)
    )
    joint_result = detector.joint.result(joint, drift=bool(verdict.fired[detector.span_of("joint")][0]))
    if brief:
        status: Status = "drift" if verdict.score > 1 else "ok"
        return Evaluation(Result(status, verdict.cause, detector.null, verdict.score, rows, joint_result), verdict)
    result = tabulate(verdict, rows, joint_result, blind_columns(detector), thorough)
    if summary.span.is_special:
        result = replace(result, notes=[_SPECIAL])
    if partitions is not None:
        found, in_partitions = judge_partitions(detector, summary, partitions, reference_partitions)
        cause = list(dict.fromkeys([*result.cause, *(name for partition in found for name in partition.cause)]))
        findings = [*result.findings, *in_partitions]
        status, score = (
            "drift" if findings else result.status,
            max([result.score or 0, *(f.score for f in in_partitions)]),
        )
        result = replace(result, status=status, cause=cause, score=score, findings=findings, partitions=found)
    result = located(result, detector, summary.sample)
    if detector.model:
        result = detector.model.assess(result, summary, outcomes)
    return Evaluation(result, verdict)


def _by_volume_alone(verdict: Verdict, result: Result) -> Result:
    """A few rows say nothing of their columns. But they may be too few, or none may be just what was expected."""
    if findings := verdict.findings({}):
        return replace(result, status="drift", score=verdict.score, findings=findings)
    mean = verdict.detector.mean_rows(verdict.summary.span.context)
    if (
        not result.rows.current
        and result.rows.expected
        and (mean < _NEXT_TO_NO_ROWS or verdict.summary.span.is_special)
    ):
        return replace(result, status="ok", score=0.0, notes=[harmless("No rows came, as is usual at this time.")])
    return result


def too_few_rows(rows: Rows, null: NullName, method: str) -> Result:
    """No verdict, which must not be mistaken for "no drift"."""
    return Result("too_few_rows", [], null, None, rows, JointResult(method))


def annotated(result: Result, rejected: int, notes: Sequence[str]) -> Result:
    """`result` with what reading its rows has shown."""
    return replace(result, rows=replace(result.rows, rejected=rejected), notes=[*notes, *result.notes])
