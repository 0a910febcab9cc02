"""Files as a source: paths, folders, globs, prefixes in object stores, and pipes."""

import contextlib
import functools
import io
import os
import select
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from driftwatch.errors import DataError
from driftwatch.files import local_path
from driftwatch.options import ReadOptions
from driftwatch.sources.addresses import redact
from driftwatch.sources.base import Delivery, Selection, Split
from driftwatch.sources.files import check_filter, format_of, split_files
from driftwatch.sources.folders import FolderFeed
from driftwatch.sources.formats import BY_SUFFIX
from driftwatch.sources.ledger import Ledger
from driftwatch.sources.listing import Listing, list_files
from driftwatch.sources.memory import no_room, scratch_folder
from driftwatch.sources.names import is_compressed, suffix_of
from driftwatch.sources.resuming import read_files
from driftwatch.sources.source import Source
from driftwatch.sources.storage import File, PrivateFile
from driftwatch.sources.views import filtered

_STDIN = "standard input"


class Files(Source):
    """One path, or a list of them."""

    applies_filter = True  # Only it knows the Hive keys, which a filter may name.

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
    def repeatable(self) -> bool:
        return not any(map(is_pipe, self._paths))

    def snapshot(self) -> Sequence[Split]:
        return split_files(self._list(), self.reading, self.filter)

    def follow(self, selection: Selection, offsets: Mapping[str, Any], wait: bool) -> Iterable[Delivery]:
        if len(self._paths) == 1 and _is_tailed(self._paths[0], self.reading, offsets, wait):
            from driftwatch.sources.text.tail import TailFeed

            def tail(wanted: Selection) -> Iterator[Delivery]:
                with contextlib.closing(TailFeed(self._paths[0], self.reading, wanted, offsets, wait)) as feed:
                    yield from feed.deliveries()

            return filtered(tail, selection, self.reading, self.filter, checked=bool(offsets))
        if wait and self.repeatable:
            return FolderFeed(self._paths, self.reading, selection, self.filter, offsets).deliveries()
        return read_files(self._list(), self.reading, selection, self.filter, offsets)

    def _list(self) -> list[File]:
        """Each file once. Pipes are copied to temporary files."""
        files: dict[str, File] = {}
        for path in self._paths:
            listing = _spool_pipe(path, scratch_folder(self.resources)) if is_pipe(path) else list_files(path)
            if not listing.files:
                raise DataError(f"{listing.name} holds no data files")
            files |= {file.location: file for file in listing.files}
        self.partitioned = len(self._paths) > 1 or not listing.single
        if self.filter:
            check_filter(self.filter, self.name, list(files.values()), self.reading)
        return list(files.values())


def _items(address: Any) -> Sequence[Any]:
    return address if isinstance(address, list | tuple) else [address]


def is_pipe(path: str) -> bool:
    """Whether `path` can be read only once, as ``<(command)`` in a shell can."""
    try:
        return path == "-" or Path(path).is_fifo() or Path(path).is_char_device()
    except OSError:
        return False


def _is_tailed(path: str, reading: ReadOptions, offsets: Mapping[str, Any], follow: bool) -> bool:
    """Whether to read `path` line by line as it grows. A feed goes on in the way that its offsets were made."""
    if is_pipe(path):
        return reading.format != "parquet"
    if "://" in path or is_compressed(path) or not (follow or offsets):
        return False
    if not local_path(path).is_file():
        is_text = BY_SUFFIX.get(suffix_of(path)) in ("csv", "jsonl") or suffix_of(path) in (".json", ".log")
        return follow and is_text and not local_path(path).exists() and not set(path) & set("*?[")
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


def _pieces(source: IO[bytes]) -> Iterator[bytes]:
    """Python handles a signal only between calls, so a silent pipe must not hold one call for ever."""
    can_wait = os.name == "posix" and isinstance(getattr(source, "raw", None), io.FileIO)
    read = getattr(source, "read1", source.read)
    while True:
        while can_wait and not select.select([source], [], [], 0.5)[0]:
            pass
        if not (piece := read(2**20)):
            return
        yield piece


def _spool_pipe(path: str, folder: Path) -> Listing:
    """Copy the bytes as they are: how text is parsed depends on the selection, which each pass may change."""
    name, copy = _STDIN if path == "-" else path, folder / "input"
    try:
        with contextlib.ExitStack() as stack, copy.open("wb") as sink:
            source: IO[bytes] = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
            for piece in _pieces(source):
                sink.write(piece)
    except OSError as error:
        raise no_room(folder, error) from None
    return Listing(name, [PrivateFile(name, str(copy), copy.stat().st_size, 0)], single=True)
