"""Reading the body of a push into plain rows, within a limit that also holds once it is unpacked."""

import io
import re
import struct
from collections.abc import Iterator

import pyarrow as pa

from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Selection

MAX_BODY_BYTES = 64 * 2**20
MAX_PARSED_BYTES = 4 * MAX_BODY_BYTES
"""Text can grow when it is parsed: a digit becomes eight bytes."""

MEDIA_TYPES = {
    "application/x-ndjson": "jsonl",
    "application/jsonl": "jsonl",
    "application/jsonlines": "jsonl",
    "application/json": "jsonl",
    "text/csv": "csv",
    "application/vnd.apache.arrow.stream": "arrow",
}
ENCODINGS = ("identity", "gzip", "zstd")

_NAME = "the body"


class TooLarge(DataError):
    """A body is past the limit."""

    def __init__(self, limit: int = MAX_BODY_BYTES) -> None:
        super().__init__(f"{_NAME} is over the limit of {limit:,} bytes once unpacked. Send fewer rows at a time")


def unpacked(body: bytes) -> bytes:
    """The content of a body that may be compressed, as its first bytes tell."""
    from driftwatch.sources.text.unpack import Unpacked, compression

    if not compression(body):
        return body
    content = Unpacked(io.BytesIO(body), _NAME).read(MAX_BODY_BYTES + 1)
    if len(content) > MAX_BODY_BYTES:
        raise TooLarge
    if compression(content):
        raise DataError(f"{_NAME} is compressed twice")
    return content


def read_body(content: bytes, format: str, reading: ReadOptions, selection: Selection) -> list[pa.RecordBatch]:
    """All the rows, or a `DataError`: unlike the writer of a file, the sender is there to be told."""
    batches, size = [], 0
    parsed = _arrow(content, reading, selection) if format == "arrow" else _text(content, format, reading, selection)
    for batch in parsed:
        if (size := size + batch.nbytes) > MAX_PARSED_BYTES:
            raise TooLarge(MAX_PARSED_BYTES)
        if batch.num_rows:
            batches.append(batch)
    return batches


def _text(content: bytes, format: str, reading: ReadOptions, selection: Selection) -> Iterator[pa.RecordBatch]:
    from driftwatch.sources.text.files import read_text

    if re.fullmatch(rb"\s*+(\[\s*+\]\s*+)?", content):  # A client that flushes by the clock may have nothing to send.
        return
    for chunk in read_text(io.BytesIO(content), _NAME, "csv" if format == "csv" else "jsonl", reading, selection):
        if chunk.rejected:
            raise DataError(f"no row was taken, since some cannot be read: {chunk.rejected[0].detail}")
        yield chunk.batch


def _arrow(content: bytes, reading: ReadOptions, selection: Selection) -> Iterator[pa.RecordBatch]:
    from driftwatch.sources.memory import read_memory

    try:
        source, size = pa.BufferReader(content), 0
        while source.tell() < source.size():
            size += sum(map(_unpacked_size, pa.ipc.MessageReader.open_stream(source)))
        if size > MAX_BODY_BYTES:
            raise TooLarge
        source.seek(0)
        while source.tell() < source.size():
            table = pa.ipc.open_stream(source).read_all()
            table.validate(full=True)  # Arrow would follow a corrupt offset anywhere.
            yield from read_memory(table, selection, reading)
    except (pa.ArrowException, OSError, UnicodeError, struct.error) as error:
        raise DataError(f"{_NAME} is no Arrow stream: {error}") from None


def _unpacked_size(message: pa.ipc.Message) -> int:
    """What a message says that it holds, at a byte or more a value. pyarrow would only tell by allocating it.

    The fields are numbered as in the tables Message, DictionaryBatch and RecordBatch of Arrow's Message.fbs.
    """
    if message.type == "schema":
        return 0
    metadata = message.metadata.to_pybytes()

    def number(code: str, at: int) -> int:
        return int(struct.unpack_from(f"<{code}", metadata, at)[0])

    def field(table: int, index: int) -> int:
        """Where a field's value is, or 0 if it has none."""
        vtable, entry = table - number("i", table), 4 + 2 * index
        offset = number("H", vtable + entry) if entry < number("H", vtable) else 0
        return offset and table + offset

    def child(table: int, index: int) -> int:
        at = field(table, index)
        return at and at + number("I", at)

    def pairs(vector: int) -> Iterator[tuple[int, int]]:
        return struct.iter_unpack("<QQ", metadata[vector + 4 :][: 16 * number("I", vector) if vector else 0])

    batch = child(number("I", 0), 2)
    if message.type == "dictionary":
        batch = child(batch, 1)
    rows = number("Q", at) if (at := field(batch, 0)) else 0
    values = sum(length for length, _ in pairs(child(batch, 1)))
    buffers = [(start, length) for start, length in pairs(child(batch, 2)) if length]
    if field(batch, 3):  # Each compressed buffer starts with its true length.
        body = memoryview(message.body)
        buffers = [(0, max(length, struct.unpack("<q", body[start : start + 8])[0])) for start, length in buffers]
    return max(rows, values, sum(length for _, length in buffers))
