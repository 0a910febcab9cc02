"""What lies between a reader and its consumer: adding Hive partition keys, and applying a filter."""

import functools
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from driftwatch.arrays import Ints
from driftwatch.arrow.buffers import constant, from_numpy
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Chunk, Delivery, Selection, Split
from driftwatch.sources.filters import Filter
from driftwatch.sources.headings import Finder, index_of
from driftwatch.sources.names import HiveKeys
from driftwatch.sources.plain import make_plain

_ROWS_TO_FIND_COLUMNS = 1000


class View:
    """Turns batches that were read with the selection `wanted` into the rows and columns that were asked for."""

    def __init__(self, selection: Selection, reading: ReadOptions, filter: Filter | None, keys: HiveKeys = ()) -> None:
        self._reading, self._filter = reading, filter
        needed = filter.columns if filter else ()
        self._hive = tuple(name for name, _ in keys)
        self.wanted, self._final, added = _selections(selection, needed, self._hive)
        self._keys = [keys[index] for index in added]

    def apply(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Ints | None]:
        """The batch to pass on and, if the filter dropped any rows, the positions in `batch` of those that are left."""
        if self._hive:
            batch = self._with_keys(batch)
        kept = self._filter.matches(batch) if self._filter else None
        batch = make_plain(batch, self._final, self._reading)
        if kept is None or len(kept) == batch.num_rows:
            return batch, None
        return batch.take(from_numpy(kept)), kept

    def _with_keys(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Some writers store a key in the files as well. The folder's name is what counts, as it does in Hive."""
        names = batch.schema.names
        if copies := {index_of(name, names) for name in self._hive} - {None}:
            batch = batch.select([index for index in range(len(names)) if index not in copies])
        for name, value in self._keys:
            batch = batch.append_column(name, constant(value, batch.num_rows))
        return batch


@functools.lru_cache(maxsize=32)
def _selections(
    selection: Selection, needed: tuple[str, ...], hive: tuple[str, ...]
) -> tuple[Selection, Selection, list[int]]:
    """The selections before and after a filter on the columns `needed`, and the Hive keys that either calls for."""
    keys = selection.keys_and_time
    asked = Finder(hive).find_all((*(selection.include or ()), *keys))
    tested = Finder(hive).find_all(needed)
    covering = Finder((*needed, *hive))
    deferred = tuple(name for name in selection.exclude if covering.find(name))
    wanted = replace(
        selection,
        filtered=needed,
        include=None if selection.include is None else (*selection.include, *needed),
        exclude=tuple(name for name in selection.exclude if name not in deferred),
    )
    if selection.time and index_of(selection.time, needed) is not None:
        # The filter sees the column as it is stored, so that it picks the same rows under every selection.
        wanted = replace(wanted, time=None, keys=keys)
    final = replace(selection, exclude=(*deferred, *(hive[index] for index in tested - asked)))
    return wanted, final, sorted(asked | tested)


@dataclass(frozen=True)
class ViewedSplit:
    """A split seen through a `View`."""

    inner: Split
    reading: ReadOptions
    filter: Filter | None
    keys: HiveKeys

    @property
    def path(self) -> str:
        return self.inner.path

    @property
    def rows(self) -> int | None:
        return None if self.filter else self.inner.rows

    @property
    def slow_bytes(self) -> int:
        return getattr(self.inner, "slow_bytes", 0)

    def read(self, selection: Selection) -> Iterator[Chunk]:
        view = View(selection, self.reading, self.filter, self.keys)
        for chunk in self.inner.read(view.wanted):
            batch, kept = view.apply(chunk.batch)
            if batch.num_rows or chunk.rejected:
                if kept is not None:
                    positions = chunk.positions_of(kept)
                    chunk = replace(chunk, positions=positions, start=int(positions[0]) if len(kept) else chunk.start)
                yield replace(chunk, batch=batch)


def viewed(split: Split, reading: ReadOptions, filter: Filter | None, keys: HiveKeys = ()) -> Split:
    return ViewedSplit(split, reading, filter, keys) if filter or keys else split


def filtered(
    read: Callable[[Selection], Iterable[Delivery]],
    selection: Selection,
    reading: ReadOptions,
    filter: Filter | None,
    checked: bool,
) -> Generator[Delivery, None, None]:
    """A stream with `filter` applied. Unless `checked`, a column of it that the first rows all lack is an error."""
    if filter is None:
        yield from read(selection)
        return
    view, headings, rows = View(selection, reading, filter), set(), 0
    for delivery in read(view.wanted):
        if delivery.batch is None:
            yield delivery
            continue
        if not checked:
            headings.update(delivery.batch.schema.names)
            rows += delivery.batch.num_rows
            checked = not filter.unknown(headings)
            if rows >= _ROWS_TO_FIND_COLUMNS:
                filter.require(headings, "the stream")
        batch, _ = view.apply(delivery.batch)
        yield replace(delivery, batch=batch if batch.num_rows else None)
    if rows and not checked:
        filter.require(headings, "the stream")
