"""The Calibration plug point: from the reference's windows to the p-value of each of a check's tests."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.base import ENOUGH_WINDOWS, Check, Judgement
from driftwatch.detect.contexts import Calendar, in_words, median
from driftwatch.detect.window_null import FEWEST_WINDOWS, Variation
from driftwatch.encode.spans import Context

_USUAL = -np.log(0.01)
"""The usual range is that of 99 windows in 100."""
_CACHED_CONTEXTS = 8


@dataclass(frozen=True, eq=False)
class History:
    """What one check may learn from the reference's windows."""

    measure: Callable[[], Floats]
    """Their statistics as [window, test, value], zero where a test must not learn from one. It takes time."""
    calendar: Calendar
    vouched: Flags
    """For each test and window: whether it is known to be ordinary, however odd it looks."""
    has_exclusions: bool


@dataclass(frozen=True, eq=False)
class Expectation:
    """What each test expects in one context."""

    baseline: Floats
    like: list[str]
    """Which windows that comes from, such as "a Sunday"; empty if from all."""
    windows: Flags
    """For each test, whether each window is one of those."""
    usual: Floats | None
    """The lowest and the highest usual position, where a position is one number. NaN if a test cannot tell."""


class Calibration(Protocol):
    def expect(self, context: Context | None) -> Expectation: ...

    def test(self, stats: Floats, context: Context | None) -> Judgement:
        """Judge the statistics of some rows, which lie in `context`."""


class SamplingNull:
    """Takes rows to be independent."""

    def __init__(self, check: Check, history: History, lender: Calibration | None) -> None:
        baseline = history.measure().sum(axis=0) if history.has_exclusions else check.baseline
        self._check = check
        self._expectation = Expectation(baseline, [""] * len(check.tests), np.ones_like(history.vouched), None)

    def expect(self, context: Context | None) -> Expectation:
        return self._expectation

    def test(self, stats: Floats, context: Context | None) -> Judgement:
        return self._check.test(stats, self._expectation.baseline)


@dataclass(frozen=True, eq=False)
class _Prediction(Expectation):
    centre: Floats
    spread: Floats
    informed: Flags
    """Whether each test has enough windows to know what is usual here."""


class WindowNull:
    """A change must be beyond sampling noise, and beyond how the windows like this one vary.

    A test with too few windows, as after a change is accepted, borrows their variation from a `lender`.
    """

    check: Check
    variation: Variation

    def __init__(self, check: Check, history: History, lender: Calibration | None) -> None:
        self.check, self._stats = check, history.measure()
        rows = self._stats[:, :, 0].T
        self._typical = np.maximum(median(rows, rows > 0)[:, 0], 1)
        flat = check.position(self._stats.reshape(-1, self._stats.shape[2]), np.tile(self._typical, len(self._stats)))
        points = np.ascontiguousarray(flat.reshape(*self._stats.shape[:2], -1).transpose(1, 0, 2))
        borrowed = None
        if isinstance(lender, WindowNull):
            plain = lender.variation.plain
            by_test, usual = dict(zip(lender.check.tests, plain, strict=True)), np.median(np.sort(plain), axis=0)
            borrowed = np.array([by_test.get(test, usual) for test in check.tests])
        weights = np.minimum(rows / self._typical[:, None], 1)
        self.variation = Variation.learn(points, weights, history.calendar, history.vouched, borrowed)
        self._windows = np.count_nonzero(weights, axis=1)
        self._predictions: dict[Context | None, _Prediction] = {}

    def has_gross_outlier(self, place: int, context: Context | None) -> bool:
        """Whether one of the reference's windows was set aside for a gross change, or one that is never too small."""
        found = self.check.test(self._stats[place], self.expect(context).baseline)
        gross = (found.effect >= self.check.gross_effect) | (found.exempt & (found.effect > 0))
        return bool((gross & self.variation.outliers[:, place]).any())

    def take_as_precedent(self, place: int) -> None:
        outliers = self.variation.outliers.copy()
        outliers[:, place] = False
        self.variation = replace(self.variation, outliers=outliers)

    def expect(self, context: Context | None) -> _Prediction:
        if context not in self._predictions:
            if len(self._predictions) >= _CACHED_CONTEXTS:
                self._predictions = {}
            self._predictions[context] = self._predict(context)
        return self._predictions[context]

    def _predict(self, context: Context | None) -> _Prediction:
        variation = self.variation
        like = variation.like(Calendar.of([context]))
        centre, spread = variation.predict(like)
        informed = self._windows >= ENOUGH_WINDOWS
        if self.check.windows == "required" and context is not None:
            informed &= variation.calendar.has_seen(context, variation.trust)
        usual = None
        if variation.side_tails:
            both = variation.tail.score_at(_USUAL)
            each = np.column_stack([tail.score_at(_USUAL + np.log(2)) for tail in variation.side_tails])
            reach = np.minimum(each, both[:, None])
            usual = np.where(informed[:, None], centre + reach * spread[:, None] * [-1, 1], np.nan)
        words = {model: in_words(model, context) for model in set(variation.models.tolist())}
        baseline = np.einsum("tw,wtv->tv", like, self._stats)
        return _Prediction(
            baseline, [words[m] for m in variation.models.tolist()], like > 0.1, usual, centre, spread, informed
        )

    def test(self, stats: Floats, context: Context | None) -> Judgement:
        expected, weight = self.expect(context), np.minimum(stats[:, 0] / self._typical, 1)
        judgement = self.check.test(stats, expected.baseline)
        gap = self.check.position(stats, self._typical) - expected.centre
        beyond = self.variation.neg_log_p(gap, weight, expected.spread)
        has_tail = self.variation.tail.windows >= FEWEST_WINDOWS
        waived = ~has_tail | (judgement.calibrated & expected.informed)
        beyond = np.minimum(np.where(waived, np.inf, beyond), self.variation.unlike_precedents(gap, weight))
        judgement = replace(judgement, neg_log_p=np.minimum(judgement.neg_log_p, beyond))
        return judgement.only(expected.informed if self.check.windows == "required" else self._windows > 0)


CALIBRATIONS: dict[str, Callable[[Check, History, Calibration | None], Calibration]] = {
    "sampling": SamplingNull,
    "windows": WindowNull,
}
"""By the values of ``--null``."""
