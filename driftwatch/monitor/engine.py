"""The intake of a monitor: it counts rows, assigns them to windows, and hands each closed one to the tracker."""

import contextlib
import functools
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from driftwatch.detect.reference import Reference
from driftwatch.encode.buffers import Rows
from driftwatch.encode.windows import MICROSECONDS, NO_TIME, Windowing
from driftwatch.engine.side import select
from driftwatch.errors import DataError, OptionError
from driftwatch.monitor import snapshots
from driftwatch.monitor.arrivals import Arrivals
from driftwatch.monitor.assigner import Closed, WindowAssigner
from driftwatch.monitor.feedback import Feedback
from driftwatch.monitor.gaps import MOST_EMPTY
from driftwatch.monitor.health import Counters, with_counts_noted
from driftwatch.monitor.identity import Changes
from driftwatch.monitor.journal import Action, Entry, iso_time
from driftwatch.monitor.measuring import completed
from driftwatch.monitor.rejections import Rejections, late_rows
from driftwatch.monitor.spill import Part, SpillStore, rows_in
from driftwatch.monitor.timing import TimeAssigner
from driftwatch.monitor.tracker import Snapshot, Tracker
from driftwatch.monitor.upgrade import measured_if_old
from driftwatch.options import MonitorOptions
from driftwatch.phrases import listed
from driftwatch.results import Incident, MonitorStatus, WindowResult
from driftwatch.sources.base import Delivery, Rejection

log = logging.getLogger("driftwatch")

_STORED_STATUS = (
    "windows",
    "rows",
    "rejected",
    "alarms",
    "last_row_time",
    "last_window_time",
    "accepted",
    "last_rejected",
    "realised",
    "_earlier_counts",
    "_counts_at_verdict",
)


class Stored(NamedTuple):
    """What an engine resumes from."""

    state: Mapping[str, Any]
    parts: Iterable[tuple[int, Rows]]
    record: Callable[[str], dict[str, Any]]
    last: WindowResult | None
    changes: Changes


class Engine:
    """Everything that a monitor knows. `state`, `parts` and `records` together are enough to resume it exactly.

    A method that returns an iterator does its work as that is read. An engine that was left half-way is of no more use.
    """

    def __init__(
        self, reference: Reference, options: MonitorOptions, scratch: Path | None = None, stored: Stored | None = None
    ) -> None:
        if options.lateness is not None and options.window.unit != "seconds":
            raise OptionError(f"--lateness needs windows of event time, such as 1h, but --window is {options.window}")
        self.reference, self.options = reference, options
        self._by_time = options.window.unit == "seconds"
        self.selection = select(options, reference.layout)
        self.arrivals = Arrivals.of(stored.state["arrivals"]) if stored else Arrivals()
        self._spill = SpillStore(scratch)
        self._assigner = WindowAssigner(options, self._spill)
        if self._by_time:
            self._assigner = TimeAssigner(options, self._spill, reference.whole.sample, self.arrivals)
        self.waiting: dict[int, Closed] = {}
        """A table's windows that have been read since they were last judged, by their keys."""
        self.revisions: dict[int, int] = {}
        """How often each of the recent windows has been judged again, by its index."""
        self._status = with_counts_noted(MonitorStatus(options.name, _counts_at_verdict=(0, 0, 0, 0)))
        self._waiting_since: float | None = None
        """When the first rows since the last window arrived."""
        self._rejections = Rejections()
        self._incidents = 0
        """How many have opened, which is the id of the latest."""
        self.journal: list[Entry] = []
        """The steps that are not stored yet."""
        if stored:
            self._restore(stored)
        else:
            self._track(None)

    def check_first_rows(self, rows: Rows) -> None:
        """Refuse first rows that lack the time column. Later ones are only set aside."""
        name, is_first = self.options.time_column, rows.num_rows and not self._status.rows
        if self._by_time and is_first and name not in rows.schema.names:
            raise DataError(f"the data has no time column {name!r}. It has {listed(rows.schema.names, most=20)}")

    def count(self, rows: int) -> None:
        """Note that rows have come."""
        if rows:
            status = with_counts_noted(self._status)
            self._status = replace(status, rows=status.rows + rows, last_row_time=time.time())
            self._waiting_since = self._waiting_since or self._status.last_row_time

    def give_up_rows(self) -> dict[int, Closed]:
        """The rows of the open windows, to a reconciler that takes over."""
        assert isinstance(self._assigner, TimeAssigner)
        return self._assigner.give_up()

    def take(self, delivery: Delivery, strict: bool) -> Iterator[WindowResult]:
        """Do all that a delivery calls for. If `strict`, first rows without the time column are an error."""
        for rows in self._batches([delivery], strict):
            yield from self._add(rows)
        if delivery.ends_file:
            yield from self.settle(self._assigner.end_file())

    def take_all(self, deliveries: Iterable[Delivery]) -> Iterator[WindowResult]:
        """Take data that is all there, as one file. In whatever order it comes, none of it is late."""
        for rows in self._assigner.in_order(self._batches(deliveries, strict=True)):
            yield from self._add(rows)
        yield from self.settle(self._assigner.end_file())

    def _batches(self, deliveries: Iterable[Delivery], strict: bool) -> Iterator[Rows]:
        for delivery in deliveries:
            for rejection in delivery.rejected:
                self.reject(rejection)
            if delivery.batch is not None and delivery.batch.num_rows:
                if strict:
                    self.check_first_rows(delivery.batch)
                yield delivery.batch

    def _add(self, rows: Rows) -> Iterator[WindowResult]:
        self.count(rows.num_rows)
        return self.settle(self._assigner.add(rows))

    def reject(self, rejection: Rejection) -> None:
        self._rejections.add(rejection)
        kind = "file" if rejection.reason == "unreadable_file" else "row"
        self._status = replace(
            with_counts_noted(self._status),
            rejected=_plus(self._status.rejected, rejection.reason, rejection.count),
            last_rejected={**self._status.last_rejected, kind: rejection.detail},
        )

    def wait(self, seconds: float) -> Iterator[WindowResult]:
        return self.settle(self._assigner.wait(seconds))

    def flush(self) -> Iterator[WindowResult]:
        yield from self.settle(self._assigner.flush())
        for note in self._rejections.notes:
            log.warning("No window reports this yet: %s", note)

    def settle(self, events: Iterable[Closed | Rejection], in_full: bool = True) -> Iterator[WindowResult]:
        """Judge each window, for the first time or again, and count what is set aside."""
        for event in events:
            if isinstance(event, Rejection):
                self.reject(event)
            elif event.index is not None:
                yield self.judge(event)
            elif self._by_time and (earlier := self.tracker.remembered(event.span)):
                yield self.judge(completed(self.tracker.detector, earlier, event))
            elif event.is_late:
                self.reject(late_rows(event.rows, str(event.start)))
            else:
                yield from map(self.judge, self.tracker.overdue(self.next_index))
                yield self.judge(event, in_full)

    def judge(self, window: Closed, in_full: bool = True) -> WindowResult:
        """A window with an `index` is judged again. A replay needs only the outline of most results."""
        self._end_mutes(window.span.start)
        rejections, self._rejections = self._rejections, Rejections()
        status, earlier_alarms = self._status, self.tracker.incidents.count
        if window.index is None:
            result, bands = self.tracker.observe(window, self.next_index, rejections, in_full)
            self._note_first_verdict(result, window)
        else:
            result, bands = self.tracker.revise(window, window.index, rejections)
            self.revisions[window.index] = self.revisions.get(window.index, 0) + 1
            result = replace(result, window=replace(result.window, revision=self.revisions[window.index]))
        if result.incident and not (status.incident and status.incident.since == result.incident.since):
            self._incidents += 1
        incident, alarms = self._open_incident(), self.tracker.incidents.count
        result = replace(result, incident=incident)
        self._status = replace(
            self._status,
            last=result if result.window.index == self.next_index - 1 else status.last,
            incident=incident,
            alarms=status.alarms + alarms - earlier_alarms,  # The tracker's own count goes back with an undo.
        )
        realised = result.model.realised if result.model else None
        if realised is not None and (not status.realised or result.window.index >= status.realised[0]):
            self._status = replace(self._status, realised=(result.window.index, realised))
        self.journal.append(Entry(result, incident, alarms > earlier_alarms, time.time(), bands))
        self._end_mutes(window.span.end)
        if window.index is None and self.tracker.has_lasted:
            with contextlib.suppress(OptionError):  # In an outage there is nothing to accept until rows come again.
                log.warning("%s", self.act(Action("accept", by="--accept-after")).summary)
        return result

    def _note_first_verdict(self, result: WindowResult, window: Closed) -> None:
        status, oldest = self._status, result.window.index - self.options.revisited_windows - MOST_EMPTY
        self._status = replace(
            status,
            windows=_plus(status.windows, result.status, 1),
            last_window_time=time.time(),
            accepted=False,
            _counts_at_verdict=Counters.of(status, time.time()) if window.rows else status._counts_at_verdict,
        )
        self._waiting_since = None
        self._feedback.count(window.rows)
        self.revisions = {index: count for index, count in self.revisions.items() if index >= oldest}

    def act(self, action: Action) -> Action:
        """Carry out feedback, and return it with what came of it."""
        asked = replace(action, window=self._last_index)
        done = self._feedback.apply(asked, self._event_time if self._by_time else time.time())
        if done.kind in ("accept", "dismiss", "undo"):
            self._status = replace(self._status, accepted=done.kind != "undo")
        return self._log(done)

    def status(self) -> MonitorStatus:
        since, latest = self._waiting_since, self._status.last_row_time
        return replace(
            self._status,
            muted=self._feedback.muted,
            undoable=self._feedback.undoable,
            event_time=self._event_time,
            reference_window_rows=self.tracker.detector.window_rows,
            stall_after=self.options.stall_after or max(MonitorStatus.stall_after, self.arrivals.pause / MICROSECONDS),
            overdue=bool(since and latest and latest - since > self._assigner.patience),
        )

    @property
    def parts(self) -> dict[int, Part]:
        return {part.number: part for part in self._assigner.parts}

    @property
    def records(self) -> dict[str, snapshots.Content]:
        records = {snapshots.waiting_key(key, w): snapshots.waiting_content(w) for key, w in self.waiting.items()}
        for snapshot in *self._feedback.snapshots, self.tracker.snapshot():
            records |= snapshots.records(snapshot)
        return records

    @property
    def next_index(self) -> int:
        return sum(self._status.windows.values())

    def state(self) -> dict[str, Any]:
        return {
            "status": {name: getattr(self._status, name) for name in _STORED_STATUS},
            "waiting_since": self._waiting_since,
            "assigner": self._assigner.state(),
            "arrivals": asdict(self.arrivals),
            "waiting": [[key, snapshots.waiting_key(key, window)] for key, window in self.waiting.items()],
            "revisions": list(self.revisions.items()),
            "tracker": snapshots.to_state(self.tracker.snapshot()),
            "feedback": self._feedback.state(),
            "incidents": self._incidents,
            "rejected": [[total.reason, total.count, total.detail] for total in self._rejections.totals],
            "next_part": self._spill.next_number,
        }

    def _restore(self, stored: Stored) -> None:
        state, last, changes = stored.state, stored.last, stored.changes
        self._spill.next_number = max(self._spill.next_number, state["next_part"])
        self._assigner.restore(state["assigner"], {key: self._spill.put([rows], key) for key, rows in stored.parts})
        self._restore_tracking(stored)
        self._incidents, self.revisions = state["incidents"], dict(state["revisions"])
        for key, name in state["waiting"]:
            self.waiting[key] = snapshots.waiting_window(Closed.at(key, Windowing(self.options)), stored.record(name))
        self._rejections = Rejections(Rejection(*total) for total in state["rejected"])
        self._status = MonitorStatus(self.options.name, last, self._open_incident(), **state["status"])
        self._waiting_since = state["waiting_since"]
        if changes:
            self._feedback.overlook(changes.removed, math.inf)
            # The rows that wait in open windows were read without the new columns.
            held = rows_in(self._assigner.parts) + sum(w.rows for w in self.waiting.values())
            self._feedback.overlook(changes.added, held)
            summary = str(changes)
            if changes.added:
                summary += " Past windows were read without the new columns, so the reference is the fitted one again."
            done = self._log(Action("reconfigure", [*changes.added, *changes.removed], summary=summary))
            log.warning("%s", done.summary)

    def _track(self, snapshot: Snapshot | None) -> None:
        self.tracker = Tracker(self.reference, self.options, snapshot)
        self._feedback = Feedback(self.tracker, self.options.timezone)

    def _restore_tracking(self, stored: Stored) -> None:
        read, changes, feedback = functools.cache(stored.record), stored.changes, stored.state["feedback"]

        def load(state: Mapping[str, Any]) -> Snapshot:
            return measured_if_old(snapshots.from_state(state, read), self.reference, self.options)

        snapshot = load(stored.state["tracker"])
        if changes.added or changes.removed:
            snapshot = Snapshot(snapshot.memory, {**snapshot.facts, "running": None})
            feedback = feedback | {"undo": []}
        if changes:
            snapshot = snapshots.reconfigured(snapshot, self.reference, self.options, is_wider=bool(changes.added))
        self._track(snapshot)
        self._feedback.restore(feedback, load)

    def _log(self, action: Action) -> Action:
        before, incident = self._status.incident, self._open_incident()
        concerned, summary = before or incident, action.summary
        if concerned and not (before and incident):
            summary += f" Incident {concerned.id} is {'closed' if before else 'open again'}."
        id = concerned.id if concerned else None
        action = replace(action, time=iso_time(time.time()), window=self._last_index, incident=id, summary=summary)
        self._status = replace(self._status, incident=incident)
        self.journal.append(Entry(action, incident, time=time.time()))
        return action

    @property
    def _last_index(self) -> int | None:
        return self._status.last.window.index if self._status.last else None

    @property
    def _event_time(self) -> float | None:
        return None if self.arrivals.latest == NO_TIME else self.arrivals.latest / MICROSECONDS

    def _end_mutes(self, event_time: int) -> None:
        if columns := self._feedback.expired(event_time / MICROSECONDS if self._by_time else time.time()):
            self.act(Action("unmute", columns, by="--until"))

    def _open_incident(self) -> Incident | None:
        incident = self.tracker.incidents.public()
        return incident and replace(incident, id=self._incidents)


def _plus(counts: Mapping[str, int], key: str, more: int) -> dict[str, int]:
    return {**counts, key: counts.get(key, 0) + more}
