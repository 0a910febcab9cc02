"""From a verdict on each window to incidents: one change opens one alarm, which closes after recovery."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from driftwatch.arrays import Flags
from driftwatch.detect.detector import Detector, Scores
from driftwatch.detect.verdict import Verdict
from driftwatch.monitor.cusums import Cusums
from driftwatch.results import Incident

_CALM_WINDOWS = 3


@dataclass
class OpenIncident:
    """A state folder stores these fields by name."""

    since: int | str
    windows: int = 0
    calm: int = 0
    """How many of the latest windows showed nothing."""
    votes: dict[str, float] = field(default_factory=dict)

    def vote(self, cause: list[str]) -> None:
        for rank, name in enumerate(cause, 1):
            self.votes[name] = self.votes.get(name, 0) + 1 / rank

    def public(self) -> Incident:
        """It blames the columns that its windows have named often, or high up."""
        ranked, most = sorted(self.votes, key=lambda name: -self.votes[name]), max(self.votes.values(), default=0)
        return Incident(self.since, [name for name in ranked if self.votes[name] >= most / 8])


class Incidents:
    """Half of the alarm budget goes to single overwhelming windows, and half to evidence from several."""

    def __init__(self, detector: Detector, budget: int) -> None:
        self._budget = budget
        self.open: OpenIncident | None = None
        self.count = 0
        self._recent = [False, False]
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

    def observe(self, verdict: Verdict, start: int | str) -> None:
        scores = verdict.scores
        overwhelming = self._fired(scores, 1 / (2 * self._budget))
        opens, cause = bool(verdict.lost) or bool(overwhelming.any()), verdict.cause
        if self._cusums:
            cause = cause + [name for name in self._cusums.observe(scores, overwhelming) if name not in cause]
            opens |= bool(self._cusums.active.any())
            calm = self.open is not None and self._cusums.is_calm(scores, self.open.windows - self.open.calm)
            drained = not opens
        else:
            # Real data wanders, so weak evidence must not add up: it takes two flagged windows of three.
            flagged = bool(self._fired(scores, 1 / math.sqrt(4 * self._budget)).any())
            opens |= flagged and any(self._recent)
            self._recent = [self._recent[1], flagged]
            calm, drained = not verdict.cause, False

        if self.open is None and opens:
            self.open, self.count = OpenIncident(start), self.count + 1
        if incident := self.open:
            incident.vote(cause)
            incident.windows += 1
            incident.calm = incident.calm + 1 if calm and not verdict.lost and not overwhelming.any() else 0
            if drained or incident.calm >= _CALM_WINDOWS:
                self.close()

    def close(self) -> None:
        self.open, self._recent = None, [False, False]
        if self._cusums:
            self._cusums.release()

    def state(self) -> dict[str, Any]:
        cusums = self._cusums and self._cusums.state()
        return {"open": self.open and vars(self.open), "count": self.count, "recent": self._recent, "cusums": cusums}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.open = state["open"] and OpenIncident(**state["open"])
        self.count, self._recent = state["count"], state["recent"]
        if self._cusums and state["cusums"]:
            self._cusums.restore(state["cusums"])

    def _fired(self, scores: Scores, level: float) -> Flags:
        return np.asarray((scores.score > 1) & (scores.neg_log_p > -np.log(level * self._detector.shares)))
