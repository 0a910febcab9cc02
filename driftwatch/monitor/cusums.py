"""For independent rows: a cumulative sum for each test, in which a shift too small for one window adds up."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.base import Test
from driftwatch.detect.attribution import attribute
from driftwatch.detect.detector import Detector, Findings
from driftwatch.detect.suite import normal_scores

_ALLOWANCE = 0.5
_STRONG_Z, _CALM_Z = 4.0, 2.0
_FADING = 0.9
"""How much of the accumulated windows is kept from one window to the next once a sum has reached its cap."""


class Cusums:
    """Each sum has the tally of the windows that it spans, which are those since it was last zero."""

    def __init__(self, detector: Detector, budget: int) -> None:
        self._detector = detector
        self._caps = siegmund_threshold(2 * budget / detector.shares)
        self._bar = -np.log(detector.shares * max(detector.options.alpha, 1 / budget))
        self._sums = np.zeros(len(detector.tests))
        self._windows = np.zeros(len(detector.tests), np.int64)
        self._tallies = [np.zeros_like(check.baseline) for _, check in detector.checks]
        self.active = np.zeros(len(detector.tests), np.bool_)
        """The tests that hold the incident open."""
        self._strong = np.zeros(len(detector.tests), np.int64)
        """In how many windows each active test has stood out by itself."""
        bins = detector.reference.whole.totals.counts.bins
        self._bins = hashlib.blake2b(bins.astype("<i8").tobytes(), digest_size=8).hexdigest()
        """Tells the bins in which the tallies count from those of another fit."""

    def carry_over(self, earlier: "Cusums") -> None:
        """Go on from the sums on a reference that has since taken in the windows which they span.

        Those windows are tallied again, in the new bins. As they are now part of the reference, a step that is recent
        still stands out, and a trend that has lasted as long as the reference does not.
        """
        detector, places = self._detector, {test: index for index, test in enumerate(earlier._detector.tests)}
        for index, test in enumerate(detector.tests):
            if (place := places.get(test)) is not None:
                self._sums[index], self._windows[index] = earlier._sums[place], earlier._windows[place]
        for age, window in enumerate(detector.reference.windows[::-1][: self._windows.max()]):
            again = detector.measure(window, detector.layout.encode(window.sample, own=True), draw=2**32 + age)
            for tally, more, span in zip(self._tallies, again, detector.spans, strict=True):
                tally += more * (self._windows[span, None] > age)

    def observe(self, findings: Findings, overwhelming: Flags) -> list[str]:
        """Add a window, and return the cause of any test that it makes active."""
        z = normal_scores(findings.neg_log_p)
        self._sums = np.where(overwhelming, self._caps, np.clip(self._sums + z - _ALLOWANCE, 0, self._caps))
        self._windows = np.where(self._sums > 0, self._windows + 1, 0)
        capped = self._sums >= self._caps
        kept = np.where(self._sums > 0, np.where(capped, _FADING, 1), 0)
        for tally, window, span in zip(self._tallies, findings.tallies, self._detector.spans, strict=True):
            tally += window
            tally *= kept[span, None]
        before, cause = self.active, []
        self.active = (before & (self._sums > 0)) | overwhelming
        if capped.any():
            # The windows that a sum spans are judged as one. That applies min_effect, and it allows for the
            # reference's own sampling error, which every window shares and the sum would take for a shift.
            spanned = self._detector.judge(self._tallies)
            confirmed = capped & spanned.large_enough & (spanned.neg_log_p > self._bar)
            self.active = (self.active & (spanned.large_enough | ~capped)) | confirmed | overwhelming
            cause = attribute(self._detector, confirmed & ~before, spanned.score, spanned.effect)
        self._strong = np.where(self.active, self._strong + (z >= _STRONG_Z), 0)
        return cause

    def is_calm(self, findings: Findings, troubled_windows: int) -> bool:
        """Whether a mostly strong incident shows nothing in this window. A weak one has to drain its sums instead."""
        strong = self._strong > troubled_windows / 2
        if not strong.any():
            return False
        quiet_z = -special.ndtri(special.ndtr(-_CALM_Z) / strong.sum())
        return not (strong & findings.large_enough & (normal_scores(findings.neg_log_p) >= quiet_z)).any()

    def release(self) -> None:
        """Forget the incident that has closed."""
        self._sums[self.active] = self._windows[self.active] = self._strong[self.active] = 0
        for tally, span in zip(self._tallies, self._detector.spans, strict=True):
            tally[self.active[span]] = 0
        self.active = np.zeros_like(self.active)

    def state(self) -> dict[str, Any]:
        sums = [
            {
                "test": _stored_name(test),
                "sum": float(self._sums[index]),
                "windows": int(self._windows[index]),
                "active": bool(self.active[index]),
                "strong": int(self._strong[index]),
                "tally": tally.tolist(),
            }
            for index, (test, tally) in enumerate(zip(self._detector.tests, self._tally_rows(), strict=True))
            if self._sums[index] > 0
        ]
        return {"slots": self._bins, "sums": sums}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Other options, or a later version, may fit other bins. Then the sums go on, and the tallies start again."""
        stored = {tuple(entry["test"]): entry for entry in state["sums"]}
        for index, (test, tally) in enumerate(zip(self._detector.tests, self._tally_rows(), strict=True)):
            if entry := stored.get(_stored_name(test)):
                self._sums[index], self._windows[index] = entry["sum"], entry["windows"]
                self.active[index], self._strong[index] = entry["active"], entry["strong"]
                if state["slots"] == self._bins and len(entry["tally"]) == len(tally):
                    tally[:] = entry["tally"]

    def _tally_rows(self) -> list[Floats]:
        return [row for tally in self._tallies for row in tally]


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
