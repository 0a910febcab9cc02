"""Hundreds of tables on a few threads: finding them, giving each its turn, and telling their receivers."""

import contextlib
import logging
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from dataclasses import replace

from driftwatch.errors import DriftwatchError, StorageError
from driftwatch.monitor.journal import Action
from driftwatch.monitor.store import Store
from driftwatch.results import MonitorStatus
from driftwatch.service.config import Lake, ServiceConfig
from driftwatch.service.discovery import Found, discover
from driftwatch.service.guesses import has_begun, judged_tables
from driftwatch.service.kin import Kin
from driftwatch.service.lineage import Lineage
from driftwatch.service.logs import Redact, current_monitor, reason_of
from driftwatch.service.monitors import Served
from driftwatch.service.outbox import PATIENCE, Outbox
from driftwatch.service.visited import LONGEST_REST, Visited

log = logging.getLogger("driftwatch")

MOST_TURNS, _LONG_TURN_SECONDS = 6, 4.0
"""A turn that lasts, as that of a huge table does, lets the next one start beside it, up to so many at a time.
Those of small tables go one by one, since they would only compete for the interpreter."""
_TICK_SECONDS = 1.0
_DISCOVERY_SECONDS, _REST_FACTOR = 60.0, 50


class _Listing:
    """A lake, which shows as a monitor while it cannot be listed."""

    ready = True

    def __init__(self, lake: Lake) -> None:
        self.status, self.store = MonitorStatus(lake.name), Store()

    def act(self, action: Action) -> Action:
        raise StorageError("this is a lake, not one of its tables. Nothing was changed")


class Fleet:
    """`publish` gets all the monitors, by name, whenever they change. The `followers` have threads of their own."""

    def __init__(
        self,
        service: ServiceConfig,
        followers: Mapping[str, Served],
        kin: Kin,
        redact: Redact,
        publish: Callable[[Mapping[str, Served]], None],
    ) -> None:
        self._service, self._followers, self._kin = service, followers, kin
        self._redact, self._publish = redact, publish
        self._tables: dict[str, Visited] = {}
        self._served: dict[str, Served] = {}
        """The same tables. Both are replaced and never changed, since other threads read them."""
        self._listings = {lake.name: _Listing(lake) for lake in service.lakes}
        self._lakes: dict[str, Served] = {}
        self._known = judged_tables(service.state) if service.lakes else {}
        self._missing: set[str] = set()
        self._mistakes: list[str] = []
        self._turns: dict[Visited, float] = {}
        """When each of those that are under way began."""
        self._wake = threading.Event()
        kin.lineage = Lineage(service.monitors, service.lineage)  # A bad manifest stops the start.
        for lake in service.lakes:
            defaults, listing = service.defaults, self._listings[lake.name]
            outbox = Outbox(defaults.notify, service.state / ".lakes" / lake.key) if defaults.notify else None
            self._lakes[lake.name] = Served(listing, defaults.hide_values, outbox=outbox)
        self._take_in(Found({config.name: config for config in service.monitors}, {}), 0)

    def keep_discovering(self, stop: threading.Event) -> None:
        """Also at once when a table fails, since it may be gone, or all of its lake may be down."""
        every = self._service.defaults.options.every or _DISCOVERY_SECONDS
        due, failing = 0.0, set[str]()
        while self._service.lakes or self._service.lineage:
            began, failed_before = time.monotonic(), failing
            failing = {name for name, table in self._tables.items() if table.status.outage or table.status.failure}
            if began >= due or failing - failed_before:
                listed_at = time.time()
                self._note_known()
                self._take_in(discover(self._service, self._known), listed_at)
                rest = max(min(every, _DISCOVERY_SECONDS), _REST_FACTOR * (time.monotonic() - began))
                due = time.monotonic() + min(rest, PATIENCE / 2 if self._missing else LONGEST_REST)
            if stop.wait(_TICK_SECONDS):
                return

    def keep_visiting(self, stop: threading.Event) -> None:
        noticed = 0.0
        while not stop.is_set():
            self._wake.clear()
            now, turns = time.monotonic(), self._turns.copy()
            resting = [table for table in self._tables.values() if table not in turns]
            if now - noticed > 2 * _TICK_SECONDS:
                noticed = now
                for table in resting:
                    table.notice_others()
                for table in self._tables.values():
                    table.notice_neglect()
            has_room = len(turns) < MOST_TURNS and all(now - began > _LONG_TURN_SECONDS for began in turns.values())
            first = min(resting, key=lambda table: table.next_turn, default=None)
            if has_room and first and first.next_turn <= time.time():
                self._turns[first] = now
                threading.Thread(target=self._take_turn, args=(first, stop), daemon=True).start()
            else:
                self._wake.wait(_TICK_SECONDS)
        while self._turns:
            time.sleep(0.05)

    def keep_telling(self, url: str, stop: threading.Event) -> None:
        """An idle outbox gets a step only now and then, for the problems that time alone brings."""
        stepped = weakref.WeakKeyDictionary[Outbox, tuple[MonitorStatus, float]]()
        while not stop.wait(_TICK_SECONDS / 2):
            for served in (*self._lakes.values(), *self._served.values()):
                if not (outbox := served.outbox):
                    continue
                status = served.monitor.status
                seen, at = stepped.get(outbox, (None, 0.0))
                if status is not seen or not outbox.is_idle or time.time() - at > PATIENCE:
                    current_monitor.set(status.name)
                    stepped[outbox] = status, time.time()
                    outbox.step(served, url, time.time(), has_news=status is not seen)

    def _take_turn(self, table: Visited, stop: threading.Event) -> None:
        try:
            table.take_turn(stop)
        finally:
            del self._turns[table]
            self._wake.set()

    def _note_known(self) -> None:
        """A table is missed if it has been judged, or if receivers wait to hear that its trouble is over."""
        for name, table in self._tables.items():
            outbox = self._served[name].outbox
            if table.config.lake and (has_begun(table.config) or (outbox and outbox.owes_a_recovery)):
                self._known[name] = table.config.lake.key
            else:
                self._known.pop(name, None)

    def _take_in(self, found: Found, listed_at: float) -> None:
        for name, listing in self._listings.items():
            outage = self._redact(reason_of(found.failures[name])) if name in found.failures else None
            if outage and outage != listing.status.outage:
                log.error("Cannot list %s: %s", name, found.failures[name])
            listing.status = replace(listing.status, outage=outage)

        # A table that is missing just once may be in the middle of a rebuild.
        gone = {name for name, config in found.monitors.items() if config.is_gone}
        self._missing = {n for n in gone - self._missing if n in self._tables and not self._tables[n].config.is_gone}
        tables = {}
        for name, table in self._tables.items():
            if name in found.monitors or (table.config.lake and table.config.lake.name in found.failures):
                tables[name] = table
                if name not in self._missing:
                    table.note_listing(found.monitors.get(name), listed_at)
        for name, config in found.monitors.items():
            if name not in tables and name not in self._followers:
                tables[name] = Visited(config, self._redact)
        served = {name: self._served.get(name) or self._serve(table) for name, table in tables.items()}

        self._kin.configs = found.monitors | {name: table.config for name, table in tables.items()}
        with contextlib.suppress(DriftwatchError):  # While dbt writes its manifest anew, the last one holds.
            self._kin.lineage = Lineage(self._kin.configs.values(), self._service.lineage)
        down = {name: lake for name, lake in self._lakes.items() if name in found.failures}
        self._kin.monitors = {**self._followers, **served, **down}
        self._publish(self._kin.monitors)
        # Only now may new tables have a turn: their relatives are known, and so is whose values the log must hide.
        self._tables, self._served = tables, served
        self._wake.set()
        if listed_at and (mistakes := found.mistakes(self._service)) != self._mistakes:
            self._mistakes = mistakes
            for mistake in mistakes:
                log.warning("%s", mistake)

    def _serve(self, table: Visited) -> Served:
        config = table.config
        outbox = Outbox(config.notify, config.options.state, self._kin, replays=True) if config.notify else None
        return Served(table, config.hide_values, outbox=outbox)
