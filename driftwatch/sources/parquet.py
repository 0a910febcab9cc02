"""Reading Parquet by row group, with only the columns and groups that are needed."""

import contextlib
import functools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from driftwatch.options import ReadOptions
from driftwatch.sources import direct
from driftwatch.sources.base import Chunk, Selection
from driftwatch.sources.buffers import from_numpy, from_strings
from driftwatch.sources.casts import CODED, TIME
from driftwatch.sources.chunks import SPLIT_CHUNKS, chunk_rows, coalesce, numbered
from driftwatch.sources.filters import Bounds, Filter
from driftwatch.sources.headings import index_of, projection
from driftwatch.sources.plain import make_plain
from driftwatch.sources.storage import File

_VALUE_BYTES = {"BOOLEAN": 1, "FLOAT": 4, "BYTE_ARRAY": 4}
_TIME_UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}
_BEYOND_THE_FILE = "Invalid column metadata"
_CODED_BYTES = 3
"""Text that takes at most this many bytes a row before compression has few distinct values."""


@dataclass(frozen=True)
class ParquetSplit:
    """Adjacent row groups of a file."""

    file: File
    reading: ReadOptions
    groups: range
    start: int
    rows: int

    @property
    def path(self) -> str:
        return self.file.name

    def read(self, selection: Selection) -> Iterator[Chunk]:
        if not self.rows:
            return
        with self.file.blamed("Parquet"), contextlib.ExitStack() as stack:
            footer = _footer(self.file)
            decoding = _decoding(footer, self.groups[0])
            # Without a buffer, Arrow reads each column of a row group whole. A request to S3 is worth a larger one.
            buffer = max(2**16, 2**26 // max(footer.num_columns, 16)) if self.file.store else 2**14
            reader = _reader(stack.enter_context(self.file.open()), footer, decoding, buffer)
            columns, texts, narrowed = _projection(reader.schema_arrow, selection)
            pieces = _pieces(footer, self.groups[0], columns) if selection.last_pass and self.file.on_disk else []
            if unbuffered := stack.enter_context(direct.open_direct(self.file.location, pieces)):
                reader = _reader(unbuffered, footer, decoding, direct.READ_SIZE)
            batches = (
                _checked(make_plain(batch, narrowed, self.reading), texts)
                for group in self.groups  # One at a time: Arrow cannot join nested dictionaries across groups.
                for batch in reader.iter_batches(decoding.chunk_rows, [group], columns, use_threads=False)
            )
            rows = 0
            for chunk in numbered(coalesce(batches, decoding.chunk_rows), self.start):
                rows += chunk.batch.num_rows
                yield chunk
            if rows != self.rows:
                raise EOFError(f"its footer promises {self.rows} rows where there are {rows}")


def split_parquet(file: File, reading: ReadOptions, filter: Filter | None = None) -> list[ParquetSplit]:
    """Cut a file between row groups, leaving out those whose statistics rule out a match for `filter`."""
    splits: list[ParquetSplit] = []
    with file.blamed("Parquet"):
        footer = _footer(file)
        paths = [footer.schema.column(index).path for index in range(footer.num_columns)] if filter else []
        found = {name: index_of(name, paths) for name in (filter.columns if filter else ())}
        columns = {name: column for name, column in found.items() if column is not None}
        start, enough = 0, 0
        for index in range(footer.num_row_groups):
            group = footer.row_group(index)
            chunks = _column_chunks(footer, index, list(columns.values()))
            bounds = {name: _bounds(footer.schema.column(i), chunks[i]) for name, i in columns.items() if i in chunks}
            if group.num_rows and (filter is None or filter.may_match(bounds, file.keys)):
                last = splits[-1] if splits and splits[-1].groups.stop == index else None
                if last and not enough:
                    enough = int(0.95 * SPLIT_CHUNKS * _decoding(footer, index).chunk_rows)
                if last and last.rows < enough:
                    groups = range(last.groups.start, index + 1)
                    splits[-1] = ParquetSplit(file, reading, groups, last.start, last.rows + group.num_rows)
                else:
                    splits.append(ParquetSplit(file, reading, range(index, index + 1), start, group.num_rows))
            start += group.num_rows
    return splits


@functools.lru_cache(maxsize=8)
def _footer(file: File) -> pq.FileMetaData:
    """Parsed once for all the splits of a file, since it grows with their number."""
    with file.open() as source:
        return pq.ParquetFile(source, pre_buffer=False).metadata


@dataclass(frozen=True)
class _Decoding:
    chunk_rows: int
    coded: list[str]
    """The text columns that are quicker to read as dictionaries."""


def _decoding(footer: pq.FileMetaData, group: int) -> _Decoding:
    rows, decoded_bytes, coded = footer.row_group(group).num_rows, 0, []
    schema = [footer.schema.column(index) for index in range(footer.num_columns)]
    varying = [i for i, leaf in enumerate(schema) if leaf.physical_type == "BYTE_ARRAY" or leaf.max_repetition_level]
    chunks = _column_chunks(footer, group, varying)
    for index, leaf in enumerate(schema):
        physical, chunk = leaf.physical_type, chunks.get(index)
        if chunk is not None and physical == "BYTE_ARRAY":
            few = chunk.total_uncompressed_size <= _CODED_BYTES * chunk.num_values and chunk.has_dictionary_page
            if few and "." not in leaf.path:
                coded.append(leaf.path)
            else:
                decoded_bytes += chunk.total_uncompressed_size
        decoded_bytes += (rows if chunk is None else chunk.num_values) * _VALUE_BYTES.get(physical, 8)
    return _Decoding(chunk_rows(decoded_bytes / max(rows, 1)), coded)


def _reader(source: Any, footer: pq.FileMetaData, decoding: _Decoding, buffer: int) -> pq.ParquetFile:
    return pq.ParquetFile(
        source,
        metadata=footer,
        read_dictionary=decoding.coded,
        pre_buffer=False,
        buffer_size=buffer,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
    )


def _column_chunks(footer: pq.FileMetaData, group: int, columns: Sequence[int]) -> dict[int, pq.ColumnChunkMetaData]:
    """The metadata of those `columns` of a row group for which it is sound.

    Asked directly for metadata that is damaged or encrypted, PyArrow aborts the process. Its reader raises instead. So
    let that read from an empty file first: if it gets as far as missing the data, it has accepted the metadata.
    """
    if not columns:
        return {}
    probe, chunks = pq.ParquetReader(), {}
    probe.open(pa.BufferReader(b""), metadata=footer)
    for index in columns:
        try:
            probe.read_row_group(group, [index], use_threads=False)
        except (pa.ArrowException, OSError) as error:
            if _BEYOND_THE_FILE in str(error):
                chunks[index] = footer.row_group(group).column(index)
    return chunks


def _pieces(footer: pq.FileMetaData, group: int, columns: Sequence[str]) -> list[range]:
    """Where a row group's `columns` lie in the file; nowhere if they are plainly too small for that to matter."""
    if footer.row_group(group).total_byte_size < direct.SMALLEST_PIECE * len(columns):
        return []
    paths, below = set(columns), tuple(f"{column}." for column in columns)
    leaves = (footer.schema.column(index).path for index in range(footer.num_columns))
    needed = [index for index, path in enumerate(leaves) if path in paths or path.startswith(below)]
    return [
        range(start := chunk.dictionary_page_offset or chunk.data_page_offset, start + chunk.total_compressed_size)
        for chunk in _column_chunks(footer, group, needed).values()
    ]


def _projection(schema: pa.Schema, selection: Selection) -> tuple[list[str], list[int], Selection]:
    """The paths to read, the positions of the text among the plain columns, and the selection to apply."""
    needed, selection = projection(schema, selection)
    texts = [index for index, leaf in enumerate(needed) if not pa.types.is_primitive(leaf.type)]
    return [".".join(leaf.stored) for leaf in needed], texts, selection


def _checked(batch: pa.RecordBatch, texts: Sequence[int]) -> pa.RecordBatch:
    """Arrow takes a file's word that its text is UTF-8 and that its codes are in its dictionaries."""
    for index in texts:
        if (column := batch.column(index)).type in (pa.string(), CODED):
            column.validate(full=True)
    return batch


def _bounds(column: pq.ColumnSchema, chunk: pq.ColumnChunkMetaData) -> Bounds:
    statistics = chunk.statistics if chunk.physical_type == column.physical_type else None  # Or PyArrow aborts.
    if statistics is None or column.max_repetition_level:
        return Bounds()
    floats = column.physical_type in ("FLOAT", "DOUBLE") or column.logical_type.type == "FLOAT16"
    complete = statistics.has_null_count and statistics.null_count == 0 and not floats  # NaN is missing, too.
    return Bounds(_extremes(statistics) if statistics.has_min_max else None, complete)


def _extremes(statistics: pq.Statistics) -> pa.Array | None:
    """The least and greatest value as a plain array, for the types that keep their order when they are made plain."""
    logical, physical = statistics.logical_type, statistics.physical_type
    raw = [statistics.min_raw, statistics.max_raw]
    if logical.type == "STRING":
        try:
            return from_strings([value.decode() for value in raw])
        except UnicodeDecodeError:  # A writer may cut a long value short, within a character.
            return None
    if logical.type == "DATE":
        return from_numpy(np.array(raw, np.int32)).view(pa.date32()).cast(TIME, safe=False)
    if logical.type == "TIMESTAMP":
        unit = _TIME_UNITS[json.loads(logical.to_json())["timeUnit"]]
        return from_numpy(np.array(raw, np.int64)).view(pa.timestamp(unit)).cast(TIME, safe=False)
    if logical.type in ("NONE", "INT") and physical in ("INT32", "INT64") and statistics.max < 2**63:
        return from_numpy(np.array([statistics.min, statistics.max], np.int64))
    if physical in ("FLOAT", "DOUBLE") and not np.isnan(raw).any():
        return from_numpy(np.array(raw, np.float32 if physical == "FLOAT" else np.float64))
    return None
