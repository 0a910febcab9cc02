"""Recognising rows that were delivered before, in the files that a compaction has made of theirs."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Hashes
from driftwatch.sources.hashes import summed_hashes

_MOST_COLUMNS = 16
_MOST_STARTS = 4
"""How many rows of a chunk are tried as the start of one file. Rows that repeat a lot would all be candidates."""
FEWEST_ROWS = 30
"""Fewer rows can be equal by chance."""
_MODULUS = 2**64


class Fingerprint(NamedTuple):
    """Of some rows, from their hashes. Only `first` depends on their order."""

    rows: int
    total: int
    first: int
    least: int

    @classmethod
    def of(cls, hashes: Hashes) -> "Fingerprint":
        return cls(len(hashes), int(hashes.sum()), int(hashes[0]), int(hashes.min()))

    def followed_by(self, more: "Fingerprint") -> "Fingerprint":
        total = (self.total + more.total) % _MODULUS
        return Fingerprint(self.rows + more.rows, total, self.first, min(self.least, more.least))


def fingerprint_hashes(batch: pa.RecordBatch) -> Hashes:
    return summed_hashes(batch, _MOST_COLUMNS)


class Originals:
    """Files that were delivered, by any key."""

    def __init__(self, prints: Mapping[str, Fingerprint]) -> None:
        self.prints = prints
        self._by_row: dict[int, list[str]] = {}
        for key, known in prints.items():
            for row in {known.first, known.least}:
                self._by_row.setdefault(row, []).append(key)
        self._rows = np.array(list(self._by_row), np.uint64)

    def sightings(self, hashes: Hashes) -> list[tuple[str, int]]:
        """The files of which a known row is among `hashes`, each with that row's index."""
        indices = np.flatnonzero(np.isin(hashes, self._rows))
        indices = indices[np.argsort(hashes[indices], kind="stable")]
        rows = hashes[indices]
        indices = indices[np.arange(len(rows)) - np.searchsorted(rows, rows) < _MOST_STARTS]
        return [(key, index) for index in indices.tolist() for key in self._by_row[int(hashes[index])]]


@dataclass
class Copies:
    """Which originals were found, and for each new file the ranges of its rows that they account for."""

    ranges: list[list[tuple[int, int]]]
    found: set[str] = field(default_factory=set)


def find_copies(files: Sequence[Iterable[Hashes]], originals: Originals) -> Copies:
    """Look for `originals` in new `files`, given as the hashes of their rows. Each is read once, in chunks.

    They are found if a file, or all the files together, hold exactly their rows, in any order. Among other rows, an
    original is found if its own stand together.
    """
    search, prints = _Search(originals), originals.prints
    scans = [search.scan(chunks) for chunks in files]
    copies = Copies([[] for _ in scans])
    each_alone = [[index] for index in range(len(scans))]
    for group in [*each_alone, range(len(scans))]:
        members = [index for index in group if not copies.ranges[index]]
        keys = {key for index in members for key in scans[index].seen} - copies.found
        rows = sum(scans[index].rows for index in members)
        difference = sum(scans[index].total for index in members) - sum(prints[key].total for key in keys)
        if rows == sum(prints[key].rows for key in keys) and not difference % _MODULUS:
            copies.found |= keys
            for index in members:
                copies.ranges[index] = [(0, scans[index].rows)]
    end = 0
    for start, stop, key in sorted(search.stretches):
        if start >= end and key not in copies.found:
            end = stop
            copies.found.add(key)
            for scan, ranges in zip(scans, copies.ranges, strict=True):
                if start < scan.stop and stop > scan.start:
                    ranges.append((max(start, scan.start) - scan.start, min(stop, scan.stop) - scan.start))
    return copies if sum(prints[key].rows for key in copies.found) >= FEWEST_ROWS else Copies([[] for _ in scans])


class _Scan(NamedTuple):
    start: int
    stop: int
    total: int
    seen: set[str]

    @property
    def rows(self) -> int:
        return self.stop - self.start


class _Search:
    """Finds the stretches of rows, counted through all the files, whose hashes add up to those of an original."""

    def __init__(self, originals: Originals) -> None:
        self.stretches: list[tuple[int, int, str]] = []
        self._originals, self._position, self._total = originals, 0, 0
        self._begun: list[tuple[int, int, str]] = []
        """A heap of where a stretch would stop, what the running total must be there, and its original."""

    def scan(self, chunks: Iterable[Hashes]) -> _Scan:
        start, before, seen = self._position, self._total, set()
        for hashes in chunks:
            totals = np.cumsum(np.append(np.uint64(self._total), hashes))
            for key, index in self._originals.sightings(hashes):
                seen.add(key)
                if (known := self._originals.prints[key]).first == int(hashes[index]):
                    total = (int(totals[index]) + known.total) % _MODULUS
                    heapq.heappush(self._begun, (self._position + index + known.rows, total, key))
            while self._begun and self._begun[0][0] <= self._position + len(hashes):
                stop, total, key = heapq.heappop(self._begun)
                if total == int(totals[stop - self._position]):
                    self.stretches.append((stop - self._originals.prints[key].rows, stop, key))
            self._position, self._total = self._position + len(hashes), int(totals[-1])
        return _Scan(start, self._position, self._total - before, seen)
