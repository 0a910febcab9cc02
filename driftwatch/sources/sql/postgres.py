"""PostgreSQL."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar
from urllib.parse import quote, urlencode

from driftwatch.errors import DataError
from driftwatch.sources.extras import require
from driftwatch.sources.sql.adbc import Adbc, AdbcRelation, find_driver
from driftwatch.sources.sql.connections import Connection
from driftwatch.sources.sql.relation import Relation

_DEFAULTS = {"application_name": "driftwatch", "connect_timeout": "10", "keepalives_idle": "30"}
_TIMES = ("date", "timestamp with time zone", "timestamp without time zone")
_NATIVE = {"boolean", "smallint", "integer", "bigint", "real", "double precision", "text", "bytea", *_TIMES}
_NATIVE |= {"time without time zone"}
_TABLES = """
    select nspname::text, relname::text from pg_class c join pg_namespace n on n.oid = relnamespace
    where relkind in ('r', 'p', 'v', 'm') and not relispartition and nspname !~ '^(pg_|information_schema$)'
    and not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e')
"""
"""The last line leaves out what belongs to an extension."""


class Postgres(Adbc):
    default_schema = "public"

    def driver_options(self) -> dict[str, str]:
        require("adbc_driver_postgresql.dbapi", "sql", "PostgreSQL")
        url, settings = self.url, _DEFAULTS | self.own_parameters
        credentials = ":".join(quote(part, safe="") for part in (url.user, url.password) if part is not None)
        settings["client_encoding"] = "UTF8"  # The driver takes all text for that, and the server then converts it.
        uri = f"postgresql://{credentials and credentials + '@'}{url.path}?{urlencode(settings, quote_via=quote)}"
        return {"driver": find_driver("postgresql"), "uri": uri}

    def relation(self, connection: Any, schema: str | None, table: str | None, query: str) -> Relation:
        try:
            return _Relation(connection, schema, table, query)
        except LookupError:
            raise DataError(f"{self.name} does not exist, or is not in the search path") from None

    def list_tables(self, connection: Any) -> Sequence[tuple[str, str]]:
        return list(connection.ask(_TABLES))

    def version(self, connection: Any = None) -> str | None:
        """Which transactions have ended."""
        return connection.ask("select txid_current_snapshot()::text")[0][0] if connection else None


class _Relation(AdbcRelation):
    expressions: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(_TIMES, "case when isfinite({0}) then {0} end"),  # Infinity would overflow to some real time.
        "interval": "extract(epoch from {0})::float8",
        "money": "{0}::numeric::float8",
        "numeric[]": "{0}::float8[]",
        "time with time zone": "{0}::time",
        "vector": "{0}::real[]",
    }
    statement_options: ClassVar[dict[str, str]] = {"adbc.postgresql.batch_size_hint_bytes": str(4 * 2**20)}

    def __init__(self, connection: Connection, schema: str | None, table: str | None, query: str) -> None:
        super().__init__(connection, schema, table, query)
        self._table = self.rows if table else ""
        if table:
            keys = "pg_index join pg_attribute on attrelid = indrelid and attnum = any(indkey)"
            own = "indisprimary and indrelid = to_regclass($1)"
            found = connection.ask(f"select attname::text from {keys} where {own}", self.rows)
            self.primary_key = [name for (name,) in found]

    def find(self, schema: str | None, table: str) -> str:
        """A name as it is, as SCHEMA.TABLE, or as SQL would fold it."""
        for name in table, table.lower():
            for parts in [[schema, name]] if schema else [[name], name.split(".", 1)]:
                if self.connection.ask("select to_regclass($1) is not null", self.dialect.quoted(*parts))[0][0]:
                    return self.dialect.quoted(*parts)
        raise LookupError(table)

    def subquery(self, query: str) -> str:
        return f"({query}\n)"  # The server itself refuses a second statement.

    def describe(self) -> dict[str, str]:
        with self.connection.adbc.cursor() as cursor:
            names = cursor.adbc_execute_schema(f"select * from {self.rows} q").names
        types = ", ".join(f"pg_typeof(coalesce({self.column(name)}, null))::text" for name in names)  # A domain's base
        [[found]] = self.connection.ask(
            f"select array[{types}]::text[] from (select) o left join (select * from {self.rows} q limit 0) q on true"
        )
        return dict(zip(names, found, strict=True))

    def literals(self, values: Sequence[Any]) -> Sequence[str]:
        query = "select quote_literal(value) from json_array_elements_text($1::json)"
        return [text for (text,) in self.connection.ask(query, json.dumps(list(map(str, values))))]

    def selected(self, name: str) -> str:
        """Unknown types become text."""
        kind = self.types[name]
        if kind in self.expressions or kind.removesuffix("[]") in _NATIVE:
            return super().selected(name)
        return self.column(name) + ("::text[]" if kind.endswith("[]") else "::text")

    def is_stored(self) -> bool:
        query = "select 1 from pg_class where oid = to_regclass(nullif($1, '')) and relkind in ('r', 'p', 'm')"
        return bool(self.connection.ask(query, self._table))

    def has_open_writes(self) -> bool:
        """In this table, or for a query or a view, in any."""
        own = "(select oid from pg_class where oid = to_regclass(nullif($1, '')) and relkind in ('r', 'p'))"
        here = "database = (select oid from pg_database where datname = current_database())"
        locks = f"pg_locks where mode = 'RowExclusiveLock' and {here} and relation = coalesce({own}, relation)"
        return bool(self.connection.ask(f"select exists (select from {locks})", self._table)[0][0])
