"""The Calibration plug point: from the reference's windows to the p-value of each of a check's tests."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from driftwatch.arrays import Floats
from driftwatch.checks.base import Check, Judgement
from driftwatch.detect.window_null import Variation
from driftwatch.encode.spans import Context


class Calibration(Protocol):
    def test(self, stats: Floats, context: Context | None) -> Judgement:
        """Judge the statistics of some rows, which lie in `context`."""


History = Callable[[], Floats]
"""Measures the reference's windows, as [window, test, value]. That takes time, so it is done on demand."""


class SamplingNull:
    """Takes rows to be independent."""

    def __init__(self, check: Check, history: History, lender: Calibration | None) -> None:
        self._check = check

    def test(self, stats: Floats, context: Context | None) -> Judgement:
        return self._check.test(stats, self._check.baseline)


class WindowNull:
    """A change must be beyond sampling noise, and beyond how the windows vary. Too few borrow that from a `lender`."""

    variation: Variation
    _check: Check

    def __init__(self, check: Check, history: History, lender: Calibration | None) -> None:
        self._check, rows = check, history()[:, :, 0].T
        self._typical = np.maximum(_median_of_positive(rows), 2)
        points = np.stack([check.position(stats, self._typical) for stats in history()], axis=1)
        weights = np.minimum(rows / self._typical[:, None], 1)
        if isinstance(lender, WindowNull):
            scores = lender.variation.plain_tail.scores
            by_test, usual = dict(zip(lender._check.tests, scores, strict=True)), np.median(scores, axis=0)
            self.variation = Variation.borrow(points, weights, np.array([by_test.get(t, usual) for t in check.tests]))
        else:
            self.variation = Variation.learn(points, weights, check.outlier_ratio)

    def test(self, stats: Floats, context: Context | None) -> Judgement:
        judgement = self._check.test(stats, self._check.baseline)
        point, weight = self._check.position(stats, self._typical), np.minimum(stats[:, 0] / self._typical, 1)
        return replace(judgement, neg_log_p=np.minimum(judgement.neg_log_p, self.variation.neg_log_p(point, weight)))


CALIBRATIONS: dict[str, Callable[[Check, History, Calibration | None], Calibration]] = {
    "sampling": SamplingNull,
    "windows": WindowNull,
}
"""By the values of ``--null``."""


def _median_of_positive(rows: Floats) -> Floats:
    ordered, zeros = np.sort(rows, axis=1), np.count_nonzero(rows <= 0, axis=1)
    return np.asarray(ordered[np.arange(len(rows)), np.minimum((zeros + rows.shape[1]) // 2, rows.shape[1] - 1)])
