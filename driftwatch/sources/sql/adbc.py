"""Any database with an ADBC driver. PostgreSQL and DuckDB build on it."""

import contextlib
import importlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import unquote

import pyarrow as pa

from driftwatch.arrow.casts import try_cast
from driftwatch.errors import DataError, OptionError
from driftwatch.sources.extras import require
from driftwatch.sources.sql.connections import Connection, pool_for
from driftwatch.sources.sql.database import Database
from driftwatch.sources.sql.relation import Relation
from driftwatch.sources.storage import UnreachableError

_PASSING_STATES = ("08", "40", "53", "55", "57")
"""The classes of SQLSTATE for a lost connection, a conflict, a lack of resources, a lock and a shutdown."""
_PASSING_FAULTS = re.compile("(?i)canceling statement|deadlock|out of memory|no space left|timed out")
"""The same in words, since an error in the middle of a result loses its SQLSTATE."""
_LASTING_REFUSALS = re.compile(
    r"(?i)invalid (URI|connection option|integer value|\S+ value)|authentication failed|no password supplied"
    r'|" does not exist|permission denied for|pg_hba\.conf|does not support SSL'
)
"""Why a connection may fail that no waiting mends."""
_SAFE_DUCKDB = {"entrypoint": "duckdb_adbc_init", "access_mode": "READ_ONLY", "autoinstall_known_extensions": "false"}
_PLAIN_VALUE = re.compile(r"[\w :.,+/-]*")
"""Text that means the same between quotes in every dialect."""


class Adbc(Database):
    def driver_options(self) -> dict[str, str]:
        driver = unquote(self.url.path).rstrip("/")
        if not driver:
            raise OptionError("an address for ADBC is adbc://DRIVER?table=NAME, with the driver's options after that")
        return self.own_parameters | {"driver": find_driver(driver)}

    def open_connection(self, options: Mapping[str, str]) -> Connection:
        return Connection(self.manager.connect(db_kwargs=options, autocommit=True))

    def may_connect_later(self, error: Exception) -> bool:
        is_outage = isinstance(error, self.manager.OperationalError | self.manager.InternalError | OSError)
        return is_outage and not _LASTING_REFUSALS.search(str(error))

    @contextlib.contextmanager
    def connect(self) -> Iterator[Connection]:
        options, connection = self.driver_options(), None
        if is_duckdb := "duckdb" in Path(options["driver"]).name:
            options |= _SAFE_DUCKDB
        pool = pool_for(frozenset(options.items()), locks_a_file=is_duckdb)
        with contextlib.ExitStack() as stack:
            try:
                connection = stack.enter_context(pool.borrow(lambda: self.open_connection(options)))
                connection.begin()
                yield connection
            except (self.manager.Error, OSError, pa.ArrowException) as error:
                raise self._explained(error, connection) from None

    def relation(self, connection: Any, schema: str | None, table: str | None, query: str) -> Relation:
        return AdbcRelation(connection, schema, table, query)

    def list_tables(self, connection: Any) -> Sequence[tuple[str, str]]:
        current = None
        with contextlib.suppress(self.manager.Error):  # Not every driver tells it.
            current = connection.adbc.adbc_current_catalog
        catalogs = connection.adbc.adbc_get_objects(depth="tables", catalog_filter=current or None).read_all()
        return [
            (schema["db_schema_name"] or "", table["table_name"])
            for catalog in catalogs.to_pylist()
            for schema in catalog["catalog_db_schemas"] or ()
            if str(schema["db_schema_name"]).lower() != "information_schema"
            for table in schema["db_schema_tables"] or ()
        ]

    @property
    def manager(self) -> Any:
        return require("adbc_driver_manager.dbapi", "sql", self.name)

    def _explained(self, error: Exception, connection: Connection | None) -> DataError:
        if state := getattr(error, "sqlstate", None):
            is_outage = state.startswith(_PASSING_STATES)
        elif connection is None:
            is_outage = self.may_connect_later(error)
        elif connection.is_streaming:  # It is the rows' consumer that has failed.
            is_outage = False
        else:
            is_outage = bool(_PASSING_FAULTS.search(str(error))) or not connection.answers()
        reason = self.url.scrub(re.split(r"Query was:|LINE \d+:|Also searched", str(error))[0])
        if "[Driver Manager] Could not load" in reason:
            reason += ". Install the driver with pip or dbc, or give the path of its library"
        return (UnreachableError if is_outage else DataError)(f"{self.name} cannot be read: {reason}")


def find_driver(name: str) -> str:
    """The library in the Python package of that driver. Or else the name, which the driver manager looks up."""
    if name.isidentifier():
        with contextlib.suppress(ImportError, AttributeError):
            package = importlib.import_module(f"adbc_driver_{name.removeprefix('adbc_driver_')}")
            return str(package.driver_path() if hasattr(package, "driver_path") else package._driver_path())
    return name


class AdbcRelation(Relation):
    connection: Connection
    times: ClassVar[tuple[str, ...]] = ("date", "timestamp")
    """How the types of times start."""
    expressions: ClassVar[Mapping[str, str]] = {}
    """How to select the types that the driver would give another meaning than Parquet does."""
    statement_options: ClassVar[dict[str, str]] = {}

    def __init__(self, connection: Connection, schema: str | None, table: str | None, query: str) -> None:
        self.connection, self.dialect, self.is_query = connection, connection.dialect, not table
        self.rows = self.find(schema, table) if table else self.subquery(query)
        self.types = self.describe()

    def find(self, schema: str | None, table: str) -> str:
        return self.dialect.quoted(schema, table) if schema else self.dialect.quoted(*table.split("."))

    def subquery(self, query: str) -> str:
        if ";" in query:  # Some drivers run several statements, and a second one could write.
            raise DataError("a query must be one SELECT, with no ; in it. For that character in a text, write chr(59)")
        return f"({query}\n)"  # It may end in a comment.

    def describe(self) -> dict[str, str]:
        with self.connection.adbc.cursor() as cursor:
            cursor.execute(f"select * from {self.rows} q limit 0")
            schema = cursor.fetch_arrow_table().schema
        # A type that Arrow lacks comes under the database's name for it.
        return {field.name: getattr(field.type, "type_name", str(field.type)) for field in schema}

    def run(self, query: str, limit: int | None = None) -> Iterator[pa.RecordBatch]:
        return self.connection.stream(query, self.statement_options)

    def literals(self, values: Sequence[Any]) -> Sequence[str]:
        for value in values:
            if not _PLAIN_VALUE.fullmatch(str(value)):
                raise DataError(f"{value!r} is no plain time or number, so it cannot be put in a query")
        return [f"'{value}'" if isinstance(value, str) else str(value) for value in values]

    def compared_with_day(self, name: str, operator: str, day: str) -> str:
        is_time = self.types[name].startswith(self.times) and not self.types[name].endswith(("[]", "range"))
        return f"{self.column(name)} {operator} '{day}'" if is_time else "1 = 1"

    def selected(self, name: str) -> str:
        return self.expressions.get(self.types[name], "{0}").format(self.column(name))

    def convert(self, array: pa.Array, kind: str) -> pa.Array:
        if kind != "numeric":
            return array
        text = getattr(array, "storage", array)  # Whole numbers stay exact, as they do in a Parquet decimal.
        return try_cast(text, pa.int64()) or text.cast(pa.float64())
