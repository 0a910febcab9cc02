"""DuckDB files. One is open only during a scan, since even a reader locks writers out."""

import os
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from driftwatch.errors import DataError
from driftwatch.sources.base import Split
from driftwatch.sources.extras import require
from driftwatch.sources.sql.adbc import Adbc, AdbcRelation, find_driver
from driftwatch.sources.sql.connections import Connection
from driftwatch.sources.sql.database import Embedded
from driftwatch.sources.sql.relation import Relation

LOCK_SECONDS = 5.0
"""How long a writer is waited for, before that is an outage."""
SCAN_MEMORY = "256MB"
_LOCKED = "Could not set lock"
_TIMES = ("DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS")


class DuckDb(Embedded, Adbc):
    default_schema = "main"
    log_suffix = ".wal"
    _scans_once = False

    def driver_options(self) -> dict[str, str]:
        for module in "duckdb", "adbc_driver_manager":
            require(module, "duckdb", "DuckDB")
        return {"driver": find_driver("duckdb"), "path": os.path.realpath(self.path), "memory_limit": "1GB"}

    def open_connection(self, options: Mapping[str, str]) -> Connection:
        deadline = time.monotonic() + LOCK_SECONDS
        scratch = Path(tempfile.gettempdir(), f"driftwatch-{uuid.uuid4().hex}")  # DuckDB makes it if it needs it.
        while True:
            try:
                return super().open_connection({**options, "temp_directory": str(scratch)})
            except self.manager.Error as error:
                if _LOCKED not in str(error) or time.monotonic() > deadline:
                    raise
            time.sleep(0.1)

    def may_connect_later(self, error: Exception) -> bool:
        return isinstance(error, TimeoutError) or _LOCKED in str(error) or "database does not exist" in str(error)

    def relation(self, connection: Any, schema: str | None, table: str | None, query: str) -> Relation:
        relation = _Relation(connection, schema, table, query)
        if self._scans_once and relation.is_stored():
            connection.ask(f"set memory_limit = '{SCAN_MEMORY}'")
        return relation

    def snapshot(self) -> Sequence[Split]:
        """DuckDB keeps the blocks that it has read, up to its limit, though one scan needs only a few at a time."""
        self._scans_once = True
        try:
            return super().snapshot()
        except DataError as error:
            if "Out of Memory" not in str(error):
                raise
        finally:
            self._scans_once = False
        return super().snapshot()  # Its rows are too wide for that.


class _Relation(AdbcRelation):
    times = _TIMES
    expressions: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(_TIMES, "case when isfinite({0}) then {0} end"),
        "INTERVAL": "epoch({0})",
    }

    def describe(self) -> dict[str, str]:
        columns = self.connection.ask(f"describe select * from {self.rows} q")
        if not self.is_query:
            self.primary_key = [name for name, _, _, key, *_ in columns if key == "PRI"]
        return {name: kind for name, kind, *_ in columns}

    def is_stored(self) -> bool:
        stored = self.connection.ask("select schema_name, table_name from duckdb_tables()")
        spellings = {self.dialect.quoted(*names).lower() for names in stored}
        return self.rows.lower() in spellings or f'"main".{self.rows.lower()}' in spellings
