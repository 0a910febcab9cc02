"""One fault, one message: which tables' incidents are the same, and which of them tells of it."""

import contextlib
import math
from collections.abc import Mapping
from datetime import datetime

from driftwatch.errors import StorageError
from driftwatch.monitor.journal import IncidentRecord
from driftwatch.outputs.notifications import Receiver
from driftwatch.results import Finding
from driftwatch.service.config import MonitorConfig
from driftwatch.service.lineage import Lineage
from driftwatch.service.monitors import Served
from driftwatch.service.visited import LONGEST_WAIT, Visited

_FOLLOWER_WAIT = 5.0
_RECENT_INCIDENTS = 5
_OF_VALUES = {"distribution", "extremes", "content", "profile", "novelty", "slice"}
"""Which of these checks sees a change of a column's values best depends on the table's size."""
_SAME_COLUMN, _RENAMED = 2.0, 1.1
"""By what factor two changes may differ in size."""


def is_excused(served: Served, now: float) -> bool:
    return isinstance(served.monitor, Visited) and served.monitor.is_excused(now)


class Kin:
    """The fleet keeps its attributes up to date, by replacing them."""

    def __init__(self) -> None:
        self.monitors: Mapping[str, Served] = {}
        self.configs: Mapping[str, MonitorConfig] = {}
        self.lineage = Lineage([])

    def is_waiting(self, name: str, since: float, now: float) -> bool:
        """Whether a relative has yet to be looked at. Each of those is asked to hurry."""
        is_waiting = False
        for served in filter(None, map(self.monitors.get, self.lineage.relatives(name))):
            if not isinstance(served.monitor, Visited):
                is_waiting |= now - since < _FOLLOWER_WAIT
            elif served.monitor.looked_at < since:
                served.monitor.hurry()
                is_waiting |= now - since < LONGEST_WAIT
        return is_waiting

    def reached(self, name: str, incident: IncidentRecord, to: Receiver, only_open: bool) -> list[str] | None:
        """The tables further down with the same fault. None if one further up tells this receiver of it."""
        rank, others = self.lineage.rank, []
        for other in sorted(self.lineage.relatives(name), key=rank):
            theirs = self._incidents(other)
            if rank(other) > rank(name):
                if any(_explains(incident, each) for each in theirs):
                    others.append(other)
            elif other in self.configs and to.key in (receiver.key for receiver in self.configs[other].notify):
                candidates = (each for each in theirs if each.until is None or not only_open)
                if any(_explains(each, incident) for each in candidates):
                    return None
        return others

    def _incidents(self, name: str) -> list[IncidentRecord]:
        with contextlib.suppress(StorageError, KeyError):
            return self.monitors[name].store.incidents(last=_RECENT_INCIDENTS)
        return []


def _explains(upper: IncidentRecord, lower: IncidentRecord) -> bool:
    """Whether `lower` began while `upper` went on, and has nothing as grave that `upper` lacks."""
    if (lower.severity == "broken" and upper.severity != "broken") or not lower.findings:
        return False
    if isinstance(upper.since, str) and isinstance(lower.since, str):
        upper_since, upper_end, since, end = (
            datetime.fromisoformat(str(time)).timestamp() for time in (upper.since, upper.end, lower.since, lower.end)
        )
        length = (end - since) / (lower.last_window - lower.first_window + 1)
        in_time = upper_since <= since + length and since <= upper_end
    else:  # Windows of rows have no times.
        in_time = upper.until is None
    grave = (finding for finding in lower.findings if finding.severity == lower.severity)
    return in_time and all(any(_is_same(theirs, ours) for theirs in upper.findings) for ours in grave)


def _is_same(first: Finding, second: Finding) -> bool:
    is_same_column = set(first.columns) == set(second.columns)
    if first.statistic != second.statistic:
        return is_same_column and {first.check, second.check} <= _OF_VALUES
    smaller, larger = sorted(map(_size, (first, second)), key=abs)
    is_alike = smaller * larger >= 0 and abs(larger) <= abs(smaller) * (_SAME_COLUMN if is_same_column else _RENAMED)
    # Any two columns can be missing altogether, but only one's copy is off by the same factor.
    return is_alike and (is_same_column or first.check == "distribution")


def _size(finding: Finding) -> float:
    """Of a share it is the difference, and of anything else the logarithm of the ratio."""
    value, expected = finding.value or 0, finding.expected or 0
    if finding.check == "rates" or value * expected < 0:
        return value - expected
    return math.log((abs(value) + 1e-9) / (abs(expected) + 1e-9))
