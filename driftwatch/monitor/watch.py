"""A monitor that reads its own source, and stores each step before it tells anyone."""

import contextlib
import logging
import threading
import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, TypeVar

from driftwatch.engine.fit import prepare
from driftwatch.errors import DataError, DriftwatchError, StorageError
from driftwatch.monitor import requests
from driftwatch.monitor.core import Core
from driftwatch.monitor.engine import Engine
from driftwatch.monitor.journal import Action
from driftwatch.monitor.store import Store
from driftwatch.options import WatchOptions
from driftwatch.results import MonitorStatus, WindowResult
from driftwatch.sources.base import Delivery
from driftwatch.sources.feeds import open_feed

log = logging.getLogger("driftwatch")
Item = TypeVar("Item")

_SHORTEST_SILENCE = 1.0
"""In seconds. A shorter pause is only the source at work, and must not change which rows are late."""


class Watch:
    """Cheap to make. Another thread may read `ready`, `status` and `store` at any time."""

    def __init__(
        self, reference: Any, source: Any, options: WatchOptions, settings: Mapping[str, str] = MappingProxyType({})
    ) -> None:
        self._reference, self._source, self._options, self._settings = reference, source, options, settings
        self.store = Store()
        """Empty until `run` has opened the state folder. It can still be read after the run."""
        self._core: Core | None = None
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
        reference, options = prepare(self._reference, self._options)
        core = self._core = Core.start(self.store, self._reference, reference, options)
        if self.store.folder:
            stack.callback(core.close)
            requests.answer_in_background(core)
        engine, before = core.engine, core.status
        log.info("ready", extra={"fields": {"windows": sum(before.windows.values()), "alarm": bool(before.incident)}})
        feed = open_feed(
            self._source,
            options,
            engine.selection,
            filter=options.filter,
            offsets=self.store.offsets(),
            follow=options.follow,
            name=options.name,
            settings=self._settings,
        )
        stack.callback(feed.close)
        if isinstance(deliveries := feed.deliveries(), Generator):
            stack.callback(deliveries.close)

        for delivery, windows in _steps(engine, deliveries, options.follow, stop):
            self._note(delivery)
            work, offsets = _until(stop, windows), delivery.offsets
            while results := _advance(core, work, offsets):
                yield from results
                offsets = {}
            if delivery.offsets or delivery.batch is not None or delivery.rejected:
                feed.acknowledge()  # The source may forget a delivery only once all that came of it is stored.
            if stop.is_set():
                return
        _require_a_verdict(before, core.status)

    def _note(self, delivery: Delivery) -> None:
        if delivery.outage and not self._outage:
            log.warning("The source is down, and will be retried: %s", delivery.outage)
        elif self._outage and not delivery.outage:
            log.warning("The source is back.")
        self._backlog, self._outage = delivery.backlog, delivery.outage


class _Stopped(Exception):
    """A stop came in the middle of a delivery. None of that is stored, so the next run takes it again."""


def _until(stop: threading.Event, items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        yield item
        if stop.is_set():
            raise _Stopped


def _advance(core: Core, work: Iterator[WindowResult], offsets: Mapping[str, Any]) -> list[WindowResult]:
    with core.turn:
        try:
            return core.advance(work, offsets)
        except BaseException:
            core.close()  # Or feedback from another thread could store half a delivery, without its offsets.
            raise


def _steps(
    engine: Engine, deliveries: Iterator[Delivery], follow: bool, stop: threading.Event
) -> Iterator[tuple[Delivery, Iterator[WindowResult]]]:
    """Each delivery, and the end of the source, with the windows that it closes."""

    def take(delivery: Delivery, silence: float) -> Iterator[WindowResult]:
        if delivery.preview:
            delivery = replace(delivery, preview=_until(stop, delivery.preview))
        # A follower must get past a bad first message, which every restart would meet again.
        yield from engine.take(delivery, strict=not follow)
        if silence >= _SHORTEST_SILENCE:
            yield from engine.wait(silence)

    quiet_since = time.monotonic()
    for delivery in deliveries:
        # Rows that wait behind an outage or a backlog are not late, so only true silence moves time on.
        busy = (delivery.batch is not None and delivery.batch.num_rows) or delivery.outage or delivery.backlog
        yield delivery, take(delivery, 0 if busy else time.monotonic() - quiet_since)
        if busy:
            quiet_since = time.monotonic()
    yield Delivery(), engine.flush()


def _require_a_verdict(before: MonitorStatus, after: MonitorStatus) -> None:
    """A run that has judged nothing must not end like one that found nothing wrong."""
    if after.windows != before.windows:
        return
    rejected = Counter(after.rejected) - Counter(before.rejected)
    if rejected:
        counts = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in rejected.items())
        raise DataError(f"nothing was judged: all that the source gave was set aside ({counts})")
    if not after.windows:
        raise DataError("nothing was judged: the source gave no rows. Check it and any --filter, or wait with --follow")
    log.warning("Nothing was judged: the source has no rows that the state folder has not seen.")
