"""Whether a shift has lasted: it was flagged again and again or, for independent rows, its evidence has added up."""

import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.base import MIN_ROWS, Observation
from driftwatch.detect.history import FEWEST_KEPT, SCORE, History
from driftwatch.detect.rule import Rule, Scores
from driftwatch.detect.verdict import Verdict
from driftwatch.encode.spans import Span

FLAGS, AMONG = 3, 4
"""A shift has lasted once a statistic was flagged, in one direction, in so many of so many windows."""
_ALLOWANCE = 0.5


class Lasted(NamedTuple):
    """The verdict that shows some statistics to have shifted since the window `first`."""

    verdict: Verdict
    statistics: Flags
    first: int


@dataclass
class _Sum:
    """A cumulative sum of one statistic's normal scores. A state folder stores these fields by name."""

    total: float = 0
    windows: int = 0
    """Since it was last zero."""
    scores: float = 0
    """Of those windows, added up."""
    has_shown: bool = False
    """Whether it has shown a shift."""


class Persistence:
    """Real data wanders, so weak evidence adds up only where rows are independent."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._flags: list[tuple[int, list[int]]] = []
        """The last windows, each with the ids of its flagged statistics. That of a fall is negative."""
        self._sums: dict[int, _Sum] = {}

    def observe(self, verdict: Verdict, number: int) -> list[Lasted]:
        scores, rule = verdict.scores, verdict.scores.rule
        if verdict.observation.summary.rows < MIN_ROWS and not verdict.fired.any():
            return []
        signed = (rule.ids * np.where(scores.gap < 0, -1, 1))[verdict.fired].tolist()
        self._flags = [*self._flags, (number, signed)][-AMONG:]
        seen = {key: [window for window, keys in self._flags if key in keys] for key in signed}
        found = self._add_up(verdict, number)
        if lasting := {abs(key): windows[0] for key, windows in seen.items() if len(windows) >= FLAGS}:
            found.append(Lasted(verdict, np.isin(rule.ids, list(lasting)), min(lasting.values())))
        return found

    def revise(self, verdict: Verdict, number: int) -> None:
        """Withdraw the flags of a past window that its new rows do not bear out."""
        still = set(verdict.scores.rule.ids[verdict.fired].tolist())
        self._flags = [(at, [key for key in keys if at != number or abs(key) in still]) for at, keys in self._flags]

    def holding(self, rule: Rule) -> Flags:
        """The statistics whose sums have shown a shift, and have not drained since."""
        return np.isin(rule.ids, [key for key, own in self._sums.items() if own.has_shown])

    def forget(self, rule: Rule, statistics: Flags) -> None:
        keys = set(rule.ids[statistics].tolist())
        self._sums = {key: own for key, own in self._sums.items() if key not in keys}
        self._flags = [(number, [key for key in own if abs(key) not in keys]) for number, own in self._flags]

    def state(self) -> dict[str, Any]:
        return {"flags": self._flags, "sums": [[key, *vars(own).values()] for key, own in self._sums.items()]}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._flags = [(number, list(keys)) for number, keys in state["flags"]]
        self._sums = {key: _Sum(*fields) for key, *fields in state["sums"]}

    def _add_up(self, verdict: Verdict, number: int) -> list[Lasted]:
        detector, scores, rule = verdict.detector, verdict.scores, verdict.scores.rule
        if detector.memory.null != "sampling":
            self._sums = {}
            return []
        summed = scores.is_judged & ~scores.by_past & ~rule.skipped & ~rule.about(detector.muted)
        z = np.where(scores.gap * rule.direction >= 0, np.clip(-special.ndtri_exp(-scores.neg_log_p), -3, 6), -3)
        caps = siegmund_threshold(2 * self._budget / rule.shares)
        full: dict[int, list[int]] = {}  # The statistics whose sums have reached their caps, by the windows that took.
        for place in np.flatnonzero(summed & ((z > _ALLOWANCE) | np.isin(rule.ids, list(self._sums)))).tolist():
            own, score = self._sums.setdefault(int(rule.ids[place]), _Sum()), float(z[place])
            own.windows, own.scores = own.windows + 1, own.scores + score
            # Once there is a shift, the question is whether it is over, and a strong one is soon seen to be.
            allowance = max(own.scores / own.windows / 3, _ALLOWANCE) if own.has_shown else _ALLOWANCE
            if own.has_shown and not scores.is_large[place]:
                score = min(score, 0)
            own.total = min(own.total + score - allowance, float(caps[place]))
            if own.total <= 0:
                del self._sums[int(rule.ids[place])]
            elif own.total >= caps[place] and not own.has_shown:
                full.setdefault(min(own.windows, FEWEST_KEPT // 2), []).append(place)
        found = (self._confirm(verdict, places, number - windows + 1) for windows, places in full.items())
        return [lasted for lasted in found if lasted.statistics.any()]

    def _confirm(self, verdict: Verdict, places: list[int], first: int) -> Lasted:
        """The windows that some sums span are judged as one.

        That applies `min_effect`. The sum has ruled out the windows' own noise, but not the reference's, which they all
        share. So the test must pass the alarm budget for that part of its variance which comes from the reference.
        """
        detector, rule = verdict.detector, verdict.scores.rule
        earlier = [w.summary.recounted(detector.layout) for w in detector.memory.history.windows if w.number >= first]
        spanned = functools.reduce(operator.add, earlier, verdict.observation.summary)
        observation = Observation(replace(spanned, span=Span()), detector.layout)
        wanted = np.zeros_like(rule.skipped)
        wanted[places] = True
        from_reference = spanned.rows / (spanned.rows + detector.basis.whole.summary.rows)
        measured = detector.suite.measure(observation, wanted)
        scores = Scores(rule.with_bar(rule.alarm_bar * from_reference), measured, verdict.scores.forecast, None)
        confirmed = wanted & (scores.score > 1)
        for key in rule.ids[confirmed].tolist():
            self._sums[key].has_shown = True
        return Lasted(Verdict(detector, observation, scores, verdict.outlook, among=confirmed), confirmed, first)


def lasted_late(verdict: Verdict, history: History, number: int) -> Flags:
    """The late statistics of a revised window whose shift has lasted. Their first verdicts may have lacked them."""
    rule = verdict.scores.rule
    before = [window for window in history.windows if max(number - AMONG, -1) < window.number < number]
    flags = sum(window.row.aligned(rule.ids).numbers[SCORE] > 1 for window in before)
    return np.asarray(verdict.fired & rule.late & (flags + 1 >= FLAGS))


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
