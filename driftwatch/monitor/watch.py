"""A monitor that reads its own source, and stores each step before it tells anyone."""

import contextlib
import logging
import threading
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from driftwatch.engine.fit import prepare
from driftwatch.errors import DataError, DriftwatchError, StorageError
from driftwatch.monitor import requests
from driftwatch.monitor.attempts import Attempts
from driftwatch.monitor.core import Core
from driftwatch.monitor.following import Step, feed_steps, table_steps
from driftwatch.monitor.inventory import HEAD, Inventory
from driftwatch.monitor.journal import Action
from driftwatch.monitor.own_past import (
    REPLAYED_WINDOWS,
    OwnPast,
    TooYoungError,
    is_own,
    known_reference,
    own_past_options,
    reconciler_after_reference,
    require_a_past,
)
from driftwatch.monitor.reconciler import Reconciler
from driftwatch.monitor.store import Store
from driftwatch.options import WatchOptions
from driftwatch.results import MonitorStatus, WindowResult
from driftwatch.sources.pacing import Backoff
from driftwatch.sources.registry import open_source
from driftwatch.sources.source import Source
from driftwatch.sources.storage import UnreachableError

log = logging.getLogger("driftwatch")


class Watch:
    """Cheap to make. Another thread may read `ready`, `status` and `store` at any time.

    Without a `reference`, a table is its own.
    """

    def __init__(
        self, reference: Any, source: Any, options: WatchOptions, settings: Mapping[str, str] = MappingProxyType({})
    ) -> None:
        self._reference, self._source, self._options, self._settings = reference, source, options, settings
        self.store = Store()
        """Empty until `run` has opened the state folder. It can still be read after the run."""
        self._core: Core | None = None
        self._attempts = Attempts(None)
        self._backlog: int | None = None
        self._outage: str | None = None
        self._failure: str | None = None

    @property
    def ready(self) -> bool:
        """Whether the reference and the stored state are loaded, so that `status` means something."""
        return self._core is not None

    @property
    def status(self) -> MonitorStatus:
        status = self._core.status if self._core else MonitorStatus(self._options.name)
        return replace(status, backlog=self._backlog, outage=self._outage, failure=self._failure)

    def act(self, action: Action) -> Action:
        """Carry out feedback from any thread, between two steps or after the run. Returns it with what came of it."""
        if not (core := self._core):
            raise StorageError("the monitor has not started. Nothing was changed")
        if core.is_open or not self.store.folder:
            return core.act(action)
        self.store.require_in_place()
        with contextlib.closing(Store(self.store.folder, owner=True)) as store:
            core = Core.resume(store)
            with contextlib.closing(core):
                done = core.act(action)
        self._core = core
        return done

    def run(self, stop: threading.Event) -> Generator[WindowResult, None, None]:
        """Yield each window once it is stored, until `stop` is set or a finite source ends."""
        try:
            with contextlib.suppress(_Stopped), contextlib.ExitStack() as stack:
                yield from self._run(stop, stack)
        except Exception as error:
            self._failure = str(error) if isinstance(error, DriftwatchError) else repr(error)
            raise

    def _run(self, stop: threading.Event, stack: contextlib.ExitStack) -> Iterator[WindowResult]:
        self.store = Store(self._options.state, owner=True)
        stack.callback(self.store.release)
        self._attempts = Attempts(self.store.folder)
        stack.enter_context(self._attempts.noted())
        core, steps = self._start(stop, stack)
        stack.callback(steps.close)
        self._core, before = core, core.status
        if self.store.folder:
            stack.callback(core.close)
            requests.answer_in_background(core)
        log.info("ready", extra={"fields": {"windows": sum(before.windows.values()), "alarm": bool(before.incident)}})

        has_judged = False
        for step in steps:
            self._note(step)
            work, offsets = _until(stop, step.work), step.offsets
            while results := _advance(core, work, offsets):
                yield from results
                has_judged, offsets = True, {}
            if step.outage or (step.backlog == 0 and not step.offsets):
                self._attempts.rest()
            if stop.is_set():
                return
        if not has_judged and not stop.is_set():
            _require_a_verdict(before, core.status)

    def _start(self, stop: threading.Event, stack: contextlib.ExitStack) -> tuple[Core, Generator[Step, None, None]]:
        store, offsets, options = self.store, self.store.offsets(), self._options
        if (data := self._reference) is None:
            options = own_past_options(options)
            if not store.fact("engine"):
                return self._start_on_own_past(options, stop, stack)
        reference, options = known_reference(store, data, self._source, options) or prepare(data, options)
        core = Core.start(store, reference if is_own(data, self._source) else data, reference, options)
        source = self._open(options, stack)
        if options.window.unit != "seconds" or not (HEAD in offsets or source.is_table(offsets, options.follow)):
            return core, feed_steps(source, core.engine, offsets, options.follow)
        inventory = stack.enter_context(contextlib.closing(Inventory(source, options, offsets)))
        reconciler = reconciler_after_reference(inventory, core, {}) if data is None else Reconciler(inventory, core)
        return core, table_steps(inventory, reconciler, options, stop, has_looked=False)

    def _start_on_own_past(
        self, options: WatchOptions, stop: threading.Event, stack: contextlib.ExitStack
    ) -> tuple[Core, Generator[Step, None, None]]:
        source = self._open(options, stack)
        require_a_past(source, options)
        inventory = stack.enter_context(contextlib.closing(Inventory(source, options, {})))
        past, backoff = OwnPast(inventory, options, REPLAYED_WINDOWS, options.follow), Backoff()
        while True:
            try:
                reference, scanned = past.learn(past.latest())
                break
            except (TooYoungError, UnreachableError) as error:
                if not options.follow:
                    raise
                self._note(Step(outage=str(error)))
                if stop.wait(options.every or backoff.longer()):
                    raise _Stopped from None
        core = Core.start(self.store, reference, reference, options)
        reconciler = reconciler_after_reference(inventory, core, scanned)
        return core, table_steps(inventory, reconciler, options, stop, has_looked=True)

    def _open(self, options: WatchOptions, stack: contextlib.ExitStack) -> Source:
        source = open_source(
            self._source,
            options,
            options.filter,
            settings=self._settings,
            monitor=options.name,
            may_read=self._attempts.may_read,
        )
        stack.enter_context(source.resources)
        return source

    def _note(self, step: Step) -> None:
        if step.outage and not self._outage:
            log.warning("The source is down, and will be retried: %s", step.outage)
        elif self._outage and not step.outage:
            log.warning("The source is back.")
        self._backlog, self._outage = step.backlog, step.outage


class _Stopped(DriftwatchError):
    """A stop came in the middle of a delivery. None of that is stored, so the next run takes it again."""


def _until(stop: threading.Event, work: Iterable[WindowResult]) -> Iterator[WindowResult]:
    for result in work:
        yield result
        if stop.is_set():
            raise _Stopped


def _advance(core: Core, work: Iterator[WindowResult], offsets: Mapping[str, Any]) -> list[WindowResult]:
    with core.turn:
        try:
            return core.advance(work, offsets)
        except BaseException:
            core.close()  # Or feedback from another thread could store half a delivery, without its offsets.
            raise


def _require_a_verdict(before: MonitorStatus, after: MonitorStatus) -> None:
    """A run that has judged nothing must not end like one that found nothing wrong."""
    rejected = Counter(after.rejected) - Counter(before.rejected)
    if rejected:
        counts = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in rejected.items())
        raise DataError(f"nothing was judged: all that the source gave was set aside ({counts})")
    if not after.windows:
        raise DataError("nothing was judged: the source gave no rows. Check it and any --filter, or wait with --follow")
    log.warning("Nothing was judged: the source has no rows that the state folder has not seen.")
