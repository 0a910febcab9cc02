"""Files as a source: paths, folders, globs, prefixes in object stores, and pipes."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from driftwatch.errors import DataError
from driftwatch.files import local_path
from driftwatch.options import FitOptions, ReadOptions
from driftwatch.sources.addresses import redact
from driftwatch.sources.base import Delivery, Selection, Split
from driftwatch.sources.discovery import find_tables
from driftwatch.sources.files import check_filter, format_of, split_file, split_files
from driftwatch.sources.filters import Filter
from driftwatch.sources.folders import FileReader, FolderFeed, poll_seconds
from driftwatch.sources.formats import BY_SUFFIX
from driftwatch.sources.ledger import Ledger
from driftwatch.sources.listing import Listing, list_files
from driftwatch.sources.markers import complete_until, period_of_file
from driftwatch.sources.memory import no_room, scratch_folder
from driftwatch.sources.names import is_compressed, suffix_of
from driftwatch.sources.pieces import Look, Opened, Piece, open_each
from driftwatch.sources.settling import Settling, is_settled
from driftwatch.sources.source import Source
from driftwatch.sources.storage import File, PrivateFile
from driftwatch.sources.streams import Pipe
from driftwatch.sources.time_limits import Limits
from driftwatch.sources.views import filtered

_STDIN = "standard input"


class Files(Source):
    """One path, or a list of them."""

    applies_filter = True  # Only it knows the Hive keys, which a filter may name.
    _is_filter_checked = False

    @classmethod
    def claims(cls, address: Any) -> bool:
        items = _items(address)
        return bool(items) and all(isinstance(item, str | os.PathLike) for item in items)

    @functools.cached_property
    def _paths(self) -> list[str]:
        return [os.fsdecode(item) for item in _items(self.address)]

    @property
    def name(self) -> str:
        first, *others = self._paths
        return (_STDIN if first == "-" else redact(first)) + (f" and {len(others)} more" if others else "")

    @property
    def poll_seconds(self) -> float:
        return poll_seconds(self._paths)

    def tables(self) -> dict[str, str]:
        if len(self._paths) > 1 or is_pipe(self._paths[0]):
            return super().tables()
        return find_tables(self._paths[0])

    def snapshot(self) -> Sequence[Split]:
        return split_files(self._list(), self.reading, self.filter)

    def follow(self, selection: Selection, offsets: Mapping[str, Any], wait: bool) -> Iterable[Delivery]:
        if _is_tailed(self._paths, self.reading, offsets, wait):
            from driftwatch.sources.text.tail import TailFeed

            def tail(wanted: Selection) -> Iterator[Delivery]:
                return TailFeed(self._paths[0], self.reading, wanted, offsets, wait).deliveries()

            return filtered(tail, selection, self.reading, self.filter, checked=bool(offsets))
        reader = FileReader(self.reading, selection, self.filter, Ledger(offsets), self.may_read)
        if wait and not any(map(is_pipe, self._paths)):
            return FolderFeed(self._paths, reader).deliveries()
        return reader.read_all(self._list())

    def is_table(self, offsets: Mapping[str, Any], wait: bool) -> bool:
        return not _is_tailed(self._paths, self.reading, offsets, wait) and not any(map(is_pipe, self._paths))

    def look(self, options: FitOptions, limits: Limits | None, unless: str | None, wait: bool) -> Look:
        files, zone = self._list(wait), self.reading.timezone
        self._pruning = self.filter
        if limits:
            times = limits.as_filter(or_null=True)
            self._pruning = Filter(f"({self.filter.text}) and ({times})" if self.filter else times, self.reading)
        quiet = self._settling.quiet_seconds(files) if wait else {}
        unsettled = dict.fromkeys(file for file, seconds in quiet.items() if not is_settled(file, seconds))
        parts = self._settling.parts_so_far(unsettled)
        pieces = [
            Piece(
                id=f"{file.name} {file.size} {file.modified}",
                name=file.name,
                content=file,
                period=period_of_file(file, zone),
                is_unwanted=bool(self._pruning and file.keys and not self._pruning.may_match({}, file.keys)),
                fault=file.fault,
                written=file.modified // 1000,
            )
            for file in (*files, *parts)
            if file not in unsettled
        ]
        # The old pieces of a file that is named as unsettled are kept, but a part takes their place.
        in_part = {part.name for part in parts}
        names = [f"the end of {file.name}" if file.name in in_part else file.name for file in unsettled]
        return Look(pieces, None, names, complete_until(files, list(unsettled), zone))

    def open(self, pieces: Sequence[Piece], scratch: contextlib.ExitStack) -> Sequence[Opened]:
        return open_each(pieces, lambda file: split_file(file, self.reading, self.filter, self._pruning, len(pieces)))

    @functools.cached_property
    def _settling(self) -> Settling:
        return Settling()

    def _list(self, following: bool = False) -> list[File]:
        """Each file once. Pipes are copied to temporary files."""
        files: dict[str, File] = {}
        for path in self._paths:
            listing = _spool_pipe(path, self.resources) if is_pipe(path) else list_files(path, following)
            if not listing.files and not following:
                raise DataError(f"{listing.name} holds no data files")
            files |= {file.location: file for file in listing.files}
        self.partitioned = len(self._paths) > 1 or not listing.single
        if self.filter and files and not self._is_filter_checked:
            try:
                check_filter(self.filter, self.name, list(files.values()), self.reading)
                self._is_filter_checked = True
            except DataError:
                if not following:  # A follower may meet a file that is half written.
                    raise
        return list(files.values())


def _items(address: Any) -> Sequence[Any]:
    return address if isinstance(address, list | tuple) else [address]


def is_pipe(path: str) -> bool:
    """Whether `path` can be read only once, as ``<(command)`` in a shell can."""
    try:
        return path == "-" or Path(path).is_fifo() or Path(path).is_char_device()
    except OSError:
        return False


def _is_tailed(paths: Sequence[str], reading: ReadOptions, offsets: Mapping[str, Any], follow: bool) -> bool:
    """Whether to read one file line by line as it grows. A feed goes on in the way that its offsets were made."""
    path, *others = paths
    if others:
        return False
    if is_pipe(path):
        return reading.format != "parquet"
    if "://" in path or is_compressed(path) or not (follow or offsets):
        return False
    if not local_path(path).is_file():
        is_text = BY_SUFFIX.get(suffix_of(path)) in ("csv", "jsonl") or suffix_of(path) in (".json", ".log")
        is_glob = not set(path).isdisjoint("*?[")
        return follow and is_text and not is_glob and not local_path(path).exists()
    (file,) = list_files(path).files
    ledger = Ledger(offsets)
    if ledger.get(file) or (not follow and len(ledger) == len(offsets)):
        return False
    if suffix_of(path) in BY_SUFFIX:
        return BY_SUFFIX[suffix_of(path)] in ("csv", "jsonl")
    try:
        return not file.size or format_of(file, reading) in ("csv", "jsonl")
    except DataError:
        return False


def _spool_pipe(path: str, resources: contextlib.ExitStack) -> Listing:
    """Copy the bytes as they are: how text is parsed depends on the selection, which each pass may change."""
    folder = scratch_folder(resources)
    name, copy = _STDIN if path == "-" else path, folder / "input"
    try:
        with contextlib.ExitStack() as stack, copy.open("wb") as sink:
            pipe = Pipe(sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb")))
            while not pipe.ended:
                sink.write(pipe.arrived())
    except OSError as error:
        raise no_room(folder, error) from None
    return Listing(name, [PrivateFile(name, str(copy), copy.stat().st_size, 0)], single=True)
