"""Arrow's own formats: files (Feather) and streams."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from driftwatch.options import ReadOptions
from driftwatch.sources.base import Chunk, Selection
from driftwatch.sources.chunks import numbered, rebatch
from driftwatch.sources.headings import projection
from driftwatch.sources.plain import make_plain
from driftwatch.sources.storage import File

_FILE, STREAM_MAGIC, _FEATHER_1 = b"ARROW1\0\0", b"\xff\xff\xff\xff", b"FEA1\0"


def is_arrow(head: bytes) -> bool:
    return head.startswith((_FILE, STREAM_MAGIC, _FEATHER_1))


def read_arrow(file: File, reading: ReadOptions, selection: Selection) -> Iterator[Chunk]:
    with file.blamed("Arrow"), file.open() as source:
        yield from numbered(rebatch(read_ipc(source, selection, reading)))


def read_ipc(source: pa.NativeFile, selection: Selection, reading: ReadOptions) -> Iterator[pa.RecordBatch]:
    """The batches of an Arrow file or stream, made plain."""
    head = source.read(len(_FILE))
    source.seek(0)
    if head == _FILE:
        needed, selection = projection(pa.ipc.open_file(source).schema, selection)
        fields = sorted({leaf.route[0] for leaf in needed})
        reader = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields))
        batches: Iterator[pa.RecordBatch] = map(reader.get_batch, range(reader.num_record_batches))
    elif head.startswith(_FEATHER_1):
        from pyarrow import feather

        batches = feather.read_table(source).to_batches()
    else:
        batches = read_streams(source)
    for batch in batches:
        batch.validate(full=True)  # Arrow would follow a corrupt offset anywhere.
        yield make_plain(batch, selection, reading)


def read_streams(source: pa.NativeFile) -> Iterator[pa.RecordBatch]:
    """The batches of streams that follow one another, each with a schema of its own."""
    while source.tell() < source.size():
        yield from pa.ipc.open_stream(source)


def write_stream(batch: pa.RecordBatch, sink: pa.NativeFile) -> None:
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)


def as_streams(batches: Iterable[pa.RecordBatch]) -> pa.Buffer:
    """A stream for each batch, since their schemas may differ."""
    sink = pa.BufferOutputStream()
    for batch in batches:
        write_stream(batch, sink)
    return sink.getvalue()
