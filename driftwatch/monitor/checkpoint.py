"""Keeping an engine in a state folder, and accepting a change from outside its process."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from driftwatch.detect.archive import table_from_bytes, table_to_bytes
from driftwatch.detect.reference import Reference, load
from driftwatch.errors import DriftwatchError, OptionError, StorageError
from driftwatch.monitor.engine import Engine
from driftwatch.monitor.identity import fixed_options, require_options, require_reference
from driftwatch.monitor.store import FolderInUse, Store
from driftwatch.options import MonitorOptions
from driftwatch.results import WindowResult

_REFERENCE, _SCRATCH = "reference-copy.driftwatch", "scratch"
_ANSWER_SECONDS = 60


class Checkpoint:
    """An engine, and the store that it resumes from and commits to."""

    def __init__(self, store: Store, engine: Engine) -> None:
        self._store, self.engine = store, engine
        self._stored_parts: set[int] = set()
        if state := store.fact("engine"):
            try:
                engine.restore(state, self._read_parts(), next(store.windows(last=1), None))
            except (LookupError, TypeError, pa.ArrowException) as error:
                raise StorageError(f"the state in {store.folder} is damaged: {error!r}") from None

    @classmethod
    def start(cls, store: Store, data: Any, reference: Reference, options: MonitorOptions) -> "Checkpoint":
        """Resume if the folder has a state, provided that it was made with this reference and these windows.

        `reference` was prepared from `data`.
        """
        if store.fact("engine"):  # A false start binds nothing.
            require_options(store.folder, store.fact("fixed_options"), options)
            require_reference(store.folder / _REFERENCE, data, reference, options)
        checkpoint = cls(store, Engine(reference, options, store.folder / _SCRATCH))
        reference.save(store.folder / _REFERENCE)
        with store.transaction():
            store.set_facts({"fixed_options": fixed_options(options), "options": options.given(MonitorOptions)})
        return checkpoint

    def commit(self, results: list[WindowResult], offsets: Mapping[str, Any], retain: int, **facts: Any) -> None:
        parts = self.engine.parts
        added = ((number, table_to_bytes(parts[number].table())) for number in parts.keys() - self._stored_parts)
        with self._store.transaction():
            self._store.change_parts(added, removed=self._stored_parts - parts.keys())
            self._store.add_windows(results, retain)
            self._store.set_offsets(offsets)
            self._store.set_facts({"engine": self.engine.state(), **facts})
        self._stored_parts = set(parts)

    def answer_request(self) -> bool:
        """Accept the latest windows if another process has asked for that. Returns whether that was done."""
        if not self._store.fact("accept_request"):
            return False
        answer: dict[str, Any]
        try:
            answer = {"windows": self.engine.accept()}
        except DriftwatchError as error:
            answer = {"error": str(error)}
        self.commit([], {}, 0, accept_request=None, accept_answer=answer)
        return "windows" in answer

    def _read_parts(self) -> Iterator[tuple[int, pa.Table]]:
        for number, stored in self._store.parts():
            self._stored_parts.add(number)
            yield number, table_from_bytes(stored)


def accept(folder: Path) -> int | None:
    """Have the monitor of `folder` accept its latest windows, or do so in its place if it is not running.

    Returns their number, or None if a running monitor is too busy to answer. It will still do as asked.
    """
    with contextlib.closing(Store(folder)) as store:
        if not any(store.windows(last=1)):
            raise OptionError(f"there is nothing to accept yet: {folder} holds no windows")
        with store.transaction():
            store.set_facts({"accept_request": True, "accept_answer": None})
        try:
            answer = _await_answer(store)
        except BaseException:  # Whoever saw this fail must not find it done at the next start.
            with store.transaction():
                store.set_facts({"accept_request": None})
            raise
    if answer and "error" in answer:
        raise OptionError(answer["error"])
    return int(answer["windows"]) if answer else None


def _await_answer(store: Store) -> Any:
    deadline = time.monotonic() + _ANSWER_SECONDS
    while not store.fact("accept_answer") and time.monotonic() < deadline:
        try:
            store.own()
        except FolderInUse:
            time.sleep(0.2)
        else:
            reference, options = load(store.folder / _REFERENCE), MonitorOptions.parse(store.fact("options"))
            Checkpoint(store, Engine(reference, options, store.folder / _SCRATCH)).answer_request()
            break
    return store.fact("accept_answer")
