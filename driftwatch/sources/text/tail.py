"""A feed over one text file that may grow and be rotated, or over standard input."""

import os
import sys
import time
from collections.abc import Generator, Iterator, Mapping
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from driftwatch.errors import DataError
from driftwatch.files import local_path
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Delivery, Rejection, Selection
from driftwatch.sources.text.files import HEAD_BYTES, is_line_by_line, read_text, stream_format, tells_format
from driftwatch.sources.text.pipe import read_pipe
from driftwatch.sources.text.reader import BLOCK_BYTES, Block, TextFormat, TextReader
from driftwatch.sources.text.rotation import Place, find_again, open_unbuffered, read_at, successor

POLL_SECONDS = 0.2
_GRACE_POLLS = 3  # A writer goes on with a renamed file until it is told to reopen.


class TailFeed:
    """The rows of a CSV or JSON Lines file, from where `offsets` says; or, for "-", those of standard input.

    The offsets are the reader's state, ``place`` (which file, and how far), ``ended`` (whether that was its end) and,
    for a file that can only be read from its start, ``chunks``. A delivery carries those that have changed.
    """

    def __init__(
        self, path_or_dash: str, reading: ReadOptions, selection: Selection, offsets: Mapping[str, Any], follow: bool
    ) -> None:
        self._name, self._path = path_or_dash, local_path(path_or_dash)
        self._reading, self._selection, self._follow = reading, selection, follow
        self._offsets = dict(offsets)
        self._place = Place(**offsets["place"]) if offsets.get("place") else None
        self._reader = self._new_reader(offsets["format"], offsets) if offsets.get("format") else None
        self._file: BinaryIO | None = None
        self._unfinished: bytes | None = None
        """What lay past `_place` at the last look, if there has been one."""

    def deliveries(self) -> Iterator[Delivery]:
        if self._name == "-":
            yield from read_pipe(sys.stdin.buffer, "standard input", self._reading, self._selection, self._follow)
            return
        try:
            while True:
                try:
                    if (yield from self._read_one_file()):
                        return
                except OSError as error:
                    problem = f"{self._name} cannot be read: {error.strerror or error}."
                    if not self._follow:
                        raise DataError(problem) from None
                    self._close_file()
                    yield Delivery(outage=problem)
                    time.sleep(POLL_SECONDS)
        finally:
            self._close_file()

    def _read_one_file(self) -> Generator[Delivery, None, bool]:
        """Read until the file is rotated or rewritten. True if the feed has ended instead."""
        if self._path.exists() and not self._path.is_file():
            self._file = open_unbuffered(self._path)
            yield from read_pipe(self._file, self._name, self._reading, self._selection, self._follow)
            return True
        file = self._file or (yield from self._open())
        quiet = 0
        while self._place and self._place.is_in(file):
            replaced = self._is_replaced(file)
            if replaced and self._continues_at_path(file):
                break
            final = not self._follow or (replaced and quiet >= _GRACE_POLLS)
            moved = yield from self._advance(file, final)
            if moved:
                quiet = quiet if final else 0
            elif not final:
                if replaced:
                    quiet += 1
                yield Delivery(outage=None if self._path.exists() else f"{self._name} is gone.")
                time.sleep(POLL_SECONDS)
            else:
                yield Delivery(offsets=self._changes(ended=True), ends_file=True)
                if replaced:
                    self._begin(successor(self._path, file))
                return not replaced
        self._close_file()
        return False

    def _open(self) -> Generator[Delivery, None, BinaryIO]:
        self._file = find_again(self._path, self._place) if self._place else None
        if self._file:
            return self._file
        self._path.stat()  # While nothing has taken its place, the old file may yet come back.
        last = Block(0)
        if self._reader and self._unfinished:
            last = self._reader.take(self._unfinished, final=True)
        elif self._place and self._unfinished is None and not self._offsets.get("ended"):
            detail = f"{self._name} was replaced while it was not being read; any unread rows of the old file are lost."
            last = Block(0, rejected=(Rejection("unreadable_file", 1, detail),))
        had_file = self._place is not None
        file = self._begin(self._path)
        if had_file:
            yield Delivery(last.batch or None, self._changes(ended=False, chunks=None), last.rejected, ends_file=True)
        return file

    def _begin(self, path: Path) -> BinaryIO:
        file = open_unbuffered(path)
        self._close_file()
        self._file, self._place, self._unfinished = file, Place.of(file, 0), b""
        if self._reader:
            self._reader.start_next_file()
        return file

    def _advance(self, file: BinaryIO, final: bool) -> Generator[Delivery, None, bool]:
        """Deliver the next block. False if there is none just now."""
        assert self._place
        offset = self._place.offset
        if not offset or self._offsets.get("chunks"):
            head = read_at(file, 0, HEAD_BYTES)
            if not (final or tells_format(head)):
                return False
            format = stream_format(self._name, head, self._reading)
            if not is_line_by_line(head, format, self._reading):
                return (yield from self._advance_from_start(file, format, offset > 0))
            self._reader = self._reader or self._new_reader(format, {})
        assert self._reader

        size = BLOCK_BYTES
        while True:
            raw = read_at(file, offset, size)
            if not self._place.is_in(file):
                return True  # It was emptied just now, so these bytes may be another file's.
            ended = final and len(raw) < size
            # A line that has been waiting is not parsed again at every poll.
            block = Block(0) if raw == self._unfinished and not final else self._reader.take(raw, final=ended)
            if block.size or len(raw) < size:
                break
            size += BLOCK_BYTES
        if not self._follow:
            self._reader.check(ended=ended)
        self._unfinished = b"" if block.size else raw
        if block.size:
            self._place = Place.of(file, offset + block.size)
            yield Delivery(block.batch or None, self._changes(ended=False, chunks=None), block.rejected)
        return block.size > 0

    def _advance_from_start(self, file: BinaryIO, format: TextFormat, begun: bool) -> Generator[Delivery, None, bool]:
        """Deliver a compressed file or a JSON array. It resumes by counting chunks, which are the same every time."""
        if begun and self._offsets.get("ended"):
            return False
        done = self._offsets["chunks"] if begun else 0
        self._place = Place.of(file, os.fstat(file.fileno()).st_size)
        file.seek(0)
        for chunk in islice(read_text(file, self._name, format, self._reading, self._selection), done, None):
            done += 1
            yield Delivery(chunk.batch or None, self._changes(ended=False, chunks=done), chunk.rejected)
        yield Delivery(offsets=self._changes(ended=True))
        return True

    def _is_replaced(self, file: BinaryIO) -> bool:
        """Whether another file has the name now, and the writer has moved on to it."""
        try:
            named = self._path.stat()
        except FileNotFoundError:
            return False
        return named.st_size > 0 and not os.path.samestat(named, os.fstat(file.fileno()))

    def _continues_at_path(self, file: BinaryIO) -> bool:
        """Whether a longer version was moved over the file, as rsync and editors do."""
        if os.fstat(file.fileno()).st_nlink or not (self._place and self._place.offset):
            return False
        with open_unbuffered(self._path) as named:
            return self._place.is_in(named)

    def _new_reader(self, format: TextFormat, state: Mapping[str, Any]) -> TextReader:
        return TextReader(self._name, format, self._reading, self._selection, following=self._follow, state=state)

    def _changes(self, **offsets: Any) -> dict[str, Any]:
        assert self._place
        offsets |= {"place": asdict(self._place), **(self._reader.state() if self._reader else {})}
        changes = {key: value for key, value in offsets.items() if self._offsets.get(key) != value}
        self._offsets |= changes
        return changes

    def _close_file(self) -> None:
        if self._file:
            self._file.close()
        self._file = None
