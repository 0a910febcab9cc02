"""The intake of a monitor: it counts rows, assigns them to windows, and hands each closed one to the tracker."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from driftwatch.detect.reference import Reference
from driftwatch.encode.buffers import Rows as PlainRows
from driftwatch.engine.side import select
from driftwatch.errors import DataError, OptionError
from driftwatch.monitor.assigner import Closed, TimeAssigner, WindowAssigner
from driftwatch.monitor.journal import Action, Entry
from driftwatch.monitor.rejections import Rejections
from driftwatch.monitor.spill import Part, SpillStore
from driftwatch.monitor.tracker import Tracker
from driftwatch.options import MonitorOptions
from driftwatch.phrases import counted, listed
from driftwatch.results import Incident, MonitorStatus, WindowResult
from driftwatch.sources.base import Rejection

log = logging.getLogger("driftwatch")

_STORED_STATUS = ("windows", "rows", "rejected", "alarms", "last_row_time", "last_window_time", "accepted")


class Engine:
    """Everything that a monitor knows. `state` and `parts` together are enough to resume it exactly.

    A method that returns an iterator does its work as that is read. An engine that was left half-way is of no more use.
    """

    def __init__(self, reference: Reference, options: MonitorOptions, scratch: Path | None = None) -> None:
        if options.lateness is not None and options.window.unit != "seconds":
            raise OptionError(f"--lateness needs windows of event time, such as 1h, but --window is {options.window}")
        self.reference, self.options = reference, options
        self.selection = select(options, reference.layout)
        self._spill = SpillStore(scratch)
        self._assigner = (TimeAssigner if options.window.unit == "seconds" else WindowAssigner)(options, self._spill)
        self.tracker = Tracker(reference, options, self._spill)
        self._status = MonitorStatus(options.name)
        self._waiting_since: float | None = None
        """When the first rows since the last window arrived."""
        self._rejections = Rejections()
        self._incidents = 0
        """How many have opened, which is the id of the latest."""
        self.journal: list[Entry] = []
        """The steps that are not stored yet."""

    def check_first_rows(self, rows: PlainRows) -> None:
        """Refuse first rows that lack the time column. Later ones are only set aside."""
        name, is_first = self.options.time_column, rows.num_rows and not self._status.rows
        if self.options.window.unit == "seconds" and is_first and name not in rows.schema.names:
            raise DataError(f"the data has no time column {name!r}. It has {listed(rows.schema.names, most=20)}")

    def add(self, rows: PlainRows) -> Iterator[WindowResult]:
        if rows.num_rows:
            self._status = replace(self._status, rows=self._status.rows + rows.num_rows, last_row_time=time.time())
            self._waiting_since = self._waiting_since or self._status.last_row_time
            for event in self._assigner.add(rows):
                if isinstance(event, Rejection):
                    self.reject(event)
                else:
                    yield self._close(event)

    def reject(self, rejection: Rejection) -> None:
        self._rejections.add(rejection)
        self._status = replace(self._status, rejected=_plus(self._status.rejected, rejection.reason, rejection.count))

    def end_file(self) -> Iterator[WindowResult]:
        return map(self._close, self._assigner.end_file())

    def wait(self, seconds: float) -> Iterator[WindowResult]:
        return map(self._close, self._assigner.wait(seconds))

    def flush(self) -> Iterator[WindowResult]:
        yield from map(self._close, self._assigner.flush())
        for note in self._rejections.notes:
            log.warning("No window reports this yet: %s", note)

    def act(self, action: Action) -> Action:
        """Carry out feedback, and return it with what came of it."""
        before, last = self._status.incident, self._status.last
        summary = f"The new reference is the last {counted(self.tracker.accept(), 'window')}."
        incident = self._open_incident()
        concerned = before or incident
        done = replace(
            action,
            time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            window=last.window.index if last else None,
            incident=concerned.id if concerned else None,
            summary=summary,
        )
        self._status = replace(self._status, incident=incident, accepted=True)
        self.journal.append(Entry(done, incident))
        return done

    def status(self) -> MonitorStatus:
        since, latest = self._waiting_since, self._status.last_row_time
        return replace(
            self._status,
            event_time=self._assigner.event_time,
            reference_window_rows=self.tracker.window_rows,
            overdue=bool(since and latest and latest - since > self._assigner.patience),
        )

    @property
    def parts(self) -> dict[int, Part]:
        return {part.number: part for part in (*self._assigner.parts, *self.tracker.parts)}

    def state(self) -> dict[str, Any]:
        return {
            "status": {name: getattr(self._status, name) for name in _STORED_STATUS},
            "waiting_since": self._waiting_since,
            "assigner": self._assigner.state(),
            "tracker": self.tracker.state(),
            "incidents": self._incidents,
            "rejected": [[total.reason, total.count, total.detail] for total in self._rejections.totals],
            "next_part": self._spill.next_number,
        }

    def restore(
        self, state: Mapping[str, Any], rows: Iterable[tuple[int, PlainRows]], last: WindowResult | None
    ) -> None:
        self._spill.next_number = max(self._spill.next_number, state["next_part"])
        parts = {number: self._spill.put([table], number) for number, table in rows}
        self._assigner.restore(state["assigner"], parts)
        self.tracker.restore(state["tracker"], parts)
        self._incidents = state["incidents"]
        self._rejections = Rejections(Rejection(*total) for total in state["rejected"])
        self._status = MonitorStatus(self.options.name, last, self._open_incident(), **state["status"])
        self._waiting_since = state["waiting_since"]

    def _open_incident(self) -> Incident | None:
        incident = self.tracker.incident
        return incident and replace(incident, id=self._incidents)

    def _close(self, window: Closed) -> WindowResult:
        rejections, self._rejections = self._rejections, Rejections()
        status, earlier_alarms = self._status, self.tracker.alarms
        result = self.tracker.observe(window, sum(status.windows.values()), rejections)
        if result.incident and not (status.incident and status.incident.since == result.incident.since):
            self._incidents += 1
        incident, alarms = self._open_incident(), self.tracker.alarms
        result = replace(result, incident=incident)
        self._status = replace(
            status,
            last=result,
            incident=incident,
            alarms=status.alarms + alarms - earlier_alarms,  # The tracker's own count goes back with an undo.
            windows=_plus(status.windows, result.status, 1),
            last_window_time=time.time(),
            accepted=False,
        )
        self._waiting_since = None
        self.journal.append(Entry(result, incident, alarms > earlier_alarms))
        if self.tracker.has_lasted:
            log.warning(
                "Accepted the incident as the new normal. %s", self.act(Action("accept", by="--accept-after")).summary
            )
        return result


def _plus(counts: Mapping[str, int], key: str, more: int) -> dict[str, int]:
    return {**counts, key: counts.get(key, 0) + more}
