"""A table or a query in a database, and the SQL that scans it."""

import contextlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.errors import DataError
from driftwatch.sources.sql.cursor import hash_rows
from driftwatch.sources.sql.dialects import Dialect


@dataclass(frozen=True)
class Scan:
    """Which rows to read. Names are those of the relation, exactly."""

    columns: Sequence[str]
    days: Sequence[tuple[str, str, str]] = ()
    """Comparisons of a column with an ISO date, which null passes too. They are ignored if it holds no times."""
    bucket: str | None = None
    """An expression to order by, which is selected as one more column."""
    buckets: Sequence[str] = ()
    """The values of it that are wanted. Other rows may be left out."""
    cursor: str | None = None
    """The column to order by, nulls last."""
    start: Any = None
    """Unless None, only rows whose cursor is at least this, or null."""
    limit: int | None = None


class Relation(ABC):
    connection: Any
    """It is open, and cannot write."""
    dialect: Dialect
    rows: str
    """What follows ``from``."""
    types: Mapping[str, str]
    """The database's own type for each column."""
    primary_key: Sequence[str] = ()

    @abstractmethod
    def run(self, query: str, limit: int | None = None) -> Iterator[pa.RecordBatch]:
        """The result in bounded batches. If the query has a `limit`, it should be one."""

    @abstractmethod
    def literals(self, values: Sequence[Any]) -> Sequence[str]:
        """Numbers and texts in SQL, or a `DataError`. With parameters, some drivers would not stream a result."""

    @abstractmethod
    def compared_with_day(self, name: str, operator: str, day: str) -> str:
        """A condition that drops no rows but those whose time fails the comparison. Null may make it null."""

    @abstractmethod
    def convert(self, array: pa.Array, kind: str) -> pa.Array:
        """Give the stored values of a column the type that they would have in Parquet."""

    def is_stored(self) -> bool:
        """Whether it is known to be a table. The rows of a view or a query may change without any write."""
        return False

    def has_open_writes(self) -> bool:
        """Whether rows may yet commit that come before those which can be seen."""
        return False

    def column(self, name: str) -> str:
        return f"q.{self.dialect.quoted(name)}"

    def selected(self, name: str) -> str:
        return self.column(name)

    def ordered(self, name: str) -> str:
        return self.column(name)

    def at_least(self, name: str, start: Any) -> str:
        return f"{self.column(name)} >= {self.literals([start])[0]}"

    def checksum(self, names: Sequence[str]) -> str | None:
        values = (self.dialect.hashed.format(self.column(name)) for name in names)
        return self.dialect.checksum and self.dialect.checksum.format(", ".join(values))

    def bucket_of(self, name: str, is_hourly: bool) -> str:
        """The hour or the day of a time in ISO 8601. Of any other, such as seconds since 1970, the first digits."""
        text = f"cast({self.column(name)} as {self.dialect.text})"
        length = f"case when substr({text}, 5, 1) = '-' then {13 if is_hourly else 10} else 5 end"
        return f"coalesce(substr({text}, 1, {length}), '')"

    def read(self, scan: Scan) -> Iterator[pa.RecordBatch]:
        """Bounded batches of the values as they are stored."""
        columns = [f"{self.selected(name)} as {self.dialect.quoted(name)}" for name in scan.columns]
        ending = ""
        if scan.bucket:
            columns.append(f"{scan.bucket} as driftwatch_bucket")
            ending = " order by driftwatch_bucket"
        elif scan.cursor:
            ending = f" order by {self.ordered(scan.cursor)} nulls last"
        if scan.limit:
            ending += f" limit {scan.limit}"
        return self.run(f"select {', '.join(columns)} {self._from_where(scan)}{ending}", scan.limit)

    def read_buckets(self, scan: Scan) -> Iterator[tuple[str, pa.RecordBatch]]:
        """The same, cut where the bucket changes. Each batch comes with its bucket, and without that column."""
        for batch in self.read(scan):
            last, start = batch.num_columns - 1, 0
            for counted in pc.value_counts(batch.column(last)).to_pylist():
                yield counted["values"], batch.remove_column(last).slice(start, counted["counts"])
                start += counted["counts"]

    def checksums(self, scan: Scan) -> Sequence[tuple[str, int, Any]]:
        """For each of the scan's buckets, in order: its value, its number of rows, and a sum of their hashes."""
        if checksum := self.checksum(scan.columns):
            sums = f"{scan.bucket} as dw_bucket, count(*) as dw_rows, cast({checksum} as {self.dialect.text}) as dw_sum"
            batches = self.run(f"select {sums} {self._from_where(scan)} group by 1 order by 1")
            return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]
        counts, totals = Counter[str](), Counter[str]()
        for bucket, batch in self.read_buckets(scan):
            counts[bucket] += batch.num_rows
            totals[bucket] += int(hash_rows(batch, scan.columns).sum())
        return [(bucket, rows, totals[bucket] % 2**64) for bucket, rows in counts.items()]

    def count_before(self, scan: Scan, start: Any) -> int:
        """How many rows a scan from `start` passes over."""
        assert scan.cursor
        query = f"select count(*) as dw_rows {self._from_where(scan)} and not ({self.at_least(scan.cursor, start)})"
        [count] = (value for batch in self.run(query) for value in batch.column(0).to_pylist())
        return int(count)

    def _from_where(self, scan: Scan) -> str:
        limits = [(name, self.compared_with_day(name, operator, day)) for name, operator, day in scan.days]
        if scan.cursor and scan.start is not None:
            limits.append((scan.cursor, self.at_least(scan.cursor, scan.start)))
        conditions = [f"({limit} or {self.column(name)} is null)" for name, limit in limits]
        if scan.buckets:
            with contextlib.suppress(DataError):  # If one cannot be spelled, all are read.
                conditions.append(f"{scan.bucket} in ({', '.join(self.literals(scan.buckets))})")
        return f"from {self.rows} q where {' and '.join(conditions) or '1 = 1'}"
