"""A file's metadata, and what it says about the cheapest way to decode a row group."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from driftwatch.sources.chunks import chunk_rows
from driftwatch.sources.storage import File

_VALUE_BYTES = {"BOOLEAN": 1, "FLOAT": 4, "BYTE_ARRAY": 4}
_BEYOND_THE_FILE = "Invalid column metadata"
_CODED_BYTES = 3
"""Text that takes at most this many bytes a row before compression has few distinct values."""
_WIDE = 128
_DICTIONARY_COPIES = 3
"""What Arrow holds of a column's dictionary while it reads: the page, the page unpacked, and the values."""


@dataclass(frozen=True)
class Decoding:
    chunk_rows: int
    coded: list[str]
    """The text columns that are quicker to read as dictionaries."""


class Footer:
    """Its `leaves` are the stored columns, which its methods take by their indices."""

    def __init__(self, metadata: pq.FileMetaData) -> None:
        self.metadata = metadata
        schema = pq.ParquetSchema(metadata)  # `metadata.schema` would form a cycle, which keeps footers in memory.
        self.leaves: list[pq.ColumnSchema] = [schema.column(index) for index in range(metadata.num_columns)]

    def chunks(self, group: int, columns: Sequence[int]) -> dict[int, pq.ColumnChunkMetaData]:
        """The metadata of those `columns` of a row group for which it is sound.

        Asked directly for metadata that is damaged or encrypted, PyArrow aborts the process. Its reader raises instead.
        So let that read from an empty file first: if it gets as far as missing the data, it has accepted the metadata.
        """
        if not columns:
            return {}
        probe, chunks = pq.ParquetReader(), {}
        probe.open(pa.BufferReader(b""), metadata=self.metadata)
        for index in columns:
            try:
                probe.read_row_group(group, [index], use_threads=False)
            except (pa.ArrowException, OSError) as error:
                if _BEYOND_THE_FILE in str(error):
                    chunks[index] = self.metadata.row_group(group).column(index)
        return chunks

    def decoding(self, group: int) -> Decoding:
        rows, decoded_bytes, coded = self.metadata.row_group(group).num_rows, 0, []
        chunks = self.chunks(group, [index for index, leaf in enumerate(self.leaves) if _varies_in_size(leaf)])
        for index, leaf in enumerate(self.leaves):
            physical, chunk = leaf.physical_type, chunks.get(index)
            if chunk is not None and physical == "BYTE_ARRAY":
                few = chunk.total_uncompressed_size <= _CODED_BYTES * chunk.num_values and chunk.has_dictionary_page
                if few and "." not in leaf.path:
                    coded.append(leaf.path)
                else:
                    decoded_bytes += chunk.total_uncompressed_size
            decoded_bytes += (rows if chunk is None else chunk.num_values) * _VALUE_BYTES.get(physical, 8)
        return Decoding(chunk_rows(decoded_bytes / max(rows, 1)), coded)

    def is_smaller_decoded(self, group: int, paths: Sequence[str], decoding: Decoding) -> bool:
        """Whether a wide row group takes less memory decoded whole than Arrow needs to stream it."""
        if len(paths) < _WIDE:
            return False
        needed, rows = self._leaves_under(paths), self.metadata.row_group(group).num_rows
        varying = {self.leaves[index].path for index in needed if _varies_in_size(self.leaves[index])}
        if not needed or varying - set(decoding.coded):  # Their decoded size is unknown.
            return False
        chunks = self.chunks(group, needed[:: len(needed) // 16 + 1])
        with_dictionary = (chunk for chunk in chunks.values() if chunk.dictionary_page_offset)
        dictionaries = sum(chunk.data_page_offset - chunk.dictionary_page_offset for chunk in with_dictionary)
        decoded = rows * sum(_VALUE_BYTES.get(self.leaves[index].physical_type, 8) for index in chunks)
        return bool(decoded < _DICTIONARY_COPIES * dictionaries)

    def _leaves_under(self, paths: Sequence[str]) -> list[int]:
        named = set(paths)
        lineages = (itertools.accumulate(leaf.path.split("."), "{}.{}".format) for leaf in self.leaves)
        return [index for index, lineage in enumerate(lineages) if not named.isdisjoint(lineage)]


def _varies_in_size(leaf: pq.ColumnSchema) -> bool:
    return bool(leaf.physical_type == "BYTE_ARRAY" or leaf.max_repetition_level)


@functools.lru_cache(maxsize=8)
def read_footer(file: File) -> Footer:
    """Parsed once for all the splits of a file, since it grows with their number."""
    with file.open() as source:
        reader = pq.ParquetReader()
        reader.open(source)
        return Footer(reader.metadata)
