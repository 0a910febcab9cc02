"""Files that are slow to read for their size: many small ones go to one task, and each is decoded only once."""

import contextlib
import json
import pickle
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from driftwatch.arrays import Ints
from driftwatch.encode.buffers import storages
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Chunk, Selection, Split, name_key
from driftwatch.sources.chunks import CHUNK_BYTES, CHUNK_ROWS
from driftwatch.sources.plain import concat_batch, make_plain

_MOST_FILES, _MOST_BYTES = 32, 2**22
_MOST_COPIED_BYTES = 2**32


@dataclass(frozen=True)
class Bundle:
    """Neighbouring splits, read as one. A first pass leaves their rows in the temporary file `copy`, if they fit."""

    splits: Sequence[Split]
    reading: ReadOptions
    copy: Path | None
    room: int
    """The most bytes that the copy may take."""
    rows = None

    @property
    def path(self) -> str:
        return self.splits[0].path

    def read(self, selection: Selection) -> Iterator[Chunk]:
        """A later pass must want no other columns than the first did."""
        if self.copy is None or not self.copy.parent.is_dir():  # As on another machine
            return self._decoded(selection)
        if not (index := self.copy.with_suffix(".json")).exists():
            return self._copying(selection, self.copy, index)
        # A column that has turned out to be text must not keep the numbers that were made of some of its chunks.
        if not set(json.loads(index.read_text())).isdisjoint(map(name_key, selection.text)):
            return self._decoded(selection)
        return (replace(c, batch=make_plain(c.batch, selection, self.reading)) for c in _unpickled(self.copy))

    def _decoded(self, selection: Selection) -> Iterator[Chunk]:
        if len(self.splits) == 1:
            yield from self.splits[0].read(selection)
            return
        waiting, rows = list[tuple[int, Chunk]](), 0
        for member, split in enumerate(self.splits):
            for chunk in split.read(selection):
                waiting.append((member, chunk))
                rows += chunk.batch.num_rows
                if rows >= min(CHUNK_ROWS, CHUNK_BYTES // 8 // max(chunk.batch.num_columns, 1)):
                    yield _joined(waiting)
                    waiting, rows = [], 0
        if waiting:
            yield _joined(waiting)

    def _copying(self, selection: Selection, copy: Path, index: Path) -> Iterator[Chunk]:
        """The `index` names the columns that are not all text. It is written last, and so marks the copy as whole."""
        draft = copy.with_name(uuid.uuid4().hex)
        size, typed = 0, set[str]()
        for chunk in self._decoded(selection):
            if size <= self.room:
                typed |= {name for name, kind in storages(chunk.batch.schema).items() if kind not in ("text", None)}
                try:
                    with draft.open("ab") as file:
                        pickle.dump(chunk, file, protocol=5)
                        size = file.tell()
                except OSError:  # A full disk is as good as no room.
                    size = self.room + 1
            yield chunk
        with contextlib.suppress(OSError):  # Without a copy, the next pass only takes longer.
            if size <= self.room:
                draft.replace(copy)
                draft.write_text(json.dumps(sorted({*map(name_key, typed)} - {*map(name_key, selection.text)})))
                draft.replace(index)
            draft.unlink(missing_ok=True)


def bundled(splits: Sequence[Split], reading: ReadOptions, scratch: Callable[[], Path] | None) -> dict[int, Split]:
    """The units of work, each by the number of its first split. `scratch` gives a folder for copies."""
    sizes: list[int] = [getattr(split, "slow_bytes", 0) for split in splits]
    folder = scratch() if scratch and any(sizes) else None
    room = min(_MOST_COPIED_BYTES, shutil.disk_usage(folder).free // 8) / sum(sizes) if folder else 0
    units, first = dict[int, Split](), 0
    while first < len(splits):
        end, size = first + 1, sizes[first]
        while size and end < min(first + _MOST_FILES, len(splits)) and 0 < sizes[end] <= _MOST_BYTES - size:
            end, size = end + 1, size + sizes[end]
        copy = folder and folder / str(first)
        units[first] = Bundle(splits[first:end], reading, copy, int(room * size)) if size else splits[first]
        first = end
    return units


def length_of(unit: Split) -> int:
    """How many splits a unit of work stands for."""
    return len(unit.splits) if isinstance(unit, Bundle) else 1


def _joined(chunks: Sequence[tuple[int, Chunk]]) -> Chunk:
    members: Ints = np.repeat([member for member, _ in chunks], [chunk.batch.num_rows for _, chunk in chunks])
    return replace(
        chunks[0][1],
        batch=concat_batch([chunk.batch for _, chunk in chunks]),
        positions=np.concatenate([chunk.all_positions() for _, chunk in chunks]),
        rejected=tuple(rejection for _, chunk in chunks for rejection in chunk.rejected),
        members=members,
    )


def _unpickled(path: Path) -> Iterator[Chunk]:
    with path.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)
