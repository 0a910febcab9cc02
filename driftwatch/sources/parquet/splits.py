"""Cutting a file between its row groups, and reading those."""

import itertools
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from driftwatch.arrow.buffers import batch_of, raw_values
from driftwatch.arrow.casts import CODED
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Chunk, Selection
from driftwatch.sources.chunks import SPLIT_CHUNKS, coalesce, numbered
from driftwatch.sources.filters import Filter
from driftwatch.sources.headings import Leaf, index_of, leaves, projection
from driftwatch.sources.limits import bounded
from driftwatch.sources.parquet.footer import Decoding, Footer, bounds_of, read_footer
from driftwatch.sources.plain import make_plain
from driftwatch.sources.storage import File
from driftwatch.sources.tables.schema import TableSchema

_COLUMNS_AT_ONCE = 32
_READ_AT_ONCE = 2**18
"""In a file of up to so many bytes, a read for each column would cost as much as decoding it."""


@dataclass(frozen=True)
class ParquetSplit:
    """Adjacent row groups of a file."""

    file: File
    reading: ReadOptions
    groups: range
    start: int
    rows: int
    table: TableSchema | None = None
    """The columns of the table that the file is part of, which may have other names there."""

    @property
    def path(self) -> str:
        return self.file.name

    def read(self, selection: Selection) -> Iterator[Chunk]:
        if not self.rows:
            return
        with self.file.blamed("Parquet"), self.file.open() as source:
            footer = read_footer(self.file)
            decoding = footer.decoding(self.groups[0])
            # Without a buffer, Arrow reads each column of a row group whole. A remote request is worth a larger one.
            buffer = max(2**16, 2**26 // max(len(footer.leaves), 16)) if self.file.store else 2**14
            is_tiny = self.file.size <= _READ_AT_ONCE
            reader = pq.ParquetFile(
                pa.BufferReader(source.read_buffer()) if is_tiny else source,
                metadata=footer.metadata,
                read_dictionary=decoding.coded,
                pre_buffer=False,
                buffer_size=0 if is_tiny else buffer,
                coerce_int96_timestamp_unit="us",
                page_checksum_verification=True,
            )
            needed, narrowed = self._projection(reader.schema_arrow, selection)
            texts = [index for index, leaf in enumerate(needed) if not pa.types.is_primitive(leaf.type)]
            # One group at a time: Arrow cannot join nested dictionaries across groups.
            decoded = itertools.chain.from_iterable(
                _decode(reader, footer, group, needed, footer.made_safe(decoding, source, group, _paths(needed)))
                for group in self.groups
            )
            batches = (
                _checked(make_plain(self._conformed(batch, footer), narrowed, self.reading), texts)
                for batch in bounded(decoded, self.file.size)
            )
            rows = 0
            for chunk in numbered(coalesce(batches, decoding.chunk_rows), self.start):
                rows += chunk.batch.num_rows
                yield chunk
            if rows != self.rows:
                raise EOFError(f"its footer promises {self.rows} rows where there are {rows}")

    def _conformed(self, batch: pa.RecordBatch, footer: Footer) -> pa.RecordBatch:
        if self.table:
            return self.table.conform(batch)
        if not footer.instants:
            return batch
        fields = [_zoned(field, field.name, footer.instants) for field in batch.schema]
        arrays = [array.view(field.type) for array, field in zip(batch.columns, fields, strict=True)]
        return batch_of(arrays, batch.schema.names, batch.num_rows)

    def _projection(self, schema: pa.Schema, selection: Selection) -> tuple[list[Leaf], Selection]:
        if self.table is None:
            return projection(schema, selection)
        needed, narrowed = projection(self.table.rename(schema), selection)
        stored = {leaf.route: leaf for leaf in leaves(schema)}
        return [stored[leaf.route] for leaf in needed], narrowed


def split_parquet(file: File, reading: ReadOptions, filter: Filter | None = None) -> list[ParquetSplit]:
    """Cut a file between row groups, leaving out those whose statistics rule out a match for `filter`."""
    splits: list[ParquetSplit] = []
    with file.blamed("Parquet"):
        footer = read_footer(file)
        paths = [leaf.path for leaf in footer.leaves] if filter else []
        found = {name: index_of(name, paths) for name in (filter.columns if filter else ())}
        # A duration is read as seconds, but its statistics are bare counts of some unit.
        durations = _durations(footer) if filter else ()
        columns = {name: at for name, at in found.items() if at is not None and paths[at] not in durations}
        start, enough = 0, 0
        for index in range(footer.metadata.num_row_groups):
            rows = footer.metadata.row_group(index).num_rows
            chunks = footer.chunks(index, list(columns.values()))
            bounds = {name: bounds_of(footer.leaves[i], chunks[i]) for name, i in columns.items() if i in chunks}
            if rows and (filter is None or filter.may_match(bounds, file.keys)):
                last = splits[-1] if splits and splits[-1].groups.stop == index else None
                if last and not enough:
                    enough = int(0.95 * SPLIT_CHUNKS * footer.decoding(index).chunk_rows)
                if last and last.rows < enough:
                    groups = range(last.groups.start, index + 1)
                    splits[-1] = ParquetSplit(file, reading, groups, last.start, last.rows + rows)
                else:
                    splits.append(ParquetSplit(file, reading, range(index, index + 1), start, rows))
            start += rows
    return splits


def _durations(footer: Footer) -> set[str]:
    reader = pq.ParquetReader()
    reader.open(pa.BufferReader(b""), metadata=footer.metadata)
    return {".".join(leaf.stored) for leaf in leaves(reader.schema_arrow) if "duration" in str(leaf.type)}


def read_parquet(file: File, reading: ReadOptions, selection: Selection) -> Iterator[Chunk]:
    for split in split_parquet(file, reading):
        yield from split.read(selection)


def _zoned(field: pa.Field, path: str, instants: Container[str]) -> pa.Field:
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct([_zoned(child, f"{path}.{child.name}", instants) for child in field.type]))
    return field.with_type(pa.timestamp("us", "UTC")) if path in instants else field


def _paths(leaves: Sequence[Leaf]) -> list[str]:
    return [".".join(leaf.stored) for leaf in leaves]


def _decode(
    reader: pq.ParquetFile, footer: Footer, group: int, needed: Sequence[Leaf], decoding: Decoding
) -> Iterator[pa.RecordBatch]:
    paths = _paths(needed)
    if not footer.is_smaller_decoded(group, paths, decoding):
        yield from reader.iter_batches(decoding.chunk_rows, [group], paths, use_threads=False)
        return
    columns, fields = [], []
    # The fields of one struct stay together.
    for _, together in itertools.groupby(needed, lambda leaf: leaf.route[0] // _COLUMNS_AT_ONCE):
        table = reader.read_row_group(group, _paths(list(together)), use_threads=False)
        # Arrow's buffers have room to spare, which copies do not.
        columns += [pa.concat_arrays(c.chunks) if pa.types.is_primitive(c.type) else c for c in table.columns]
        fields += table.schema
    yield from pa.Table.from_arrays(columns, schema=pa.schema(fields)).to_batches(decoding.chunk_rows)


def _checked(batch: pa.RecordBatch, texts: Sequence[int]) -> pa.RecordBatch:
    """Arrow takes a file's word that its text is UTF-8 and that its codes are in its dictionaries."""
    for index in texts:
        if (column := batch.column(index)).type == CODED and not column.null_count:
            codes = raw_values(column.indices, np.uint32)  # Arrow's own check takes as long as decoding them did.
            column = column.dictionary if codes.max(initial=0) < len(column.dictionary) else column
        if column.type in (pa.string(), CODED):
            column.validate(full=True)
    return batch
