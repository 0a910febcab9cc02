"""Following folders, globs and prefixes in object stores."""

import contextlib
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.addresses import CLOUDS, scheme_of
from driftwatch.sources.base import Delivery, Selection
from driftwatch.sources.compaction import FEWEST_ROWS, Originals
from driftwatch.sources.files import check_filter
from driftwatch.sources.filters import Filter
from driftwatch.sources.ledger import Ledger
from driftwatch.sources.listing import list_files
from driftwatch.sources.markers import Markers
from driftwatch.sources.pacing import Backoff, paced, resting
from driftwatch.sources.resuming import FileReader
from driftwatch.sources.storage import File, UnreachableError

POLL_SECONDS = 0.25
S3_POLL_SECONDS = 2.0
SETTLE_SECONDS = 5.0
"""How long a file that ends with a whole line must stay as it is to count as complete."""
PATIENCE_SECONDS = 15.0
"""How long a file that looks unfinished must stay as it is before it is read, or set aside, as it is."""
COMPACTION_SECONDS = 15.0
"""How long a file that repeats the rows of others waits for those to be deleted, before its rows count again."""
RETRY_SECONDS = 300.0
"""How often files that were set aside get another try: their permissions, say, may have been put right."""

_DISTINCT_SHARE = 0.9
"""In a file with fewer distinct rows, it means nothing that another file had one of them."""
_SEALS = (b"PAR1", b"ARROW1", b"\xff\xff\xff\xff\0\0\0\0")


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
        self._reader = FileReader(reading, selection, filter, Ledger(offsets))
        self._filter_checked = filter is None or len(self._reader.ledger) > 0
        self._seen: dict[File, float] = {}
        """When each waiting file was first listed with its present size and time."""
        self._failed: set[File] = set()
        """Those that could not be read of late."""
        self._repeats: dict[File, set[str]] = {}
        """For each file that was ready, the ledger's keys of the files whose rows it seemed to repeat."""
        self._time, self._markers = selection.time, Markers(reading.timezone)

    def deliveries(self) -> Iterator[Delivery]:
        return paced(self._follow())

    def _follow(self) -> Generator[Delivery, None, None]:
        backoff, retried = Backoff(), time.monotonic()
        poll = S3_POLL_SECONDS if any(scheme_of(path) in CLOUDS for path in self._paths) else POLL_SECONDS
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
                until = self._markers.complete_until(files, waiting)
                yield from resting(rest, Delivery(backlog=len(waiting), preview=(), complete_until=until))

    def _sweep(self, files: Sequence[File]) -> Generator[Delivery, None, list[File]]:
        """Read the files that are ready, and return those that are not."""
        if changes := self._reader.ledger.reconcile(files):
            yield Delivery(offsets=changes)
        unfinished = self._reader.unfinished(files)
        self._seen = {file: self._seen.get(file, time.monotonic()) for file in unfinished}
        self._failed.intersection_update(unfinished)
        waiting = [file for file in unfinished if not (file in self._failed and self._reader.is_set_aside(file))]
        # All are judged at one moment: otherwise a later file could ripen while an earlier one is being passed over.
        quiet = {file: self._quiet_seconds(file) for file in waiting}
        ready = [
            file
            for file in waiting
            if quiet[file] >= PATIENCE_SECONDS or (file not in self._failed and quiet[file] >= _seconds_to_settle(file))
        ]
        ready, left = self._outside_compactions(ready, files), dict.fromkeys(waiting)
        yield from self._reader.skip_copies(ready, files)
        if ready and self._time:
            yield Delivery(backlog=len(left), preview=self._reader.preview(ready))
        for file in ready:
            try:
                yield from self._read(file, len(left) - 1)
            except UnreachableError:
                raise
            except DataError as error:
                self._failed.add(file)
                if quiet[file] < PATIENCE_SECONDS or not _is_current(file):
                    continue
                yield from self._reader.set_aside(file, error, len(left) - 1)
            del left[file]
        return list(left)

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
            file for file in ready if self._seen[file] <= long_ago or self._repeats[file].isdisjoint(present.prints)
        ]

    def _read(self, file: File, behind: int) -> Iterator[Delivery]:
        if not self._filter_checked and self._reader.filter:
            check_filter(self._reader.filter, file.name, [file], self._reader.reading)
            self._filter_checked = True
        for delivery in self._reader.read(file, behind):
            if delivery.batch is not None and self._time in delivery.batch.schema.names:
                self._markers.note(file, delivery.batch[self._time])
            yield delivery

    def _quiet_seconds(self, file: File) -> float:
        if file.store:
            return float("inf")  # An object appears whole or not at all.
        return max(time.monotonic() - self._seen[file], time.time() - file.modified / 1e9)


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
        return bool(file.store or file.fault) or any(
            (now.size, now.modified) == (file.size, file.modified) for now in list_files(file.location).files
        )
    return False
