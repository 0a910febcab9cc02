"""From a verdict on each window to incidents: one change opens one alarm, which closes after recovery."""

import copy
import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from driftwatch.arrays import Flags
from driftwatch.checks.base import MIN_ROWS, Check, table_subject
from driftwatch.detect.detector import Detector
from driftwatch.detect.verdict import Verdict
from driftwatch.monitor.cusums import Cusums
from driftwatch.results import Finding, Incident, Result, Slice

_CALM_WINDOWS = 3
_MOST_FINDINGS = 16
_CLEAR_SCORE = 1.25
"""A large effect is gross only if it is also clearly beyond ordinary variation."""


@dataclass
class OpenIncident:
    """A state folder stores these fields by name."""

    since: int | str
    windows: int = 0
    """How many were judged since it opened."""
    spanned: int = 0
    """The same, with those that were too thin to tell."""
    calm: int = 0
    """How many of the latest windows showed nothing."""
    votes: dict[str, float] = field(default_factory=dict)
    paged: list[str] = field(default_factory=list)
    """The subjects that it has raised an alarm for."""
    gross: dict[str, float] = field(default_factory=dict)
    """For each subject whose change is gross, its effect."""
    findings: dict[str, str] = field(default_factory=dict)
    """The strongest finding on each subject, in its stored form."""
    beyond_sums: bool = False
    """Whether a test without a cumulative sum has fired."""

    def take(self, cause: Sequence[str], findings: Sequence[Finding]) -> None:
        for rank, name in enumerate(cause, 1):
            self.votes[name] = self.votes.get(name, 0) + 1 / rank
        for finding in findings[:_MOST_FINDINGS]:
            known = self.findings.get(subject := _subject(finding))
            if known is None or json.loads(known)["score"] < finding.score:
                self.findings[subject] = finding.to_stored()

    def public(self) -> Incident:
        """It blames the columns that it has paged for, and those that its windows have named often or high up."""
        ranked, most = sorted(self.votes, key=lambda name: -self.votes[name]), max(self.votes.values(), default=0)
        cause = [name for name in ranked if self.votes[name] >= most / 8 or name in self.paged]
        # What drifted first stays first, unless another column has since taken the lead.
        columns = iter([name for name in cause if name in self.findings])
        told = [s if s not in self.votes else next(columns, None) for s in self.findings]
        findings = [Finding.from_stored(self.findings[subject]) for subject in told if subject is not None]
        return Incident(self.since, cause, findings=findings[:_MOST_FINDINGS])

    @property
    def subjects(self) -> set[str]:
        return {*self.votes, *self.paged, *self.findings}

    def drop(self, subjects: Collection[str]) -> None:
        self.paged = [name for name in self.paged if name not in subjects]
        for name in subjects:
            for known in self.votes, self.gross, self.findings:
                known.pop(name, None)


def _subject(finding: Finding) -> str:
    return finding.columns[0] if finding.columns else table_subject(finding.check)


class Incidents:
    """Half of the alarm budget goes to single overwhelming windows, and half to evidence from several.

    For independent rows that evidence is a cumulative sum. Real data wanders, so there weak evidence must not add up:
    it takes two flagged windows of three.
    """

    def __init__(self, detector: Detector, budget: int) -> None:
        self._budget = budget
        self.open: OpenIncident | None = None
        self.count = 0
        """Of alarms: incidents, and new causes that they gained."""
        self._recent: list[list[str]] = [[], []]
        """The subjects that were flagged in the last two windows."""
        self.follow(detector)

    @property
    def public(self) -> Incident | None:
        return self.open.public() if self.open else None

    def follow(self, detector: Detector) -> None:
        """Judge by a new reference from now on."""
        self._detector = detector
        self._cusums = Cusums(detector, self._budget) if detector.null == "sampling" else None

    def roll(self, detector: Detector) -> None:
        """Judge by a reference that has taken in the latest windows, and keep the evidence that those gave."""
        earlier = self._cusums
        self.follow(detector)
        if earlier and self._cusums:
            self._cusums.carry_over(earlier)

    def observe(self, verdict: Verdict, result: Result, start: int | str, excused: Collection[str] = ()) -> None:
        """`excused` subjects may drift in this window without opening an incident."""
        detector, scores = self._detector, verdict.scores
        if self.open:
            self.open.spanned += 1
        if verdict.summary.rows < MIN_ROWS and not verdict.fired.any() and not self._can_tell_without_rows(result):
            return
        counted = verdict.fired & ~detector.about(excused)
        overwhelming = counted & self._beyond(verdict, 1 / (2 * self._budget))
        flagged = counted & self._beyond(verdict, 1 / math.sqrt(4 * self._budget)) & ~detector.by_sampling
        now = verdict.subjects(flagged) or verdict.cause * bool(flagged.any())
        earlier = [*self._recent[0], *self._recent[1]]
        self._recent = [self._recent[1], now]
        alarming = [*verdict.subjects(overwhelming), *(subject for subject in now if subject in earlier)]
        opens, cause = bool(alarming or overwhelming.any() or (now and earlier)), verdict.cause
        beyond_sums = bool(verdict.lost or (counted & ~detector.by_sampling).any())
        calm = not (beyond_sums or overwhelming.any() or self._lingers(verdict))
        if self._cusums:
            summed = self._cusums.observe(scores, overwhelming)
            alarming, cause = alarming + summed[:1], cause + [name for name in summed if name not in cause]
            if self._cusums.active.any():
                opens, calm = True, calm and self._sums_are_calm(self._cusums, verdict)

        if self.open is None and opens:
            self.open, self.count = OpenIncident(start, spanned=1), self.count + 1
            self.open.paged = list(dict.fromkeys([*cause, *verdict.subjects(counted)]))
        if incident := self.open:
            if gained := [subject for subject in dict.fromkeys(alarming) if subject not in incident.paged]:
                incident.paged, self.count = [*incident.paged, *gained], self.count + 1
            incident.take(cause, result.findings)
            incident.gross |= self.gross_effects(verdict, result.where)
            incident.beyond_sums |= beyond_sums
            incident.windows, incident.calm = incident.windows + 1, incident.calm + 1 if calm else 0
            if incident.calm >= _CALM_WINDOWS or (self._cusums and not opens and not incident.beyond_sums):
                self.close()

    def gross_effects(self, verdict: Verdict, where: Slice | None) -> dict[str, float]:
        """The subjects whose change in this window is gross, muted or not, each with its largest effect.

        The other rows dilute a change that is confined to a slice, so it counts by its effect within the slice.
        """
        scores, found = verdict.scores, dict.fromkeys(verdict.absent, 1.0)
        gross = scores.gross
        if where:
            diluted = self._detector.about([where.changed]) & (self._detector.names == "distribution")
            gross = gross | (diluted & (scores.effect / where.share >= Check.gross_effect))
        blamed = {*verdict.subjects(verdict.fired), *self._detector.muted}
        for test in np.flatnonzero(gross & (scores.unmuted > _CLEAR_SCORE)).tolist():
            for subject in blamed.intersection(self._detector.subjects[test]):
                found[subject] = max(found.get(subject, 0), float(scores.effect[test]))
        return found

    def drop(self, subjects: Collection[str]) -> None:
        """Take some subjects out of the open incident. It closes if it was about nothing else."""
        self._recent = [[name for name in names if name not in subjects] for names in self._recent]
        if self._cusums:
            self._cusums.release(self._detector.about(subjects))
        if self.open and not self.open.subjects.isdisjoint(subjects):
            self.open.drop(subjects)
            if not self.open.paged:
                self.close()

    def close(self) -> None:
        self.open, self._recent = None, [[], []]
        if self._cusums:
            self._cusums.release(self._cusums.active)

    def state(self) -> dict[str, Any]:
        cusums = self._cusums and self._cusums.state()
        return {"open": self.open and asdict(self.open), "count": self.count, "recent": self._recent, "cusums": cusums}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.open = state["open"] and OpenIncident(**copy.deepcopy(state["open"]))
        self.count, self._recent = state["count"], state["recent"]
        if self._cusums and state["cusums"]:
            self._cusums.restore(state["cusums"])

    def _sums_are_calm(self, cusums: Cusums, verdict: Verdict) -> bool:
        """A gross change is over once it no longer shows. Waiting for its sums to drain could take weeks."""
        if not (incident := self.open):
            return False
        if not (cusums.active & ~self._detector.about(incident.gross)).any():
            return not (cusums.active & verdict.fired).any()
        return cusums.is_calm(verdict.scores, incident.windows - incident.calm)

    def _beyond(self, verdict: Verdict, level: float) -> Flags:
        return np.asarray(verdict.scores.neg_log_p > -np.log(level * self._detector.shares))

    def _lingers(self, verdict: Verdict) -> bool:
        """Whether a gross change still seems to be there, in a window too thin to prove it, such as a night's."""
        if not (incident := self.open):
            return False
        scores, detector = verdict.scores, self._detector
        is_thin = verdict.summary.rows < detector.window_rows / 2
        odd = (scores.neg_log_p > -math.log(0.5 if is_thin else 0.05)) & scores.large_enough
        for subject, effect in incident.gross.items():
            check = json.loads(incident.findings.get(subject, "{}")).get("check")
            if (odd & (detector.names == check) & detector.about([subject]) & (scores.effect > effect / 2)).any():
                return True
        return False

    def _can_tell_without_rows(self, result: Result) -> bool:
        """A few rows show that a feed is back only if none at all would have been too few, and no column is broken."""
        return bool(self.open and not self.open.votes and result.rows.expected and result.rows.expected[0] > 0)
