"""`serve --check`: open all that a service would, and change nothing. A service may be running on the same file."""

import contextlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile

import pyarrow as pa

from driftwatch.detect.reference import Reference
from driftwatch.engine.fit import prepare
from driftwatch.errors import DataError, DriftwatchError, OptionError, StorageError
from driftwatch.files import local_path
from driftwatch.monitor.engine import Engine
from driftwatch.monitor.identity import require_compatible
from driftwatch.monitor.inventory import Inventory
from driftwatch.monitor.own_past import (
    REPLAYED_WINDOWS,
    OwnPast,
    TooYoungError,
    is_own,
    known_reference,
    require_a_past,
    stored_reference,
)
from driftwatch.monitor.store import Store
from driftwatch.monitor.visit import too_young
from driftwatch.options import WatchOptions
from driftwatch.outputs.privacy import message_without_values
from driftwatch.outputs.text import printable
from driftwatch.phrases import Phrase, counted, listed
from driftwatch.service.config import PUSHED, MonitorConfig, ServiceConfig
from driftwatch.service.discovery import discover
from driftwatch.service.guesses import has_begun, settle
from driftwatch.service.lineage import Lineage
from driftwatch.service.logs import redactor
from driftwatch.sources.base import Rejection

_MOST_DELIVERIES = 100


def check_service(service: ServiceConfig, say: Callable[[str], object]) -> None:
    """`say` a line for each part of each monitor, and raise if any has failed."""
    redact, found = redactor(service.variables), discover(service)
    Lineage(found.monitors.values(), service.lineage)
    failed = [*found.mistakes(service), *(f"{name}: {error}" for name, error in found.failures.items())]
    for config in found.monitors.values():
        for part, outcome in _check_monitor(config) if config.reference else _check_table(config):
            if isinstance(outcome, DriftwatchError):
                reason = message_without_values(outcome) if config.hide_values else str(outcome)
                failed.append(f"{config.name}, {part}: {reason}")
                say(printable(redact(f"{config.name}: {part} FAILED: {reason}")))
            else:
                say(printable(redact(f"{config.name}: {part} ok: {outcome}")))
    if failed:
        raise OptionError(redact("\n  ".join([f"the check found {counted(len(failed), 'problem')}", *failed])))


def _check_monitor(config: MonitorConfig) -> Iterator[tuple[str, str | DriftwatchError]]:
    """Its reference, and if that can be used, its source and its state. Each comes with a description or an error."""
    try:
        reference, options = _reference(config)
        engine = Engine(reference, options)
    except DriftwatchError as error:
        yield "reference", error
        return
    yield "reference", f"{counted(reference.rows, 'row')}, {counted(len(reference.layout.tested), 'column')} tested"
    for part, check in ("source", _source), ("state", _state):
        try:
            yield part, check(config, options, engine)
        except DriftwatchError as error:
            yield part, error


def _reference(config: MonitorConfig) -> tuple[Reference, WatchOptions]:
    options = config.options
    if options.state and (local_path(options.state) / "state.sqlite").exists():
        with contextlib.closing(Store(options.state)) as store:
            if known := known_reference(store, config.reference, config.source, options):
                return known
    return prepare(config.reference, options)


def _check_table(config: MonitorConfig) -> Iterator[tuple[str, str | DriftwatchError]]:
    """Of one that is its own reference: what is guessed of it, and whether it can be learned from."""
    try:
        if config.is_gone:
            raise DataError("it is gone. If that is as it should be, exclude it")
        table = settle(config, store=False)
        source, options = table.source, table.options
        yield from (("guess", str(guess)) for guess in table.guesses)
        require_a_past(source, options)
        with source.resources, contextlib.closing(Inventory(source, options, {})) as inventory:
            past = OwnPast(inventory, options, REPLAYED_WINDOWS)
            key = past.latest()
            if table.is_new:
                reference, _ = past.learn(key, checksums=False)
            else:
                with contextlib.closing(Store(options.state)) as store:
                    reference, options = stored_reference(store, options)
        yield "source", f"{counted(len(reference.layout.tested), 'column')} tested"
        if table.is_new and has_begun(config):
            yield "state", "it will begin anew, since the file cuts other windows"
        else:
            yield "state", _state(config, options, Engine(reference, options))
    except TooYoungError as error:
        yield "source", too_young(error)
    except DriftwatchError as error:
        yield "source", error


def _source(config: MonitorConfig, options: WatchOptions, engine: Engine) -> str:
    if config.source == PUSHED:
        return "takes rows that are pushed over HTTP"
    if config.source == "-" or local_path(config.source).is_fifo():
        return "a pipe, which was not read"
    if (rows := _first_rows(config, options, engine)) is None:
        return "it has no rows yet"
    engine.check_first_rows(rows)
    expected, found = engine.reference.layout.names, rows.schema.names
    if missing := [name for name in expected if name not in found]:
        lack = f"its first rows lack {listed(missing, 10)}, which the reference has"
        raise DataError(Phrase(f"{lack}. They have {listed(found, 10)}", lack))
    return "its first rows have the reference's columns"


def _first_rows(config: MonitorConfig, options: WatchOptions, engine: Engine) -> pa.RecordBatch | None:
    """Nothing is acknowledged, so the source keeps no trace of this."""
    try:
        source = config.open(options)
        with source.resources, contextlib.closing(source.feed(engine.selection, {}, wait=False)) as deliveries:
            rejected: list[Rejection] = []
            for delivery in islice(deliveries, _MOST_DELIVERIES):
                if delivery.batch is not None and delivery.batch.num_rows:
                    return delivery.batch
                rejected += delivery.rejected
    except DataError as error:
        if options.follow and str(error).endswith("holds no data files"):
            return None
        raise
    if rejected:
        raise DataError(f"its first rows were all set aside: {rejected[0].detail}")
    return None


def _state(config: MonitorConfig, options: WatchOptions, engine: Engine) -> str:
    if not options.state:
        return "none, so a restart forgets everything"
    folder = local_path(options.state)
    _require_writable(folder)
    if not (folder / "state.sqlite").exists():
        return f"{folder} will be made"
    with contextlib.closing(Store(folder)) as store:
        data = engine.reference if is_own(config.reference, config.source) else config.reference
        require_compatible(store, data, engine.reference, options)
        last = next(store.windows(last=1), None)
    return f"{folder} resumes after {counted(last.window.index + 1 if last else 0, 'window')}"


def _require_writable(folder: Path) -> None:
    try:
        TemporaryFile(dir=next(path for path in (folder, *folder.absolute().parents) if path.exists())).close()
    except OSError as error:
        raise StorageError(f"cannot write to {folder}: {error.strerror}") from None
