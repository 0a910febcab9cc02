"""ORC files, a stripe at a time."""

from collections.abc import Iterator

from pyarrow import orc

from driftwatch.options import ReadOptions
from driftwatch.sources.base import Chunk, Selection
from driftwatch.sources.chunks import numbered
from driftwatch.sources.headings import projection
from driftwatch.sources.memory import read_memory
from driftwatch.sources.storage import File


def read_orc(file: File, reading: ReadOptions, selection: Selection) -> Iterator[Chunk]:
    with file.blamed("ORC"), file.open() as source:
        reader = orc.ORCFile(source)
        needed, selection = projection(reader.schema, selection)
        # Without any column, the rows could not be counted.
        names = list(dict.fromkeys(leaf.stored[0] for leaf in needed)) or reader.schema.names[:1]
        columns = None if any("." in name for name in names) else names  # The reader takes a dot for a path.
        stripes = (reader.read_stripe(index, columns) for index in range(reader.nstripes))
        yield from numbered(read_memory(stripes, selection, reading))
