"""`source: http`. Pushed rows wait in the state's database, from their acknowledgement until they are judged."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from driftwatch.arrow.sizes import batch_bytes
from driftwatch.errors import DataError, DriftwatchError, StorageError
from driftwatch.phrases import listed
from driftwatch.sources.base import Delivery, Rejection, Selection, fatal_input
from driftwatch.sources.http.bodies import read_body, unpacked
from driftwatch.sources.ipc import as_streams, read_streams
from driftwatch.sources.limits import MAX_DECODED_BYTES
from driftwatch.sources.plain import concat_batch
from driftwatch.sources.source import Source

if TYPE_CHECKING:
    from driftwatch.monitor.store import Store

MAX_WAITING_BYTES = 256 * 2**20
MAX_WAITING_PUSHES = 10_000
KEY_SECONDS = 7 * 86_400
"""How long an Idempotency-Key is remembered."""

_OFFSET = "http:push"
_DELIVERY_BYTES = 8 * 2**20
_GATHERING_SECONDS, _IDLE_SECONDS, _OPENING_SECONDS = 0.2, 0.5, 2
_TABLES = (
    "CREATE TABLE IF NOT EXISTS pushes (number INTEGER PRIMARY KEY AUTOINCREMENT, rows BLOB NOT NULL)",
    "CREATE TABLE IF NOT EXISTS push_keys (key TEXT PRIMARY KEY, digest BLOB, rows INTEGER, time REAL)",
    "CREATE INDEX IF NOT EXISTS push_keys_by_time ON push_keys (time)",
)


class Behind(DriftwatchError):
    """There is no room for more rows just now."""


class KeyReused(DataError):
    """An Idempotency-Key came back with another body."""


class Inbox:
    """The address of one monitor's pushed rows. It lasts through restarts, and takes rows while the monitor runs.

    `store` gives the monitor's present store. With `by_file`, each push is a window.
    """

    def __init__(self, store: Callable[[], "Store"], by_file: bool = False) -> None:
        self.store, self.by_file = store, by_file
        self.is_open = threading.Event()
        self.reader: Pushed | None = None

    def push(self, body: bytes, format: str, key: str | None = None) -> int:
        """Store the rows of `body`, all or none, and return their number."""
        self.is_open.wait(_OPENING_SECONDS)  # A monitor is ready a moment before it opens its source.
        if not (reader := self.reader):
            raise StorageError("the monitor is not running, so no row was taken. Send them again")
        return reader.push(unpacked(body), format, key)


class Pushed(Source):
    """Its offset is the number of the last push that was delivered."""

    address: Inbox

    @property
    def name(self) -> str:
        return "the pushed rows"

    def follow(self, selection: Selection, offsets: Mapping[str, Any], wait: bool) -> Iterator[Delivery]:
        self._store, self._selection = self.address.store(), selection
        self._delivered: int = offsets.get(_OFFSET, 0)
        self._arrived = threading.Event()
        with self._store.transaction():
            for statement in _TABLES:
                self._store.execute(statement)
        self.acknowledge()
        self.address.reader = self
        self.address.is_open.set()
        self.resources.callback(self._close)
        return self._deliveries(wait)

    def acknowledge(self) -> None:
        with self._store.transaction():
            self._store.execute("DELETE FROM pushes WHERE number <= ?", self._delivered)
            self._store.execute("DELETE FROM push_keys WHERE time < ?", time.time() - KEY_SECONDS)

    def push(self, content: bytes, format: str, key: str | None) -> int:
        store, digest = self._store, hashlib.sha256(content).digest() if key else b""
        if (earlier := self._admit(key, digest)) is not None:
            return earlier
        batches = read_body(content, format, self.reading, self._selection)
        if batches and (column := self._selection.time) and column not in batches[0].schema.names:
            raise DataError(f"the body has no time column {column!r}. It has {listed(batches[0].schema.names, 20)}")
        rows, packed = sum(batch.num_rows for batch in batches), as_streams(batches)
        store.require_in_place()
        with store.transaction():
            if (earlier := self._admit(key, digest)) is not None:  # A retry can overtake the first try.
                return earlier
            if rows:
                store.execute("INSERT INTO pushes (rows) VALUES (?)", memoryview(packed))
            if key:
                store.execute("INSERT INTO push_keys VALUES (?, ?, ?, ?)", key, digest, rows, time.time())
        self._arrived.set()
        return rows

    def _admit(self, key: str | None, digest: bytes) -> int | None:
        """The rows of an earlier push with this key. None if it is new, and there is room for it."""
        for earlier, rows in self._store.execute("SELECT digest, rows FROM push_keys WHERE key = ?", key):
            if earlier != digest:
                raise KeyReused("this Idempotency-Key was used for another body. No row was taken")
            return int(rows)
        [(pushes, size)] = self._store.execute("SELECT count(*), total(length(rows)) FROM pushes")
        if pushes >= MAX_WAITING_PUSHES or size >= MAX_WAITING_BYTES:
            raise Behind(f"the monitor is {pushes:,} pushes behind, so no row was taken. Send them again later")
        return None

    def _deliveries(self, wait: bool) -> Iterator[Delivery]:
        """Small pushes are delivered together, since each delivery costs a commit."""
        store, by_file = self._store, self.address.by_file
        while True:
            self._arrived.clear()
            waiting = store.execute("SELECT number FROM pushes WHERE number > ?", self._delivered)
            if not waiting:
                if not wait:
                    return
                yield Delivery(backlog=0)
                self._arrived.wait(_IDLE_SECONDS)
                continue
            batches: list[pa.RecordBatch] = []
            rejected: list[Rejection] = []
            size, backlog = 0, len(waiting)
            for (number,) in waiting:
                [(packed,)] = store.execute("SELECT rows FROM pushes WHERE number = ?", number)
                # After a group of pushes has proved fatal, its members go one by one.
                is_suspect = not size and not self.may_read(f"the pushes from {number}")
                if is_suspect and not self.may_read(f"push {number}"):
                    packed, rejected = b"", [Rejection("unreadable_file", 1, str(fatal_input(f"push {number}")))]
                pushed = list(read_streams(pa.BufferReader(packed)))
                if (length := sum(map(batch_bytes, pushed))) > MAX_DECODED_BYTES:  # Release 0.2.0 stored such pushes.
                    rejected.append(Rejection("unreadable_file", 1, f"push {number} is past the limit once unpacked"))
                else:
                    batches += pushed
                self._delivered, size, backlog = number, size + length, backlog - 1
                if by_file or is_suspect or size >= _DELIVERY_BYTES:
                    break
            rows, offsets = concat_batch(batches) if batches else None, {_OFFSET: self._delivered}
            yield Delivery(rows, offsets, tuple(rejected), ends_file=by_file, backlog=backlog)
            if wait and not backlog:
                time.sleep(_GATHERING_SECONDS)

    def _close(self) -> None:
        self.address.is_open.clear()
        self.address.reader = None
