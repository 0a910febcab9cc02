"""Decoding a file of a slow format once, however many passes read it."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from driftwatch.options import ReadOptions
from driftwatch.sources.base import Chunk, Selection, Split
from driftwatch.sources.memory import SpooledSplit, no_room, write_stream
from driftwatch.sources.plain import make_plain


@dataclass(frozen=True)
class CachedSplit:
    """The first pass that reaches the end of `inner` leaves its rows in the temporary file `copy`."""

    inner: Split
    copy: Path
    reading: ReadOptions
    rows = None

    @property
    def path(self) -> str:
        return self.inner.path

    def read(self, selection: Selection) -> Iterator[Chunk]:
        if not self.copy.parent.is_dir():  # On another machine
            yield from self.inner.read(selection)
        elif self.copy.exists():
            yield from SpooledSplit(self.copy, 0, 0, self.reading).read(selection)
        else:
            draft = self.copy.with_name(uuid.uuid4().hex)
            try:
                with pa.OSFile(str(draft), "wb") as sink:
                    for chunk in self.inner.read(Selection()):
                        write_stream(chunk.batch, sink)
                        yield Chunk(make_plain(chunk.batch, selection, self.reading), chunk.start)
                draft.replace(self.copy)
            except OSError as error:
                raise no_room(self.copy.parent, error) from None
            finally:
                draft.unlink(missing_ok=True)
