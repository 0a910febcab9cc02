"""Files as a feed, for windows of rows or of files: those that are there now, or a folder's as they arrive."""

import contextlib
import logging
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Hashes
from driftwatch.arrow.buffers import from_numpy
from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources import settling
from driftwatch.sources.addresses import CLOUDS, scheme_of
from driftwatch.sources.base import Chunk, Delivery, MayRead, Rejection, Selection, fatal_input
from driftwatch.sources.chunks import piece
from driftwatch.sources.compaction import FEWEST_ROWS, Fingerprint, Originals, find_copies, fingerprint_hashes
from driftwatch.sources.files import check_filter, split_files
from driftwatch.sources.filters import Filter
from driftwatch.sources.ledger import Ledger, Progress
from driftwatch.sources.listing import list_files
from driftwatch.sources.pacing import paced, resting, retried
from driftwatch.sources.settling import Settling, is_settled
from driftwatch.sources.storage import File, PrivateFile, UnreachableError

log = logging.getLogger("driftwatch")

POLL_SECONDS = 0.25
S3_POLL_SECONDS = 2.0
COMPACTION_SECONDS = 15.0
"""How long a file that repeats the rows of others waits for those to be deleted, before its rows count again."""
RETRY_SECONDS = 300.0
"""How often files that were set aside get another try: their permissions, say, may have been put right."""

_DISTINCT_SHARE = 0.9
"""In a file with fewer distinct rows, it means nothing that another file had one of them."""


class FileReader:
    """Delivers what is left of one file after another, and keeps the ledger."""

    def __init__(
        self, reading: ReadOptions, selection: Selection, filter: Filter | None, ledger: Ledger, may_read: MayRead
    ) -> None:
        self.reading, self.filter, self.ledger = reading, filter, ledger
        self._selection, self._may_read = selection, may_read

    def read_all(self, files: Sequence[File]) -> Iterator[Delivery]:
        """The files that are there now. A fault in one is an error, but an entry that cannot be listed is set aside."""
        if changes := self.ledger.reconcile(files):
            yield Delivery(offsets=changes)
        waiting = self.unfinished(files)
        yield from self.skip_copies(waiting, files)
        for index, file in enumerate(waiting, 1):
            if file.fault:
                yield from self.set_aside(file, file.fault, len(waiting) - index)
                continue
            for delivery in self.read(file, len(waiting) - index):
                # A pipe brings new rows each time, so there is no place in it to come back to.
                yield replace(delivery, offsets={}) if isinstance(file, PrivateFile) else delivery

    def unfinished(self, files: Sequence[File]) -> list[File]:
        """The files that may have more to give. One that was interrupted comes first, as it would have."""
        interrupted, others = [], []
        for file in files:
            entry = self.ledger.get(file)
            if entry and entry.state == "reading":
                interrupted.append(file)
            elif not (entry and entry.state == "done" and entry.describes(file)):
                others.append(file)
        return interrupted + others

    def head(self, file: File) -> Hashes:
        """The hashes of the first rows of a file, if it is new."""
        none = np.zeros(0, np.uint64)
        return next(self._hashes(file), none) if self._is_new(file) else none

    def skip_copies(self, files: Sequence[File], listed: Sequence[File]) -> Iterator[Delivery]:
        """Note which rows of `files` were delivered before, from files that are no longer `listed`."""
        if not files or not (gone := Originals(self.ledger.fingerprints(listed, gone=True))).prints:
            return
        suspects = [file for file in files if gone.sightings(self.head(file))]
        copies = find_copies([self._hashes(file) for file in suspects], gone)
        changes = self.ledger.forget(copies.found)
        for file, ranges in zip(suspects, copies.ranges, strict=True):
            if rows := sum(stop - start for start, stop in ranges):
                warning = "Passing over %s rows of %s, which were read from files that are gone."
                log.warning(warning, f"{rows:,}", file.name)
                with file.blamed():
                    changes |= self.ledger.record(file, replace(self.ledger.resume(file), copies=ranges))
        if changes:
            yield Delivery(offsets=changes, backlog=len(files))

    def set_aside(self, file: File, error: object, backlog: int) -> Iterator[Delivery]:
        """Count a file as unreadable, once."""
        if self.is_set_aside(file):
            return
        entry = self.ledger.get(file)
        begun = entry is not None and entry.state == "reading" and entry.rows > 0
        try:
            with file.blamed():
                progress = self.ledger.resume(file)
        except DataError:
            progress = Progress(file.size, file.modified)
        offsets = self.ledger.record(file, replace(progress, state="bad"))
        yield Delivery(None, offsets, (Rejection("unreadable_file", 1, str(error)),), begun, backlog)

    def is_set_aside(self, file: File) -> bool:
        entry = self.ledger.get(file)
        return entry is not None and entry.state == "bad" and entry.describes(file)

    def read(self, file: File, behind: int) -> Iterator[Delivery]:
        with file.blamed():
            progress = self.ledger.resume(file)
        if not self._may_read(f"{file.location} {file.size} {file.modified} from row {progress.rows}"):
            yield from self.set_aside(file, fatal_input(file.name), behind)
            return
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
            has_ended_before = known and known.state == "done" and progress.rows
            ends = progress.state == "reading" and not has_ended_before
            offsets = self.ledger.record(file, replace(progress, state="done"))
            yield Delivery(offsets=offsets, ends_file=ends, backlog=behind)

    def _delivery(self, file: File, progress: Progress, chunk: Chunk, backlog: int) -> Delivery:
        batch = _without_copies(chunk.batch, progress.rows - chunk.batch.num_rows, progress)
        offsets = self.ledger.record(file, progress)
        return Delivery(batch if batch.num_rows else None, offsets, chunk.rejected, progress.state == "done", backlog)

    def _hashes(self, file: File) -> Iterator[Hashes]:
        if not self._may_read(f"{file.location} {file.size} {file.modified} from row 0"):
            return
        with contextlib.suppress(DataError):  # Reading it will tell what is wrong.
            for chunk in self._rest(file, Progress(0, 0)):
                yield fingerprint_hashes(chunk.batch)

    def _is_new(self, file: File) -> bool:
        known = self.ledger.get(file)
        with contextlib.suppress(DataError), file.blamed():
            return known is None or not (known.describes(file) or self.ledger.resume(file).rows)
        return False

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
    known = progress.fingerprint
    if chunk.batch.num_rows and (known or not progress.rows):
        more = Fingerprint.of(fingerprint_hashes(chunk.batch))
        known = Fingerprint(*known).followed_by(more) if known else more
    rows = progress.rows + chunk.batch.num_rows
    return replace(progress, rows=rows, rejected=progress.rejected + rejected, fingerprint=known)


def _without_copies(batch: pa.RecordBatch, first: int, progress: Progress) -> pa.RecordBatch:
    """The new rows of a batch that starts at the row `first` of its file."""
    if not progress.copies:
        return batch
    is_new = np.ones(batch.num_rows, np.bool_)
    for start, stop in progress.copies:
        is_new[max(start - first, 0) : max(stop - first, 0)] = False
    return batch.filter(from_numpy(is_new))


class FolderFeed:
    """Files as they arrive. A file that is unfinished or bad holds up no other, and an outage is waited out."""

    def __init__(self, paths: Sequence[str], reader: FileReader) -> None:
        self._paths, self._reader = paths, reader
        self._filter_checked = len(reader.ledger) > 0
        self._settling = Settling()
        self._failed: set[File] = set()
        """Those that could not be read of late."""
        self._retried = time.monotonic()
        self._repeats: dict[File, set[str]] = {}
        """For each file that was ready, the ledger's keys of the files whose rows it seemed to repeat."""

    def deliveries(self) -> Iterator[Delivery]:
        return paced(retried(self._follow))

    def _follow(self) -> Iterator[Delivery]:
        while True:
            started = time.monotonic()
            if started - self._retried > RETRY_SECONDS:
                self._failed, self._retried = set(), started
            files = {file.location: file for path in self._paths for file in list_files(path, following=True).files}
            # Listing a huge folder must not take a whole core.
            rest = max(poll_seconds(self._paths), 5 * (time.monotonic() - started))
            waiting = yield from self._sweep(list(files.values()))
            yield from resting(rest, Delivery(backlog=len(waiting)))

    def _sweep(self, files: Sequence[File]) -> Generator[Delivery, None, list[File]]:
        """Read the files that are ready, and return those that are not."""
        if changes := self._reader.ledger.reconcile(files):
            yield Delivery(offsets=changes)
        unfinished = self._reader.unfinished(files)
        quiet = self._settling.quiet_seconds(unfinished)
        self._failed.intersection_update(unfinished)
        waiting = [file for file in unfinished if not (file in self._failed and self._reader.is_set_aside(file))]
        is_ready = {file: self._is_ready(file, quiet[file]) for file in waiting}
        ready = self._outside_compactions([file for file in waiting if is_ready[file]], files)
        parts = self._settling.parts_so_far(file for file in waiting if not is_ready[file])
        left = dict.fromkeys(waiting)
        yield from self._reader.skip_copies(ready, files)
        for file in ready:
            try:
                yield from self._read(file, len(left) - 1)
            except UnreachableError:
                raise
            except DataError as error:
                self._failed.add(file)
                if quiet[file] < settling.PATIENCE_SECONDS or not _is_current(file):
                    continue
                yield from self._reader.set_aside(file, error, len(left) - 1)
            if self._reader.is_set_aside(file):
                self._failed.add(file)
            del left[file]
        for part in self._reader.unfinished(parts):
            if not self._reader.is_set_aside(part):
                yield from self._read_part(part, len(left))
        return list(left)

    def _read_part(self, part: File, behind: int) -> Iterator[Delivery]:
        """Of a file that is still growing, and so has not ended."""
        try:
            for delivery in self._read(part, behind):
                yield replace(delivery, ends_file=False)
        except DataError as error:
            yield from self._reader.set_aside(part, error, behind)

    def _is_ready(self, file: File, quiet_seconds: float) -> bool:
        """One that has failed may only have been unfinished, and is left alone for longer."""
        return quiet_seconds >= settling.PATIENCE_SECONDS if file in self._failed else is_settled(file, quiet_seconds)

    def _outside_compactions(self, ready: list[File], listed: Sequence[File]) -> list[File]:
        """A compaction writes its files before it deletes the old ones, and until then looks like a second load."""
        if not ready or not (present := Originals(self._reader.ledger.fingerprints(listed, gone=False))).prints:
            return ready

        def repeats(file: File) -> set[str]:
            hashes = self._reader.head(file)
            keys = {key for key, _ in present.sightings(hashes)}
            return keys if keys and len(np.unique(hashes)) >= max(_DISTINCT_SHARE * len(hashes), FEWEST_ROWS) else set()

        self._repeats = {file: self._repeats[file] if file in self._repeats else repeats(file) for file in ready}
        long_ago = time.monotonic() - COMPACTION_SECONDS
        return [
            file
            for file in ready
            if self._settling.first_seen[file] <= long_ago or self._repeats[file].isdisjoint(present.prints)
        ]

    def _read(self, file: File, behind: int) -> Iterator[Delivery]:
        if not self._filter_checked and self._reader.filter:
            check_filter(self._reader.filter, file.name, [file], self._reader.reading)
            self._filter_checked = True
        yield from self._reader.read(file, behind)


def poll_seconds(paths: Sequence[str]) -> float:
    return S3_POLL_SECONDS if any(scheme_of(path) in CLOUDS for path in paths) else POLL_SECONDS


def _is_current(file: File) -> bool:
    """Whether a file is still as it was listed. One that was removed or rewritten meanwhile is not to blame."""
    with contextlib.suppress(DataError):
        return bool(file.store or file.fault) or any(
            (now.size, now.modified) == (file.size, file.modified) for now in list_files(file.location).files
        )
    return False
