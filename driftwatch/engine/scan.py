"""The second pass: every row into the histograms, the pooled blocks, and its window or partition."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from driftwatch.arrays import Floats, Ints
from driftwatch.encode.layout import Encoded, Layout, groups
from driftwatch.encode.outcomes import NO_OUTCOMES, Outcomes
from driftwatch.encode.sample import Sample, capacity_for, key_ceiling
from driftwatch.encode.summary import Summary, merged
from driftwatch.encode.windows import Windowing, rows_at
from driftwatch.engine.bundles import length_of
from driftwatch.engine.pooled import PooledBlocks
from driftwatch.engine.side import REFERENCE, Keys, Side, head_rows, select
from driftwatch.errors import DataError
from driftwatch.native.bins import BINS
from driftwatch.options import FitOptions
from driftwatch.sources.base import Chunk, Selection, Split

_CANDIDATES = 64
_PARTITION_BYTES = 96 * 2**20


@dataclass(frozen=True, eq=False)
class Scan:
    """What the pass found. It holds no rows but bounded samples, and two of them add up."""

    summary: Summary
    """Of all rows. It has a sample only if the first pass drew just a head sample."""
    witness: Floats
    """The pooled blocks' totals."""
    candidates: Sample
    """Current rows with the lowest witness values."""
    windows: Mapping[int, Summary] = field(default_factory=dict)
    partitions: Mapping[int, Summary] = field(default_factory=dict)
    outcomes: Outcomes = NO_OUTCOMES

    def __add__(self, other: "Scan") -> "Scan":
        return Scan(
            self.summary + other.summary,
            self.witness + other.witness,
            self.candidates + other.candidates,
            merged(self.windows, other.windows),
            merged(self.partitions, other.partitions),
            self.outcomes + other.outcomes,
        )


@dataclass(frozen=True, eq=False)
class WindowPlan:
    """Which of the reference's windows are kept, and how many sampled rows of each."""

    keys: Ints
    capacity: int


@dataclass(frozen=True, eq=False)
class _ScanTask:
    layout: Layout
    empty: Summary
    options: FitOptions
    selection: Selection
    keys: Keys
    offsets: Sequence[int]
    files: Ints
    """The number of each split's file."""
    files_per_partition: int | None
    windows: WindowPlan | None
    pooled: PooledBlocks | None
    last_anchor_key: float
    empty_sample: Sample | None
    """Where to draw the uniform sample, if the first pass drew just a head sample."""

    def __call__(self, index: int, split: Split) -> Scan:
        own, stream = self.keys.side == REFERENCE, self.keys.stream(index, purpose=1)
        witness = self.pooled.no_totals() if self.pooled else np.zeros(0)
        total: Summary | None = None
        candidates, windows, partitions = Sample(_CANDIDATES), dict[int, Summary](), self._no_partitions(index, split)
        sample, outcomes = self.empty_sample or Sample(0), NO_OUTCOMES
        for chunk, before, keys in self.keys.chunks(index, split, self.selection):
            encoded = self.layout.encode(chunk.batch, own)
            counted = Summary.of(self.layout, chunk.batch, own, encoded.counts)
            total = total + counted if total else counted
            if not own:
                outcomes += Outcomes.of(self.layout, self.options, chunk.batch, encoded)
            no_anchor = keys > self.last_anchor_key
            if self.empty_sample:
                sample = sample.offered(chunk, keys, index)
                no_anchor[max(head_rows(index, len(self.files)) - before, 0) :] = True
            if self.pooled:
                values = self.pooled.score(encoded, no_anchor, self.pooled.deal(stream, before, len(keys)), witness)
                if not own:
                    candidates = candidates.offered(chunk, values, index)
            if self.files_per_partition:
                partitions = merged(partitions, self._by_partition(index, chunk, encoded, self.files_per_partition))
            if self.windows:
                windows = merged(windows, self._cut(self.windows, index, chunk, before, keys))
        total = total or self.empty
        if total.rows != self.offsets[index + length_of(split)] - self.offsets[index]:
            raise DataError(f"{split.path} changed while it was being read")
        return Scan(replace(total, reservoir=sample), witness, candidates, windows, partitions, outcomes)

    def _no_partitions(self, index: int, split: Split) -> dict[int, Summary]:
        """A file without rows is a partition too."""
        if not self.files_per_partition:
            return {}
        numbers = self.files[index : index + length_of(split)] // self.files_per_partition
        return dict.fromkeys(numbers.tolist(), self.empty)

    def _by_partition(self, index: int, chunk: Chunk, encoded: Encoded, size: int) -> dict[int, Summary]:
        if chunk.members is None:
            return {int(self.files[index]) // size: Summary(encoded.counts.rows, encoded.counts, {})}
        numbers, starts = np.unique(self.files[chunk.splits_of(index)] // size, return_index=True)
        counts = map(encoded.counts_of, map(slice, starts, [*starts[1:], encoded.counts.rows]))
        return {number: Summary(own.rows, own, {}) for number, own in zip(numbers.tolist(), counts, strict=True)}

    def _cut(self, plan: WindowPlan, index: int, chunk: Chunk, before: int, keys: Floats) -> dict[int, Summary]:
        files = self.files[chunk.splits_of(index)]
        numbers = Windowing(self.options).keys(chunk.batch, self.offsets[index] + before, files)
        kept, parts = np.flatnonzero(np.isin(numbers, plan.keys)), {}
        for number, members in groups(numbers[kept]):
            indices = kept[members]
            rows = rows_at(chunk.batch, indices)
            sample = Sample(plan.capacity).offered(Chunk(rows, 0, indices), keys[indices], index)
            parts[number] = replace(Summary.of(self.layout, rows, own=True), reservoir=sample)
        return parts


def file_paths(side: Side) -> list[str]:
    return [path for path, _ in itertools.groupby(split.path for split in side.dataset.splits)]


def files_per_partition(side: Side, layout: Layout) -> int:
    """Each file is a partition, unless their histograms would fill memory: then neighbouring files share one."""
    return 1 + len(file_paths(side)) * (len(layout.encoders) + 8) * BINS * 8 // _PARTITION_BYTES


def scan(
    side: Side,
    layout: Layout,
    options: FitOptions,
    *,
    windows: WindowPlan | None = None,
    pooled: PooledBlocks | None = None,
    partitions: bool = False,
) -> Scan:
    paths = [split.path for split in side.dataset.splits]
    time = options.time_column if options.window.unit == "seconds" else None
    only_tested = replace(select(options, layout), include=(), time=time, threads=side.selection.threads)
    selection = replace(side.selection, known=layout.names) if side.heads_only else only_tested
    capacity = capacity_for(side.sample)
    task = _ScanTask(
        layout=layout,
        empty=Summary.empty(layout),
        options=options,
        selection=selection,
        keys=side.keys,
        offsets=list(itertools.accumulate(side.split_rows, initial=0)),
        files=np.cumsum([0, *(a != b for a, b in itertools.pairwise(paths))]),
        files_per_partition=files_per_partition(side, layout) if partitions and side.dataset.partitioned else None,
        windows=windows,
        pooled=pooled,
        last_anchor_key=side.drawn.keys[pooled.anchor_rows - 1] if pooled else 0.0,
        empty_sample=Sample(capacity, key_ceiling(capacity, side.rows)) if side.heads_only else None,
    )
    return side.fold(f"Reading the {side.keys.side} data", task)
