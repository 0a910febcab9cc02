"""What people tell a monitor: which columns to mute, and which changes are normal. Those can be undone in turn."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from driftwatch.checks.base import FEWEST_WINDOWS
from driftwatch.errors import OptionError
from driftwatch.monitor import snapshots
from driftwatch.monitor.journal import Action, iso_time
from driftwatch.monitor.tracker import Snapshot, Tracker
from driftwatch.options.values import parse_duration
from driftwatch.phrases import counted, listed
from driftwatch.sources.headings import Finder

_LONGEST_NOTE = 2000
_MOST_UNDONE = 10


class _Before(NamedTuple):
    """The tracker as it was before an accept or a dismiss, which came after the window of this index."""

    kind: str
    window: int | None
    columns: list[str]
    snapshot: Snapshot


class Feedback:
    """Carries out actions on a tracker. One that is refused changes nothing."""

    def __init__(self, tracker: Tracker, zone: str) -> None:
        self._tracker, self._zone = tracker, zone
        self.muted: Mapping[str, str | None] = {}
        """Until when each column is muted. It is replaced, never changed, since statuses share it."""
        self._overlooked: dict[str, float] = {}
        """Columns that raise no alarm because they were not read, and for how many more rows."""
        self._steps: list[_Before] = []

    @property
    def undoable(self) -> str | None:
        return self._steps[-1].kind if self._steps else None

    def apply(self, action: Action, now: float | None) -> Action:
        """Return `action` with what came of it. `now` is event time, where there is any."""
        if len(action.note or "") + len(action.by or "") > _LONGEST_NOTE:
            raise OptionError(f"a note can have at most {_LONGEST_NOTE:,} characters")
        if action.until is not None and action.kind != "mute":
            raise OptionError(f"{action.kind} takes no --until")
        if action.columns and action.kind in ("dismiss", "undo"):
            raise OptionError(f"{action.kind} takes no column")
        if not action.columns and action.kind in ("mute", "unmute"):
            raise OptionError(f"name the column to {action.kind}")
        action = replace(action, columns=self._find(action.columns))
        match action.kind:
            case "mute":
                return self._mute(action, now)
            case "unmute":
                return self._unmute(action)
            case "accept" | "dismiss":
                return self._make_normal(action)
            case "undo":
                return self._undo(action)
        raise OptionError(f"there is no action {action.kind!r}")

    def expired(self, now: float) -> list[str]:
        ends = {name: datetime.fromisoformat(until).timestamp() for name, until in self.muted.items() if until}
        return [name for name, end in ends.items() if end <= now]

    def overlook(self, columns: Iterable[str], rows: float) -> None:
        self._overlooked |= dict.fromkeys(columns, rows)
        self.count(0)

    def count(self, rows: int) -> None:
        """Take note of judged rows."""
        if self._overlooked:
            self._overlooked = {name: left - rows for name, left in self._overlooked.items() if left > rows}
            self._tell_tracker()

    @property
    def snapshots(self) -> list[Snapshot]:
        return [step.snapshot for step in self._steps]

    def state(self) -> dict[str, Any]:
        undo = [[*step[:-1], snapshots.to_state(step.snapshot)] for step in self._steps]
        return {"muted": self.muted, "overlooked": self._overlooked, "undo": undo}

    def restore(self, state: Mapping[str, Any], load: Callable[[Mapping[str, Any]], Snapshot]) -> None:
        self.muted, self._overlooked = state["muted"], state["overlooked"]
        self._steps = [_Before(kind, window, columns, load(stored)) for kind, window, columns, stored in state["undo"]]
        self._tell_tracker()

    def _mute(self, action: Action, now: float | None) -> Action:
        until = None if action.until is None else self._expiry(action.until, now)
        self.muted = {**self.muted, **dict.fromkeys(action.columns, until)}
        self._tell_tracker()
        return replace(action, until=until, summary=f"Muted {listed(action.columns)} until {until or 'it is unmuted'}.")

    def _unmute(self, action: Action) -> Action:
        if not (columns := [name for name in action.columns if name in self.muted]):
            raise OptionError(f"{listed(action.columns)} is not muted")
        self.muted = {name: until for name, until in self.muted.items() if name not in columns}
        self._tell_tracker()
        return replace(action, columns=columns, summary=f"Unmuted {listed(columns)}.")

    def _make_normal(self, action: Action) -> Action:
        tracker = self._tracker
        before = _Before(action.kind, action.window, action.columns or list(tracker.causes), tracker.snapshot())
        if action.kind == "dismiss":
            if not tracker.incidents.open:
                raise OptionError("there is nothing to dismiss: no incident is open")
            tracker.dismiss()
            done = replace(action, summary="Dismissed as a false alarm: its windows now count as ordinary.")
        elif self._is_repeated(action):
            return replace(action, summary="That has been settled already, so nothing was changed.")
        else:
            done = _accepted(action, tracker.accept(action.columns))
        self._steps = [*self._steps, before][-_MOST_UNDONE:]
        return done

    def _is_repeated(self, action: Action) -> bool:
        """Two people may answer one page, and a client may retry."""
        causes, steps = set(self._tracker.causes), [step for step in self._steps if step.window == action.window]
        if not steps or causes.intersection(action.columns or causes):
            return False
        return all(any(name in step.columns or not step.columns for step in steps) for name in action.columns)

    def _undo(self, action: Action) -> Action:
        if not self._steps:
            raise OptionError(f"there is nothing to undo: only the last {_MOST_UNDONE} accepts and dismissals can be")
        before, now = self._steps.pop(), self._tracker.snapshot()
        memory = before.snapshot.memory
        # Once another window has closed, or a revised one has paged, only the reference goes back and not the incident.
        is_at_once = action.window == before.window and now.alarms == before.snapshot.alarms
        facts = before.snapshot.facts if is_at_once else now.facts
        self._tracker.restore(Snapshot(replace(memory, history=memory.history.caught_up(now.memory.history)), facts))
        self._tell_tracker()
        return replace(action, summary=f"Took back the last {before.kind}: the reference is as it was before.")

    def _tell_tracker(self) -> None:
        self._tracker.mute({*self.muted, *self._overlooked})

    def _find(self, names: list[str]) -> list[str]:
        """The columns that users mean by `names`. An incident can blame one that the reference lacks."""
        incident = self._tracker.incidents.public()
        columns = self._tracker.detector.layout.names
        known = list(dict.fromkeys([*columns, *self.muted, *(incident.cause if incident else ())]))
        finder = Finder(known)
        if unknown := [name for name in names if not finder.find(name)]:
            raise OptionError(f"the monitor has no column {listed(unknown)}. It has {listed(columns, most=20)}")
        return [known[index] for index in sorted(finder.find_all(names))]

    def _expiry(self, when: str, now: float | None) -> str:
        try:
            try:
                moment = datetime.fromtimestamp(now or time.time(), UTC) + timedelta(seconds=parse_duration(when))
            except ValueError:
                moment = datetime.fromisoformat(when.strip())
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(self._zone))).timestamp()
            until = iso_time(seconds)
        except (ValueError, OverflowError):
            expected = "a date such as 2024-03-06, a time such as 2024-03-06T14:00, or a duration such as 3d"
            raise OptionError(f"--until cannot be {listed([when])}: expected {expected}") from None
        if now is not None and seconds <= now:
            raise OptionError(f"--until {until} has passed: the monitor's time is {iso_time(now)}")
        return until


def _accepted(action: Action, count: int) -> Action:
    """`action`, with what came of learning from `count` windows."""
    if not count:
        return replace(action, summary="Accepted the past windows as they are now. The reference stays the same.")
    windows = counted(count, "window")
    scope = f" of {listed(action.columns)}" if action.columns else ""
    action = replace(action, summary=f"Accepted as the new normal: the reference{scope} is now the last {windows}.")
    if count >= FEWEST_WINDOWS:
        return action
    advice = "If this was a false alarm, undo this and dismiss the incident instead."
    return replace(action, warning=f"The new normal rests on only {windows}, until quiet ones add to it. {advice}")
