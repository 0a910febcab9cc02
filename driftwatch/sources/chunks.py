"""How large chunks and splits are, and cutting a stream of batches to that size."""

import itertools
from collections.abc import Iterable, Iterator

import pyarrow as pa

from driftwatch.arrow.sizes import batch_bytes
from driftwatch.sources.base import Chunk
from driftwatch.sources.plain import concat_batch

CHUNK_ROWS = 65_536
CHUNK_BYTES = 16 * 2**20
LARGE_BATCH_BYTES = 4 * CHUNK_BYTES
"""Where rows turn out far wider than the first, a chunk ends early."""
SPLIT_CHUNKS = 4
PROBE_ROWS = 256
"""The width of in-memory rows is judged on this many of the first."""


def chunk_rows(row_bytes: float) -> int:
    """The rows in a chunk: a power of two, so that a small difference in width seldom changes it.

    >>> chunk_rows(128), chunk_rows(4000)
    (65536, 4096)
    """
    fitting = int(min(CHUNK_ROWS, max(16, CHUNK_BYTES / max(row_bytes, 1))))
    return 1 << (fitting.bit_length() - 1)


def chunk_rows_like(head: pa.RecordBatch) -> int:
    """`chunk_rows` for rows like the first of `head`, judged by their values and not by how those are stored."""
    head = piece(head, 0, PROBE_ROWS)
    return chunk_rows(batch_bytes(head) / max(head.num_rows, 1))


def rebatch(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Cut plain batches into chunks of one size, which depends on the rows alone. The last may be short."""
    stream = (batch for batch in batches if batch.num_rows)
    head: list[pa.RecordBatch] = []
    rows = held = 0
    while rows < PROBE_ROWS and held <= LARGE_BATCH_BYTES and (batch := next(stream, None)) is not None:
        head.append(batch)
        rows, held = rows + batch.num_rows, held + batch_bytes(batch)
    if head:
        size = chunk_rows_like(_joined([batch.slice(0, PROBE_ROWS) for batch in head]))
        yield from _cut(itertools.chain(head, stream), size)


def _cut(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    waiting: list[pa.RecordBatch] = []
    room, held = size, 0
    for batch in batches:
        while batch.num_rows >= room:
            yield _joined([*waiting, piece(batch, 0, room)])
            batch = piece(batch, room, batch.num_rows)
            waiting, room, held = [], size, 0
        if batch.num_rows:
            waiting.append(batch)
            room, held = room - batch.num_rows, held + batch_bytes(batch)
        if held > LARGE_BATCH_BYTES:
            yield _joined(waiting)
            waiting, room, held = [], size, 0
    if waiting:
        yield _joined(waiting)


def coalesce(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """Join runs of small plain batches, up to `size` rows. Large ones pass through without a copy."""
    waiting: list[pa.RecordBatch] = []
    rows = held = 0
    for batch in batches:
        if waiting and rows + batch.num_rows > size:
            yield _joined(waiting)
            waiting, rows, held = [], 0, 0
        waiting.append(batch)
        rows += batch.num_rows
        is_enough = 2 * rows >= size
        if not is_enough:  # Measuring takes time.
            held += batch_bytes(batch)
        if is_enough or held > LARGE_BATCH_BYTES:
            yield _joined(waiting)
            waiting, rows, held = [], 0, 0
    if waiting:
        yield _joined(waiting)


def numbered(batches: Iterable[pa.RecordBatch], start: int = 0) -> Iterator[Chunk]:
    """Consecutive batches as chunks, the first at position `start`."""
    for batch in batches:
        if batch.num_rows:
            yield Chunk(batch, start)
        start += batch.num_rows


def piece(batch: pa.RecordBatch, start: int, stop: int) -> pa.RecordBatch:
    """Rows `start` to `stop`. Arrow's own `slice` does not clamp the length of a batch without columns."""
    stop = min(stop, batch.num_rows)
    return batch.slice(min(start, stop), max(stop - start, 0))


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else concat_batch(batches)
