"""What is open and what has happened, across monitors. It reads statuses and a few small records, and no results."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from driftwatch.errors import OptionError, StorageError
from driftwatch.monitor.incidents import CALM_WINDOWS
from driftwatch.monitor.journal import Action, EventKind, FeedbackKind, IncidentEvent, IncidentRecord, iso_time
from driftwatch.monitor.store import Store
from driftwatch.options.values import parse_duration
from driftwatch.outputs.html.typography import moment
from driftwatch.outputs.html.verdicts import TONES, Verdict
from driftwatch.outputs.html.views import Glance
from driftwatch.outputs.privacy import shown
from driftwatch.outputs.sentences import causes, incident_reason
from driftwatch.phrases import counted, duration
from driftwatch.results import MonitorStatus
from driftwatch.service.monitors import Served
from driftwatch.service.outages import Outage
from driftwatch.service.visited import Visited

MOST_EVENTS = 1000
_LAST_TIME = 2.5e11
"""In the year 9892."""
_ENDINGS = {"accept": "accepted", "dismiss": "dismissed as a false alarm", "mute": "muted"}
_REPLAY_PACE = 1.0
"""An incident that took fewer seconds than this for each of its windows came from a replay of the past."""


@dataclass(frozen=True)
class Event:
    """Something that happened to a monitor. `ending` says how an incident or an outage ended, or is ``open``."""

    time: str
    monitor: str
    event: Literal[EventKind, "unhealthy", "recovered", FeedbackKind]
    summary: str
    incident: int | None = None
    ending: str | None = None


@dataclass(frozen=True)
class Standing:
    """One monitor now. Its gravest verdict comes first."""

    status: MonitorStatus
    verdicts: list[Verdict]


def overview(
    monitors: Mapping[str, Served], outages: Sequence[Outage], since: float, now: float
) -> tuple[list[Standing], list[Event]]:
    """The monitors, those in trouble first, and the events from `since` on, the newest first."""
    standings, events = [], list[Event]()
    for name, monitor in monitors.items():
        glance = Glance(monitor, monitor.hide_values, now)
        is_lake_down = isinstance(monitor.monitor, Visited) and monitor.monitor.is_lake_down
        if glance.status.incident or not is_lake_down:  # Otherwise its lake's line says all that is known of it.
            standings.append(Standing(glance.status, sorted(glance.verdicts, key=lambda each: TONES.index(each.tone))))
        with contextlib.suppress(StorageError):  # One damaged folder must not take the others off the overview.
            events += _stored_events(name, glance.store, since, monitor.hide_values)
    for outage in outages:  # Of a monitor that is no longer there, nobody can say that its values may be shown.
        events += _outage_events(outage, outage.monitor not in monitors or monitors[outage.monitor].hide_values)
    standings.sort(key=lambda each: (TONES.index(each.verdicts[0].tone), each.status.name))
    start = iso_time(since)
    return standings, sorted((event for event in events if event.time >= start), key=lambda event: event.time)[::-1]


def parse_since(text: str, now: float) -> float:
    """
    >>> parse_since("1970-01-02", 0), parse_since("1970-01-02T01:00:00 01:00", 0), parse_since("1d", 100_000)
    (86400.0, 86400.0, 13600.0)
    """
    try:
        return max(float(now - parse_duration(text)), 0)
    except ValueError:
        pass
    try:
        when = datetime.fromisoformat(re.sub(r"(?<=:\d\d) (?=\d\d:\d\d$)", "+", text))  # In an address, "+" is a space.
        return min(max((when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp(), 0), _LAST_TIME)
    except ValueError:
        raise OptionError(f"since cannot be {text!r}: expected a date, an ISO time, or a duration such as 7d") from None


def _stored_events(name: str, store: Store, since: float, hide_values: bool) -> Iterator[Event]:
    """The oldest first."""
    changes, actions = store.recent(since, MOST_EVENTS)
    last_changes = {change.incident.id: change for change in changes}
    for change in changes:
        incident, last = shown(change.incident, hide_values), last_changes[change.incident.id]
        ending = _ending(last) if last.kind == "closed" else "open"
        if change.kind == "closed":
            summary = f"The incident in {causes(incident)} is over."
        elif change.kind == "widened":
            summary = f"The incident is now in {causes(incident)}."
        else:
            summary = f"Drift since {moment(incident.since)} in {incident_reason(incident)}."
        yield Event(iso_time(_time_of(change, last)), name, change.kind, summary, incident.id, ending)
    yield from _feedback_events(name, actions)


def _ending(closing: IncidentEvent) -> str:
    if action := closing.action:
        return _ENDINGS.get(action.kind, f"closed by '{action.kind}'") + (f" by {action.by}" if action.by else "")
    return f"over after {counted(_length(closing.incident), 'window')}"


def _length(incident: IncidentRecord) -> int:
    return incident.last_window - incident.first_window + 1


def _time_of(change: IncidentEvent, last: IncidentEvent) -> float:
    """By the clock. But a first start replays months in a moment, and what is over by then is dated by its windows."""
    time = change.time or change.incident.closed_time or change.incident.opened_time or 0
    past = last.incident
    seconds = (past.closed_time or 0) - (past.opened_time or 0)
    is_replayed = last.kind == "closed" and not last.action and seconds < _REPLAY_PACE * (_length(past) + CALM_WINDOWS)
    if is_replayed and isinstance(end := change.incident.end, str):
        with contextlib.suppress(ValueError):  # It lies outside the years 1 to 9999.
            return min(time, max(datetime.fromisoformat(end).timestamp(), 0))
    return time


def _feedback_events(name: str, actions: Iterable[Action]) -> Iterator[Event]:
    for action in actions:
        if action.kind != "reconfigure" and action.time:
            words = [action.summary, action.note and f"Note: {action.note}", action.by and f"(by {action.by})"]
            yield Event(action.time, name, action.kind, " ".join(filter(None, words)), action.incident)


def _outage_events(outage: Outage, hide_values: bool) -> Iterator[Event]:
    summary = getattr(outage.summary, "redacted", "") if hide_values else outage.summary
    ending = "open" if outage.end is None else f"over after {duration(outage.end - outage.start)}"
    yield Event(iso_time(outage.start), outage.monitor, "unhealthy", summary, ending=ending)
    if outage.end is not None:
        yield Event(iso_time(outage.end), outage.monitor, "recovered", "The monitor is working again.", ending=ending)
