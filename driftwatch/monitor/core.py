"""What `Monitor` and `Watch` share: an engine whose every step is stored before anyone is told of it."""

import itertools
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from driftwatch.detect.reference import Reference
from driftwatch.errors import OptionError, StorageError
from driftwatch.monitor.engine import Engine, Stored
from driftwatch.monitor.identity import REFERENCE_COPY, Changes, fixed_options, load_copy, require_compatible
from driftwatch.monitor.journal import Action
from driftwatch.monitor.store import Store
from driftwatch.options import MonitorOptions
from driftwatch.options.groups import RETAINED_WINDOWS
from driftwatch.results import WindowResult

_BUSY_SECONDS = 60


class Core:
    """Threads take turns at the engine. Any of them may read `status` and `store` at any time."""

    def __init__(self, store: Store, reference: Reference, options: MonitorOptions, changes: Changes) -> None:
        self.store, self.turn = store, threading.RLock()
        self.is_open = True
        self._retain = getattr(options, "retain", RETAINED_WINDOWS)
        self._stored_parts, self._stored_records = store.part_numbers(), store.record_keys()
        scratch = store.folder and store.folder / "scratch"
        if state := store.fact("engine"):
            with store.explained():
                parts = ((number, store.part(number)) for number in self._stored_parts)
                stored = Stored(state, parts, store.record, next(store.windows(last=1), None), changes)
                self.engine = Engine(reference, options, scratch, stored)
        else:
            self.engine = Engine(reference, options, scratch)
        self.status = self.engine.status()

    @classmethod
    def start(cls, store: Store, data: Any, reference: Reference, options: MonitorOptions) -> "Core":
        """Resume the stored state, if it was made with these windows and this `reference`, prepared from `data`."""
        changes = require_compatible(store, data, reference, options)
        has_its_copy = data is reference and store.fact("engine") and not changes
        core = cls(store, reference, options, changes)
        if core.engine.journal:  # Before the copy is replaced, since that tells the next start what has changed.
            core._commit({})
        if store.folder:
            if not has_its_copy:
                reference.save(store.folder / REFERENCE_COPY)
            with store.transaction():
                store.set_facts({"fixed_options": fixed_options(options), "options": options.given(MonitorOptions)})
        return core

    @classmethod
    def resume(cls, store: Store) -> "Core":
        """The monitor that last ran on a folder, from the folder alone."""
        if not store.folder or (options := store.fact("options")) is None:
            raise OptionError(f"no monitor has started on {store.folder} yet")
        return cls(store, load_copy(store.folder), MonitorOptions.parse(options), Changes())

    def advance(self, work: Iterator[WindowResult], offsets: Mapping[str, Any]) -> list[WindowResult]:
        """Do the engine's `work` and store it, with the `offsets` that the source has then reached.

        A folder takes all of it in one transaction. Without one there is nothing to resume, so this returns after each
        window. Call it until it returns no result.
        """
        with self.turn:
            self._require_open()
            results = list(work if self.store.folder else itertools.islice(work, 1))
            if self.engine.journal or offsets or self.engine.status() != self.status:
                self._commit(offsets)
            return results

    def act(self, action: Action, answer_to: str | None = None) -> Action:
        """Carry out feedback between two steps. The answer to a request is stored in the same transaction."""
        if not self.turn.acquire(timeout=_BUSY_SECONDS):
            raise StorageError(f"the monitor has been busy for {_BUSY_SECONDS} seconds. Nothing was changed: try again")
        try:
            self._require_open()
            done = self.engine.act(action)
            facts = {"answer": {"id": answer_to, "action": done.to_stored()}} if answer_to else {}
            self._commit({}, **facts)
            return done
        finally:
            self.turn.release()

    def close(self) -> None:
        """Store nothing more, and let go of the folder."""
        with self.turn:
            self.is_open = False
            self.store.release()

    def _require_open(self) -> None:
        if not self.is_open:
            raise StorageError("this monitor has stopped. Start a new one")
        self.store.require_in_place()

    def _commit(self, offsets: Mapping[str, Any], **facts: Any) -> None:
        store, engine = self.store, self.engine
        try:
            with store.transaction():
                for number, bands in engine.tracker.take_reference_bands():
                    store.add_bands(number, bands)
                store.add(engine.journal, self._retain)
                if store.folder:
                    parts = engine.parts
                    added = ((number, parts[number].table()) for number in parts.keys() - self._stored_parts)
                    store.change_parts(added, removed=self._stored_parts - parts.keys())
                    records = engine.records
                    new = {key: records[key] for key in records.keys() - self._stored_records}
                    store.change_records(new, removed=self._stored_records - records.keys())
                    store.set_offsets(offsets)
                    store.set_facts({"engine": engine.state(), **facts})
                    self._stored_parts, self._stored_records = set(parts), set(records)
        except BaseException:  # The engine is now ahead of the store, and a later commit would store a failed step.
            self.close()
            raise
        engine.journal.clear()
        self.status = engine.status()
