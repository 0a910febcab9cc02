"""What all databases have in common. A subclass connects, and opens a `Relation`."""

import contextlib
import functools
import hashlib
import itertools
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote, unquote, urlencode

import pyarrow as pa

from driftwatch.arrow.buffers import from_numpy
from driftwatch.errors import DataError, OptionError
from driftwatch.files import local_path
from driftwatch.options import FitOptions
from driftwatch.sources.addresses import Url, parse_url
from driftwatch.sources.base import Delivery, Rejection, Selection, Split
from driftwatch.sources.filters import Filter
from driftwatch.sources.headings import Finder, index_of
from driftwatch.sources.memory import scratch_folder, spool
from driftwatch.sources.pacing import poll
from driftwatch.sources.pieces import Look, Opened, Piece
from driftwatch.sources.plain import make_plain
from driftwatch.sources.source import Source
from driftwatch.sources.sql.cursor import FIRST_ROWS, Cursor
from driftwatch.sources.sql.dialects import Dialect
from driftwatch.sources.sql.relation import Relation, Scan
from driftwatch.sources.time_limits import Limits
from driftwatch.sources.views import filtered, viewed

log = logging.getLogger("driftwatch")

PARAMETERS = ("schema", "table", "query", "cursor", "lag", "key")
_ONE_BUCKET = "lower('all')"
"""A bare constant would be taken for the number of a column."""
_DAY = 86_400 * 10**6

SETTLING_SECONDS = 2


class Database(Source, ABC):
    applies_filter = True
    lists_by_reading = True
    default_schema = ""
    """The one whose tables are named without it."""
    _has_warned = False

    @functools.cached_property
    def url(self) -> Url:
        url = parse_url(self.address)
        assert url
        return url

    @property
    def own_parameters(self) -> dict[str, str]:
        """Those of the address that are for the database or its driver."""
        return {name: value for name, value in self.url.parameters.items() if name not in PARAMETERS}

    @abstractmethod
    def connect(self) -> contextlib.AbstractContextManager[Any]:
        """A connection that cannot write. In the block, an outage is an `UnreachableError`, all else a `DataError`."""

    @abstractmethod
    def relation(self, connection: Any, schema: str | None, table: str | None, query: str) -> Relation:
        """Open `table`, or else `query`."""

    @abstractmethod
    def list_tables(self, connection: Any) -> Sequence[tuple[str, str]]:
        """The schema and the name of each of the users' tables and views."""

    def version(self, connection: Any = None) -> str | None:
        """The same for as long as no table has changed. None if that cannot be told, or not without a `connection`."""
        return None

    def tables(self) -> dict[str, str]:
        given = self.url.parameters
        if given.get("table") or given.get("query"):
            return {"": self.address}
        with self.connect() as connection:
            listed = self.list_tables(connection)
        found = {}
        for schema, table in listed:
            if given.get("schema", schema) != schema:
                continue
            parts = [table] if schema == given.get("schema", self.default_schema) else [schema, table]
            name = ".".join(Dialect().quoted(part) if "." in part or '"' in part else part for part in parts)
            parameters = given | ({"schema": schema} if schema else {}) | {"table": table}
            place = self.address.removesuffix(f"?{self.url.query}")
            found[name] = f"{place}?{urlencode(parameters, quote_via=quote)}"
        if not found and "schema" in given:
            raise DataError(f"{self.name} has no tables, or there is no such schema")
        return dict(sorted(found.items()))

    def snapshot(self) -> Sequence[Split]:
        """One scan into temporary files, since a second might see other rows, or the same in another order."""
        with self._open() as relation:
            batches = (_converted(relation, rows) for rows in relation.read(self._scan_of(relation, self.selection)))
            splits = spool(batches, scratch_folder(self.resources), self.reading, self.name)
        return [viewed(split, self.reading, self.filter) for split in splits]

    def is_table(self, offsets: Mapping[str, Any], wait: bool) -> bool:
        return True

    def look(self, options: FitOptions, limits: Limits | None, unless: str | None, wait: bool) -> Look | None:
        if unless is not None and unless == self.version():
            return None
        with self._open() as relation:
            version = self._version_of(relation)
            if version is not None and version == unless:
                return None
            column, bucket = None, _ONE_BUCKET
            if options.time_column:
                column = self._column(relation, options.time_column)
                bucket = relation.bucket_of(column, options.window.size < 86_400)
            days = self._days(relation, limits and Filter(limits.as_filter(), self.reading))
            keys = (*options.key, *filter(None, (options.by, options.label, options.prediction)))
            scan = self._scan_of(relation, Selection(options.columns or None, options.ignore, keys, time=column))
            self._scan = replace(scan, days=[*scan.days, *days], bucket=bucket)
            found = relation.checksums(self._scan)
        pieces = [Piece(f"{bucket} {rows} {checksum}", self.name, bucket) for bucket, rows, checksum in found]
        return Look(pieces, version)

    def open(self, pieces: Sequence[Piece], scratch: contextlib.ExitStack) -> Sequence[Opened]:
        """One scan for all. A piece that has changed since the look will be found as another by the next."""
        folder, found = scratch_folder(scratch), dict[str, Sequence[Split]]()
        with self._open() as relation:
            columns = [name for name in self._scan.columns if name in relation.types]  # One may have been dropped.
            scan = replace(self._scan, columns=columns, buckets=[piece.content for piece in pieces])
            for bucket, runs in itertools.groupby(relation.read_buckets(scan), key=lambda run: run[0]):
                (own := folder / str(len(found))).mkdir()
                splits = spool((_converted(relation, rows) for _, rows in runs), own, self.reading, self.name)
                found[bucket] = [viewed(split, self.reading, self.filter) for split in splits]
        return [found.get(piece.content, ()) for piece in pieces]

    def follow(self, selection: Selection, offsets: Mapping[str, Any], wait: bool) -> Iterator[Delivery]:
        given = self.url.parameters
        column = given.get("cursor") or selection.time
        identity = hashlib.blake2b(repr([given.get("table"), given.get("query"), column]).encode(), digest_size=8)
        prefix = f"sql:{identity.hexdigest()}:"
        if not column and (wait or prefix in offsets):
            raise OptionError(f"to tell the new rows of {self.name}, give --time-column, or add &cursor=COLUMN to it")
        cursor = Cursor(prefix, offsets, given.get("lag"), column == selection.time, self.reading)

        def sweep(wanted: Selection) -> Iterator[Delivery]:
            missed = Delivery()
            with self._open() as relation:
                if column:
                    missed = yield from self._new_rows(relation, column, cursor, wanted)
                else:
                    for stored in relation.read(self._scan_of(relation, wanted)):
                        yield Delivery(make_plain(_converted(relation, stored), wanted, self.reading), {prefix: True})
            if missed.offsets:
                yield missed
            if not wait:
                yield Delivery(ends_file=True)

        def read(wanted: Selection) -> Iterator[Delivery]:
            return poll(lambda: sweep(wanted), wait)

        return filtered(read, selection, self.reading, self.filter, checked=True)

    def _new_rows(
        self, relation: Relation, column: str, cursor: Cursor, wanted: Selection
    ) -> Generator[Delivery, None, Delivery]:
        """Returns what it has missed, to be delivered once the database is free again."""
        column, key = self._column(relation, column), self.url.parameters.get("key")
        keys = [self._column(relation, name) for name in key.split(",")] if key else relation.primary_key
        scan = replace(self._scan_of(relation, wanted, column, *keys, *cursor.hashed_columns), cursor=column)
        version, has_rows = self._version_of(relation), False

        def rows_from(start: Any) -> pa.RecordBatch | None:
            batches = list(relation.read(replace(scan, start=start, limit=FIRST_ROWS)))
            return batches[0] if batches else None

        if offsets := cursor.restart_if_replaced(column, rows_from):
            yield Delivery(offsets=offsets)
        cursor.rewind(column, keys or scan.columns, relation.has_open_writes())
        for stored in relation.read(replace(scan, start=cursor.start)):
            batch, has_rows = _converted(relation, stored), True
            new, offsets = cursor.advance(stored, batch.column(column))
            if offsets:
                rows = batch if new.all() else batch.filter(from_numpy(new))
                yield Delivery(make_plain(rows, wanted, self.reading) if new.any() else None, offsets)
        if cursor.start is not None and not has_rows and not self._has_warned:
            warning = "%s has no rows from %s on any more. New ones before that are not seen."
            log.warning(warning, self.name, cursor.start)
            self._has_warned = True
        missed, offsets = cursor.count_missed(lambda start: relation.count_before(scan, start), version)
        why = f"rows came further behind the latest {column!r} than the lag. Add &cursor= or &lag= to the address"
        return Delivery(offsets=offsets, rejected=(Rejection("late", missed, why),) if missed else ())

    @contextlib.contextmanager
    def _open(self) -> Iterator[Relation]:
        schema, table, query = (self.url.parameters.get(name) for name in ("schema", "table", "query"))
        if bool(table) == bool(query):
            raise OptionError(f"{self.name} needs either ?table=NAME or ?query=SELECT...")
        with self.connect() as connection:
            relation = self.relation(connection, schema, table, (query or "").rstrip("; \t\r\n"))
            if not relation.types:
                raise DataError(f"{self.name} has no columns")
            if self.filter:
                self.filter.require(relation.types, self.name)
            yield relation

    def _version_of(self, relation: Relation) -> str | None:
        """A query or a view may change although no table has."""
        return self.version(relation.connection) if relation.is_stored() else None

    def _scan_of(self, relation: Relation, selection: Selection, *others: str) -> Scan:
        columns = _needed(relation, selection, [*others, *(self.filter.columns if self.filter else ())])
        return Scan(columns, self._days(relation, self.filter))

    def _column(self, relation: Relation, name: str) -> str:
        if (index := index_of(name, names := list(relation.types))) is None:
            raise OptionError(f"{self.name} has no column {name!r} to follow it by")
        return names[index]

    def _days(self, relation: Relation, filter: Filter | None) -> list[tuple[str, str, str]]:
        """A filter's limits on times, widened to whole days that hold them in any time zone."""
        days = []
        for name, operator, micros in filter.time_limits() if filter else ():
            with contextlib.suppress(OverflowError):
                day = date(1970, 1, 1) + timedelta(micros // _DAY + (-1 if operator == ">=" else 2))
                days.append((self._column(relation, name), operator, day.isoformat()))
        return days


def _needed(relation: Relation, selection: Selection, others: Iterable[str]) -> list[str]:
    """The columns that `selection` picks, and those that `others` name. A field of a struct calls for all of it."""
    names = list(relation.types)
    finder = Finder(names)

    def holding(wanted: Iterable[str]) -> set[int]:
        fields = finder.expand(wanted)
        return finder.find_all([*fields, *(name.partition(".")[0] for name in fields)])

    picked = set(range(len(names))) if selection.include is None else holding(selection.include)
    picked = picked - finder.find_all(selection.exclude) | holding([*selection.keys_and_time, *others])
    return [names[index] for index in sorted(picked)] or names[:1]


def _converted(relation: Relation, stored: pa.RecordBatch) -> pa.RecordBatch:
    """A column that was not fetched is null, so that messages about the names in options still know of it."""
    fetched = dict(zip(stored.schema.names, stored.columns, strict=True))
    arrays = [
        relation.convert(fetched[name], kind) if name in fetched else pa.nulls(stored.num_rows)
        for name, kind in relation.types.items()
    ]
    return pa.record_batch(arrays, list(relation.types))


class Embedded(Database, ABC):
    """A database that is a file."""

    log_suffix: ClassVar[str]
    """That of its write-ahead log."""

    @property
    def path(self) -> Path:
        if self.own_parameters:
            raise OptionError(f"{self.name} takes {', '.join(PARAMETERS)}, not {min(self.own_parameters)!r}")
        return local_path(unquote(self.url.path.removeprefix("/"))).absolute()

    def version(self, connection: Any = None) -> str | None:
        """The files' sizes and times. A write may follow within the same tick of the clock, so they must not be new."""
        try:
            paths = (path for path in (self.path, Path(f"{self.path}{self.log_suffix}")) if path.exists())
            found = [each for each in map(Path.stat, paths) if each.st_size]
        except OSError:  # A checkpoint has just removed the log.
            return None
        if any(time.time() - each.st_mtime < SETTLING_SECONDS for each in found):
            return None
        return str([(each.st_size, each.st_mtime_ns) for each in found])
