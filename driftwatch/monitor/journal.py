"""The records of a monitor's past: its windows in brief, its incidents, and what people did about them."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from driftwatch.results import Bands, Finding, Incident, Record, Status, WindowResult

_BRIEF_COLUMNS, _NOTABLE_SCORE, _CAUSE_SCORE = 32, 0.7, 1.01

FeedbackKind = Literal["accept", "dismiss", "undo", "mute", "unmute"]
ActionKind = Literal[FeedbackKind, "reconfigure"]


@dataclass(frozen=True)
class Action(Record):
    """Feedback to a monitor. The caller gives the fields up to `by`, and the monitor fills in the rest."""

    kind: ActionKind
    columns: list[str] = field(default_factory=list)
    until: str | None = None
    note: str | None = None
    by: str | None = None
    time: str | None = None
    window: int | None = None
    """The index of the last window that had closed."""
    incident: int | None = None
    """The id of the incident that was open, or that it opened again."""
    summary: str = ""
    """What came of it, in a sentence or two."""
    warning: str | None = None


@dataclass(frozen=True)
class WindowBrief(Record):
    """What a timeline shows of a window."""

    index: int
    start: int | str
    end: int | str
    status: Status
    score: float | None
    alarm: bool
    rows: int
    expected: tuple[float, float] | None
    scores: dict[str, float]
    """Of the columns that stand out. That of a cause is over 1, even if it was a pair or a segment that blamed it."""
    revision: int = 0
    time: float | None = None
    """When it was judged, by the clock. Windows of rows have no other time."""

    @classmethod
    def of(cls, result: WindowResult, time: float | None = None) -> "WindowBrief":
        scores = {column.name: column.score for column in result.columns if column.score > _NOTABLE_SCORE}
        scores |= {name: max(scores.get(name, 0), _CAUSE_SCORE) for name in result.cause}
        highest = sorted(scores, key=lambda name: -scores[name])[:_BRIEF_COLUMNS]
        return cls(
            **vars(result.window),
            status=result.status,
            score=result.score,
            alarm=result.alarm,
            rows=result.rows.current,
            expected=result.rows.expected,
            scores={name: round(scores[name], 3) for name in highest},
            time=time,
        )


@dataclass(frozen=True, kw_only=True)
class IncidentRecord(Incident, Record):
    """An incident, open or closed, with its course."""

    until: int | str | None = None
    """The end of its last bad window, once it has closed."""
    end: int | str
    """The end of its latest bad window."""
    opened_time: float | None = None
    """By the clock, in seconds since the epoch. Format version 1 did not keep these times."""
    closed_time: float | None = None
    first_window: int
    last_window: int
    peak: float = 0
    """The highest score of its windows."""
    exhibit: int
    """The index of the window that shows it best: the one with the highest score of those that lead with `paged`."""
    exhibit_score: float = 0
    paged: str | None = None
    """The column, or the check of the table, for which it opened; or once that is over, the next."""
    blamed: dict[str, int] = field(default_factory=dict)
    """The index of the window at which each column first was among its causes."""
    actions: list[Action] = field(default_factory=list)

    @property
    def gravity(self) -> tuple[bool, bool, float]:
        """The worst incident is broken, still open, and the strongest for the longest."""
        return self.severity == "broken", self.until is None, self.peak * (self.last_window - self.first_window + 1)

    @classmethod
    def opened(cls, incident: Incident, result: WindowResult, time: float | None) -> "IncidentRecord":
        index, end = result.window.index, result.window.end
        return cls(**vars(incident), end=end, opened_time=time, first_window=index, last_window=index, exhibit=index)

    def extended(self, result: WindowResult) -> "IncidentRecord":
        index, score, record = result.window.index, result.score or 0, self
        blamed = dict.fromkeys(self.cause, index) | self.blamed
        if result.status != "drift" and blamed == self.blamed:
            return self
        if self.paged not in (subjects := _subjects(self.cause, self.findings)):
            record = replace(record, paged=next(iter(subjects), None), exhibit_score=0)
        own = _subjects(result.cause, result.findings)
        # A window in which a later cause is the stronger would tell of that one.
        if score > record.exhibit_score and record.paged in (own[:1] if record.exhibit_score else own):
            record = replace(record, exhibit=index, exhibit_score=score)
        if index >= self.last_window:
            record = replace(record, end=result.window.end, last_window=index)
        return replace(record, first_window=min(self.first_window, index), peak=max(self.peak, score), blamed=blamed)


def _subjects(cause: list[str], findings: list[Finding]) -> list[str]:
    """The columns and the checks of the table that are at fault, the likeliest first."""
    checks = [finding.check for finding in findings if not finding.columns]
    return [*checks, *cause] if findings and not findings[0].columns else [*cause, *checks]


EventKind = Literal["opened", "widened", "closed"]


@dataclass(frozen=True)
class IncidentEvent(Record):
    """A change that people want to be told of. Either a `window`, by its index, or an `action` brought it about."""

    number: int
    kind: EventKind
    incident: IncidentRecord
    """As it was just then."""
    window: int | None
    action: Action | None
    time: float | None = None
    """By the clock. Earlier formats did not keep it."""


class Entry(NamedTuple):
    """One step of a monitor, and the incident that was open after it."""

    step: WindowResult | Action
    incident: Incident | None
    alarmed: bool = False
    """Whether it raised an alarm: the incident is new, or has gained a cause."""
    time: float | None = None
    bands: Bands | None = None

    def changes(self, latest: IncidentRecord | None) -> list[tuple[EventKind | None, IncidentRecord]]:
        """The records that this step makes of the `latest` one, each with the event that it amounts to."""
        changes: list[tuple[EventKind | None, IncidentRecord]] = []
        step, incident = self.step, self.incident
        if latest and not (incident and incident.id == latest.id):
            if latest.until is None:
                changes.append(("closed", replace(latest, until=latest.end, closed_time=self.time)))
            latest = None
        if incident and latest:
            record = replace(latest, **vars(incident), until=None, closed_time=None)
            kind: EventKind | None = "widened" if self.alarmed else None
            if latest.until is not None:
                kind = "opened"  # Again, by an undo.
            changes.append((kind, record.extended(step) if isinstance(step, WindowResult) else record))
        elif incident and isinstance(step, WindowResult):
            changes.append(("opened", IncidentRecord.opened(incident, step, self.time).extended(step)))
        return changes


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
