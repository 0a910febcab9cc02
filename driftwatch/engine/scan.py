"""The one scan: every row, in any order, into addable summaries of the whole, of its window and of its partition."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from driftwatch.arrays import Flags, Floats, Ints
from driftwatch.encode.buffers import merged
from driftwatch.encode.layout import Encoded, Layout, groups
from driftwatch.encode.sample import Sample, capacity_for, key_ceiling
from driftwatch.encode.summary import Summariser, Summary
from driftwatch.encode.windows import Windowing
from driftwatch.engine.bundles import length_of
from driftwatch.engine.census import Extent
from driftwatch.engine.pooled import PooledBlocks
from driftwatch.engine.side import REFERENCE, KeyedChunk, Keys, Side, file_numbers, head_rows, select
from driftwatch.errors import DataError
from driftwatch.options import FitOptions
from driftwatch.sources.base import Dataset, Selection, Split
from driftwatch.sources.hashes import row_hashes

_CANDIDATES = 64


@dataclass(frozen=True, eq=False)
class Scan:
    """What the scan found. It holds no rows but bounded samples, and two of them add up."""

    summary: Summary
    """Of all rows. It has a sample only if the side had just a head sample."""
    witness: Floats
    """The pooled blocks' totals."""
    candidates: Sample
    """Current rows with the lowest witness values."""
    windows: Mapping[int, Summary]
    partitions: Mapping[int, Summary]

    def __add__(self, other: "Scan") -> "Scan":
        return Scan(
            self.summary + other.summary,
            self.witness + other.witness,
            self.candidates + other.candidates,
            merged(self.windows, other.windows),
            merged(self.partitions, other.partitions),
        )


@dataclass(frozen=True, eq=False)
class WindowPlan:
    """Which windows are summarised, each as the census found it, and how many rows are sampled of each."""

    extents: Mapping[int, Extent]
    capacities: Mapping[int, int]
    reference_until: int | None = None
    """In a replay, the first window that is not the reference's. Rows outside the plan's windows are then left out."""
    checksums: bool = False


def scan(
    side: Side,
    layout: Layout,
    options: FitOptions,
    *,
    windows: WindowPlan | None = None,
    pooled: PooledBlocks | None = None,
    partitions: Ints | None = None,
) -> Scan:
    """`partitions` has the number of each split's partition."""
    plan = windows or WindowPlan({}, {})
    is_replay = plan.reference_until is not None
    if side.heads_only or is_replay:  # These draw the samples that show new columns, so they read every column.
        selection = replace(side.selection, known=layout.names)
    else:
        time = options.time_column if options.window.unit == "seconds" else None
        selection = replace(select(options, layout), include=(), time=time, threads=side.selection.threads)
    capacity = capacity_for(side.sample)
    scanner = _Scanner(
        layout=layout,
        options=options,
        selection=selection,
        keys=side.keys,
        offsets=list(itertools.accumulate(side.split_rows, initial=0)),
        files=file_numbers(side.dataset),
        partitions=partitions,
        plan=plan,
        pooled=pooled,
        last_anchor_key=side.drawn.keys[pooled.anchor_rows - 1] if pooled else 0.0,
        heads_only=side.heads_only,
        empty_sample=Sample(capacity, key_ceiling(capacity, side.rows)) if side.heads_only else Sample(0),
    )
    found = side.fold(f"Reading the {side.keys.side} data", scanner.windows_only if is_replay else scanner.every_row)

    summaries = dict(found.windows)
    for number, extent in plan.extents.items():
        if extent.set_aside:  # Only the census has placed such lines in windows.
            summaries[number] = replace(summaries.get(number, Summary.empty(layout)), set_aside=extent.set_aside)
    return replace(found, windows=summaries)


def file_paths(dataset: Dataset) -> list[str]:
    return [path for path, _ in itertools.groupby(split.path for split in dataset.splits)]


@dataclass(frozen=True, eq=False)
class _Scanner:
    """All that a worker needs to scan one split."""

    layout: Layout
    options: FitOptions
    selection: Selection
    keys: Keys
    offsets: Sequence[int]
    """How many rows come before each split, and after the last."""
    files: Ints
    """The number of each split's file."""
    partitions: Ints | None
    plan: WindowPlan
    pooled: PooledBlocks | None
    last_anchor_key: float
    heads_only: bool
    """Whether the side has just a head sample, so that the scan must draw a uniform one."""
    empty_sample: Sample

    def every_row(self, index: int, split: Split) -> Scan:
        is_reference = self.keys.side == REFERENCE
        whole, sample = Summary.empty(self.layout), self.empty_sample
        witness = self.pooled.no_totals() if self.pooled else np.zeros(0)
        candidates = Sample(_CANDIDATES)
        windows, partitions = dict[int, Summary](), dict[int, Summary]()
        if self.partitions is not None:  # A file without rows is a partition too.
            partitions = dict.fromkeys(self.partitions[index : index + length_of(split)].tolist(), whole)

        for rows in self._read(index, split):
            summariser = Summariser(self.layout, self.options, rows.chunk.batch, is_reference)
            whole += summariser.whole
            if self.heads_only:
                sample = sample.offered(rows.chunk, rows.keys, index)
            if self.pooled:
                blocks = self.pooled.deal(self.keys.stream(index, purpose=1), rows.before, len(rows.keys))
                values = self.pooled.score(summariser.encoded, self._not_anchors(rows), blocks, witness)
                if not is_reference:
                    candidates = candidates.offered(rows.chunk, values, index)
            if self.partitions is not None:
                partitions = merged(partitions, _by_partition(rows, self.partitions, summariser.encoded))
            if self.plan.extents:
                windows = merged(windows, self._by_window(rows, self._window_numbers(rows), summariser))
        return Scan(replace(whole, reservoir=sample), witness, candidates, windows, partitions)

    def windows_only(self, index: int, split: Split) -> Scan:
        """For a replay. The reference's own rows are encoded apart from the later ones, and any others not at all."""
        windows = dict[int, Summary]()
        for rows in self._read(index, split):
            numbers = self._window_numbers(rows)
            is_planned = np.isin(numbers, list(self.plan.extents))
            is_early = numbers < (self.plan.reference_until or 0)
            for is_reference, wanted in (True, is_planned & is_early), (False, is_planned & ~is_early):
                if len(kept := np.flatnonzero(wanted)):
                    part = rows._replace(chunk=rows.chunk.part(kept), keys=rows.keys[kept])
                    summariser = Summariser(self.layout, self.options, part.chunk.batch, is_reference)
                    windows = merged(windows, self._by_window(part, numbers[kept], summariser))
        return Scan(Summary.empty(self.layout), np.zeros(0), Sample(_CANDIDATES), windows, {})

    def _read(self, index: int, split: Split) -> Iterator[KeyedChunk]:
        count = 0
        for rows in self.keys.chunks(index, split, self.selection):
            count += len(rows.keys)
            yield rows
        if count != self.offsets[index + length_of(split)] - self.offsets[index]:
            raise DataError(f"{split.path} changed while it was being read")

    def _not_anchors(self, rows: KeyedChunk) -> Flags:
        """The anchors are the sampled rows with the smallest keys. A head sample had only the heads to choose from."""
        flags = rows.keys > self.last_anchor_key
        if self.heads_only:
            flags[max(head_rows(rows.split, len(self.files)) - rows.before, 0) :] = True
        return flags

    def _window_numbers(self, rows: KeyedChunk) -> Ints:
        files = self.files[rows.chunk.splits_of(rows.split)]
        return Windowing(self.options).keys(rows.chunk.batch, self.offsets[rows.split] + rows.before, files)

    def _by_window(self, rows: KeyedChunk, numbers: Ints, summariser: Summariser) -> dict[int, Summary]:
        hashes = row_hashes(rows.chunk.batch) if self.plan.checksums else None
        found = {}
        for number, members in groups(numbers):
            if number in self.plan.extents:
                capacity = self.plan.capacities[number]
                empty = Sample(capacity, key_ceiling(capacity, self.plan.extents[number].rows))
                sample = empty.offered(rows.chunk, rows.keys, rows.split, among=members)
                checksum = 0 if hashes is None else int(hashes[members].sum())
                found[number] = replace(summariser.part(members), reservoir=sample, checksum=checksum)
        return found


def _by_partition(rows: KeyedChunk, numbers: Ints, encoded: Encoded) -> dict[int, Summary]:
    """`numbers` has each split's partition."""
    if rows.chunk.members is None:  # They are all of one split.
        return {int(numbers[rows.split]): Summary(encoded.counts.rows, encoded.counts, {})}
    each = groups(numbers[rows.chunk.splits_of(rows.split)])
    return {number: Summary(len(members), encoded.counts_of(members), {}) for number, members in each}
