"""A finished table, read window by window in the order of time, whatever the order of its rows."""

import itertools
import operator
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from driftwatch.arrays import Ints
from driftwatch.checks.base import MIN_ROWS
from driftwatch.encode.layout import groups
from driftwatch.encode.spans import Span
from driftwatch.encode.windows import MICROSECONDS, NO_TIME, Windowing, rows_at
from driftwatch.engine.backends import open_backend
from driftwatch.engine.progress import reporter
from driftwatch.errors import DataError
from driftwatch.monitor.assigner import Closed
from driftwatch.monitor.spill import Part, SpillStore
from driftwatch.options import FitOptions, Window
from driftwatch.phrases import counted, harmless, listed
from driftwatch.sources.base import Chunk, Dataset, Selection, Split

MOST_WINDOWS = 100_000
_STRAY_REACH = 56
_WEEK = 7 * 86_400


def reference_length(window: Window, last: int) -> int:
    """How many windows make a good reference. Short ones must show each hour of the week a few times."""
    return max(last, min(3 * _WEEK // window.size, 3 * 168)) if window.unit == "seconds" else last


def current_key(options: FitOptions) -> int:
    """The window that the clock is in."""
    return Windowing(options).key_at(int(time.time() * MICROSECONDS))


@dataclass(frozen=True)
class _Piece:
    """A split that knows its rows' windows. With `wanted`, it yields only the rows of those."""

    split: Split
    options: FitOptions
    offset: int
    file: int
    wanted: range | None = None
    rows: int | None = None

    @property
    def path(self) -> str:
        return self.split.path

    def keyed(self, selection: Selection) -> Iterator[tuple[Chunk, Ints]]:
        windowing, offset = Windowing(self.options), self.offset
        for chunk in self.split.read(replace(selection, time=self.options.time_column)):
            yield chunk, windowing.keys(chunk.batch, offset, self.file)
            offset += chunk.batch.num_rows

    def read(self, selection: Selection) -> Iterator[Chunk]:
        assert self.wanted is not None
        for chunk, keys in self.keyed(selection):
            if len(kept := np.flatnonzero((keys >= self.wanted.start) & (keys < self.wanted.stop))):
                yield Chunk(rows_at(chunk.batch, kept), chunk.start)


@dataclass(frozen=True)
class _Census:
    """Of one split: how many rows each window has, and how many lines were malformed."""

    counts: Counter[int]
    malformed: int


def _count(index: int, piece: Split) -> list[_Census]:
    assert isinstance(piece, _Piece)
    counts, malformed = Counter[int](), 0
    for chunk, keys in piece.keyed(Selection(())):
        counts.update(dict(zip(*(found.tolist() for found in np.unique(keys, return_counts=True)), strict=True)))
        malformed += sum(rejection.count for rejection in chunk.rejected)
    return [_Census(counts, malformed)]


class History:
    """It first counts each window's rows, from the time column alone, and so knows when a window is complete."""

    def __init__(self, dataset: Dataset, options: FitOptions) -> None:
        self.name, self._options, self._windowing = dataset.name, options, Windowing(options)
        self._take_census(dataset.splits, [0] * len(dataset.splits))
        if options.window.unit == "rows":  # Only now is it known where each split starts.
            sizes = [census.counts.total() for census in self._censuses]
            self._take_census(dataset.splits, list(itertools.accumulate(sizes, initial=0)))
        self.counts = Counter[int]()
        """The number of rows by window."""
        for census in self._censuses:
            self.counts.update(census.counts)
        untimed = self.counts.pop(NO_TIME, 0)
        if untimed and not self.counts:
            require_times(dataset, options)
        malformed = sum(census.malformed for census in self._censuses)
        self.notes: list[str] = [
            harmless(f"Set aside {counted(count, what)}{why}.")
            for count, what, why in [(untimed, "row", " without a time"), (malformed, "malformed line", "")]
            if count
        ]

    def _take_census(self, splits: Sequence[Split], offsets: Sequence[int]) -> None:
        files = itertools.accumulate((a.path != b.path for a, b in itertools.pairwise(splits)), initial=0)
        self._pieces = [_Piece(s, self._options, at, file) for s, at, file in zip(splits, offsets, files, strict=False)]
        with open_backend(self._options) as backend, reporter.get()("Counting rows", len(splits)) as advance:
            self._censuses: list[_Census] = backend.fold(self._pieces, _count, operator.add, advance)

    def extent(self, before: int | None = None) -> range:
        """The windows that the data covers, less stray rows at either end, such as a few that are dated 1970."""
        if before is None and self._options.window.unit == "seconds":
            before = current_key(self._options) + 1
        keys = np.array(sorted(key for key in self.counts if before is None or key < before), np.int64)
        if not len(keys):
            return range(0)
        sizes = np.array([self.counts[key] for key in keys.tolist()])
        typical = np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf")
        keys = keys[sizes >= min(MIN_ROWS, typical / 20)]
        step = min(len(keys), _STRAY_REACH) // 4
        dense = np.flatnonzero(keys[step:] - keys[: len(keys) - step] <= _STRAY_REACH)
        first, last = (keys[dense[0]], keys[dense[-1] + step]) if len(dense) else (keys[0], keys[-1])
        return range(int(first), int(last) + 1)

    def rows_in(self, wanted: range) -> int:
        return _rows_in(self.counts, wanted)

    def part(self, wanted: range) -> Dataset:
        """The rows of some windows, to learn a reference from."""
        pieces = [
            replace(piece, wanted=wanted, rows=rows)
            for piece, census in zip(self._pieces, self._censuses, strict=True)
            if (rows := _rows_in(census.counts, wanted))
        ]
        return Dataset(self.name, pieces)

    def windows(self, wanted: range, selection: Selection) -> Iterator[Closed]:
        """Each window in turn, the empty ones too. Rows that come before their turn wait in a spill store."""
        if len(wanted) > MOST_WINDOWS:
            raise DataError(
                f"{self.name} has {len(wanted):,} windows of {self._options.window} to replay, and the limit is "
                f"{MOST_WINDOWS:,}. Use a longer --window, or a --filter"
            )
        spill, waiting, missing = SpillStore(), dict[int, list[Part]](), self.counts.copy()
        pieces = [p for p, c in zip(self._pieces, self._censuses, strict=True) if _rows_in(c.counts, wanted)]
        chunks = (found for piece in pieces for found in piece.keyed(selection))
        for key in wanted:
            while missing[key]:
                if missing[key] < 0 or (found := next(chunks, None)) is None:
                    raise DataError(f"{self.name} changed while it was being read")
                chunk, keys = found
                for other, members in groups(keys):
                    if key <= other < wanted.stop:
                        waiting.setdefault(other, []).append(spill.put([rows_at(chunk.batch, members)]))
                        missing[other] -= len(members)
            yield self._closed(key, waiting.pop(key, []))

    def _closed(self, key: int, parts: list[Part]) -> Closed:
        if self._options.window.unit == "seconds":
            span = self._windowing.span(key)
            return Closed(span, span.label, self._windowing.span(key + 1).label, parts)
        start = _rows_in(self.counts, range(key))
        return Closed(Span.of_rows(start, start + self.counts[key]), start, start + self.counts[key], parts)


def _rows_in(counts: Counter[int], wanted: range) -> int:
    return sum(rows for key, rows in counts.items() if key in wanted)


def require_times(dataset: Dataset, options: FitOptions) -> None:
    """Say why the time column gives no times, if its first rows have none."""
    selection = Selection(time=(name := str(options.time_column)))
    rows = next((chunk.batch for split in dataset.splits for chunk in split.read(selection) if len(chunk.batch)), None)
    if rows is not None and name not in rows.schema.names:
        raise DataError(f"{dataset.name} has no time column {name!r}. It has {listed(rows.schema.names, most=20)}")
    if rows is not None and rows[name].null_count == len(rows):
        raise DataError(f"the time column {name!r} of {dataset.name} holds no times")
