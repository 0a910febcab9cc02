"""For independent rows: a cumulative sum for each test, in which a shift too small for one window adds up."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.base import Observation, Test
from driftwatch.detect.attribution import attribute
from driftwatch.detect.detector import Detector, Scores

_ALLOWANCE = 0.5
_STRONG_Z, _CALM_Z = 4.0, 2.0
_FADING = 0.9
"""How much of the accumulated windows is kept from one window to the next once a sum has reached its cap."""


class Cusums:
    """Each sum has the statistics of the windows that it spans, which are those since it was last zero."""

    def __init__(self, detector: Detector, budget: int) -> None:
        self._detector = detector
        self._caps = siegmund_threshold(2 * budget / detector.shares)
        self._bar = -np.log(detector.shares * max(detector.options.alpha, 1 / budget))
        self._sums = np.zeros(len(detector.tests))
        self._windows = np.zeros(len(detector.tests), np.int64)
        self._stats = [np.zeros_like(check.baseline) for *_, check in detector.checks]
        self.active = np.zeros(len(detector.tests), np.bool_)
        """The tests that hold the incident open."""
        self._strong = np.zeros(len(detector.tests), np.int64)
        """In how many windows each active test has stood out by itself."""
        bins = detector.reference.whole.counts.bins
        self._bins = hashlib.blake2b(bins.astype("<i8").tobytes(), digest_size=8).hexdigest()
        """Tells the bins in which the statistics count from those of another fit."""

    def carry_over(self, earlier: "Cusums") -> None:
        """Go on from the sums on a reference that has since taken in the windows which they span.

        Those windows are measured again, in the new bins. As they are now part of the reference, a step that is recent
        still stands out, and a trend that has lasted as long as the reference does not.
        """
        detector, places = self._detector, {test: index for index, test in enumerate(earlier._detector.tests)}
        for index, test in enumerate(detector.tests):
            if (place := places.get(test)) is not None:
                self._sums[index], self._windows[index] = earlier._sums[place], earlier._windows[place]
                self.active[index], self._strong[index] = earlier.active[place], earlier._strong[place]
        for age, window in enumerate(detector.reference.filled[::-1][: self._windows.max()]):
            again = detector.measure(Observation(window, detector.layout.encode(window.sample, own=True), 2**32 + age))
            for stats, more, span in zip(self._stats, again, detector.spans, strict=True):
                stats += more * (self._windows[span, None] > age)

    def observe(self, scores: Scores, overwhelming: Flags) -> list[str]:
        """Add a window, and return the cause of any test that it makes active."""
        summed = self._detector.by_sampling & (scores.score == scores.unmuted)
        z, overwhelming = np.where(summed, normal_scores(scores.neg_log_p), -np.inf), overwhelming & summed
        self._sums = np.where(overwhelming, self._caps, np.clip(self._sums + z - _ALLOWANCE, 0, self._caps))
        self._windows = np.where(self._sums > 0, self._windows + 1, 0)
        capped = self._sums >= self._caps
        kept = np.where(self._sums > 0, np.where(capped, _FADING, 1), 0)
        for stats, window, span in zip(self._stats, scores.stats, self._detector.spans, strict=True):
            stats += window
            stats *= kept[span, None]
        before, cause = self.active, []
        self.active = (before & (self._sums > 0)) | overwhelming
        if capped.any():
            # The windows that a sum spans are judged as one. That applies min_effect, and it allows for the
            # reference's own sampling error, which every window shares and the sum would take for a shift.
            spanned = self._detector.judge(self._stats)
            confirmed = capped & spanned.large_enough & (spanned.neg_log_p > self._bar)
            self.active = (self.active & (spanned.large_enough | ~capped)) | confirmed | overwhelming
            cause = attribute(self._detector, confirmed & ~before, spanned.score, spanned.effect)
        self._strong = np.where(self.active, self._strong + (z >= _STRONG_Z), 0)
        return cause

    def is_calm(self, scores: Scores, troubled_windows: int) -> bool:
        """Whether a mostly strong incident shows nothing in this window. A weak one has to drain its sums instead."""
        strong = self._strong > troubled_windows / 2
        if not strong.any():
            return False
        quiet_z = -special.ndtri(special.ndtr(-_CALM_Z) / strong.sum())
        return not (strong & scores.large_enough & (normal_scores(scores.neg_log_p) >= quiet_z)).any()

    def release(self, tests: Flags) -> None:
        """Forget what some tests have added up."""
        self._sums[tests] = self._windows[tests] = self._strong[tests] = 0
        for stats, span in zip(self._stats, self._detector.spans, strict=True):
            stats[tests[span]] = 0
        self.active = self.active & ~tests

    def state(self) -> dict[str, Any]:
        sums = [
            {
                "test": _stored_name(test),
                "sum": float(self._sums[index]),
                "windows": int(self._windows[index]),
                "active": bool(self.active[index]),
                "strong": int(self._strong[index]),
                "stats": stats.tolist(),
            }
            for index, (test, stats) in enumerate(zip(self._detector.tests, self._stats_rows(), strict=True))
            if self._sums[index] > 0
        ]
        return {"bins": self._bins, "sums": sums}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Other options or versions may fit other bins. Then the sums go on, and the statistics start again."""
        stored = {tuple(entry["test"]): entry for entry in state["sums"]}
        for index, (test, stats) in enumerate(zip(self._detector.tests, self._stats_rows(), strict=True)):
            if entry := stored.get(_stored_name(test)):
                self._sums[index], self._windows[index] = entry["sum"], entry["windows"]
                self.active[index], self._strong[index] = entry["active"], entry["strong"]
                if state["bins"] == self._bins and len(entry["stats"]) == len(stats):
                    stats[:] = entry["stats"]

    def _stats_rows(self) -> list[Floats]:
        return [row for stats in self._stats for row in stats]


def normal_scores(neg_log_p: Floats) -> Floats:
    """The z whose upper tail is each p-value, kept between -3 and 6."""
    return np.asarray(np.clip(-special.ndtri_exp(-neg_log_p), -3, 6))


def _stored_name(test: Test) -> tuple[str | None, ...]:
    return (test.aspect, test.segment, test.companion, *test.columns)


def siegmund_threshold(run_length: Floats) -> Floats:
    """The height at which a CUSUM of standard normal scores alarms once in `run_length` steps (Siegmund, 1985).

    >>> siegmund_threshold(np.array([931.0])).round(1)
    array([5.])
    """
    target = 2 * _ALLOWANCE**2 * run_length + 1
    exponent = np.log(target)
    for _ in range(5):  # Solves exp(x) - x = target.
        exponent = np.log(target + exponent)
    return np.asarray(exponent / (2 * _ALLOWANCE) - 1.166)
