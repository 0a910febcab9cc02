"""What a page says first. Only a monitor that is working, sees everything and finds nothing may look calm."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from driftwatch.monitor.health import Problem
from driftwatch.monitor.journal import IncidentRecord
from driftwatch.outputs.html.typography import moment
from driftwatch.outputs.sentences import causes, headline, incident_reason, reason
from driftwatch.phrases import counted, listed
from driftwatch.results import MonitorStatus, Result, WindowResult

Tone = Literal["bad", "doubt", "calm"]
TONES: tuple[Tone, ...] = ("bad", "doubt", "calm")
Windows = Callable[[int], WindowResult | None]
"""Gives the result with an index, if it is still stored."""

RECOVERY_SECONDS = 900
"""A monitor does not look calm for so long after an incident: the alert on a brief one is still firing."""

_MOST_WIDENINGS, _MOST_UNPAGED = 3, 3
_WORDS = {"too_few_rows": "No verdict"}
_SET_ASIDE = {
    "unreadable_file": "unreadable file",
    "malformed": "malformed line",
    "expired": "expired message",
    "bad_time": "undated row",
    "late": "late row",
    "too_far_ahead": "future-dated row",
}


@dataclass(frozen=True)
class Verdict:
    """`incident` is the id of the one that it is about."""

    tone: Tone
    word: str
    sentence: str
    incident: int | None = None


def result_verdict(result: Result) -> Verdict:
    incident = result.incident if isinstance(result, WindowResult) else None
    if result.status == "drift":
        return Verdict("bad", "Drift", headline(result), incident.id if incident else None)
    if incident:
        lead = "No drift in this window" if result.status == "ok" else "This window has no verdict"
        sentence = f"{lead}, but it is part of the incident in {causes(incident)} since {moment(incident.since)}."
        return Verdict("bad", "Alarm", sentence, incident.id)
    if result.status == "too_few_rows":
        return Verdict("doubt", "No verdict", headline(result))
    return Verdict("doubt", "Blind", headline(result)) if result.blind else Verdict("calm", "OK", headline(result))


def incident_verdict(incident: IncidentRecord, windows: Windows) -> Verdict:
    """What its clearest window shows, with the time from which that very column was blamed."""
    exhibit, since = windows(incident.exhibit), incident.since
    if exhibit and exhibit.status == "drift":
        what = reason(replace(exhibit, onset=None))
        lead = exhibit.cause[:1] if all(finding.columns for finding in exhibit.findings[:1]) else []
        index = incident.blamed.get(lead[0], exhibit.window.index) if lead else incident.first_window
        first = windows(index)
        if index > incident.first_window:
            since = (first or exhibit).window.start
        # A shift, or a fault that began late in a window, showed before it paged.
        for earlier in map(windows, range(index - 1, index - 1 - _MOST_UNPAGED, -1)):
            if not (lead and earlier and earlier.cause[:1] == lead and not earlier.alarm):
                break
            first, since = earlier, earlier.window.start
        if first and first.onset and first.cause[:1] == lead:
            since = first.onset
    else:
        what = f"{incident_reason(incident)}."
    if incident.until is None:
        return Verdict("bad", "Alarm", f"Drift since {moment(since)} in {what}", incident.id)
    if exhibit and (later := [name for name in _gained(incident) if name not in exhibit.cause]):
        what = f"{what.removesuffix('.')}. Later also in {listed(later)}."
    return Verdict("doubt", "Closed", f"Drift from {moment(since)} to {moment(incident.until)} in {what}", incident.id)


def monitor_verdicts(
    status: MonitorStatus, problems: list[Problem], latest: IncidentRecord | None, windows: Windows, now: float | None
) -> list[Verdict]:
    """Everything that is true of a monitor, the gravest first. `now` is given for one that is still running."""
    found = [
        Verdict("bad" if p.down else "doubt", _WORDS.get(p.name, p.name.replace("_", " ").capitalize()), p.sentence)
        for p in problems
    ]
    after_failure = 1 if any(problem.name == "failed" for problem in problems) else 0
    if latest and latest.until is None:  # The store knows this even when the monitor has failed to start.
        found[after_failure:after_failure] = _alarms(latest, windows)
    elif status.incident:
        sentence = f"Drift since {moment(status.incident.since)} in {incident_reason(status.incident)}."
        found.insert(after_failure, Verdict("bad", "Alarm", sentence))
    elif latest and now and now - (latest.closed_time or 0) < RECOVERY_SECONDS and not status.accepted:
        found.append(Verdict("doubt", "Just closed", incident_verdict(latest, windows).sentence, latest.id))
    if last := status.last:
        found += _of_last_window(status, last)
    elif not any(problem.name in ("failed", "starting") for problem in problems):
        arrived = f"no window has closed after {status.rows:,} rows" if status.rows else "no rows have arrived"
        found.append(Verdict("doubt", "No data", f"No verdict yet: {arrived}."))
    if found:
        return found
    if not latest:
        return [Verdict("calm", "OK", "No drift now, and there has been no incident.")]
    return [Verdict("calm", "OK", f"No drift now. The last incident was in {causes(latest)}.", latest.id)]


def rejections(counts: Mapping[str, int]) -> str:
    """What was set aside, each count with its unit: a file may hold a whole day.

    >>> rejections({"unreadable_file": 5, "late": 1})
    '5 unreadable files, 1 late row'
    """
    return ", ".join(counted(count, _SET_ASIDE.get(why, f"{why} row")) for why, count in counts.items() if count)


def _alarms(incident: IncidentRecord, windows: Windows) -> Iterator[Verdict]:
    """What paged, and then the causes that the incident has gained since, however strong those are."""
    yield incident_verdict(incident, windows)
    for name in _gained(incident)[:_MOST_WIDENINGS]:
        if window := windows(incident.blamed[name]):
            change = next((f": {each.summary}" for each in window.columns if each.name == name and each.drift), ".")
            yield Verdict("bad", "Widened", f"Since {moment(window.window.start)} also in {name}{change}", incident.id)


def _gained(incident: IncidentRecord) -> list[str]:
    later = (name for name in incident.cause if incident.blamed.get(name, -1) > incident.first_window)
    return [name for name in later if name != incident.paged]


def _of_last_window(status: MonitorStatus, last: WindowResult) -> Iterator[Verdict]:
    if status.accepted:
        if status.undoable == "dismiss":
            yield Verdict("doubt", "Dismissed", "The incident was a false alarm. No window has closed since.")
        else:
            yield Verdict("doubt", "Accepted", "The reference has changed on request. No window has closed since.")
    elif last.status == "drift" and not status.incident:
        yield Verdict("doubt", "Drift", f"No incident is open, but the last window drifted in {reason(last)}")
    elif status.incident and last.cause and last.cause[0] not in status.incident.cause:
        yield Verdict("bad", "New", f"The last window also drifted in {reason(last)}")
