"""SQLite files, through Python's own module: ADBC's driver guesses types from the first rows, and then fails."""

import contextlib
import itertools
import sqlite3
from collections.abc import Iterator
from urllib.parse import unquote

import pyarrow as pa

from driftwatch.arrow.casts import TIME, contiguous, try_cast
from driftwatch.errors import DataError, OptionError
from driftwatch.files import local_path
from driftwatch.sources.addresses import Url
from driftwatch.sources.frames import tables
from driftwatch.sources.sql.database import PARAMETERS, Database, Relation, Scan, quoted
from driftwatch.sources.storage import UnreachableError

_CELLS_AT_ONCE = 2**16
_ISO_DATE = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]*"
_PASSING = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_CANTOPEN", "SQLITE_IOERR")


class Sqlite(Database):
    schemes = ("sqlite",)

    @contextlib.contextmanager
    def connect(self, url: Url, table: str | None, query: str) -> Iterator[Relation]:
        if unknown := url.parameters.keys() - set(PARAMETERS):
            raise OptionError(f"a SQLite address takes {', '.join(PARAMETERS)}, not {min(unknown)!r}")
        path = local_path(unquote(url.path.removeprefix("/"))).absolute()
        try:
            connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, check_same_thread=False)
            with contextlib.closing(connection):
                yield _Relation(connection, table, query)
        except sqlite3.Error as error:
            passing = getattr(error, "sqlite_errorname", "").startswith(_PASSING)
            raise (UnreachableError if passing else DataError)(f"{self.name} cannot be read: {error}") from None


class _Relation(Relation):
    def __init__(self, connection: sqlite3.Connection, table: str | None, query: str) -> None:
        self._connection = connection
        # Only a view tells the declared types of a query's columns. It also admits nothing but a SELECT.
        rows = quoted(table) if table else f"({query}\n)"  # The query may end in a comment.
        connection.execute(f"create temp view driftwatch as select * from {rows}")
        described = connection.execute("select name, upper(type) from pragma_table_info('driftwatch')")
        self.types = dict(described.fetchall())
        keys = connection.execute("select name from pragma_table_info(?) where pk", [table])
        self.primary_key = [name for (name,) in keys]

    def read(self, scan: Scan) -> Iterator[pa.RecordBatch]:
        conditions = [
            f"({quoted(name)} {operator} ? or {quoted(name)} not glob '{_ISO_DATE}')" for name, operator, _ in scan.days
        ]
        values = [day for _, _, day in scan.days]
        if scan.cursor and scan.start is not None:
            conditions.append(f"({quoted(scan.cursor)} >= ? or {quoted(scan.cursor)} is null)")
            values.append(scan.start)
        order = f"order by {quoted(scan.cursor)} nulls last" if scan.cursor else ""
        found = self._connection.execute(
            f"select * from driftwatch where {' and '.join(conditions) or 1} {order}", values
        )
        while rows := found.fetchmany(max(_CELLS_AT_ONCE // len(self.types), 1)):
            cells = list(itertools.chain.from_iterable(rows))
            table = next(tables({name: cells[index :: len(self.types)] for index, name in enumerate(self.types)}))
            yield pa.record_batch([contiguous(column) for column in table.columns], table.column_names)

    def convert(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch(list(map(_converted, batch.columns, self.types.values())), batch.schema.names)


def _converted(array: pa.Array, declared: str) -> pa.Array:
    """SQLite stores booleans as numbers, and times as text."""
    if declared.startswith("BOOL") and array.type == pa.int64():
        return array.cast(pa.bool_())
    if declared.startswith(("DATE", "TIMESTAMP")) and array.type == pa.string():
        return try_cast(array, TIME) or try_cast(array, pa.timestamp("us", "UTC")) or array
    return array
