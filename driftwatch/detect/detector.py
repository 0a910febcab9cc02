"""The detector: every test of a verdict under one alpha."""

import functools
import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.bank import Bank
from driftwatch.checks.base import (
    ENOUGH_WINDOWS,
    MIN_ROWS,
    Basis,
    Check,
    Judgement,
    Observation,
    Standing,
    Test,
    subjects,
)
from driftwatch.checks.collapse import level as mean_level
from driftwatch.checks.joint import Joint
from driftwatch.checks.registry import CHECKS, SCHEMA
from driftwatch.checks.volume import row_range
from driftwatch.detect.calibration import SamplingNull
from driftwatch.detect.model import Model
from driftwatch.detect.reference import Reference
from driftwatch.detect.suite import Suite
from driftwatch.detect.window_null import FEWEST_WINDOWS
from driftwatch.encode.spans import Context
from driftwatch.encode.summary import Summary
from driftwatch.errors import DataError, OptionError
from driftwatch.options import FitOptions
from driftwatch.phrases import listed
from driftwatch.results import NullName
from driftwatch.sources.headings import Finder

_SEGMENT_SHARE = 0.3
"""Of alpha, for all segments together."""
_OF_PAIRS = ("dependence", "lookup")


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
    gross: Flags
    """Whether the effect is too large to become ordinary by lasting."""
    unmuted: Floats
    """The score as it would be if no column were muted."""


class Detector:
    """Judges summaries against a reference.

    `fewest_windows` is how many windows ``null="auto"`` needs before it may take the window null. `reserve` is a share
    of alpha that is kept back for tests made elsewhere. `standings` say what may be learned from each window, and a
    test with few windows borrows their variation from a `lender`. Rows that span many windows have no `contextual`
    expectation. A `bank` that was learned from this reference already need not be learned again.
    """

    def __init__(
        self,
        reference: Reference,
        options: FitOptions,
        *,
        fewest_windows: int = ENOUGH_WINDOWS,
        reserve: float = 0.0,
        standings: Sequence[Standing] = (),
        lender: "Detector | None" = None,
        contextual: bool = True,
        bank: Bank | None = None,
    ) -> None:
        if unknown := [name for name in options.skip_checks if name not in (*CHECKS, SCHEMA)]:
            known = ", ".join([*CHECKS, SCHEMA])
            raise OptionError(f"--skip-checks names {listed(unknown)}, but the checks are {known}")
        self.reference, self.options, self.layout = reference, options, reference.layout
        whole = Observation(reference.whole, self.layout.encode(reference.whole.sample, own=True))
        basis = Basis(self.layout, options, whole, reference.windows, standings, bank=bank)
        self.whole: Suite = Suite(basis, contextual, lender.whole if lender else None)
        self.joint = cast(Joint, self.whole.checks["joint"])
        self.suites: dict[str | None, Suite] = {None: self.whole}
        for part in self._segment_bases(basis):
            lent = lender.suites.get(part.segment, lender.whole) if lender else None
            self.suites[part.segment] = Suite(part, contextual, lent)
        self.model: Model | None = (
            Model(reference, options, lender.model if lender else None) if options.prediction else None
        )
        self.null: NullName = "windows" if lender and lender.null == "windows" else self._choose_null(fewest_windows)
        for suite in self.suites.values():
            suite.calibrate(self.null)

        self.checks = [
            (segment, name, check) for segment, suite in self.suites.items() for name, check in suite.checks.items()
        ]
        self.tests = [replace(test, segment=segment) for segment, _, check in self.checks for test in check.tests]
        self.owners = [place for place, (*_, check) in enumerate(self.checks) for _ in check.tests]
        """For each test, the place of its check in `checks`."""
        self.names = np.array([self.checks[place][1] for place in self.owners])
        """For each test, the name of its check."""
        ends = list(itertools.accumulate((len(check.tests) for *_, check in self.checks), initial=0))
        self.spans = list(map(slice, ends, ends[1:]))
        """Where each check's tests stand among all."""
        self.shares = (1 - reserve) * self._shares()
        """Each test's share of alpha. They add up to at most 1, so alpha holds for all of them together."""
        self._skipped = np.isin(self.names, options.skip_checks)
        self._gross, self._special = (self._of_checks(name) for name in ("gross_effect", "special_effect"))
        nulls = (self.suites[segment].calibrations[name] for segment, name, _ in self.checks)
        self.by_sampling = np.array([isinstance(null, SamplingNull) for null in nulls])[self.owners]
        """For each test, whether it takes rows to be independent."""
        self.is_mmd = np.array([check.windows == "optional" for *_, check in self.checks])[self.owners]
        """For each test, whether its effect is an MMD, whatever it finds."""
        self._tolerances = self._find_tolerances()
        self.mute(())

    def mute(self, columns: Collection[str]) -> None:
        """From now on, these columns are measured but find no drift. Nor do whole rows, which they are part of."""
        self.muted = frozenset(columns).intersection(self.layout.names)
        self._muted = self.about(self.muted)

    def about(self, names: Iterable[str]) -> Flags:
        """The tests that concern any of these subjects."""
        wanted = set(names)
        return np.array([bool(wanted) and not wanted.isdisjoint(own) for own in self.subjects])

    @functools.cached_property
    def subjects(self) -> list[Sequence[str]]:
        return [subjects(name, test, self.layout) for name, test in zip(self.names, self.tests, strict=True)]

    def measure(self, observation: Observation, joint: Floats | None = None) -> list[Floats]:
        """Every check's statistics. Those of the `joint` test may be known already."""
        observations: dict[str | None, Observation] = {None: observation}
        if len(self.suites) > 1:
            parts, nothing = observation.summary.by_segment(self.layout), self.without_rows(observation.summary)
            for value in list(self.suites)[1:]:
                part = parts.get(value or "", nothing)
                encoded = self.layout.encode(part.sample)
                observations[value] = replace(observation, summary=part, encoded=encoded, draw=0)

        def stats(segment: str | None, check: Check) -> Floats:
            if check is self.joint and joint is not None:
                return joint
            enough = observations[segment].summary.counts.rows >= check.fewest_rows
            return check.measure(observations[segment]) if enough else np.zeros_like(check.baseline)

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
            if of_check[:, 0].any()
            else Judgement(*np.zeros((2, len(of_check))))
            for (segment, name, _), of_check in zip(self.checks, stats, strict=True)
        ]
        neg_log_p = np.concatenate([judgement.neg_log_p for judgement in judgements])
        if exact_joint_p is not None and self.null == "sampling":
            neg_log_p[self.span_of("joint")] = -np.log(exact_joint_p)
        effect = np.concatenate([judgement.effect for judgement in judgements])
        exempt = np.concatenate([np.broadcast_to(j.exempt, j.effect.shape) for j in judgements])
        bar = -np.log(level or self.options.alpha * self.shares)
        size = self._size(effect, exempt)
        if context and context.special:
            size = np.minimum(size, effect / np.maximum(self._special, 1e-12))
        repeats = self.names == "duplicates"
        if (np.minimum(neg_log_p / bar, size)[repeats] > 1).any():  # Rows that come twice are half the evidence.
            neg_log_p = np.where(repeats | (self.names == "volume"), neg_log_p, neg_log_p / 2)
        score = np.minimum(neg_log_p / bar, size)
        gross = (effect >= self._gross) | (exempt & (self.names == "rates"))
        if (joins := np.flatnonzero(np.isin(self.names, _OF_PAIRS) & gross & (score > 1))).size:
            # A broken join changes the outer slices of its partners grossly, but the fault is not in those.
            score[(self.names == "slice") & self.about(name for i in joins for name in self.tests[i].columns)] = 0
        return Scores(stats, neg_log_p, effect, score * ~self._muted, (size > 1) & ~self._muted, gross, score)

    def score(self, name: str, stats: Floats, context: Context | None) -> Floats:
        """The scores of one check of all rows."""
        judgement, span = self.whole.calibrations[name].test(stats, context), self.span_of(name)
        bar = -np.log(self.options.alpha * self.shares[span])
        return np.minimum(judgement.neg_log_p / bar, self._size(judgement.effect, judgement.exempt, span))

    def expected_rows(self, context: Context | None) -> tuple[int, int] | None:
        """The usual range of a window's row count, if that is known."""
        usual = self.whole.calibrations["volume"].expect(context).usual if "volume" in self.whole.checks else None
        return None if usual is None or context is None or np.isnan(usual[0, 0]) else row_range(tuple(usual[0]))

    def mean_rows(self, context: Context | None) -> float:
        """The mean row count of the windows in a context, or 0 if that is unknown."""
        volume = self.whole.calibrations.get("volume")
        return float(mean_level(volume.expect(context).baseline[0])) if volume else 0

    @functools.cached_property
    def window_rows(self) -> float:
        """The size of a typical window."""
        if self.options.window.unit == "rows":
            return self.options.window.size
        return float(np.median([window.rows for window in self.reference.filled] or [self.reference.rows]))

    def span_of(self, name: str) -> slice:
        """Where the tests of one check of all rows stand."""
        return self.spans[list(self.whole.checks).index(name)]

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

    def _size(self, effect: Floats, exempt: Flags | bool, span: slice = slice(None)) -> Floats:
        """Each effect over the least that counts. A column's own tolerance knows no exemptions."""
        tolerance = self._tolerances[span]
        least = np.where(tolerance >= 0, tolerance, np.where(exempt, 0, self.options.min_effect))
        return np.where(self._skipped[span], 0, np.where(least > 0, effect / np.maximum(least, 1e-300), np.inf))

    def _find_tolerances(self) -> Floats:
        """For each test, the highest tolerance of its columns, or -1."""
        finder, tolerances = Finder(self.layout.names), np.full(len(self.tests), -1.0)
        for name, tolerance in self.options.tolerance:
            if not (found := finder.find(name)) and name not in self.options.ignore:
                raise OptionError(f"--tolerance names {name!r}, but the reference has no such column")
            own = self.about(self.layout.names[i] for i in found)
            # Other columns can drift in the same pair or row, so a column's tolerance does not lower the bar there.
            shared = np.array([len(names) > 1 for names in self.subjects]) & (tolerance < self.options.min_effect)
            tolerances = np.where(own & ~shared, np.maximum(tolerances, tolerance), tolerances)
        return tolerances

    def _of_checks(self, attribute: str) -> Floats:
        return np.array([getattr(check, attribute) for *_, check in self.checks], np.float64)[self.owners]

    def without_rows(self, window: Summary) -> Summary:
        """A segment that has no rows in `window`."""
        return replace(self._empty, span=window.span)

    @functools.cached_property
    def _empty(self) -> Summary:
        return Summary.empty(self.layout)

    def _segment_bases(self, basis: Basis) -> list[Basis]:
        layout, bases = self.layout, []
        windows = [(window.by_segment(layout), window) for window in basis.windows] if layout.by else []
        for value, part in sorted(self.reference.whole.by_segment(layout).items()):
            if part.rows >= MIN_ROWS:
                whole = Observation(part, layout.encode(part.sample, own=True))
                own = [parts.get(value) or self.without_rows(window) for parts, window in windows]
                bases.append(replace(basis, whole=whole, windows=own, segment=value, bank=self.joint.bank))
        return bases

    def _choose_null(self, fewest_windows: int) -> NullName:
        """The window null costs power, so `auto` takes it only if the reference refutes the sampling null."""
        windows = len(self.reference.filled)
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
