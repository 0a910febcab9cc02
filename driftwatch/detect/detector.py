"""The detector: every test of a verdict under one null and one alpha."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.bank import Bank
from driftwatch.checks.base import MIN_ROWS, Check, Judgement, Observation, Test
from driftwatch.checks.joint import Joint
from driftwatch.detect.reference import Reference
from driftwatch.detect.suite import Suite
from driftwatch.detect.window_null import ENOUGH_WINDOWS, FEWEST_WINDOWS
from driftwatch.encode.layout import Encoded
from driftwatch.encode.summary import Summary
from driftwatch.errors import DataError
from driftwatch.options import FitOptions
from driftwatch.results import JointResult, NullName

_SEGMENT_SHARE = 0.3
"""Of alpha, for all segments together."""


@dataclass(frozen=True, eq=False)
class Findings:
    """What each of a detector's tests found. A test whose score is above 1 has found drift."""

    tallies: Sequence[Floats]
    neg_log_p: Floats
    effect: Floats
    score: Floats
    large_enough: Flags
    """Whether the effect reaches `min_effect`, or need not."""


class Detector:
    """Judges summaries against a reference.

    `fewest_windows` is how many windows ``null="auto"`` needs before it may take the window null. `reserve` is a share
    of alpha that is kept back for tests made elsewhere. A reference with few windows borrows the variation between
    windows from a `lender`. A `bank` that was learned from this reference already need not be learned again.
    """

    def __init__(
        self,
        reference: Reference,
        options: FitOptions,
        *,
        fewest_windows: int = ENOUGH_WINDOWS,
        reserve: float = 0.0,
        lender: "Detector | None" = None,
        bank: Bank | None = None,
    ) -> None:
        self.reference, self.options, self.layout = reference, options, reference.layout
        encoded = self.layout.encode(reference.whole.sample, own=True)
        pool = encoded.points()
        self.joint = Joint(bank or Bank.learn(pool, options), pool, options)
        self.whole = Suite(self.layout, reference.whole, encoded, reference.windows, self.joint)
        self.reference_parts: dict[str | None, Summary] = {None: reference.whole}
        self.reference_parts.update(sorted(reference.whole.by_segment(self.layout).items()))
        self.suites: dict[str | None, Suite] = {None: self.whole, **self._segment_suites()}

        self.null: NullName = "windows" if lender and lender.null == "windows" else self._choose_null(fewest_windows)
        if self.null == "windows":
            lender = lender if len(reference.windows) < ENOUGH_WINDOWS else None
            for segment, suite in self.suites.items():
                suite.calibrate(lender.suites.get(segment, lender.whole) if lender else None)

        self.checks = [(segment, check) for segment, suite in self.suites.items() for check in suite.checks]
        self.tests = [replace(test, segment=segment) for segment, check in self.checks for test in check.tests]
        ends = list(itertools.accumulate((len(check.tests) for _, check in self.checks), initial=0))
        self.spans = list(map(slice, ends, ends[1:]))
        """Where each check's tests stand among all."""
        self.shares = (1 - reserve) * self._shares()
        """Each test's share of alpha. They add up to at most 1, so alpha holds for all of them together."""

    def measure(self, summary: Summary, encoded: Encoded, draw: int, joint: Floats | None = None) -> list[Floats]:
        """Every check's tally. `encoded` are all of the summary's rows or its sample; `joint` may be known already."""
        observations = {None: Observation(summary.totals.counts, encoded, draw)} | {
            value: Observation(part.totals.counts, self.layout.encode(part.sample))
            for value, part in summary.by_segment(self.layout).items()
            if part.rows >= MIN_ROWS
        }

        def tally(segment: str | None, check: Check) -> Floats:
            if check is self.joint and joint is not None:
                return joint
            return check.measure(observations[segment]) if segment in observations else np.zeros_like(check.baseline)

        return [tally(segment, check) for segment, check in self.checks]

    def judge(self, tallies: Sequence[Floats], exact_joint_p: float | None = None) -> Findings:
        judgements = [
            self.suites[segment].judge(check, tally)
            for (segment, check), tally in zip(self.checks, tallies, strict=True)
        ]
        neg_log_p = np.concatenate([judgement.neg_log_p for judgement in judgements])
        if exact_joint_p is not None and self.null == "sampling":
            neg_log_p[self.span_of(self.joint)] = -np.log(exact_joint_p)
        effect = np.concatenate([judgement.effect for judgement in judgements])
        size = np.concatenate([self._size_ratio(judgement) for judgement in judgements])
        score = np.minimum(neg_log_p / -np.log(self.options.alpha * self.shares), size)
        return Findings(tallies, neg_log_p, effect, score, size > 1)

    def score(self, check: Check, tally: Floats, level: Floats | float | None = None) -> Floats:
        """The scores of one check of the whole suite, at their usual levels or at the given one."""
        judgement = self.whole.judge(check, tally)
        level = self.options.alpha * self.shares[self.span_of(check)] if level is None else level
        return np.asarray(np.minimum(judgement.neg_log_p / -np.log(level), self._size_ratio(judgement)))

    def joint_result(
        self, findings: Findings, method: str, size: int | None, exact_p: float | None = None
    ) -> JointResult:
        estimate = self.joint.estimate(self.tally_of(self.joint, findings))
        if estimate is None:
            return JointResult(method)
        result = estimate.result(method, size, drift=bool(findings.score[self.span_of(self.joint)][0] > 1))
        return result if exact_p is None else replace(result, p_value=exact_p)

    @functools.cached_property
    def window_rows(self) -> float:
        """The size of a typical window."""
        if self.options.window.unit == "rows":
            return self.options.window.size
        return float(np.median([window.rows for window in self.reference.windows] or [self.reference.rows]))

    def span_of(self, check: Check) -> slice:
        return next(span for span, (_, other) in zip(self.spans, self.checks, strict=True) if other is check)

    def tally_of(self, check: Check, findings: Findings) -> Floats:
        return next(tally for tally, (_, other) in zip(findings.tallies, self.checks, strict=True) if other is check)

    @functools.cached_property
    def column_tests(self) -> dict[tuple[str | None, str], list[int]]:
        """For each segment and column, the tests of that column alone."""
        found: dict[tuple[str | None, str], list[int]] = {}
        for index, test in enumerate(self.tests):
            if len(test.columns) == 1:
                found.setdefault((test.segment, test.columns[0]), []).append(index)
        return found

    @functools.cached_property
    def pair_tests(self) -> list[tuple[int, Test]]:
        return [(index, test) for index, test in enumerate(self.tests) if test.aspect == "pair"]

    def _size_ratio(self, judgement: Judgement) -> Floats:
        if self.options.min_effect == 0:
            return np.full(len(judgement.effect), np.inf)
        return np.where(judgement.exempt, np.inf, judgement.effect / self.options.min_effect)

    def _segment_suites(self) -> dict[str | None, Suite]:
        layout = self.layout
        if layout.by is None:
            return {}
        nothing = Summary.empty(layout)
        windows = [window.by_segment(layout) for window in self.reference.windows]
        return {
            value: Suite(layout, part, layout.encode(part.sample, own=True), [w.get(value, nothing) for w in windows])
            for value, part in self.reference_parts.items()
            if value is not None and part.rows >= MIN_ROWS
        }

    def _choose_null(self, fewest_windows: int) -> NullName:
        """The window null costs power, so `auto` takes it only if the reference refutes the sampling null."""
        windows = len(self.reference.windows)
        if self.options.null == "windows" and windows < FEWEST_WINDOWS:
            raise DataError(
                f"the window null needs at least {FEWEST_WINDOWS} reference windows, "
                f"but --window {self.options.window} gives {windows}. Use a smaller window or a longer reference"
            )
        if self.options.null != "auto":
            return self.options.null
        return "sampling" if windows < fewest_windows or self.whole.sampling_null_holds() else "windows"

    def _shares(self) -> Floats:
        segments = len(self.suites) - 1
        shares = []
        for segment, check in self.checks:
            suite_share = _SEGMENT_SHARE / segments if segment is not None else 1 - _SEGMENT_SHARE * bool(segments)
            check_share = check.weight / sum(other.weight for other in self.suites[segment].checks)
            shares.append(np.full(len(check.tests), suite_share * check_share / len(check.tests)))
        return np.concatenate(shares)
