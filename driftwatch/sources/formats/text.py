"""Handing a stored file to the text readers."""

import functools
from collections.abc import Iterator

import pyarrow as pa

from driftwatch.options import ReadOptions
from driftwatch.sources.base import Chunk, Selection
from driftwatch.sources.storage import File
from driftwatch.sources.text.files import read_text
from driftwatch.sources.text.reader import TextFormat


def _read(format: TextFormat, file: File, reading: ReadOptions, selection: Selection) -> Iterator[Chunk]:
    with file.blamed("text"), file.open() as source:
        # The file ends where it did when it was listed, so that every pass sees the same rows.
        listed = pa.BufferedInputStream(source.get_stream(0, file.size), 2**20)
        yield from read_text(listed, file.name, format, reading, selection)


read_csv, read_jsonl = functools.partial(_read, "csv"), functools.partial(_read, "jsonl")
