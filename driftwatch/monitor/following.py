"""The two ways in which a monitor follows its source: a table is reconciled, and a feed is read on."""

import contextlib
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from driftwatch.errors import DataError
from driftwatch.monitor.engine import Engine
from driftwatch.monitor.inventory import Inventory
from driftwatch.monitor.reconciler import Reconciler, Work
from driftwatch.options import WatchOptions
from driftwatch.results import WindowResult
from driftwatch.sources.base import Delivery
from driftwatch.sources.pacing import Backoff
from driftwatch.sources.source import Source
from driftwatch.sources.storage import UnreachableError

_SHORTEST_SILENCE = 1.0
"""In seconds. A shorter pause is only the source at work, and must not change which rows are late."""
_BATCH_SECONDS = 1.0
_REST_FACTOR, _LONGEST_REST = 20, 900
"""A table that is slow to say that nothing has changed must not be kept busy saying it."""


class Step(NamedTuple):
    """Some `work` of the engine, and the `offsets` to store with it. They are complete once the work is done."""

    work: Iterable[WindowResult] = ()
    offsets: Mapping[str, Any] = {}
    backlog: int | None = None
    outage: str | None = None


def table_steps(
    inventory: Inventory, reconciler: Reconciler, options: WatchOptions, stop: threading.Event, has_looked: bool
) -> Generator[Step, None, None]:
    backoff, last_listing = Backoff(), 0.0
    while not stop.is_set():
        try:
            if not has_looked:
                inventory.look(wait=options.follow)
            has_looked = False
            for work in in_batches(reconciler.so_far() if options.follow else reconciler.to_the_end()):
                yield Step(work, inventory.changes, len(inventory.seen.unsettled) + 1)
                inventory.changes = {}
        except DataError as error:
            if options.follow and isinstance(error, UnreachableError):
                yield Step(outage=str(error))
                stop.wait(backoff.longer())
            elif not options.follow or not inventory.set_aside(error):
                raise
            continue
        inventory.close()
        yield Step(backlog=len(inventory.seen.unsettled))
        if not options.follow:
            return
        backoff.reset()
        rest = _REST_FACTOR * min(last_listing, inventory.listing_seconds)  # One slow listing may be chance.
        last_listing = inventory.listing_seconds
        stop.wait(options.every or min(max(inventory.source.poll_seconds, rest), _LONGEST_REST))


def in_batches(steps: Iterator[Work]) -> Iterator[Work]:
    """The steps of about a second as one, since storing a step can cost more than taking it."""
    errors: list[DataError] = []

    def batch(work: Work | None) -> Work:
        deadline = time.monotonic() + _BATCH_SECONDS
        while work is not None:
            yield from work
            try:
                work = next(steps, None) if time.monotonic() < deadline else None
            except DataError as error:  # The steps before it are sound, and are stored first.
                errors.append(error)
                return

    for first in steps:
        yield batch(first)
    if errors:
        raise errors[0]


def feed_steps(source: Source, engine: Engine, offsets: Mapping[str, Any], follow: bool) -> Generator[Step, None, None]:
    """Each delivery, and the end of the source."""

    def take(delivery: Delivery, silence: float) -> Work:
        # A follower must get past a bad first message, which every restart would meet again.
        yield from engine.take(delivery, strict=not follow)
        if silence >= _SHORTEST_SILENCE:
            yield from engine.wait(silence)

    quiet_since = time.monotonic()
    with contextlib.closing(source.feed(engine.selection, offsets, follow)) as deliveries:
        if not follow and source.is_all_there and engine.options.window.unit == "seconds":
            reached: dict[str, Any] = {}
            yield Step(engine.take_all(_noting(deliveries, reached)), reached)
            source.acknowledge()
        for delivery in deliveries:
            # Rows that wait behind an outage or a backlog are not late, so only true silence moves time on.
            busy = (delivery.batch is not None and delivery.batch.num_rows) or delivery.outage or delivery.backlog
            work = take(delivery, 0 if busy else time.monotonic() - quiet_since)
            yield Step(work, delivery.offsets, delivery.backlog, delivery.outage)
            if delivery.offsets or delivery.batch is not None or delivery.rejected:
                source.acknowledge()  # The source may forget a delivery only once all that came of it is stored.
            if busy:
                quiet_since = time.monotonic()
    yield Step(engine.flush())


def _noting(deliveries: Iterator[Delivery], offsets: dict[str, Any]) -> Iterator[Delivery]:
    for delivery in deliveries:
        offsets |= delivery.offsets
        yield delivery
