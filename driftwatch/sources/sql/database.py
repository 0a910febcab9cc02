"""What all databases have in common. A subclass connects, and spells a query in its own dialect."""

import contextlib
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import pyarrow as pa

from driftwatch.arrow.buffers import from_numpy
from driftwatch.errors import OptionError
from driftwatch.sources.addresses import Url, parse_url, scheme_of
from driftwatch.sources.base import Delivery, Selection, Split
from driftwatch.sources.headings import index_of
from driftwatch.sources.memory import scratch_folder, spool
from driftwatch.sources.plain import make_plain
from driftwatch.sources.polling import poll
from driftwatch.sources.source import Source
from driftwatch.sources.sql.cursor import Cursor
from driftwatch.sources.views import filtered, viewed

PARAMETERS = ("table", "query", "cursor", "lag", "key")
_DAY = 86_400 * 10**6


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True)
class Scan:
    """Which rows to read. Names are those of the relation, exactly."""

    days: Sequence[tuple[str, str, str]] = ()
    """Comparisons of a column with an ISO date. A database may ignore them, and must if the column holds no times."""
    cursor: str | None = None
    """The column to order by, nulls last."""
    start: Any = None
    """Unless None, only rows whose cursor is at least this, or null."""


class Relation(ABC):
    """A table or a query, on an open connection that cannot write."""

    types: Mapping[str, str]
    """The database's own type for each column."""
    primary_key: Sequence[str] = ()

    @abstractmethod
    def read(self, scan: Scan) -> Iterator[pa.RecordBatch]:
        """Bounded batches of the values as they are stored."""

    @abstractmethod
    def convert(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Give stored values the types that they would have in Parquet."""


class Database(Source, ABC):
    applies_filter = True

    @classmethod
    def claims(cls, address: Any) -> bool:
        return (scheme_of(address) or "").partition("+")[0] in cls.schemes  # SQLAlchemy's URLs add a driver.

    @abstractmethod
    def connect(self, url: Url, table: str | None, query: str) -> contextlib.AbstractContextManager[Relation]:
        """Open `table`, or else `query`. In the block, an outage is an `UnreachableError`, all else a `DataError`."""

    def snapshot(self) -> Sequence[Split]:
        """One scan into temporary files, since a second might see other rows, or the same in another order."""
        with self._open() as relation:
            batches = map(relation.convert, relation.read(Scan(self._days(relation))))
            splits = spool(batches, scratch_folder(self.resources), self.reading, self.name)
        return [viewed(split, self.reading, self.filter) for split in splits]

    def follow(self, selection: Selection, offsets: Mapping[str, Any], wait: bool) -> Iterator[Delivery]:
        given = self._url.parameters
        column = given.get("cursor") or selection.time
        identity = hashlib.blake2b(repr([given.get("table"), given.get("query"), column]).encode(), digest_size=8)
        prefix = f"sql:{identity.hexdigest()}:"
        if not column and (wait or prefix in offsets):
            raise OptionError(f"to tell the new rows of {self.name}, give --time-column, or add &cursor=COLUMN to it")
        cursor = Cursor(prefix, offsets, given.get("lag"), column == selection.time, self.reading)

        def sweep(wanted: Selection) -> Generator[Delivery, None, None]:
            with self._open() as relation:
                if column:
                    yield from self._new_rows(relation, column, cursor, wanted)
                else:
                    for batch in map(relation.convert, relation.read(Scan(self._days(relation)))):
                        yield Delivery(make_plain(batch, wanted, self.reading), {prefix: True})
            if not wait:
                yield Delivery(ends_file=True)

        def read(wanted: Selection) -> Iterator[Delivery]:
            return poll(lambda: sweep(wanted), wait)

        return filtered(read, selection, self.reading, self.filter, checked=True)

    def _new_rows(self, relation: Relation, column: str, cursor: Cursor, wanted: Selection) -> Iterator[Delivery]:
        column, key = self._column(relation, column), self._url.parameters.get("key")
        keys = [self._column(relation, name) for name in key.split(",")] if key else relation.primary_key
        cursor.rewind(column, keys or list(relation.types))
        for stored in relation.read(Scan(self._days(relation), column, cursor.start)):
            batch = relation.convert(stored)
            new, offsets = cursor.advance(stored, batch.column(column))
            if offsets:
                rows = batch if new.all() else batch.filter(from_numpy(new))
                yield Delivery(make_plain(rows, wanted, self.reading) if new.any() else None, offsets)

    @property
    def _url(self) -> Url:
        url = parse_url(self.address)
        assert url
        return url

    @contextlib.contextmanager
    def _open(self) -> Iterator[Relation]:
        table, query = (self._url.parameters.get(name) for name in ("table", "query"))
        if bool(table) == bool(query):
            raise OptionError(f"{self.name} needs either ?table=NAME or ?query=SELECT...")
        with self.connect(self._url, table, (query or "").rstrip("; \t\r\n")) as relation:
            if self.filter:
                self.filter.require(relation.types, self.name)
            yield relation

    def _column(self, relation: Relation, name: str) -> str:
        if (index := index_of(name, names := list(relation.types))) is None:
            raise OptionError(f"{self.name} has no column {name!r} to follow it by")
        return names[index]

    def _days(self, relation: Relation) -> list[tuple[str, str, str]]:
        """The filter's limits on times, widened to whole days that hold them in any time zone."""
        days = []
        for name, operator, micros in self.filter.time_limits() if self.filter else ():
            with contextlib.suppress(OverflowError):
                day = date(1970, 1, 1) + timedelta(micros // _DAY + (-1 if operator == ">=" else 2))
                days.append((self._column(relation, name), operator, day.isoformat()))
        return days
