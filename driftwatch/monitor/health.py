"""Whether a monitor is doing its job. The pages, /healthz, the API, the metrics and the notifications all ask here.

Health is about the monitor, not the data: one with an open incident can be perfectly healthy. The thresholds are those
of the shipped alerts, without their waiting times, so a monitor is never healthy while one of those fires.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal, NamedTuple, Protocol

from driftwatch.phrases import Phrase, counted, listed
from driftwatch.results import MonitorStatus

ProblemName = Literal[
    "failed",
    "starting",
    "source_down",
    "rejecting",
    "overdue",
    "stalled",
    "low_volume",
    "too_few_rows",
    "no_verdict",
    "undelivered",
    "blind",
]

_MINUTE, _HOUR, _WEEK = 60, 3600, 7 * 86_400
_REJECTED_SHARE, _REJECTED_SECONDS = 0.01, 30 * _MINUTE
_LOW_VOLUME_SHARE, _VOLUME_SECONDS = 0.1, 3 * _HOUR
_FEWEST_ROWS = 30


class Observable(Protocol):
    """A monitor that another thread may look at without waiting."""

    @property
    def status(self) -> MonitorStatus: ...

    @property
    def ready(self) -> bool:
        """Whether the counters and the incident in `status` have been restored."""


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong. With one that is `down`, the monitor cannot judge its data.

    A `sentence` that may quote the data is a `Phrase`.
    """

    name: ProblemName
    sentence: str
    down: bool = False


class Counters(NamedTuple):
    """A monitor's counters at one time, or their increase over some time."""

    time: float
    rows: int
    rejected: int
    files: int
    """Unreadable ones, which `rejected` leaves out."""

    @classmethod
    def of(cls, status: MonitorStatus, now: float) -> "Counters":
        files = status.rejected.get("unreadable_file", 0)
        return cls(now, status.rows, sum(status.rejected.values()) - files, files)

    def since(self, earlier: "Counters") -> "Counters":
        return Counters._make(mine - theirs for mine, theirs in zip(self, earlier, strict=True))


def with_counts_noted(status: MonitorStatus, now: float | None = None) -> MonitorStatus:
    """Call this before the counters change. It keeps them once a minute for half an hour, and hourly for a week."""
    now, earlier = now or time.time(), status._earlier_counts
    if earlier and now - earlier[-1][0] < _MINUTE:
        return status
    kept: dict[float, tuple[float, int, int, int]] = {}
    for counts in earlier:
        if (age := now - counts[0]) < _WEEK + _VOLUME_SECONDS + _HOUR:
            kept.setdefault(counts[0] if age < _REJECTED_SECONDS + _MINUTE else counts[0] // _HOUR, counts)
    return replace(status, _earlier_counts=(*kept.values(), Counters.of(status, now)))


def problems(status: MonitorStatus, ready: bool, now: float | None) -> list[Problem]:
    """What is wrong, the gravest first. `now` is None for a run that has ended, which cannot stall.

    >>> [problem.name for problem in problems(MonitorStatus("orders", outage="no broker"), True, None)]
    ['source_down']
    """
    return list(_problems(status, ready, now))


def _problems(status: MonitorStatus, ready: bool, now: float | None) -> Iterator[Problem]:
    if status.failure is not None:
        yield Problem("failed", _with_reason("The monitor has stopped", status.failure), down=True)
    elif not ready:
        yield Problem("starting", "No verdict yet: the reference is being read.")
    if status.outage is not None:
        yield Problem("source_down", _with_reason("The source cannot be read", status.outage), down=True)
    yield from _rejecting(status, now or time.time())
    if status.overdue:
        yield Problem("overdue", "Rows arrive, but no window closes: their times are stuck or wrong.", down=True)
    heard = status.last_row_time or next((counts[0] for counts in status._earlier_counts), None)
    if now and heard and now - heard > status.stall_after:
        since = datetime.fromtimestamp(heard, UTC)
        yield Problem("stalled", f"No data has arrived since {since:%Y-%m-%d %H:%M:%S} UTC.")
    yield from _low_volume(status, now)
    is_lull = _has_expected_rows(status) and (status.reference_window_rows or 0) >= _FEWEST_ROWS
    if status.last and status.last.status == "too_few_rows" and not is_lull:
        yield Problem("too_few_rows", "The last window had too few rows to be judged.")
    if status.remark:
        yield Problem("no_verdict", status.remark)
    if status.undelivered:
        yield Problem("undelivered", f"A receiver has not taken its notifications ({status.undelivered}).")
    if status.last and status.last.blind:
        yield Problem("blind", f"Even a gross change would pass unseen in {listed(status.last.blind)}.")


def _with_reason(lead: str, reason: str) -> Phrase:
    return Phrase(f"{lead}: {reason}", f"{lead}. The reason is in the log, since it may quote the data.")


def _rejecting(status: MonitorStatus, now: float) -> Iterator[Problem]:
    """A feed that comes once a day is quiet for most half hours, so the time since the last verdict counts too."""
    total = Counters.of(status, now)
    recent = total.since(_counts_at(status, now - _REJECTED_SECONDS - _MINUTE))
    unjudged = total.since(Counters(*status._counts_at_verdict or total))
    is_shut_out = 2 * unjudged.rejected > max(unjudged.rows, status.reference_window_rows or 0)
    if is_shut_out or (unjudged.files and not unjudged.rows):
        yield Problem("rejecting", _set_aside(unjudged, "since the last verdict", status), down=True)
    elif recent.files or recent.rejected > _REJECTED_SHARE * recent.rows:
        is_most = 2 * recent.rejected > max(recent.rows, status.reference_window_rows or 0)
        yield Problem("rejecting", _set_aside(recent, "in the last half hour", status), down=is_most)


def _set_aside(counts: Counters, when: str, status: MonitorStatus) -> Phrase:
    kinds = {"row": counts.rejected, "whole file": counts.files}
    amounts = [counted(count, noun) for noun, count in kinds.items() if count]
    lead = f"Set aside {when}: {' and '.join(amounts)}, with {counted(counts.rows, 'row')} read."
    latest, plain = status.last_rejected.get("file" if counts.files else "row"), f"{lead} The log says why."
    return Phrase(f"{lead} The latest: {latest}" if latest else plain, plain)


def _low_volume(status: MonitorStatus, now: float | None) -> Iterator[Problem]:
    """Windows of rows are always full, so there only the rate can tell."""

    def rows_before(end: float) -> int:
        return _counts_at(status, end).rows - _counts_at(status, end - _VOLUME_SECONDS).rows

    usual = None if _has_expected_rows(status) else status.reference_window_rows
    if status.last and usual and (rows := status.last.rows.current) < _LOW_VOLUME_SHARE * usual:
        yield Problem("low_volume", f"The last window had {counted(rows, 'row')}, where {usual:,.0f} are usual.")
    elif now and _counts_at(status, now - _WEEK - _VOLUME_SECONDS).rows:  # Its first read may be the rows of months.
        rows, then = rows_before(now), rows_before(now - _WEEK)
        if 0 < rows < _LOW_VOLUME_SHARE * then:
            sentence = f"The last three hours brought {counted(rows, 'row')}, and {then:,} a week ago."
            yield Problem("low_volume", sentence)


def _has_expected_rows(status: MonitorStatus) -> bool:
    """A shop that is shut on Sundays has no rows then, and nothing is wrong."""
    return bool(status.last and (expected := status.last.rows.expected) and status.last.rows.current >= expected[0])


def _counts_at(status: MonitorStatus, when: float) -> Counters:
    later = (Counters(*counts) for counts in status._earlier_counts if counts[0] >= when)
    return next(later, Counters.of(status, when))
