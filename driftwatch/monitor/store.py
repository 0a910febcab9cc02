"""A monitor's state folder: one SQLite database, in which results, state and source position commit together."""

import contextlib
import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from driftwatch.errors import StorageError
from driftwatch.files import local_path
from driftwatch.records import from_json_value, to_json_value
from driftwatch.results import WindowResult

FORMAT_VERSION = 1
_DATABASE, _LOCK = "state.sqlite", "lock.sqlite"
_ALL = 2**62
_DISK_FULL = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
_SCHEMA = (
    "CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE marks (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE parts (number INTEGER PRIMARY KEY, rows BLOB NOT NULL)",
    "CREATE TABLE windows (number INTEGER PRIMARY KEY, result BLOB NOT NULL)",
)


class FolderInUse(StorageError):
    """Another process runs a monitor on the state folder."""


class Store:
    """Any number of processes may read a folder, and leave requests in it. Only its owner runs the monitor."""

    def __init__(self, folder: Path, *, create: bool = False) -> None:
        self.folder = folder = local_path(folder)
        self._lock: sqlite3.Connection | None = None
        if not create and not (folder / _DATABASE).is_file():
            raise StorageError(f"{folder} is not a state folder. {_where_to_look(folder)}")
        with self._explained():
            folder.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(folder / _DATABASE, timeout=60, isolation_level=None)
            try:
                self._check_format()
            except BaseException:
                self.close()
                raise

    def own(self) -> None:
        """Become the folder's one monitor. The operating system lets go of this lock however the process ends."""
        with self._explained():
            self._lock = self._lock or sqlite3.connect(self.folder / _LOCK, timeout=0, isolation_level=None)
            try:
                self._lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY":
                    raise
                raise FolderInUse(f"another process is running a monitor on {self.folder}") from None

    def close(self) -> None:
        self._database.close()
        if self._lock:
            self._lock.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with self._explained():
            self._database.execute("BEGIN IMMEDIATE")
            with self._database:  # Commits, or rolls back.
                yield

    def fact(self, key: str) -> Any:
        with self._explained():
            row = self._database.execute("SELECT value FROM facts WHERE key = ?", (key,)).fetchone()
            return row and json.loads(row[0])

    def has_open_incident(self) -> bool:
        """Just now. The last window can say otherwise, if its incident has been accepted since."""
        engine = self.fact("engine")
        return bool(engine and engine["incidents"]["open"])

    def set_facts(self, facts: Mapping[str, Any]) -> None:
        self._set("facts", facts)

    def offsets(self) -> dict[str, Any]:
        with self._explained():
            return {json.loads(key): json.loads(value) for key, value in self._database.execute("SELECT * FROM marks")}

    def set_offsets(self, offsets: Mapping[str, Any]) -> None:
        self._set("marks", {json.dumps(key): value for key, value in offsets.items()})  # A path need not be UTF-8.

    def parts(self) -> Iterator[tuple[int, bytes]]:
        with self._explained():
            yield from self._database.execute("SELECT number, rows FROM parts")

    def change_parts(self, added: Iterable[tuple[int, bytes]], removed: Iterable[int]) -> None:
        self._database.executemany("DELETE FROM parts WHERE number = ?", ((number,) for number in removed))
        self._database.executemany("INSERT INTO parts VALUES (?, ?)", added)

    def add_windows(self, results: list[WindowResult], retain: int) -> None:
        if results:
            rows = (
                (result.window.index, zlib.compress(json.dumps(to_json_value(result, stored=True)).encode(), 1))
                for result in results
            )
            self._database.executemany("INSERT INTO windows VALUES (?, ?)", rows)
            self._database.execute("DELETE FROM windows WHERE number <= ?", (results[-1].window.index - retain,))

    def windows(self, last: int | None = None) -> Iterator[WindowResult]:
        """The stored results in order: all of them, or the `last` few."""
        query = "SELECT result FROM windows WHERE number > (SELECT max(number) FROM windows) - ? ORDER BY number"
        with self._explained():
            for (stored,) in self._database.execute(query, (min(last or _ALL, _ALL),)):
                yield from_json_value(WindowResult, json.loads(zlib.decompress(stored)))

    def _set(self, table: str, values: Mapping[str, Any]) -> None:
        """None deletes a key."""
        gone = [(key,) for key, value in values.items() if value is None]
        kept = [(key, json.dumps(value)) for key, value in values.items() if value is not None]
        self._database.executemany(f"DELETE FROM {table} WHERE key = ?", gone)
        self._database.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", kept)

    def _check_format(self) -> None:
        version = self._database.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise StorageError(
                f"the state in {self.folder} has format version {version}, and this driftwatch reads up to version "
                f"{FORMAT_VERSION}. Upgrade driftwatch"
            )
        self._database.execute("PRAGMA synchronous = FULL")
        if not version:
            self._create_tables()

    def _create_tables(self) -> None:
        self._database.execute("PRAGMA journal_mode = WAL")
        with self.transaction():
            if not self._database.execute("PRAGMA user_version").fetchone()[0]:
                for statement in (*_SCHEMA, f"PRAGMA user_version = {FORMAT_VERSION}"):
                    self._database.execute(statement)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, zlib.error, json.JSONDecodeError, pa.ArrowInvalid) as error:
            full = getattr(error, "sqlite_errorname", "") in _DISK_FULL
            advice = ". If the disk is full, make room and start again: what was stored is intact" if full else ""
            raise StorageError(f"cannot use the state folder {self.folder}: {error}{advice}") from None


def _where_to_look(folder: Path) -> str:
    if inside := sorted(str(database.parent) for database in folder.glob(f"*/{_DATABASE}")):
        return f"Name one of those inside it: {', '.join(inside)}"
    return "Name the folder that was given to 'monitor --state', or as 'state' in the file of 'serve'"
