"""Telling a monitor's receivers of its incidents and its health: in order, and at least once.

An incident's events are stored in the transaction of their window. This keeps how far each receiver has got in them,
and the messages on health that still wait for it. That is a file beside the database, so that a monitor that cannot
open its state is reported too.
"""

import contextlib
import logging
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from driftwatch.errors import StorageError
from driftwatch.files import local_path
from driftwatch.monitor.database import lock, make_private
from driftwatch.monitor.health import ProblemName, problems
from driftwatch.monitor.journal import IncidentEvent
from driftwatch.monitor.store import Store
from driftwatch.outputs.notifications import ENDINGS, Message, Receiver, Refused, Undelivered, Unreachable
from driftwatch.outputs.privacy import message_without_values
from driftwatch.phrases import harmless
from driftwatch.service.kin import Kin, is_excused
from driftwatch.service.logs import current_monitor
from driftwatch.service.messages import health_message, incident_message, is_grave, thread_of
from driftwatch.service.monitors import Served
from driftwatch.service.outages import save_quietly
from driftwatch.service.visited import PAST_EVENTS

FILE_NAME = "outbox.json"
POLL_SECONDS = 0.25
FIRST_DELAY, LONGEST_DELAY = 1.0, 60.0
PATIENCE = 5.0
"""How many seconds a problem must last, or be gone, before that is told."""
_LONGER_PATIENCE: dict[ProblemName, float] = {
    "source_down": 30,
    "undelivered": 300,
    "low_volume": 900,
    "starting": 1800,
    "too_few_rows": 3600,
}
_UNTOLD = ("blind", "no_verdict")
REFUSAL_SECONDS = 86_400
"""For how long a message that was refused for good keeps the monitor from looking healthy."""
_GIVE_UP_SECONDS = 86_400
"""A message that is answered with errors for so long counts as refused, or it would hold up the later ones for ever."""
_MOST_WAITING = 100
"""Of messages on health, for one receiver. The oldest make room."""

log = logging.getLogger("driftwatch")


@contextlib.contextmanager
def claim_outboxes(folder: Path | None) -> Iterator[bool]:
    """Whether this process has them. A service holds them while it runs, so that `check` does not repeat it."""
    held = None
    if folder:
        with contextlib.suppress(OSError, sqlite3.Error, StorageError):  # The monitors tell of a bad folder.
            make_private(folder)
            held = lock(folder / ".outboxes", timeout=1)
    with contextlib.closing(held) if held else contextlib.nullcontext():
        yield held is not None


@dataclass
class _Link:
    """A receiver, and how the attempts to reach it have gone."""

    name: str
    to: Receiver
    trouble: str | None = None
    delay: float = 0
    retry_at: float = 0
    give_up_at: float | None = None


class _Progress(BaseModel):
    event: int = 0
    """The number of the last event that was dealt with."""
    opened_time: float | None = None
    """Of that event's incident, by which it is told from its namesake in a state that has begun anew."""
    waiting: list[Message] = []
    threads: set[str] = set()
    """Those that it has heard of, and that have not ended."""
    is_covered: bool = False
    """Whether the open incident may yet have to be told, as when it was left to the message of a table upstream."""


class _Saved(BaseModel):
    receivers: dict[str, _Progress] = {}
    refusals: dict[str, tuple[float, str]] = {}
    """The latest of each receiver: when, and of what."""
    announced: set[str] = set()
    """The problems that have been told of since the monitor was last healthy."""


class Outbox:
    """One thread delivers. Any other may read `counts` and `trouble`.

    A monitor that `replays` its table's past at its first start tells only of what is still open after that.
    """

    def __init__(
        self, receivers: Sequence[Receiver], folder: Path | None, kin: Kin | None = None, replays: bool = False
    ) -> None:
        self._kin, self._replays = kin, replays
        self._held: dict[int, float] = {}
        """Since when an event has waited for the looks at related tables, by its number."""
        self.is_idle = False
        """Whether nothing is left to do until the monitor's status changes, or time makes it unhealthy."""
        self._links = {receiver.key: _Link(f"notify[{index}]", receiver) for index, receiver in enumerate(receivers)}
        self._folder = folder and local_path(folder)
        self._since: dict[ProblemName, float] = {}
        self._last_unwell = 0.0
        self.counts = {"sent": 0, "failed": 0, "refused": 0}
        self._load()

    @property
    def trouble(self) -> str | None:
        failing = [f"{link.name}: {link.trouble}" for link in self._links.values() if link.trouble]
        return "; ".join([*failing, *(what for _, what in self._saved.refusals.values())]) or None

    @property
    def owes_a_recovery(self) -> bool:
        return bool(self._saved.announced) or any(progress.waiting for progress in self._saved.receivers.values())

    def run(self, monitor: Served, url: str, stop: threading.Event) -> None:
        """Deliver until `stop` is set. The links lead to the console at `url`."""
        current_monitor.set(monitor.status.name)
        while not stop.wait(POLL_SECONDS):
            self.step(monitor, url, time.time())

    def step(self, monitor: Served, url: str, now: float, has_news: bool = True) -> None:
        """Unless the monitor `has_news`, its store is read only for what is left over."""
        self._saved.refusals = {key: at for key, at in self._saved.refusals.items() if now - at[0] < REFUSAL_SECONDS}
        self._observe(monitor, url, now)
        if has_news or not self.is_idle:
            self.deliver(monitor, url, now)

    def deliver(self, monitor: Served, url: str, now: float) -> None:
        """Send what is due, with no look at the monitor's health."""
        self.is_idle = monitor.ready
        for link in self._links.values():
            if now >= link.retry_at:
                self._deliver_to(link, monitor, url, now)
            self.is_idle &= not link.trouble
        if self.is_idle:
            self._held.clear()

    def _observe(self, monitor: Served, url: str, now: float) -> None:
        ready, status = monitor.ready, monitor.status
        if is_excused(monitor, now):
            return
        announced = self._saved.announced
        if not any(link.trouble for link in self._links.values()):  # Telling of a refusal would only bring another.
            status = replace(status, undelivered=None)
        found = [problem for problem in problems(status, ready, now) if problem.name not in _UNTOLD]
        if self._replays:  # Its row counts are judged by its own past, so a lack of rows is an incident.
            found = [problem for problem in found if problem.name not in ("low_volume", "too_few_rows")]
        self._since = {problem.name: self._since.get(problem.name, now) for problem in found}
        lasting = [p for p in found if now - self._since[p.name] >= _LONGER_PATIENCE.get(p.name, PATIENCE)]
        if lasting or any(problem.name in announced or problem.down for problem in found) or not ready:
            self._last_unwell = now
        if any(not announced or (is_grave(problem) and problem.name not in announced) for problem in lasting):
            announced.update(problem.name for problem in lasting)
            self._announce(health_message(lasting, monitor, url))
        elif announced and now - self._last_unwell >= PATIENCE:
            announced.clear()
            self._announce(health_message([], monitor, url))

    def _announce(self, message: Message) -> None:
        for progress in self._saved.receivers.values():
            progress.waiting = [*progress.waiting, message][-_MOST_WAITING:]
        self.is_idle = False
        self._save()

    def _deliver_to(self, link: _Link, monitor: Served, url: str, now: float) -> None:
        progress = self._saved.receivers[link.to.key]
        try:
            for message in self._due(link.to, progress, monitor, url, now):
                self._send(link, progress, message, now)
            link.trouble, link.delay = None, 0
        except Exception as error:  # The message of an unknown error might quote the address.
            trouble = str(error) if isinstance(error, Undelivered | StorageError) else type(error).__name__
            if not link.trouble:
                log.warning("A notification to %s was not delivered, and will be retried: %s", link.name, trouble)
            link.trouble = trouble
            link.delay = min(2 * link.delay, LONGEST_DELAY) or FIRST_DELAY
            link.retry_at = now + link.delay
            self.counts["failed"] += 1

    def _send(self, link: _Link, progress: _Progress, message: Message, now: float) -> None:
        """A receiver of what is broken hears of a thing from when it breaks until it ends."""
        if link.to.severity == "broken" and message.thread not in progress.threads:
            if message.severity != "broken":
                return
            if message.event == "widened":
                message = replace(message, event="opened")
        try:
            link.to.send(message)
            self.counts["sent"] += 1
        except Unreachable:
            link.give_up_at = None
            raise
        except Undelivered as error:
            link.give_up_at = link.give_up_at or now + _GIVE_UP_SECONDS
            if not isinstance(error, Refused) and now < link.give_up_at:
                raise
            what = f"{link.name} refused the message '{message.event}' on {message.thread}, as {error}"
            self._saved.refusals = self._saved.refusals | {link.to.key: (now, what)}
            self.counts["refused"] += 1
            log.error("%s. It is set aside.", harmless(what), extra={"fields": {"id": message.id, "url": message.url}})
        link.give_up_at = None
        if message.event in ENDINGS:
            progress.threads.discard(message.thread)
        else:
            progress.threads.add(message.thread)

    def _due(self, to: Receiver, progress: _Progress, monitor: Served, url: str, now: float) -> Iterator[Message]:
        """A message counts as dealt with when the next is asked for."""
        hide_values = monitor.hide_values or not to.show_values
        while progress.waiting:
            message = progress.waiting[0]
            yield replace(message, summary=message_without_values(message.summary)) if hide_values else message
            del progress.waiting[0]
            self._save()
        if not monitor.ready:  # Only then is the state known to be this process's.
            return
        store = monitor.store
        past = store.fact(PAST_EVENTS) if self._replays else 0
        if past is None:  # The replay is not over.
            return
        for event in self._untold(progress, store, past):
            # An incident that the receiver has not heard of is told as opened, and its closing is not told.
            is_known = thread_of(event.incident) in progress.threads or not (self._replays or progress.is_covered)
            others: list[str] | None = []  # None if a table upstream tells of it.
            if self._kin and (event.kind == "opened" or (event.kind == "widened" and not is_known)):
                if self._kin.is_waiting(monitor.status.name, self._held.setdefault(event.number, now), now):
                    self.is_idle = False
                    return
                is_late = event.number <= max(progress.event, past)
                others = self._kin.reached(monitor.status.name, event.incident, to, only_open=is_late)
            if others is not None and (is_known or event.kind != "closed"):
                told = event if is_known else replace(event, kind="opened")
                yield incident_message(told, monitor, url, hide_values, others)
            progress.event, progress.opened_time = event.number, event.incident.opened_time
            progress.is_covered = others is None
            self._save()

    def _untold(self, progress: _Progress, store: Store, past: int) -> list[IncidentEvent]:
        """Of the events up to the number `past`, only the last is news: it says whether an incident is open."""
        events = store.events(after=progress.event - 1)
        if progress.event and not (events and progress.opened_time in (None, events[0].incident.opened_time)):
            # The state has begun anew.
            progress.event, events = 0, store.events()
            self._save()
        if later := [event for event in events if event.number > max(progress.event, past)]:
            return later
        # An incident that outlasts the one upstream is told after all.
        return events[-1:] if progress.is_covered or progress.event < past else []

    def _load(self) -> None:
        """A new receiver takes over from one that was removed, as when an address is corrected, or else starts now."""
        saved, latest = _Saved(), 0
        if self._folder:
            with contextlib.suppress(OSError, ValidationError):
                saved = _Saved.model_validate_json((self._folder / FILE_NAME).read_bytes())
            with contextlib.suppress(StorageError), contextlib.closing(Store(self._folder)) as store:
                latest = max((event.number for event in store.events()), default=0)
        keys = self._links.keys()
        removed = (progress for key, progress in saved.receivers.items() if key not in keys)
        progress = {
            key: saved.receivers.get(key) or next(removed, _Progress(event=latest, is_covered=self._replays))
            for key in keys
        }
        refusals = {key: refusal for key, refusal in saved.refusals.items() if key in keys}
        self._saved = _Saved(receivers=progress, refusals=refusals, announced=saved.announced)
        if self._saved != saved:
            self._save()

    def _save(self) -> None:
        save_quietly(self._folder, FILE_NAME, self._saved.model_dump_json(context="stored"))
