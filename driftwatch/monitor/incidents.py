"""From a verdict on each window to incidents. What is broken pages at once, and a shift only once it has lasted."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.base import table_subject
from driftwatch.detect.verdict import Verdict
from driftwatch.results import Finding, Incident, Result, worst

CALM_WINDOWS = 3
_MOST_FINDINGS, _MOST_WINDOWS = 16, 1000
_LEAST_VOTE_SHARE = 1 / 8
_UNFOLDING_WINDOWS = 2
"""A fault can begin midway through a window, so it may take so many to show in full."""
_THIN = 0.7
"""A window whose errors weigh less than this, such as a night's, may be too small to show a fault."""


@dataclass
class Cause:
    """One subject that an incident has paged for. A state folder stores these fields by name."""

    first: int
    """The window in which it began."""
    is_broken: bool
    calm: int = 0
    """How many of the latest windows have shown it to be over."""
    calm_since: int | None = None
    gaps: dict[str, float] = field(default_factory=dict)
    """The statistics that are broken, by their ids, each with its last error."""
    known: list[int] = field(default_factory=list)
    """Those that it has moved at all. If any other breaks, that is a new fault."""
    windows: list[int] = field(default_factory=list)
    """Those that show it. It is over once they are all repaired."""
    revised: dict[str, str] = field(default_factory=dict)
    """The past windows that a revision has broken, each with its finding. Later windows cannot show those repaired."""


@dataclass
class OpenIncident:
    """A state folder stores these fields by name."""

    since: int | str
    windows: int = 0
    """How many with something to show were judged since it opened."""
    causes: dict[str, Cause] = field(default_factory=dict)
    """Those that are not over."""
    votes: dict[str, float] = field(default_factory=dict)
    """For each column that it blames: how often, and how high up, its windows have named it."""
    findings: dict[str, str] = field(default_factory=dict)
    """The strongest finding on each subject, in its stored form."""

    def take(self, cause: Sequence[str], findings: Sequence[Finding]) -> None:
        """Note what a window says of the incident's causes."""
        blamed = set(self.causes)
        for finding in findings:
            if (subject := self.subject_of(finding)) in self.causes:
                if subject not in finding.columns:
                    blamed.update(finding.columns)
                known = self.findings.get(subject)
                if known is None or _strength(Finding.from_stored(known)) < _strength(finding):
                    self.findings[subject] = finding.to_stored()
        for rank, name in enumerate(cause, 1):
            if name in blamed:
                self.votes[name] = self.votes.get(name, 0) + 1 / rank

    def subject_of(self, finding: Finding) -> str:
        of_table = table_subject(finding.check)
        return next((subject for subject in [of_table, *finding.columns] if subject in self.causes), of_table)

    def public(self) -> Incident:
        ranked = sorted(self.votes, key=lambda name: -self.votes[name])
        enough = max(self.votes.values(), default=0) * _LEAST_VOTE_SHARE
        cause = [name for name in ranked if self.votes[name] >= enough or name in self.findings or name in self.causes]
        # What drifted first stays first, unless another column has since taken the lead.
        columns = iter([name for name in cause if name in self.findings])
        told = [subject if subject not in self.votes else next(columns) for subject in self.findings]
        findings = [Finding.from_stored(self.findings[subject]) for subject in told[:_MOST_FINDINGS]]
        return Incident(self.since, cause, findings=findings, severity=worst(findings) or "broken")


def _strength(finding: Finding) -> tuple[bool, float]:
    return finding.severity == "broken", finding.score


class Incidents:
    """One change opens one incident, which closes once all of its causes are over."""

    def __init__(self) -> None:
        self.open: OpenIncident | None = None
        self.count = 0
        """Of alarms: incidents, and new causes that they gained."""

    @property
    def causes(self) -> Mapping[str, Cause]:
        return self.open.causes if self.open else {}

    def public(self) -> Incident | None:
        return self.open.public() if self.open else None

    def lingering(self, verdict: Verdict) -> dict[str, Flags]:
        """For each broken cause, the statistics that are nearer to their fault than to their forecast."""
        scores, found = verdict.scores, {}
        reach = np.where(scores.gap > 0, scores.reach[1], scores.reach[0]) * scores.weight
        for subject, cause in self.causes.items():
            gaps = _gaps(cause, verdict)
            is_odd = (np.abs(scores.gap) > reach / 2) & (scores.neg_log_p > 1) & scores.is_large
            if (still := (scores.gap * gaps > np.square(gaps) / 2) & (gaps != 0) & is_odd).any():
                found[subject] = still
        return found

    def observe(self, verdict: Verdict, number: int, start: int | str, shifted: Mapping[str, int], held: Flags) -> None:
        """`shifted` has the subjects whose shift has now lasted, with its first window. `held` ones are not over."""
        rule, lingering = verdict.scores.rule, self.lingering(verdict)
        broken, flagged = verdict.subjects(verdict.scores.broken), verdict.subjects(verdict.fired)
        if self.open is None and (broken or shifted):
            self.open = OpenIncident(start)
        if (incident := self.open) is None:
            return

        new = {subject: first for subject, first in shifted.items() if subject not in incident.causes}
        incident.causes |= {subject: Cause(first, is_broken=False) for subject, first in new.items()}
        is_news = [self._note_break(incident, subject, verdict, number) for subject in broken]
        if new or any(is_news):
            self.count += 1

        has_shown = False
        for subject, cause in list(incident.causes.items()):
            own = rule.about([subject])
            if cause.is_broken:
                cause.known = sorted({*cause.known, *rule.ids[own & (verdict.scores.score > 0.5)].tolist()})
                is_troubled = subject in broken or subject in lingering or subject in shifted
            else:
                is_troubled = subject in flagged or subject in shifted or bool((own & held).any())
            if is_troubled:
                cause.calm, cause.calm_since = 0, None
                cause.windows = [*(cause.windows or range(cause.first, number)), number][-_MOST_WINDOWS:]
            elif _could_show(cause, own, verdict):
                cause.calm, cause.calm_since = cause.calm + 1, cause.calm_since or number
            has_shown |= is_troubled or cause.calm > 0
            if cause.calm >= CALM_WINDOWS and not cause.revised:
                del incident.causes[subject]
        if has_shown:
            incident.windows += 1
        if not incident.causes:
            self.open = None

    def revise(
        self,
        verdict: Verdict,
        result: Result,
        number: int,
        was_broken: Collection[str],
        shifted: Collection[str],
        is_past: bool,
    ) -> None:
        """A window has other rows now. Only what was not broken before is news, and what is `shifted` for good."""
        start, troubled = verdict.observation.summary.span.label, verdict.subjects(verdict.fired)
        broken = [subject for subject in verdict.subjects(verdict.scores.broken) if subject not in was_broken]
        broken += [subject for subject in shifted if subject not in broken and subject not in was_broken]
        if broken and self.open is None:
            self.open = OpenIncident(start, windows=1)
        if (incident := self.open) is None:
            return

        is_news = [self._note_break(incident, subject, verdict, number) for subject in broken]
        if any(is_news):
            self.count += 1
        findings = [replace(finding, window=start) for finding in result.findings]
        incident.take(result.cause, findings)
        for subject, cause in list(incident.causes.items()):
            if subject in broken:
                cause.first, cause.windows = min(cause.first, number), sorted({*cause.windows, number})
                cause.calm, cause.calm_since = 0, None
                if is_past:
                    own = (finding for finding in findings if incident.subject_of(finding) == subject)
                    cause.revised[str(number)] = next(own, findings[0]).to_stored()
            elif number in cause.windows and subject not in troubled:
                cause.windows.remove(number)
                if cause.revised.pop(str(number), None) and cause.revised:
                    incident.findings[subject] = next(iter(cause.revised.values()))
                if not cause.windows:
                    self.drop([subject])
            elif subject not in troubled and _is_over_late(cause, verdict, number):
                self.drop([subject])

    def expire(self, before: int) -> None:
        """A window that is no longer looked at cannot be seen to be repaired, so it holds no incident open."""
        for cause in self.causes.values():
            cause.revised = {number: finding for number, finding in cause.revised.items() if int(number) >= before}

    @property
    def revised_findings(self) -> list[Finding]:
        """Of the past windows that a revision has broken, and that are not repaired yet."""
        stored = (finding for cause in self.causes.values() for finding in cause.revised.values())
        return [Finding.from_stored(finding) for finding in list(stored)[:_MOST_FINDINGS]]

    def drop(self, subjects: Collection[str]) -> None:
        """Take some subjects out of the open incident. It closes if it was about nothing else."""
        if incident := self.open:
            for subject in subjects:
                for known in incident.causes, incident.votes, incident.findings:
                    known.pop(subject, None)
            if not incident.causes:
                self.open = None

    def state(self) -> dict[str, Any]:
        return {"open": self.open and asdict(self.open), "count": self.count}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.open, self.count = None, state["count"]
        if stored := copy.deepcopy(state["open"]):
            causes = {subject: Cause(**fields) for subject, fields in stored["causes"].items()}
            self.open = OpenIncident(**stored | {"causes": causes})

    def _note_break(self, incident: OpenIncident, subject: str, verdict: Verdict, number: int) -> bool:
        """Returns whether it is a new fault: in a new subject, in one that had shifted or calmed, or of a new kind."""
        scores, rule = verdict.scores, verdict.scores.rule
        own = rule.about([subject]) & (scores.broken | rule.late) & verdict.fired
        cause = incident.causes.get(subject)
        if cause is None or not cause.is_broken:
            cause = incident.causes[subject] = Cause(number, is_broken=True)
            is_news = True
        elif cause.calm >= CALM_WINDOWS:
            cause.first, is_news = number, True
        else:
            is_unfolded = bool(cause.known) and number - cause.first >= _UNFOLDING_WINDOWS
            is_news = is_unfolded and not set(cause.known).issuperset(rule.ids[own & ~rule.late].tolist())
        cause.gaps |= dict(zip(map(str, rule.ids[own].tolist()), scores.gap[own].tolist(), strict=True))
        return is_news


def _gaps(cause: Cause, verdict: Verdict) -> Floats:
    return np.array([cause.gaps.get(str(key), 0) for key in verdict.scores.rule.ids.tolist()])


def _is_over_late(cause: Cause, verdict: Verdict, number: int) -> bool:
    """Where labels come late, only the revisions of later windows can show that a fault is over."""
    is_shown = (_gaps(cause, verdict) != 0) & verdict.scores.rule.late & verdict.scores.is_judged
    return bool(is_shown.any()) and number - max(cause.windows, default=number) >= CALM_WINDOWS


def _could_show(cause: Cause, own: Flags, verdict: Verdict) -> bool:
    """Whether a window would have shown a cause that went on. A night cannot show that the day's rows are back."""
    scores, rule, gaps = verdict.scores, verdict.scores.rule, _gaps(cause, verdict)
    if not gaps.any():
        return bool((own & scores.is_judged).any())
    possible = np.where(rule.is_count, np.maximum(gaps, rule.link(np.zeros(len(gaps))) - scores.centre), gaps)
    is_visible = np.abs(possible) > np.where(gaps > 0, scores.reach[1], scores.reach[0])
    telling = (gaps != 0) & scores.is_judged & ~scores.is_special & (is_visible | (scores.weight > _THIN))
    return bool(telling.any())
