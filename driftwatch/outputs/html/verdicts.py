"""What a page says first. Only a monitor that is working, sees everything and finds nothing may look calm."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from driftwatch.monitor.health import problems
from driftwatch.outputs.html.history import Exhibit
from driftwatch.outputs.html.timeline import moment
from driftwatch.outputs.sentences import headline, reason
from driftwatch.phrases import listed
from driftwatch.results import Incident, MonitorStatus, Result, WindowResult

Tone = Literal["bad", "doubt", "calm"]
TONES: tuple[Tone, ...] = ("bad", "doubt", "calm")

_WORDS = {"stalled": "Silent", "too_few_rows": "No verdict", "source_down": "Source down"}


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    word: str
    sentence: str


def result_verdict(result: Result) -> Verdict:
    if result.status == "drift":
        return Verdict("bad", "Drift", headline(result))
    if result.status == "too_few_rows":
        return Verdict("doubt", "No verdict", headline(result))
    if isinstance(result, WindowResult) and result.incident:
        return Verdict("bad", "Alarm", f"No drift in this window, but {_alarm(result.incident)} is still open.")
    return Verdict("doubt", "Blind", headline(result)) if result.blind else Verdict("calm", "OK", headline(result))


def monitor_verdicts(status: MonitorStatus, ready: bool, exhibit: Exhibit | None, now: float | None) -> list[Verdict]:
    """Everything that is true of a monitor, the gravest first. `now` is given for one that is still running."""
    last = status.last
    found = [
        Verdict("bad" if problem.down else "doubt", _WORDS.get(problem.name, problem.name.title()), problem.sentence)
        for problem in problems(status, ready, now)
    ]
    if status.incident:
        sentence = f"Drift since {moment(status.incident.since)} in {_blamed(status.incident, exhibit)}"
        found.insert(bool(status.failure), Verdict("bad", "Alarm", sentence))
    if last is None:
        return found if status.failure or not ready else [*found, _waiting(status)]
    if status.accepted:
        found.append(Verdict("doubt", "Accepted", "The latest windows are the new normal. None has closed since."))
    elif last.status == "drift" and not status.incident:
        found.append(Verdict("doubt", "Drift", f"No incident is open, but the last window drifted in {reason(last)}"))
    elif status.incident and last.cause and last.cause[0] not in status.incident.cause:
        found.append(Verdict("bad", "New", f"The last window also drifted in {reason(last)}"))
    return found or [Verdict("calm", "OK", f"No drift now{_earlier(status, exhibit)}")]


def clock(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _alarm(incident: Incident) -> str:
    return f"the alarm on {listed(incident.cause)} since {moment(incident.since)}"


def _blamed(incident: Incident, exhibit: Exhibit | None) -> str:
    """The incident's columns, and what changed in the first if one window shows it."""
    if exhibit and incident.cause and incident.cause[0] in exhibit.result.cause:
        return reason(replace(exhibit.result, cause=incident.cause))
    return f"{listed(incident.cause)}."


def _waiting(status: MonitorStatus) -> Verdict:
    rejected = sum(status.rejected.values())
    arrived = f"no window has closed after {status.rows:,} rows" if status.rows else "no rows have arrived"
    aside = f", and {rejected:,} were set aside" if rejected else ""
    return Verdict("doubt", "No data", f"No verdict yet: {arrived}{aside}.")


def _earlier(status: MonitorStatus, exhibit: Exhibit | None) -> str:
    if not status.alarms:
        return ", and there has been no incident."
    count = "one incident" if status.alarms == 1 else f"{status.alarms:,} incidents"
    if not exhibit or not exhibit.episode:
        return f", after {count}."
    which = "It" if status.alarms == 1 else "The worst"
    return f", after {count}. {which} was in {_blamed(exhibit.episode.incident, exhibit)}"
