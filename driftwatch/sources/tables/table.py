"""What Delta and Iceberg tables have in common: versions that are lists of files."""

import contextlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Hashes
from driftwatch.errors import DataError, DriftwatchError
from driftwatch.options import FitOptions
from driftwatch.sources.addresses import scrub
from driftwatch.sources.base import Chunk, Delivery, Rejection, Selection, Split, fatal_input
from driftwatch.sources.filters import Bounds, Filter
from driftwatch.sources.hashes import KnownRows, row_hashes
from driftwatch.sources.headings import index_of, leaves
from driftwatch.sources.pacing import poll
from driftwatch.sources.parquet.splits import split_parquet
from driftwatch.sources.pieces import Look, Opened, Piece, open_each
from driftwatch.sources.plain import make_plain
from driftwatch.sources.source import Source
from driftwatch.sources.storage import SMALL_FILE, GoneError, UnreachableError
from driftwatch.sources.tables.files import DataFile, TableFileSplit
from driftwatch.sources.tables.schema import TableSchema
from driftwatch.sources.time_limits import Limits
from driftwatch.sources.views import viewed

_PASSING_ERRORS = re.compile(
    "ServerError|Unavailable|OperationalError|ConnectionError|TransportException|Timeout|Throttling|TooManyRequests"
)
"""Parts of the names of the errors that catalogs and their clients raise for an outage."""

MOST_REWRITTEN = 50_000_000
"""How many rows of the files that went are compared one by one."""
_WITNESSES = 8
_PAST_THE_END = 2**62


class Table(Source, ABC):
    applies_filter = True
    partitioned = True

    identity: str
    """Differs for a table that was made anew."""
    version: int | None
    """The one that the address names, or else the latest. None before the first."""
    schema: TableSchema
    _pruning: Filter | None = None

    @abstractmethod
    def load(self) -> None:
        """Read the metadata again, and set `identity`, `version` and `schema`."""

    @abstractmethod
    def files(self, version: int) -> Sequence[DataFile]:
        """The files of a version, or a `GoneError`."""

    def columns_to_bound(self) -> list[pa.Field]:
        """The columns whose extremes are wanted. Those of floats and text are too often rounded or cut to trust."""
        names = [name for each in (self.filter, self._pruning) if each for name in each.columns]
        found = (index_of(name, self.schema.arrow.names) for name in names)
        columns = [self.schema.arrow.field(index) for index in found if index is not None]
        ordered = pa.types.is_integer, pa.types.is_timestamp, pa.types.is_date
        return [column for column in columns if any(test(column.type) for test in ordered)]

    def tables(self) -> dict[str, str]:
        return {"": str(self.address)}

    def snapshot(self) -> Sequence[Split]:
        with self._explained():
            self._load()
            files = self.matching_files(self.version)
        with ThreadPoolExecutor(16) as pool:
            return [split for splits in pool.map(self.split, files) for split in splits]

    def follow(self, selection: Selection, offsets: Mapping[str, Any], wait: bool) -> Iterator[Delivery]:
        commits = Commits(self, selection, offsets)

        def sweep() -> Iterator[Delivery]:
            with self._explained():
                self._load()
                yield from commits.deliveries()

        return poll(sweep, wait)

    def is_table(self, offsets: Mapping[str, Any], wait: bool) -> bool:
        return True

    def look(self, options: FitOptions, limits: Limits | None, unless: str | None, wait: bool) -> Look | None:
        self._pruning = limits and Filter(limits.as_filter(), self.reading)
        with self._explained():
            self._load()
            if (version := f"{self.identity} {self.version}") == unless:
                return None
            files = self.matching_files(self.version)
        pieces = [
            Piece(data.identity, data.file.name, data, is_unwanted=not self._may_match(self._pruning, data))
            for data in files
        ]
        return Look(pieces, version)

    def open(self, pieces: Sequence[Piece], scratch: contextlib.ExitStack) -> Sequence[Opened]:
        return open_each(pieces, self.split)

    def matching_files(self, version: int | None) -> list[DataFile]:
        """Those that the filter may match, in the order in which they were added."""
        if version is None:
            return []
        files = (data for data in self.files(version) if self._may_match(self.filter, data))
        return sorted(files, key=lambda data: (data.added, data.file.name))

    def split(self, data: DataFile) -> list[Split]:
        parts = split_parquet(data.file, self.reading) if data.file.size > SMALL_FILE else [None]
        splits = (TableFileSplit(data, self.schema, self.reading, part) for part in parts)
        return [viewed(split, self.reading, self.filter) for split in splits]

    def _load(self) -> None:
        self.load()
        if self.filter:
            self.filter.require([leaf.heading for leaf in leaves(self.schema.arrow)], self.name)

    def _extremes(self, data: DataFile, name: str) -> pa.Array | None:
        known = {column: (value.as_py(), value.as_py()) for column, value in data.constants.items()}
        known |= data.extremes
        if (index := index_of(name, list(known))) is None:
            return None
        column, pair = list(known.items())[index]
        if None in pair:
            return None
        batch = pa.record_batch({column: pa.array(pair, self.schema.arrow.field(column).type)})
        return make_plain(batch, Selection(), self.reading).column(0)

    def _may_match(self, filter: Filter | None, data: DataFile) -> bool:
        if filter is None:
            return True
        texts = tuple((name, value.as_py()) for name, value in data.constants.items() if isinstance(value.as_py(), str))
        bounds = {name: Bounds(self._extremes(data, name)) for name in filter.columns}
        return filter.may_match(bounds, texts)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """The libraries raise errors of many kinds, their catalogs' and their storage's among them."""
        try:
            yield
        except DriftwatchError:
            raise
        except Exception as error:
            passing = isinstance(error, OSError) or _PASSING_ERRORS.search(type(error).__name__)
            message = f"{self.name} cannot be read: {scrub(str(error) or repr(error), self.address)}"
            raise (UnreachableError if passing else DataError)(message) from None


class Read(NamedTuple):
    """A file that was delivered. A state folder stores these fields in this order."""

    version: int | None
    """The one that it was delivered for."""
    rows: int
    witnesses: Sequence[int] = ()
    """The lowest hashes of its rows. A file that has one of those rows is taken for a rewrite of it."""


class Commits:
    """The new rows of a table, for windows of rows: those of its new files that the files which went did not have.

    Its offsets are the last version that was delivered, the place within the next, and each file that was read.
    """

    def __init__(self, table: Table, selection: Selection, offsets: Mapping[str, Any]) -> None:
        self._table, self._selection, self._offsets = table, selection, dict(offsets)

    def deliveries(self) -> Iterator[Delivery]:
        """Up to the version that the table has loaded."""
        latest, self._key = self._table.version, f"table:{self._table.identity}"
        while latest is not None and (self._at.get("version"), self._at.get("target")) != (latest, None):
            target = latest if self._at.get("target") is None else self._at["target"]
            try:
                yield from self._deliver(target)
            except GoneError:
                if target == latest:
                    raise
                self._move({"version": self._at.get("version")})

    @property
    def _at(self) -> Mapping[str, Any]:
        return dict(self._offsets.get(self._key, {}))

    def _deliver(self, target: int) -> Iterator[Delivery]:
        at, prefix = self._at, f"{self._key}:"
        files = {prefix + data.name: data for data in self._table.matching_files(target)}
        if "added" in at:
            yield self._from_format_2(at, prefix, files, target)
        read = {key: Read(*entry) for key, entry in self._offsets.items() if key.startswith(prefix) and entry}
        gone = {key: entry for key, entry in read.items() if key not in files}
        added = [key for key in files if key not in read or read[key].version == target]

        known = self._rows_of(gone, at.get("version"), prefix) if gone and added else None
        witnesses = np.array([] if known else [row for entry in gone.values() for row in entry.witnesses], np.uint64)
        passed_over = 0
        for done, key in enumerate(added, 1):
            behind = len(added) - done
            if not self._table.may_read(f"{key} from row {self._at.get('row', 0)}"):
                fatal = Rejection("unreadable_file", 1, str(fatal_input(files[key].file.name)))
                offsets = self._move({"version": at.get("version"), "target": target}, {key: list(Read(None, 0))})
                yield Delivery(offsets=offsets, rejected=(fatal,))
            elif len(witnesses) and any(np.isin(hashes, witnesses).any() for _, hashes in self._chunks(files[key])):
                passed_over += files[key].rows or 0
                yield from self._read(key, files[key], target, None, behind, _PAST_THE_END)
            elif key not in read or known:  # A file that is done still uses up its share of the known rows.
                start = _PAST_THE_END if key in read else self._at.get("row", 0)
                yield from self._read(key, files[key], target, known, behind, start)

        rejected: tuple[Rejection, ...] = ()
        if passed_over and (lost := passed_over - sum(entry.rows for entry in gone.values())):
            why = "was rewritten, and its new rows cannot be told from the old, whose files are gone"
            rejected = (Rejection("expired", max(lost, 1), f"{self._table.name} {why}"),)
        yield Delivery(offsets=self._move({"version": target}, dict.fromkeys(gone)), rejected=rejected)

    def _read(
        self, key: str, data: DataFile, target: int, known: KnownRows | None, behind: int, start: int
    ) -> Iterator[Delivery]:
        """The rows of a file from the position `start` on."""
        at, lowest = {"version": self._at.get("version"), "target": target}, np.zeros(0, np.uint64)
        is_done = bool(self._offsets.get(key))
        for chunk, hashes in self._chunks(data):
            positions = chunk.all_positions()
            lowest = np.sort(np.append(lowest, hashes))[:_WITNESSES]
            is_new = (positions >= start) & (~known.match(hashes) if known else True)
            if is_new.any():
                offsets = self._move(at | {"row": int(positions[-1]) + 1})
                yield Delivery(chunk.part(np.flatnonzero(is_new)).batch, offsets, backlog=behind + 1)
        if not is_done:
            offsets = self._move(at, {key: list(Read(target, data.rows or 0, lowest.tolist()))})
            yield Delivery(offsets=offsets, ends_file=True, backlog=behind)

    def _rows_of(self, gone: Mapping[str, Read], version: int | None, prefix: str) -> KnownRows | None:
        """None if they are too many, or their version has expired or been vacuumed."""
        if version is None or sum(entry.rows for entry in gone.values()) > MOST_REWRITTEN:
            return None
        try:
            files = [data for data in self._table.matching_files(version) if prefix + data.name in gone]
            hashes = [hashes for data in files for _, hashes in self._chunks(data)]
        except GoneError:
            return None
        return KnownRows(np.concatenate([np.zeros(0, np.uint64), *hashes]))

    def _from_format_2(
        self, at: Mapping[str, Any], prefix: str, files: Mapping[str, DataFile], target: int
    ) -> Delivery:
        """That listed no files. It had the version, when its last file was added, and how many were read since."""
        try:
            before = self._table.matching_files(at["version"])
        except GoneError:
            before = [data for data in files.values() if data.added <= at["added"]]
        read = {prefix + data.name: list(Read(None, data.rows or 0)) for data in before}
        since = [key for key in files if key not in read][: at["file"]]
        read |= {key: list(Read(target, files[key].rows or 0)) for key in since}
        return Delivery(offsets=self._move({"version": at["version"], "target": target, "row": at["row"]}, read))

    def _chunks(self, data: DataFile) -> Iterator[tuple[Chunk, Hashes]]:
        for split in self._table.split(data):
            yield from ((chunk, row_hashes(chunk.batch)) for chunk in split.read(self._selection))

    def _move(self, at: Mapping[str, Any], files: Mapping[str, Any] | None = None) -> dict[str, Any]:
        changes = {self._key: at, **(files or {})}
        for key, value in changes.items():
            if value is None:
                del self._offsets[key]
            else:
                self._offsets[key] = value
        return changes
