"""The detector: every test of a verdict under one null and one alpha."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.bank import Bank
from driftwatch.checks.base import MIN_ROWS, Basis, Check, Judgement, Observation, Test
from driftwatch.checks.joint import Joint
from driftwatch.detect.model import Model
from driftwatch.detect.reference import Reference
from driftwatch.detect.suite import Suite
from driftwatch.detect.window_null import ENOUGH_WINDOWS, FEWEST_WINDOWS
from driftwatch.encode.spans import Context
from driftwatch.encode.summary import Summary
from driftwatch.errors import DataError
from driftwatch.options import FitOptions
from driftwatch.results import NullName

_SEGMENT_SHARE = 0.3
"""Of alpha, for all segments together."""


@dataclass(frozen=True, eq=False)
class Scores:
    """What each of a detector's tests found. A test whose score is above 1 has found drift."""

    stats: Sequence[Floats]
    """Each check's sufficient statistics."""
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
        whole = Observation(reference.whole, self.layout.encode(reference.whole.sample, own=True))
        self.whole = Suite(Basis(self.layout, options, whole, reference.windows, bank=bank))
        self.joint = cast(Joint, self.whole.checks["joint"])
        self.suites: dict[str | None, Suite] = {None: self.whole, **self._segment_suites()}

        fitted = lender.model if lender else None
        self.model: Model | None = Model(reference, options, fitted) if options.prediction else None

        self.null: NullName = "windows" if lender and lender.null == "windows" else self._choose_null(fewest_windows)
        lender = lender if len(reference.windows) < ENOUGH_WINDOWS else None
        for segment, suite in self.suites.items():
            suite.calibrate(self.null, lender.suites.get(segment, lender.whole) if lender else None)

        self.checks = [
            (segment, name, check) for segment, suite in self.suites.items() for name, check in suite.checks.items()
        ]
        self.tests = [replace(test, segment=segment) for segment, _, check in self.checks for test in check.tests]
        ends = list(itertools.accumulate((len(check.tests) for *_, check in self.checks), initial=0))
        self.spans = list(map(slice, ends, ends[1:]))
        """Where each check's tests stand among all."""
        self.shares = (1 - reserve) * self._shares()
        """Each test's share of alpha. They add up to at most 1, so alpha holds for all of them together."""

    def measure(self, observation: Observation, joint: Floats | None = None) -> list[Floats]:
        """Every check's statistics. Those of the `joint` test may be known already."""
        observations = {None: observation} | {
            value: Observation(part, self.layout.encode(part.sample))
            for value, part in observation.summary.by_segment(self.layout).items()
            if part.rows >= MIN_ROWS
        }

        def stats(segment: str | None, check: Check) -> Floats:
            if check is self.joint and joint is not None:
                return joint
            return check.measure(observations[segment]) if segment in observations else np.zeros_like(check.baseline)

        return [stats(segment, check) for segment, _, check in self.checks]

    def judge(
        self,
        stats: Sequence[Floats],
        context: Context | None = None,
        exact_joint_p: float | None = None,
        level: float | None = None,
    ) -> Scores:
        """Each test at its share of alpha, or all at one `level`."""
        judgements = [
            self.suites[segment].calibrations[name].test(of_check, context)
            for (segment, name, _), of_check in zip(self.checks, stats, strict=True)
        ]
        neg_log_p = np.concatenate([judgement.neg_log_p for judgement in judgements])
        if exact_joint_p is not None and self.null == "sampling":
            neg_log_p[self.span_of("joint")] = -np.log(exact_joint_p)
        effect = np.concatenate([judgement.effect for judgement in judgements])
        size = np.concatenate([self._size_ratio(judgement) for judgement in judgements])
        score = np.minimum(neg_log_p / -np.log(level or self.options.alpha * self.shares), size)
        return Scores(stats, neg_log_p, effect, score, size > 1)

    def score(self, name: str, stats: Floats) -> Floats:
        """The scores of one check of all rows."""
        judgement = self.whole.calibrations[name].test(stats, None)
        level = self.options.alpha * self.shares[self.span_of(name)]
        return np.asarray(np.minimum(judgement.neg_log_p / -np.log(level), self._size_ratio(judgement)))

    @functools.cached_property
    def window_rows(self) -> float:
        """The size of a typical window."""
        if self.options.window.unit == "rows":
            return self.options.window.size
        return float(np.median([window.rows for window in self.reference.windows] or [self.reference.rows]))

    def span_of(self, name: str) -> slice:
        """Where the tests of one check of all rows stand."""
        return self.spans[list(self.whole.checks).index(name)]

    @functools.cached_property
    def owners(self) -> list[int]:
        """For each test, the place of its check in `checks`."""
        return [place for place, (*_, check) in enumerate(self.checks) for _ in check.tests]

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
        return [(index, test) for index, test in enumerate(self.tests) if len(test.columns) == 2]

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
        suites: dict[str | None, Suite] = {}
        for value, part in sorted(self.reference.whole.by_segment(layout).items()):
            if part.rows >= MIN_ROWS:
                whole, own = (
                    Observation(part, layout.encode(part.sample, own=True)),
                    [w.get(value, nothing) for w in windows],
                )
                suites[value] = Suite(Basis(layout, self.options, whole, own, value, self.joint.bank))
        return suites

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
        for segment, _, check in self.checks:
            suite_share = _SEGMENT_SHARE / segments if segment is not None else 1 - _SEGMENT_SHARE * bool(segments)
            check_share = check.weight / sum(other.weight for other in self.suites[segment].checks.values())
            shares.append(np.full(len(check.tests), suite_share * check_share / len(check.tests)))
        return np.concatenate(shares)
