"""A monitor that keeps nothing in memory: it takes up its stored state, judges what is due, and lets go again."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from driftwatch.encode.windows import Windowing
from driftwatch.errors import DataError
from driftwatch.monitor import requests
from driftwatch.monitor.assigner import Closed
from driftwatch.monitor.attempts import Attempts
from driftwatch.monitor.core import Core
from driftwatch.monitor.following import in_batches
from driftwatch.monitor.inventory import RETRY_SECONDS, Inventory
from driftwatch.monitor.own_past import (
    REPLAYED_WINDOWS,
    OwnPast,
    TooYoungError,
    reconciler_after_reference,
    require_a_past,
    stored_reference,
)
from driftwatch.monitor.reconciler import Reconciler
from driftwatch.monitor.store import Store
from driftwatch.options import WatchOptions
from driftwatch.phrases import harmless
from driftwatch.results import MonitorStatus, WindowResult
from driftwatch.sources.settling import SETTLE_SECONDS
from driftwatch.sources.source import Source
from driftwatch.sources.time_limits import Limits


@dataclass(frozen=True)
class Sight:
    """Just enough of a look at a table to tell whether the next one finds it changed."""

    pieces: int
    limits: Limits | None = field(compare=False)
    version: str | None = field(compare=False)

    @classmethod
    def of(cls, ids: Iterable[str], marked: int | None, limits: Limits | None, version: str | None) -> "Sight":
        return cls(hash((frozenset(ids), marked)), limits, version)

    def again(self, source: Source, options: WatchOptions) -> "Sight":
        with source.resources:
            seen = source.look(options, self.limits, self.version, wait=True)
        if seen is None:
            return self
        return Sight.of((piece.id for piece in seen.pieces), seen.complete_until, self.limits, seen.version)


@dataclass(frozen=True)
class Visit:
    status: MonitorStatus
    sight: Sight
    due: float
    """When another is needed even if the table does not change, in seconds since the epoch."""


def visit(source: Source, options: WatchOptions, stop: threading.Event, tell: Callable[[WindowResult], None]) -> Visit:
    """Bring the state of a table that is its own reference up to date. `tell` gets each result once it is stored."""
    require_a_past(source, options)
    with contextlib.closing(Store(options.state, owner=True)) as store, source.resources:
        attempts = Attempts(store.folder)
        source.may_read = attempts.may_read
        with attempts.noted(), contextlib.closing(Inventory(source, options, store.offsets())) as inventory:
            try:
                status, due = _judge(inventory, store, options, stop, tell)
            except TooYoungError as error:
                status, due = MonitorStatus(options.name, remark=too_young(error)), math.inf
    if inventory.seen.unsettled:
        due = time.time() + SETTLE_SECONDS
    elif inventory.first_fault:
        due = min(due, time.time() + RETRY_SECONDS)
    sight = Sight.of(inventory.entries, inventory.seen.complete_until, inventory.last_limits, inventory.head.version)
    return Visit(status, sight, due)


def too_young(error: TooYoungError) -> str:
    return harmless(f"No verdict: the table {error.lack}.")


def _judge(
    inventory: Inventory,
    store: Store,
    options: WatchOptions,
    stop: threading.Event,
    tell: Callable[[WindowResult], None],
) -> tuple[MonitorStatus, float]:
    if store.fact("engine"):
        reference, options = stored_reference(store, options)
        inventory.look(wait=True)
        scanned: dict[int, Closed] = {}
    else:
        past = OwnPast(inventory, options, REPLAYED_WINDOWS, wait=True)
        reference, scanned = past.learn(past.latest())
    with contextlib.closing(Core.start(store, reference, reference, options)) as core:
        requests.answer_in_background(core)
        reconciler = reconciler_after_reference(inventory, core, scanned, by_the_clock=True)
        while True:
            try:
                for work in in_batches(reconciler.until_now()):
                    for result in core.advance(work, inventory.changes):
                        tell(result)
                    inventory.changes = {}
                    if stop.is_set():
                        break
                return _remarked(core, reconciler, inventory), reconciler.due
            except DataError as error:
                if not core.is_open or core.engine.journal or not inventory.set_aside(error):
                    raise


def _remarked(core: Core, reconciler: Reconciler, inventory: Inventory) -> MonitorStatus:
    """A load that is late shows as an empty window, so silence alone is no problem of health."""
    options, status = core.engine.options, core.status
    patience = options.stall_after or options.revisited_windows * options.window.size
    status = replace(status, stall_after=patience, last=status.last and replace(status.last, _samples=None))
    if not reconciler.has_ended or inventory.head.filled is None:
        return status
    last = Windowing(options).span(inventory.head.filled).label
    return replace(status, remark=harmless(f"No new verdicts: the table's last rows are of {last}."))
