"""The feed of files, folders, globs and S3 prefixes."""

import contextlib
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.addresses import scheme_of
from driftwatch.sources.base import Chunk, Delivery, Rejection, Selection
from driftwatch.sources.chunks import piece
from driftwatch.sources.files import check_filter, split_files
from driftwatch.sources.filters import Filter
from driftwatch.sources.ledger import Ledger, Progress
from driftwatch.sources.listing import list_files
from driftwatch.sources.pacing import Backoff, paced, resting
from driftwatch.sources.storage import File, PrivateFile, UnreachableError
from driftwatch.sources.stores import SCHEMES

POLL_SECONDS = 0.25
S3_POLL_SECONDS = 2.0
SETTLE_SECONDS = 5.0
"""How long a file that ends with a whole line must stay as it is to count as complete."""
PATIENCE_SECONDS = 15.0
"""How long a file that looks unfinished must stay as it is before it is read, or set aside, as it is."""
RETRY_SECONDS = 300.0
"""How often files that were set aside get another try: their permissions, say, may have been put right."""

_SEALS = (b"PAR1", b"ARROW1", b"\xff\xff\xff\xff\0\0\0\0")


class _Reader:
    """Delivers what is left of one file after another, and keeps the ledger."""

    def __init__(self, reading: ReadOptions, selection: Selection, filter: Filter | None, ledger: Ledger) -> None:
        self.reading, self.filter, self.ledger = reading, filter, ledger
        self._selection = selection

    def unfinished(self, files: Sequence[File]) -> list[File]:
        """The files that may have more to give. One that was interrupted comes first, as it would have."""
        entries = [(file, self.ledger.get(file)) for file in files]
        left = [
            (file, entry) for file, entry in entries if not (entry and entry.describes(file) and entry.state == "done")
        ]
        return [file for file, entry in sorted(left, key=lambda pair: not (pair[1] and pair[1].state == "reading"))]

    def read(self, file: File, behind: int) -> Iterator[Delivery]:
        with file.blamed():
            progress = self.ledger.resume(file)
        held: Chunk | None = None
        try:
            # One chunk is held back, because only the next attempt to read tells whether it was the last.
            for chunk in self._rest(file, progress) if progress.state == "reading" else ():
                if held:
                    progress = _after(progress, held)
                    yield self._delivery(file, progress, held, behind + 1)
                held = chunk
        except DataError:
            if held:
                yield self._delivery(file, _after(progress, held), held, behind + 1)
            raise
        if held:
            yield self._delivery(file, replace(_after(progress, held), state="done"), held, behind)
        else:
            known = self.ledger.get(file)
            ends = progress.state == "reading" and not (known and known.state == "done" and progress.rows)
            yield Delivery(
                offsets=self.ledger.record(file, replace(progress, state="done")), ends_file=ends, backlog=behind
            )

    def _delivery(self, file: File, progress: Progress, chunk: Chunk, backlog: int) -> Delivery:
        batch = chunk.batch if chunk.batch.num_rows else None
        return Delivery(batch, self.ledger.record(file, progress), chunk.rejected, progress.state == "done", backlog)

    def _rest(self, file: File, progress: Progress) -> Iterator[Chunk]:
        """The chunks of `file`, less the rows and rejections that were delivered before."""
        rows, rejected = progress.rows, progress.rejected
        for split in split_files([file], self.reading, self.filter):
            if split.rows is not None and split.rows <= rows:
                rows -= split.rows
                continue
            for chunk in split.read(self._selection):
                batch = piece(chunk.batch, rows, chunk.batch.num_rows) if rows else chunk.batch
                rows = max(rows - chunk.batch.num_rows, 0)
                news = []
                for rejection in chunk.rejected:
                    if rejection.count > rejected:
                        news.append(replace(rejection, count=rejection.count - rejected))
                    rejected = max(rejected - rejection.count, 0)
                if batch.num_rows or news:
                    yield Chunk(batch, chunk.start, rejected=tuple(news))


def _after(progress: Progress, chunk: Chunk) -> Progress:
    rejected = sum(rejection.count for rejection in chunk.rejected)
    return replace(progress, rows=progress.rows + chunk.batch.num_rows, rejected=progress.rejected + rejected)


def read_files(
    files: Sequence[File], reading: ReadOptions, selection: Selection, filter: Filter | None, offsets: Mapping[str, Any]
) -> Iterator[Delivery]:
    """The files that are there now. Any fault is an error."""
    reader = _Reader(reading, selection, filter, Ledger(offsets))
    if changes := reader.ledger.reconcile(files):
        yield Delivery(offsets=changes)
    waiting = reader.unfinished(files)
    for index, file in enumerate(waiting, 1):
        for delivery in reader.read(file, len(waiting) - index):
            # A pipe brings new rows each time, so there is no place in it to come back to.
            yield replace(delivery, offsets={}) if isinstance(file, PrivateFile) else delivery


class FolderFeed:
    """Files as they arrive. A file that is unfinished or bad holds up no other, and an outage is waited out."""

    def __init__(
        self,
        paths: Sequence[str],
        reading: ReadOptions,
        selection: Selection,
        filter: Filter | None,
        offsets: Mapping[str, Any],
    ) -> None:
        self._paths = paths
        self._reader = _Reader(reading, selection, filter, Ledger(offsets))
        self._filter_checked = filter is None or len(self._reader.ledger) > 0
        self._seen: dict[File, float] = {}
        """When each waiting file was first listed with its present size and time."""
        self._failed: set[File] = set()
        """Those that could not be read of late."""

    def deliveries(self) -> Iterator[Delivery]:
        return paced(self._follow())

    def _follow(self) -> Generator[Delivery, None, None]:
        backoff, retried = Backoff(), time.monotonic()
        poll = S3_POLL_SECONDS if any(scheme_of(path) in SCHEMES for path in self._paths) else POLL_SECONDS
        while True:
            if time.monotonic() - retried > RETRY_SECONDS:
                self._failed, retried = set(), time.monotonic()
            try:
                started = time.monotonic()
                listed = (file for path in self._paths for file in list_files(path, following=True).files)
                files = list({file.location: file for file in listed}.values())
                rest = max(poll, 5 * (time.monotonic() - started))  # Listing a huge folder must not take a whole core.
                waiting = yield from self._sweep(files)
            except UnreachableError as error:
                yield from backoff.wait(str(error))
            else:
                backoff.reset()
                yield from resting(rest, Delivery(backlog=waiting))

    def _sweep(self, files: Sequence[File]) -> Generator[Delivery, None, int]:
        """Read the files that are ready, and return the number of those that are not."""
        if changes := self._reader.ledger.reconcile(files):
            yield Delivery(offsets=changes)
        unfinished = self._reader.unfinished(files)
        self._seen = {file: self._seen.get(file, time.monotonic()) for file in unfinished}
        self._failed.intersection_update(unfinished)
        waiting = [file for file in unfinished if not (file in self._failed and self._is_set_aside(file))]
        # All are judged at one moment: otherwise a later file could ripen while an earlier one is being passed over.
        quiet = {file: self._quiet_seconds(file) for file in waiting}
        backlog = len(waiting)
        for file in waiting:
            if quiet[file] < PATIENCE_SECONDS and (file in self._failed or quiet[file] < _seconds_to_settle(file)):
                continue
            try:
                yield from self._read(file, backlog - 1)
            except UnreachableError:
                raise
            except DataError as error:
                self._failed.add(file)
                if quiet[file] < PATIENCE_SECONDS or not _is_current(file):
                    continue
                if not self._is_set_aside(file):
                    yield self._set_aside(file, error, backlog - 1)
            backlog -= 1
        return backlog

    def _read(self, file: File, behind: int) -> Iterator[Delivery]:
        if not self._filter_checked and self._reader.filter:
            check_filter(self._reader.filter, file.name, [file], self._reader.reading)
            self._filter_checked = True
        yield from self._reader.read(file, behind)

    def _quiet_seconds(self, file: File) -> float:
        if file.store:
            return float("inf")  # An object appears whole or not at all.
        return max(time.monotonic() - self._seen[file], time.time() - file.modified / 1e9)

    def _is_set_aside(self, file: File) -> bool:
        entry = self._reader.ledger.get(file)
        return entry is not None and entry.state == "bad" and entry.describes(file)

    def _set_aside(self, file: File, error: DataError, backlog: int) -> Delivery:
        ledger = self._reader.ledger
        entry = ledger.get(file)
        begun = entry is not None and entry.state == "reading" and entry.rows > 0
        try:
            with file.blamed():
                progress = ledger.resume(file)
        except DataError:
            progress = Progress(file.size, file.modified)
        offsets = ledger.record(file, replace(progress, state="bad"))
        return Delivery(None, offsets, (Rejection("unreadable_file", 1, str(error)),), begun, backlog)


def _seconds_to_settle(file: File) -> float:
    """How long to watch a file for further writes, given how it ends."""
    try:
        with file.open() as source:
            length = min(file.size, 8)
            end = source.read_at(length, file.size - length)
    except OSError:
        return PATIENCE_SECONDS
    if file.size > 12 and end.endswith(_SEALS):
        return 0
    return SETTLE_SECONDS if end.endswith((b"\n", b"\n\0")) else PATIENCE_SECONDS


def _is_current(file: File) -> bool:
    """Whether a file is still as it was listed. One that was removed or rewritten meanwhile is not to blame."""
    with contextlib.suppress(DataError):
        return bool(file.store) or any(
            (now.size, now.modified) == (file.size, file.modified) for now in list_files(file.location).files
        )
    return False
