"""A finished table as summaries of its windows, in the order of time, whatever the order of its rows."""

import functools
import itertools
import operator
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from driftwatch.checks.base import MIN_ROWS
from driftwatch.detect.detector import Detector
from driftwatch.detect.pooling import pooled_sample
from driftwatch.detect.reference import Reference
from driftwatch.encode.layout import Layout
from driftwatch.encode.sample import MOST_ROWS, Sample, window_capacity
from driftwatch.encode.spans import Span
from driftwatch.encode.summary import Summary
from driftwatch.encode.windows import MICROSECONDS, Windowing, rows_at
from driftwatch.engine.backends import open_backend
from driftwatch.engine.census import Census, Extent, row_counts, rows_by_place, take_census, total
from driftwatch.engine.fit import has_every_column, learn_layout, prepare, require_rows, settings_of, spanned
from driftwatch.engine.scan import WindowPlan, file_paths, scan
from driftwatch.engine.side import CURRENT, REFERENCE, Keys, Side, file_numbers, open_side, select
from driftwatch.errors import DataError
from driftwatch.monitor.assigner import Closed
from driftwatch.options import FitOptions, Window
from driftwatch.phrases import counted, harmless, listed
from driftwatch.sources.base import Chunk, Dataset, Selection, Split

MOST_WINDOWS = 100_000
STRETCH, _USUAL_WINDOWS = 256, 112
"""The most windows whose summaries wait at one time, and the number for which their samples are sized."""
_STRAY_REACH = 56
_WEEK = 7 * 86_400


def reference_length(window: Window, last: int) -> int:
    """How many windows make a good reference. Short ones must show each hour of the week a few times."""
    return max(last, min(3 * _WEEK // window.size, 3 * 168)) if window.unit == "seconds" else last


def current_key(options: FitOptions) -> int:
    """The window that the clock is in."""
    return Windowing(options).key_at(int(time.time() * MICROSECONDS))


def fewest_rows(counts: Mapping[int, int]) -> float:
    """A window with fewer rows than this holds only strays."""
    sizes = np.array([*counts.values()] or [1])
    return float(min(MIN_ROWS, np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf") / 20))


def require_few_windows(name: str, count: int, options: FitOptions) -> None:
    if count > MOST_WINDOWS:
        raise DataError(
            f"{name} has {count:,} windows of {options.window} to judge, and the limit is {MOST_WINDOWS:,}. "
            "Use a longer --window, or a --filter"
        )


@dataclass(frozen=True)
class _Part:
    """The rows of a split that lie in the `wanted` windows."""

    split: Split
    options: FitOptions
    offset: int
    file: int
    wanted: range
    rows: int

    @property
    def path(self) -> str:
        return self.split.path

    def read(self, selection: Selection) -> Iterator[Chunk]:
        windowing, offset = Windowing(self.options), self.offset
        for chunk in self.split.read(replace(selection, time=self.options.time_column)):
            keys = windowing.keys(chunk.batch, offset, self.file)
            offset += chunk.batch.num_rows
            if len(kept := np.flatnonzero((keys >= self.wanted.start) & (keys < self.wanted.stop))):
                yield Chunk(rows_at(chunk.batch, kept), chunk.start)


class Table:
    """It first counts each window's rows, from the time column alone, and so knows which splits a scan needs."""

    def __init__(
        self, dataset: Dataset, options: FitOptions, censuses: Sequence[Census] | None = None, checksums: bool = False
    ) -> None:
        self.name, self._dataset, self._options, self._checksums = dataset.name, dataset, options, checksums
        if censuses is None:
            with open_backend(options) as backend:
                censuses = take_census(dataset.splits, options, backend)
        self._sizes, self._files = [census.size for census in censuses], file_numbers(dataset).tolist()
        self._by_split = [census.windows for census in censuses]
        everything = sum(total(self._by_split).values(), Extent())
        if everything.untimed and not everything.rows:
            _require_times(dataset, options)
        if options.window.unit != "seconds":
            self._by_split = rows_by_place(self._sizes, self._files, options)
        self._extents = total(self._by_split)
        self.counts = row_counts(self._extents)
        """The number of rows by window."""
        set_aside = [(everything.untimed, "row", " without a time"), (everything.malformed, "malformed line", "")]
        self.notes: list[str] = [harmless(f"Set aside {counted(n, what)}{why}.") for n, what, why in set_aside if n]

    def extent(self, before: int | None = None) -> range:
        """The windows that the data covers, less stray rows at either end, such as a few that are dated 1970."""
        if before is None and self._options.window.unit == "seconds":
            before = current_key(self._options) + 1
        if not (counts := {key: rows for key, rows in self.counts.items() if before is None or key < before}):
            return range(0)
        fewest = fewest_rows(counts)
        keys = np.array(sorted(key for key, rows in counts.items() if rows >= fewest), np.int64)
        step = min(len(keys), _STRAY_REACH) // 4
        dense = np.flatnonzero(keys[step:] - keys[: len(keys) - step] <= _STRAY_REACH)
        first, last = (keys[dense[0]], keys[dense[-1] + step]) if len(dense) else (keys[0], keys[-1])
        return range(int(first), int(last) + 1)

    def rows_in(self, wanted: range) -> int:
        return _rows_in(self._extents, wanted)

    def part(self, wanted: range) -> Dataset:
        """The rows of some windows."""
        places = zip(self._dataset.splits, itertools.accumulate(self._sizes, initial=0), self._files, strict=False)
        pieces = (
            _Part(split, self._options, offset, file, wanted, _rows_in(counts, wanted))
            for (split, offset, file), counts in zip(places, self._by_split, strict=True)
        )
        return Dataset(self.name, [piece for piece in pieces if piece.rows])

    def learn(self, learned: range, until: int) -> tuple[Reference, dict[int, Closed]]:
        """A reference of the `learned` windows, and from the same scan the next ones' summaries, up to `until`."""
        options = self._options
        if options.reference_filter or options.sample or len(learned) > STRETCH * 2:
            return prepare(self.part(learned), options)[0], {}
        with (
            open_backend(options) as backend,
            open_side(self.part(learned), REFERENCE, backend, options, None, allow_heads=True) as side,
        ):
            require_rows(side)
            side, layout = learn_layout(side, options)
        wanted = range(learned.start, min(until, learned.stop + STRETCH))
        found = self._summaries(wanted, layout, side.sample, {}, reference_until=learned.stop)
        own = [found[key] for key in learned if self.counts[key]]
        whole = functools.reduce(operator.add, (replace(summary, reservoir=Sample(0)) for summary in own))
        sample = pooled_sample(own, options.seed, MOST_ROWS) if side.heads_only else side.sample
        if not has_every_column(side, sample):
            return prepare(self.part(learned), options)[0], {}
        windows = spanned(learned, found, layout, sample, file_paths(self._dataset), options)
        reference = Reference(settings_of(options), layout, whole.with_sample(sample), windows, side.notes)
        return reference, self._closed({key: summary for key, summary in found.items() if key >= learned.stop})

    def windows(self, wanted: range, detector: Detector, scanned: dict[int, Closed]) -> Iterator[Closed]:
        """Each window in turn, the empty ones too. Those that are not `scanned` yet are, a stretch at a time."""
        require_few_windows(self.name, len(wanted), self._options)
        for key in wanted:
            if self.counts[key] and key not in scanned:
                stretch = range(key, min(key + STRETCH, wanted.stop))
                scanned = self.scan(stretch, detector.layout, detector.reference.whole.sample, {})
            yield scanned.pop(key) if key in scanned else self._empty(key)

    def scan(
        self, wanted: Collection[int], layout: Layout, like: pa.Table, capacities: Mapping[int, int]
    ) -> dict[int, Closed]:
        """Those of some windows that have anything. Samples without `capacities` are sized for rows `like` these."""
        return self._closed(self._summaries(wanted, layout, like, capacities, reference_until=min(wanted)))

    def _summaries(
        self,
        wanted: Collection[int],
        layout: Layout,
        like: pa.Table,
        capacities: Mapping[int, int],
        reference_until: int,
    ) -> dict[int, Summary]:
        """It reads only the splits with rows of these windows."""
        options, extents = self._options, {key: self._extents[key] for key in wanted if key in self._extents}
        splits = enumerate(self._dataset.splits)
        units = {i: split for i, split in splits if not extents.keys().isdisjoint(self._by_split[i])}
        if not units:
            return {}
        usual = window_capacity(like, _USUAL_WINDOWS)
        sizes = {key: capacities.get(key, usual) for key in extents}
        plan = WindowPlan(extents, sizes, reference_until, self._checksums)
        with open_backend(options) as backend:
            keys, selection = Keys(options.seed, CURRENT), select(options, layout)
            side = Side(self._dataset, units, backend, keys, selection, Sample(0).drawn, self._sizes, 0, ())
            return dict(scan(side, layout, options, windows=plan).windows)

    def _closed(self, summaries: Mapping[int, Summary]) -> dict[int, Closed]:
        paths = [split.path for split in self._dataset.splits]
        return {key: replace(self._empty(key), summary=summary, paths=paths) for key, summary in summaries.items()}

    def _empty(self, key: int) -> Closed:
        if self._options.window.unit == "seconds":
            return Closed.at(key, Windowing(self._options))
        start = self._starts.get(key, 0)
        return Closed(Span.of_rows(start, start + self.counts[key]), start, start + self.counts[key], [])

    @functools.cached_property
    def _starts(self) -> dict[int, int]:
        """How many rows come before each window."""
        keys = range(max(self.counts, default=0) + 1)
        return dict(zip(keys, itertools.accumulate((self.counts[key] for key in keys), initial=0), strict=False))


def _rows_in(extents: Mapping[int, Extent], wanted: range) -> int:
    return sum(extent.rows for key, extent in extents.items() if key in wanted)


def _require_times(dataset: Dataset, options: FitOptions) -> None:
    """Say why the time column gives no times, if its first rows have none."""
    name = str(options.time_column)
    selection = Selection(time=name)
    rows = next((chunk.batch for split in dataset.splits for chunk in split.read(selection) if len(chunk.batch)), None)
    if rows is not None and name not in rows.schema.names:
        raise DataError(f"{dataset.name} has no time column {name!r}. It has {listed(rows.schema.names, most=20)}")
    if rows is not None and rows[name].null_count == len(rows):
        raise DataError(f"the time column {name!r} of {dataset.name} holds no times")
