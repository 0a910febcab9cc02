"""SQLite files, through Python's own module: ADBC's driver guesses types from the first rows, and then fails."""

import contextlib
import itertools
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from driftwatch.arrow.casts import TIME, contiguous, try_cast
from driftwatch.errors import DataError
from driftwatch.sources.frames import tables
from driftwatch.sources.sql.database import Embedded
from driftwatch.sources.sql.dialects import Dialect
from driftwatch.sources.sql.relation import Relation
from driftwatch.sources.storage import UnreachableError

_CELLS_AT_ONCE = 2**16
_ISO_DATE = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]*"
_PASSING = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_CANTOPEN", "SQLITE_IOERR")


class Sqlite(Embedded):
    log_suffix = "-wal"

    @contextlib.contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        try:
            connection = sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True, check_same_thread=False)
            with contextlib.closing(connection):
                yield connection
        except sqlite3.Error as error:
            passing = getattr(error, "sqlite_errorname", "").startswith(_PASSING)
            raise (UnreachableError if passing else DataError)(f"{self.name} cannot be read: {error}") from None

    def relation(self, connection: Any, schema: str | None, table: str | None, query: str) -> Relation:
        return _Relation(connection, table, query)

    def list_tables(self, connection: Any) -> Sequence[tuple[str, str]]:
        own = "type in ('table', 'view') and name not glob 'sqlite_*'"
        return list(connection.execute(f"select '', name from pragma_table_list where {own}"))


class _Relation(Relation):
    dialect, rows = Dialect(), "driftwatch"

    def __init__(self, connection: sqlite3.Connection, table: str | None, query: str) -> None:
        self.connection, self._table = connection, table
        # Only a view tells the declared types of a query's columns. It also admits nothing but a SELECT.
        rows = self.dialect.quoted(table) if table else f"({query}\n)"  # The query may end in a comment.
        connection.execute(f"create temp view driftwatch as select * from {rows}")
        described = connection.execute("select name, upper(type) from pragma_table_info('driftwatch')")
        self.types = dict(described.fetchall())
        keys = connection.execute("select name from pragma_table_info(?) where pk", [table])
        self.primary_key = [name for (name,) in keys]
        connection.create_function("crc32", 1, zlib.crc32, deterministic=True)

    def run(self, query: str, limit: int | None = None) -> Iterator[pa.RecordBatch]:
        found = self.connection.execute(query)
        names = [name for name, *_ in found.description]
        while rows := found.fetchmany(limit or max(_CELLS_AT_ONCE // len(names), 1)):
            cells = list(itertools.chain.from_iterable(rows))
            table = next(tables({name: cells[index :: len(names)] for index, name in enumerate(names)}))
            yield pa.record_batch([contiguous(column) for column in table.columns], table.column_names)

    def literals(self, values: Sequence[Any]) -> Sequence[str]:
        return [self.connection.execute("select quote(?)", [value]).fetchone()[0] for value in values]

    def checksum(self, names: Sequence[str]) -> str:
        texts = [f"quote({self.column(name)})" for name in names]
        # In groups, since SQLite limits the depth of an expression.
        row = " || ".join(f"({' || char(31) || '.join(texts[at : at + 100])})" for at in range(0, len(texts), 100))
        return f"sum(crc32(cast({row} as blob)))"

    def is_stored(self) -> bool:
        query = "select 1 from sqlite_master where type = 'table' and name = ? collate nocase"
        return self.connection.execute(query, [self._table]).fetchone() is not None

    def compared_with_day(self, name: str, operator: str, day: str) -> str:
        return f"{self.column(name)} {operator} '{day}' or {self.column(name)} not glob '{_ISO_DATE}'"

    def at_least(self, name: str, start: Any) -> str:
        day, exact = self.literals([start[:10], start.replace("T", " ")] if isinstance(start, str) else [start, start])
        return f"{self.column(name)} >= {day} and {self.ordered(name)} >= {exact}"  # The first can use an index.

    def ordered(self, name: str) -> str:
        """A time may have a T or a blank after its date."""
        column = self.column(name)
        if "INT" in self.types[name]:  # As it is, its index gives the order.
            return column
        return f"case typeof({column}) when 'text' then replace({column}, 'T', ' ') else {column} end"

    def convert(self, array: pa.Array, kind: str) -> pa.Array:
        """SQLite stores booleans as numbers, and times as text."""
        if kind.startswith("BOOL") and array.type == pa.int64():
            return array.cast(pa.bool_())
        if kind.startswith(("DATE", "TIMESTAMP")) and array.type == pa.string():
            return try_cast(array, TIME) or try_cast(array, pa.timestamp("us", "UTC")) or array
        return array
