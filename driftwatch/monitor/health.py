"""Whether a monitor is doing its job. The pages, /healthz, the API and the metrics all ask here.

Health is about the monitor, not the data: one with an open incident can be perfectly healthy.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, Protocol

from driftwatch.phrases import listed
from driftwatch.results import MonitorStatus, WindowResult

ProblemName = Literal["failed", "source_down", "starting", "stalled", "overdue", "too_few_rows", "blind"]

_LONGEST_SILENCE = 3600
"""Seconds without data, unless two windows take longer."""


class Observable(Protocol):
    """A monitor that another thread may look at without waiting."""

    @property
    def status(self) -> MonitorStatus: ...

    @property
    def ready(self) -> bool:
        """Whether the counters and the incident in `status` have been restored."""


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong. With one that is `down`, the monitor cannot judge its data at all."""

    name: ProblemName
    sentence: str
    down: bool = False


def problems(status: MonitorStatus, ready: bool, now: float | None) -> list[Problem]:
    """What is wrong, the gravest first. `now` is None for a run that has ended, which cannot stall.

    >>> [problem.name for problem in problems(MonitorStatus("orders", outage="no broker"), True, None)]
    ['source_down']
    """
    return list(_problems(status, ready, now))


def _problems(status: MonitorStatus, ready: bool, now: float | None) -> Iterator[Problem]:
    if status.failure is not None:
        yield Problem("failed", f"The monitor has stopped: {status.failure}", down=True)
    elif not ready:
        yield Problem("starting", "No verdict yet: the reference is being read.")
    if status.outage is not None:
        yield Problem("source_down", f"The source cannot be read: {status.outage}", down=True)
    if now and status.last_row_time and now - status.last_row_time > _longest_silence(status.last):
        since = datetime.fromtimestamp(status.last_row_time, UTC)
        yield Problem("stalled", f"No data has arrived since {since:%Y-%m-%d %H:%M:%S} UTC.")
    if status.overdue:
        yield Problem("overdue", "Rows arrive, but no window closes: their times are stuck or wrong.")
    if status.last and status.last.status == "too_few_rows":
        yield Problem("too_few_rows", "The last window had too few rows to be judged.")
    if status.last and status.last.blind:
        yield Problem("blind", f"Even a gross change would pass unseen in {listed(status.last.blind)}.")


def _longest_silence(last: WindowResult | None) -> float:
    if last and isinstance(last.window.start, str) and isinstance(last.window.end, str):
        with contextlib.suppress(ValueError):  # A window of wrong times can end after the year 9999.
            length = datetime.fromisoformat(last.window.end) - datetime.fromisoformat(last.window.start)
            return max(2 * length.total_seconds(), _LONGEST_SILENCE)
    return _LONGEST_SILENCE
