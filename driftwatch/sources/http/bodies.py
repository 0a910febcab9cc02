"""Reading the body of a push into plain rows, within a limit that also holds once it is unpacked."""

import io
import re
from collections.abc import Iterator

import pyarrow as pa

from driftwatch.arrow.sizes import batch_bytes
from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Selection
from driftwatch.sources.ipc import read_streams, unpacked_size
from driftwatch.sources.limits import MAX_DECODED_BYTES, TooLarge, read_batches
from driftwatch.sources.streams import Unpacked, compression
from driftwatch.sources.text.files import read_text

MAX_BODY_BYTES = 64 * 2**20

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


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"{_NAME} is over the limit of {limit:,} bytes once unpacked. Send fewer rows at a time")


def unpacked(body: bytes) -> bytes:
    """The content of a body that may be compressed, as its first bytes tell."""
    if not compression(body):
        return body
    content = Unpacked(io.BytesIO(body), _NAME).read(MAX_BODY_BYTES + 1)
    _check_size(len(content), MAX_BODY_BYTES)
    if compression(content):
        raise DataError(f"{_NAME} is compressed twice")
    return content


def read_body(content: bytes, format: str, reading: ReadOptions, selection: Selection) -> list[pa.RecordBatch]:
    """All the rows, or a `DataError`: unlike the writer of a file, the sender is there to be told."""
    batches, size = [], 0
    parsed = _arrow(content, reading, selection) if format == "arrow" else _text(content, format, reading, selection)
    for batch in parsed:
        size += batch_bytes(batch)
        _check_size(size, MAX_DECODED_BYTES)
        if batch.num_rows:
            batches.append(batch)
    return batches


def _text(content: bytes, format: str, reading: ReadOptions, selection: Selection) -> Iterator[pa.RecordBatch]:
    if re.fullmatch(rb"\s*+(\[\s*+\]\s*+)?", content):  # A client that flushes by the clock may have nothing to send.
        return
    for chunk in read_text(io.BytesIO(content), _NAME, "csv" if format == "csv" else "jsonl", reading, selection):
        if chunk.rejected:
            raise DataError(f"no row was taken, since some cannot be read: {chunk.rejected[0].detail}")
        yield chunk.batch


def _arrow(content: bytes, reading: ReadOptions, selection: Selection) -> Iterator[pa.RecordBatch]:
    try:
        source, size = pa.BufferReader(content), 0
        while source.tell() < source.size():
            for message in pa.ipc.MessageReader.open_stream(source):
                size += unpacked_size(message.metadata.to_pybytes(), pa.BufferReader(message.body))
        _check_size(size, MAX_BODY_BYTES)
        source.seek(0)
        yield from read_batches(read_streams(source), 0, selection, reading)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError(f"{_NAME} is no Arrow stream: {error}") from None
