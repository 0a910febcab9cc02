"""One file of a table, read as the table's rows."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Ints
from driftwatch.arrow.buffers import batch_of
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Chunk, Selection
from driftwatch.sources.headings import projection
from driftwatch.sources.parquet.splits import ParquetSplit, split_parquet
from driftwatch.sources.plain import make_plain
from driftwatch.sources.storage import File
from driftwatch.sources.tables.schema import TableSchema


@dataclass(frozen=True, eq=False)
class DataFile:
    """What a table's metadata says of a file."""

    file: File
    rows: int | None
    added: int
    """A number that is greater for files that were added later."""
    constants: Mapping[str, pa.Scalar] = field(default_factory=dict)
    """The values of columns that the file need not hold: those of its partition, and defaults."""
    extremes: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)
    """No value of a column is below the first, or above the second."""
    deleted: Ints | None = None
    """The positions of rows that are no longer part of the table, in order."""

    @property
    def name(self) -> str:
        """It stays the same if the table is moved."""
        base_name = self.file.location.rpartition("/")[2]
        return " ".join([base_name, str(self.file.size), *map(str, self.constants.values())])

    @property
    def identity(self) -> str:
        """Another once rows of it have been deleted."""
        return self.name if self.deleted is None else f"{self.name} {zlib.crc32(self.deleted.tobytes()):x}"


@dataclass(frozen=True)
class TableFileSplit:
    """Some row groups of a file, or all of a small one, which is then not opened until it is read."""

    data: DataFile
    schema: TableSchema
    reading: ReadOptions
    part: ParquetSplit | None = None

    @property
    def path(self) -> str:
        return self.data.file.name

    @property
    def rows(self) -> int | None:
        start, rows = (self.part.start, self.part.rows) if self.part else (0, self.data.rows)
        if rows is None or self.data.deleted is None:
            return rows
        return rows - int(np.diff(np.searchsorted(self.data.deleted, [start, start + rows]))[0])

    def read(self, selection: Selection) -> Iterator[Chunk]:
        needed, narrowed = projection(self.schema.arrow, selection)
        headings = [leaf.heading for leaf in needed]
        stored = Selection(tuple(headings))
        for part in [self.part] if self.part else split_parquet(self.data.file, self.reading):
            for chunk in replace(part, table=self.schema).read(stored):
                batch = make_plain(self._completed(chunk.batch, headings), narrowed, self.reading)
                chunk = replace(chunk, batch=batch)
                yield chunk if self.data.deleted is None else _without(chunk, self.data.deleted)

    def _completed(self, batch: pa.RecordBatch, headings: list[str]) -> pa.RecordBatch:
        if batch.schema.names == headings:
            return batch
        own, rows = dict(zip(batch.schema.names, batch.columns, strict=True)), batch.num_rows
        for name in set(headings) - own.keys():
            own[name] = pa.repeat(self.data.constants[name], rows) if name in self.data.constants else pa.nulls(rows)
        return batch_of([own[name] for name in headings], headings, rows)


def _without(chunk: Chunk, deleted: Ints) -> Chunk:
    flags = np.ones(chunk.batch.num_rows, np.bool_)
    first, last = np.searchsorted(deleted, [chunk.start, chunk.start + len(flags)])
    flags[deleted[first:last] - chunk.start] = False
    return chunk.part(np.flatnonzero(flags))
