"""A table's monitor between its visits: a status in memory, and all else in its state folder."""

import contextlib
import logging
import math
import threading
import time
from dataclasses import replace

from driftwatch.errors import StorageError
from driftwatch.monitor import requests
from driftwatch.monitor.completion import QUIET_SECONDS
from driftwatch.monitor.core import Core
from driftwatch.monitor.database import FolderInUse
from driftwatch.monitor.journal import Action
from driftwatch.monitor.own_past import TooYoungError
from driftwatch.monitor.store import Store
from driftwatch.monitor.visit import Sight, too_young, visit
from driftwatch.outputs.privacy import shown
from driftwatch.phrases import duration, harmless
from driftwatch.results import MonitorStatus, WindowResult
from driftwatch.service.config import MonitorConfig
from driftwatch.service.guesses import Settled, has_begun, settle
from driftwatch.service.logs import Redact, current_monitor, log_failure, reason_of
from driftwatch.service.supervisor import abandoned_if, log_window
from driftwatch.sources.storage import UnreachableError

log = logging.getLogger("driftwatch")

GONE = harmless("The table is gone.")
PAST_EVENTS = "past_events"
"""The fact that holds the number of the last event of a table's first visit, which replays its past."""
LONGEST_WAIT = 120.0
"""For how many seconds a message may wait for a look at another table, or for the listing of a lake."""
SHORTEST_REST, LONGEST_REST = 2.0, 900.0
_NOT_STORED = ("guesses", "remark", "stall_after", "outage", "failure")
_LOOKS_IN_A_WINDOW = 96
_FIRST_RETRY = 15.0
_LONGEST_NEGLECT = 6 * 3600
"""A look may be so many seconds overdue, or take so long, before the table counts as not watched."""
_MOST_DEFERRALS = 3
"""A table that has changed is visited once it keeps still, so that a load is seen whole, or after so many looks."""


class Visited:
    """One thread at a time calls `take_turn`. Any thread may use the rest."""

    def __init__(self, config: MonitorConfig, redact: Redact) -> None:
        assert config.options.state
        self.config, self._folder, self._redact = config, config.options.state, redact
        self.ready, self.status = False, MonitorStatus(config.name)
        self.next_turn = 0.0
        self.looked_at = 0.0
        """The status is true to the table as it was at this time. Both are in seconds since the epoch."""
        self._settled: Settled | None = None
        self._sight: Sight | None = None
        self._due = 0.0
        self._deferrals = self._failures = 0
        self._stamp = self._state_stamp()
        self._failed_at = self._listed_at = 0.0
        self._attended_at = time.monotonic()
        self._moved_at = 0.0
        """When it went, or came back with or without its lake. Infinite while the lake cannot be listed."""

    @property
    def store(self) -> Store:
        """It is opened for each use, since hundreds of open databases would cost memory and file handles."""
        return Store(self._folder) if has_begun(self.config) else Store()

    def act(self, action: Action) -> Action:
        if not has_begun(self.config):
            raise StorageError("the monitor has not started. Nothing was changed")
        done = requests.send(self._folder, action)
        self._reload()
        return done

    def hurry(self) -> None:
        if not self._deferrals:
            self.next_turn = 0

    def notice_others(self) -> None:
        """Take a turn soon if another process, such as `accept` or `check`, has changed the state."""
        if self._stamp != self._state_stamp():
            self.next_turn = 0

    def notice_neglect(self) -> None:
        """Its turns may hang, wait behind others that do, or find its state folder taken. That must not read as ok."""
        is_overdue = time.monotonic() - self._attended_at > self._rest + _LONGEST_NEGLECT
        if is_overdue and self.ready and not (self.status.outage or self.status.failure):
            outage = f"no look at it has ended for {duration(_LONGEST_NEGLECT)}"
            log.error("%s cannot be read: %s", self.config.name, outage)
            self.status, self._due = replace(self.status, outage=outage), 0

    def note_listing(self, config: MonitorConfig | None, began: float) -> None:
        """Take in what a listing found of it, or None if its lake could not be listed."""
        if config is None:
            self._moved_at = math.inf
        elif self.is_lake_down or (config.source, config.lake) != (self.config.source, self.config.lake):
            self.config, self._moved_at, self.next_turn = config, time.time(), 0
        self._listed_at = began

    @property
    def is_lake_down(self) -> bool:
        return self._moved_at == math.inf

    def is_excused(self, now: float) -> bool:
        """Whether its trouble may be no more than that it is gone or its lake is down, which are told of otherwise."""
        awaits_listing = self._listed_at < self._failed_at and now - self._failed_at < LONGEST_WAIT
        return self.config.lake is not None and (awaits_listing or self.looked_at < self._moved_at)

    def mark_the_past(self) -> None:
        """Once it has first been judged: the events up to here came from a replay."""
        with contextlib.closing(self.store) as store:
            if store.fact(PAST_EVENTS) is None:
                store.set_facts({PAST_EVENTS: max((event.number for event in store.events()), default=0)})

    def take_turn(self, stop: threading.Event) -> None:
        """Look at the table, and visit it if there is a reason to."""
        current_monitor.set(self.config.name)
        began, moved_at = time.time(), self._moved_at
        try:
            with abandoned_if(stop.is_set):
                if self._is_worth_a_visit():
                    try:
                        self._visit(stop)
                    finally:
                        self._stamp = self._state_stamp()
            self._failures, self._attended_at = 0, time.monotonic()
            rest = min(self._rest, QUIET_SECONDS) if self._deferrals else self._rest
        except FolderInUse:
            began, rest = self.looked_at, SHORTEST_REST
        except BaseException as error:  # The panic of a library in Rust is no `Exception`.
            self._fail(error)
            rest = self.config.options.every or min(_FIRST_RETRY * 2 ** min(self._failures - 1, 10), LONGEST_REST)
        if not self._deferrals:
            self.looked_at = began
        now = time.time()
        self.next_turn = min(now + rest, self._due if self._due > now else math.inf)
        if moved_at != self._moved_at:
            self.next_turn = 0

    @property
    def _rest(self) -> float:
        window = self._settled.options.window.size if self._settled else 86_400
        return self.config.options.every or min(max(window / _LOOKS_IN_A_WINDOW, SHORTEST_REST), LONGEST_REST)

    def _is_worth_a_visit(self) -> bool:
        if not self._sight or not self._settled or self._settled.config != self.config or time.time() >= self._due:
            return True
        if self._stamp != self._state_stamp():
            return True
        before = self._sight
        self._sight = before.again(self._settled.source, self._settled.options)
        if self._sight == before:
            return self._deferrals > 0
        self._deferrals += 1
        return self._deferrals > _MOST_DEFERRALS

    def _visit(self, stop: threading.Event) -> None:
        config = self.config
        self._sight, self._deferrals = None, 0
        if not self._settled or self._settled.config != config or not has_begun(config):
            try:
                self._settled = settle(config)
            except TooYoungError as error:
                self.status, self.ready = MonitorStatus(config.name, remark=too_young(error)), True
                return
        table, is_first = self._settled, not has_begun(config)

        def tell(result: WindowResult) -> None:
            if not is_first:  # The replay of a table's past is no news.
                log_window(shown(result, config.hide_values))

        if config.is_gone:  # The message on its incident may leave before the visit is over.
            self.status = replace(self.status, remark=GONE)
        done = visit(table.source, table.options, stop, tell)
        if stop.is_set():  # It may have been cut short.
            return
        self.mark_the_past()
        guesses = [str(guess) for guess in table.guesses]
        self.status = replace(done.status, guesses=guesses, remark=GONE if config.is_gone else done.status.remark)
        self.ready, self._sight, self._due = True, done.sight, done.due
        if is_first and has_begun(config):
            windows, alarm = sum(done.status.windows.values()), bool(done.status.incident)
            log.info("ready", extra={"fields": {"guesses": guesses, "windows": windows, "alarm": alarm}})

    def _fail(self, error: BaseException) -> None:
        reason = self._redact(reason_of(error))
        if reason not in (self.status.failure, self.status.outage):
            log_failure(error)
        if not self._failures:
            self._failed_at = time.time()
        if not self.ready and has_begun(self.config):
            self._reload()
        outage, failure = (reason, None) if isinstance(error, UnreachableError) else (None, reason)
        self.status = replace(self.status, outage=outage, failure=failure)
        self._sight, self._deferrals = None, 0
        self._failures += 1

    def _reload(self) -> None:
        """If this fails, as when a visit is under way, a visit brings the status up to date or says what is wrong."""
        with contextlib.suppress(Exception), contextlib.closing(Store(self._folder, owner=True)) as store:
            stored = Core.resume(store).status
            self.status = replace(stored, **{name: getattr(self.status, name) for name in _NOT_STORED})
            self.ready = True

    def _state_stamp(self) -> int | None:
        try:
            return (self._folder / "state.sqlite").stat().st_mtime_ns
        except OSError:
            return None
