"""A suite: all the tests of one population, which is the whole data or one segment, with their calibration."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.base import Check, Judgement, Observation, Test
from driftwatch.checks.contents import Contents
from driftwatch.checks.joint import Joint
from driftwatch.checks.pairs import Pairs
from driftwatch.checks.rates import Rates
from driftwatch.checks.shapes import Shapes
from driftwatch.detect.window_null import Variation
from driftwatch.encode.layout import Encoded, Layout
from driftwatch.encode.summary import Summary

_FAILURE_LEVEL = 0.002
"""The chance that each check of the sampling null fails it although rows are independent."""


@dataclass(frozen=True, eq=False)
class _Calibration:
    typical: Floats
    variation: Variation


def normal_scores(neg_log_p: Floats) -> Floats:
    """The z whose upper tail is each p-value, kept between -3 and 6."""
    return np.asarray(np.clip(-special.ndtri_exp(-neg_log_p), -3, 6))


class Suite:
    """It judges by the sampling null until it is calibrated on its windows."""

    def __init__(
        self, layout: Layout, whole: Summary, encoded: Encoded, windows: Sequence[Summary], joint: Joint | None = None
    ) -> None:
        reference = Observation(whole.totals.counts, encoded)
        checks: list[Check | None] = [Shapes(layout, reference), Rates(layout, reference), Pairs(layout, reference)]
        checks += [Contents(layout, reference, whole.sample) if layout.with_features else None, joint]
        self.checks = [check for check in checks if check and check.tests]
        self.counting_checks = [check for check in self.checks if isinstance(check, Shapes | Rates)]
        """Those that need only the counts, and no rows."""
        self._layout, self._windows = layout, windows
        self._calibrations: dict[Check, _Calibration] = {}

    @functools.cached_property
    def _history(self) -> list[Floats]:
        """For each check, the tallies of the reference's windows: [window, test, value]."""
        observations = (
            Observation(window.totals.counts, self._layout.encode(window.sample, own=True), draw=2**32 + index)
            for index, window in enumerate(self._windows)
        )
        return [np.array(tallies) for tallies in zip(*map(self.measure, observations), strict=True)]

    def measure(self, observation: Observation) -> list[Floats]:
        return [check.measure(observation) for check in self.checks]

    def judge(self, check: Check, tally: Floats) -> Judgement:
        """Under the window null, a change must be beyond sampling noise and beyond ordinary variation."""
        judgement = check.judge(tally, check.baseline)
        if (calibration := self._calibrations.get(check)) is None:
            return judgement
        point, weight = check.position(tally, calibration.typical), np.minimum(tally[:, 0] / calibration.typical, 1)
        return replace(
            judgement, neg_log_p=np.minimum(judgement.neg_log_p, calibration.variation.neg_log_p(point, weight))
        )

    def sampling_null_holds(self) -> bool:
        """Whether the reference's windows, and its two halves, differ no more than independent rows would."""
        tests = sum(len(check.tests) for check in self.checks)
        bar = -np.log(_FAILURE_LEVEL / tests)
        for check, tallies in zip(self.checks, self._history, strict=True):
            half = len(tallies) // 2
            halves = check.judge(tallies[half:].sum(axis=0), tallies[:half].sum(axis=0))
            if halves.neg_log_p.max() > bar:
                return False
            neg_log_p = np.array([check.judge(tally, check.baseline).neg_log_p for tally in tallies])
            # Fisher's method: it notices a few wild windows as well as many slightly odd ones.
            if special.gammaincc(len(tallies), neg_log_p.sum(axis=0)).min() < np.exp(-bar):
                return False
        return True

    def calibrate(self, lender: "Suite | None" = None) -> None:
        """Learn how the windows vary; or, with too few of them, borrow that from a `lender`."""
        for check, tallies in zip(self.checks, self._history, strict=True):
            rows = tallies[:, :, 0].T
            typical = np.maximum(_median_of_positive(rows), 2)
            points = np.stack([check.position(tally, typical) for tally in tallies], axis=1)
            weights = np.minimum(rows / typical[:, None], 1)
            if lender is None:
                self._calibrations[check] = _Calibration(typical, Variation.learn(points, weights, check.wild_ratio))
            elif (scores := lender.plain_scores(check)) is not None:
                self._calibrations[check] = _Calibration(typical, Variation.borrow(points, weights, scores))

    def plain_scores(self, borrower: Check) -> Floats | None:
        """The plain distances of this suite's windows for another suite's tests; typical ones for a test it lacks."""
        for check, calibration in self._calibrations.items():
            if type(check) is type(borrower):
                scores = calibration.variation.plain_tail.scores
                by_test, typical = dict(zip(check.tests, scores, strict=True)), np.median(scores, axis=0)
                return np.array([by_test.get(test, typical) for test in borrower.tests])
        return None

    def typical_effects(self, kind: type[Check]) -> dict[Test, float]:
        """For each test of one check, the median effect of the reference's own windows."""
        check, tallies = next(
            pair for pair in zip(self.checks, self._history, strict=True) if isinstance(pair[0], kind)
        )
        effects = np.median(
            [check.judge(tally, check.baseline).effect for tally in tallies[:: 1 + len(tallies) // 8]], axis=0
        )
        return dict(zip(check.tests, effects.tolist(), strict=True))

    def wild_windows(self) -> dict[Test, Flags]:
        """For each test that finds any, the reference's windows that look broken."""
        return {
            test: wild
            for check, calibration in self._calibrations.items()
            for test, wild in zip(check.tests, calibration.variation.wild, strict=True)
            if wild.any()
        }


def _median_of_positive(rows: Floats) -> Floats:
    ordered, zeros = np.sort(rows, axis=1), np.count_nonzero(rows <= 0, axis=1)
    return np.asarray(ordered[np.arange(len(rows)), np.minimum((zeros + rows.shape[1]) // 2, rows.shape[1] - 1)])
