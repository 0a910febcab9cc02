"""The inside of a monitor: plain rows in, one verdict a window out, and incidents over them."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from driftwatch.arrays import Floats
from driftwatch.checks.base import MIN_ROWS
from driftwatch.detect.detector import Detector
from driftwatch.detect.inspection import blind_columns, reference_notes
from driftwatch.detect.reference import Reference
from driftwatch.detect.verdict import too_few_rows
from driftwatch.encode.buffers import Rows as PlainRows
from driftwatch.engine.side import select
from driftwatch.errors import DataError, OptionError
from driftwatch.monitor.assigner import Closed, TimeAssigner, WindowAssigner
from driftwatch.monitor.baseline import Baseline
from driftwatch.monitor.incidents import Incidents
from driftwatch.monitor.judging import judge_window
from driftwatch.monitor.rejections import Rejections
from driftwatch.monitor.spill import Part, SpillStore
from driftwatch.options import MonitorOptions
from driftwatch.phrases import listed
from driftwatch.results import MonitorStatus, Result, Rows, Running, WindowResult, WindowSpan
from driftwatch.sources.base import Rejection

log = logging.getLogger("driftwatch")

_STORED_STATUS = ("windows", "rows", "rejected", "last_row_time", "last_window_time", "accepted")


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
        self._baseline = Baseline(reference, options, self._spill)
        self._incidents = Incidents(self._baseline.detector, options.alarm_budget)
        self._status = MonitorStatus(options.name)
        self._waiting_since: float | None = None
        """When the first rows since the last window arrived."""
        self._running: Floats | None = None
        self._rejections = Rejections()
        self._blind: list[str] = []
        self._window_rows = self._baseline.detector.window_rows
        self._follow(self._baseline.detector)
        for note in reference_notes(self._detector):
            log.warning("%s", note)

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

    def accept(self) -> int:
        """Returns the number of windows in the new reference."""
        incident = self._incidents.open
        windows = self._baseline.accept(incident.calm if incident else 0)
        self._incidents.close()
        self._running, self._status = None, replace(self._status, accepted=True)
        self._follow(self._baseline.detector)
        self._incidents.follow(self._detector)
        return windows

    def status(self) -> MonitorStatus:
        since, latest = self._waiting_since, self._status.last_row_time
        return replace(
            self._status,
            incident=self._incidents.public,
            alarms=self._incidents.count,
            event_time=self._assigner.event_time,
            reference_window_rows=self._window_rows,
            overdue=bool(since and latest and latest - since > self._assigner.patience),
        )

    @property
    def parts(self) -> dict[int, Part]:
        return {part.number: part for part in (*self._assigner.parts, *self._baseline.parts)}

    def state(self) -> dict[str, Any]:
        return {
            "status": {name: getattr(self._status, name) for name in _STORED_STATUS},
            "waiting_since": self._waiting_since,
            "cutter": self._assigner.state(),
            "baseline": self._baseline.state(),
            "incidents": self._incidents.state(),
            "running": None if self._running is None else self._running.tolist(),
            "rejected": [[total.reason, total.count, total.detail] for total in self._rejections.totals],
            "next_part": self._spill.next_number,
        }

    def restore(
        self, state: Mapping[str, Any], rows: Iterable[tuple[int, PlainRows]], last: WindowResult | None
    ) -> None:
        self._spill.next_number = max(self._spill.next_number, state["next_part"])
        parts = {number: self._spill.put([table], number) for number, table in rows}
        self._assigner.restore(state["cutter"], parts)
        self._baseline.restore(state["baseline"], parts)
        self._running = None if state["running"] is None else np.array(state["running"])
        self._follow(self._baseline.detector)
        self._incidents.follow(self._detector)
        self._incidents.restore(state["incidents"])
        self._rejections = Rejections(Rejection(*total) for total in state["rejected"])
        self._status = MonitorStatus(self.options.name, last, **state["status"])
        self._waiting_since = state["waiting_since"]

    def _follow(self, detector: Detector) -> None:
        self._detector, before = detector, self._blind
        self._blind = blind_columns(detector)
        if newly := [name for name in self._blind if name not in before]:
            log.warning(
                "Blind in %s: the reference varies so much there that a gross change would pass.", listed(newly)
            )

    def _close(self, window: Closed) -> WindowResult:
        index = sum(self._status.windows.values())
        judged, incident = self._judge(window, index), self._incidents.public
        result = WindowResult(
            **vars(judged),
            window=WindowSpan(index, window.start, window.end),
            alarm=incident is not None,
            incident=incident,
            running=self._running_estimate(),
        )
        windows = _plus(self._status.windows, result.status, 1)
        self._status = replace(self._status, last=result, windows=windows, last_window_time=time.time(), accepted=False)
        self._waiting_since = None
        self._adapt()
        return result

    def _judge(self, window: Closed, index: int) -> Result:
        detector, rejections, self._rejections = self._detector, self._rejections, Rejections()
        if window.rows < MIN_ROWS:
            rows = Rows(detector.reference.rows, window.rows, rejections.count)
            return too_few_rows(rows, detector.null, self.options.method, rejections.notes)
        verdict = judge_window(detector, window, index)
        result = verdict.result(rejections.count, self._blind, rejections.notes)
        widest = detector.joint.widest(detector.tally_of(detector.joint, verdict.findings))
        self._running = widest if self._running is None else self._running + widest
        self._incidents.observe(verdict, window.start)
        in_incident = self._incidents.open is not None
        self._baseline.observe(str(window.start), verdict.summary.sample, result.status == "drift", in_incident)
        return result

    def _running_estimate(self) -> Running:
        total = None if self._running is None else self._detector.joint.estimate(self._running)
        return Running(total.rows, total.mmd2, total.stderr, total.z) if total else Running(0, None, None, None)

    def _adapt(self) -> None:
        """Between two windows, take up a reference that has rolled on, or an incident that has lasted long enough."""
        incident, patience = self._incidents.open, self.options.accept_after
        if incident and patience and not incident.calm and incident.windows >= patience:
            log.warning("Accepted the incident as the new normal, from its last %d windows.", self.accept())
        elif self._baseline.detector is not self._detector:
            self._follow(self._baseline.detector)
            self._incidents.roll(self._detector)


def _plus(counts: Mapping[str, int], key: str, more: int) -> dict[str, int]:
    return {**counts, key: counts.get(key, 0) + more}
