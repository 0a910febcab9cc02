"""Telling a file's format, and cutting a list of files into splits."""

import io
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Chunk, Selection, Split
from driftwatch.sources.chunks import numbered, rebatch
from driftwatch.sources.filters import Filter
from driftwatch.sources.ipc import is_arrow, read_ipc
from driftwatch.sources.names import FORMATS, Format, stated_format, suffix_of
from driftwatch.sources.storage import SMALL_FILE, File, PrivateFile
from driftwatch.sources.views import viewed

_HEAD_BYTES = 2**16
_FEW_FILES = 64


def _binary_format(name: str, head: bytes) -> Format | None:
    """Parquet or Arrow if the first bytes of a file, or else its name, say so."""
    if head.startswith((b"PAR1\x15", b"PARE")):
        return "parquet"
    if is_arrow(head):
        return "arrow"
    by_suffix = FORMATS.get(suffix_of(name))
    return by_suffix if by_suffix in ("parquet", "arrow") else None


def format_of(file: File, reading: ReadOptions) -> Format:
    if not file.size:
        raise DataError(f"{file.name} is empty")
    with file.blamed():
        if binary := _binary_format(file.name, file.head(8)):
            return binary
        if stated := stated_format(file.name, reading.format):
            return stated
        from driftwatch.sources.text.files import text_format  # Parquet needs none of the text readers.

        if text := text_format(file.name, file.head(_HEAD_BYTES)):
            return text
    raise DataError(f"{file.name} is not Parquet, Arrow, CSV or JSON Lines, as far as can be told; --format settles it")


@dataclass(frozen=True)
class FileSplit:
    """A whole file of any format, which is not opened until it is read."""

    file: File
    reading: ReadOptions
    filter: Filter | None = None
    """Only spares the reading of row groups."""
    rows = None

    @property
    def path(self) -> str:
        return self.file.name

    def read(self, selection: Selection) -> Iterator[Chunk]:
        form = format_of(self.file, self.reading)
        if form == "parquet":
            for split in _split_parquet(self.file, self.reading, self.filter):
                yield from split.read(selection)
        elif form == "arrow":
            with self.file.blamed("Arrow"), self.file.open() as source:
                yield from numbered(rebatch(read_ipc(source, selection, self.reading)))
        else:
            from driftwatch.sources.text.files import read_text

            with self.file.blamed("text"), io.BufferedReader(_Raw(self.file.open(), self.file.size), 2**20) as stream:
                yield from read_text(stream, self.file.name, form, self.reading, selection)


class _Raw(io.RawIOBase):
    """A file as one of Python's own. It ends where it did when it was listed, so that every pass sees the same rows."""

    def __init__(self, source: pa.NativeFile, size: int) -> None:
        self._source, self._left = source, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = int(self._source.readinto(memoryview(buffer)[: self._left])) if self._left else 0
        self._left -= count
        return count

    def close(self) -> None:
        self._source.close()
        super().close()


def split_files(files: Sequence[File], reading: ReadOptions, filter: Filter | None) -> list[Split]:
    """The splits of all `files` that `filter` may match. Of many files, the small ones are not opened yet."""

    def split(file: File) -> Sequence[Split]:
        whole = isinstance(file, PrivateFile) or (len(files) > _FEW_FILES and 0 < file.size <= SMALL_FILE)
        if whole or format_of(file, reading) != "parquet":
            return [viewed(FileSplit(file, reading, filter), reading, filter, file.keys)]
        return [viewed(part, reading, filter, file.keys) for part in _split_parquet(file, reading, filter)]

    wanted = [file for file in files if filter is None or filter.may_match({}, file.keys)]
    if len(wanted) > 1 and any(file.store for file in wanted):
        with ThreadPoolExecutor(16) as pool:
            return [part for parts in pool.map(split, wanted) for part in parts]
    return [part for file in wanted for part in split(file)]


def _split_parquet(file: File, reading: ReadOptions, filter: Filter | None) -> Sequence[Split]:
    from driftwatch.sources.parquet.splits import split_parquet  # Other formats are spared importing pyarrow.parquet.

    return split_parquet(file, reading, filter)
