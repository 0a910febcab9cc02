"""One side of a comparison: its rows are counted, and sampled so that features can be learned before the scan.

Where the splits know their sizes, a *head sample* of their first rows does that without a pass of its own.
"""

import contextlib
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Floats, Ints
from driftwatch.arrow.buffers import from_numpy, from_strings
from driftwatch.arrow.times import as_times
from driftwatch.checks.histograms import mmd
from driftwatch.encode.buffers import column, take
from driftwatch.encode.layout import Layout
from driftwatch.encode.sample import MOST_ROWS, Drawn, Sample, capacity_for, key_ceiling
from driftwatch.encode.summary import Summary
from driftwatch.engine.backends import Backend, ThreadBackend
from driftwatch.engine.bundles import Bundle, bundled, length_of
from driftwatch.engine.named_columns import check_ignored
from driftwatch.engine.progress import reporter
from driftwatch.native.hashing import random_keys
from driftwatch.options import FitOptions
from driftwatch.phrases import Phrase, counted, harmless
from driftwatch.sources.base import Chunk, Dataset, Rejection, Selection, Split
from driftwatch.sources.datasets import open_dataset
from driftwatch.sources.memory import scratch_folder
from driftwatch.sources.names import HiveKeys, hive_keys

T = TypeVar("T")
REFERENCE, CURRENT = "reference", "current"
_HEAD_ROWS, _HEAD_SPLITS = 65_536, 12
_FEWEST_ROWS_FOR_HEADS = 500_000
_ORDERED_MMD = 0.02
"""Rows are in some order if the earlier and the later half of a head sample differ by this much."""
_FEW_HITS, _KEYS_AT_ONCE = 32, 65_536
_MOST_THREADS_A_SPLIT = 8
_UNBOUNDED = 2**62
"""The capacity of the sample of a split without rows, which must not shrink those that it is added to."""


def select(options: FitOptions, layout: Layout | None = None) -> Selection:
    """The columns to read: those that the user chose, under the reference's spelling once that is known."""
    keys = tuple(filter(None, [options.by, options.label]))
    known = (options.prediction,) if options.prediction else ()
    text = (*options.categorical, *options.text, *options.identifiers, *filter(None, [options.by]))
    selection = Selection(options.columns or None, options.ignore, keys, known, text, time=options.time_column)
    if layout is None:
        return selection
    # A Hive key that was tested in the reference must be read here too.
    # And a column is kept as text only if it was text there, or its values would be spelled differently.
    as_text = (*options.identifiers, *layout.textual)
    return replace(selection, known=layout.names, keys=(*keys, *layout.names), text=as_text)


def head_rows(index: int, splits: int) -> int:
    """How many leading rows of a split a head sample takes. Of many splits, it opens twelve, or one in sixteen."""
    step = min(max(splits / _HEAD_SPLITS, 1), 16)
    is_mid_step = (index + 1 + step / 2) // step > (index + step / 2) // step
    return _HEAD_ROWS if is_mid_step else 0


class KeyedChunk(NamedTuple):
    chunk: Chunk
    before: int
    """How many rows of its split come before it."""
    keys: Floats
    split: int


@dataclass(frozen=True)
class Keys:
    """Random keys for rows, by seed, side and place, not by worker or batch. A sample takes the smallest keys."""

    seed: int
    side: str

    def stream(self, split: int, purpose: int = 0) -> np.uint64:
        entropy = [self.seed, self.side == CURRENT, split, purpose]
        return np.uint64(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0])

    def chunks(self, index: int, split: Split, selection: Selection) -> Iterator[KeyedChunk]:
        stream, before = self.stream(index), 0
        for chunk in split.read(selection):
            yield KeyedChunk(chunk, before, random_keys(stream, before, chunk.batch.num_rows), index)
            before += chunk.batch.num_rows


@dataclass(frozen=True)
class _Sampled:
    sample: Sample
    split_rows: tuple[int, ...]
    rejected: int
    first_rejection: Rejection | None

    def __add__(self, later: "_Sampled") -> "_Sampled":
        return _Sampled(
            self.sample + later.sample,
            self.split_rows + later.split_rows,
            self.rejected + later.rejected,
            self.first_rejection or later.first_rejection,
        )


@dataclass(frozen=True)
class _SamplingTask:
    keys: Keys
    selection: Selection
    capacity: int | None
    total_rows: int | None
    """How many rows the sample is drawn from, if that is known."""
    head_splits: int | None
    """For a head sample, the number of splits in the data set."""

    def __call__(self, index: int, split: Split) -> _Sampled:
        sample, rows = Sample(_UNBOUNDED), np.zeros(length_of(split), np.int64)
        rejected, first_rejection = 0, None
        needed = self._rows_needed(index, split)
        if not needed:
            return _Sampled(sample, (split.rows or 0,), 0, None)
        for chunk, before, keys, _ in self.keys.chunks(index, split, self.selection):
            if not before:
                capacity = self.capacity or capacity_for(chunk.batch)
                sample = Sample(capacity, key_ceiling(capacity, self.total_rows or 1))
            if self.head_splits:
                keys[int(needed) - before :] = math.inf  # The rows beyond the head
            sample = sample.offered(chunk, keys, index)
            rows += len(keys) if chunk.members is None else np.bincount(chunk.members, minlength=len(rows))
            rejected += sum(rejection.count for rejection in chunk.rejected)
            first_rejection = first_rejection or next(iter(chunk.rejected), None)
            if rows.sum() >= needed:
                break
        split_rows = tuple(rows.tolist()) if split.rows is None else (split.rows,)
        return _Sampled(sample, split_rows, rejected, first_rejection)

    def _rows_needed(self, index: int, split: Split) -> float:
        """Keys depend on position alone, so in a huge data set most rows are known to miss the sample unread."""
        if self.head_splits:
            return head_rows(index, self.head_splits)
        ceiling = key_ceiling(self.capacity or MOST_ROWS, self.total_rows or 1)
        if not split.rows or ceiling * split.rows > _FEW_HITS:
            return math.inf
        stream = self.keys.stream(index)
        for start in reversed(range(0, split.rows, _KEYS_AT_ONCE)):
            hits = np.flatnonzero(random_keys(stream, start, min(_KEYS_AT_ONCE, split.rows - start)) <= ceiling)
            if len(hits):
                return start + int(hits[-1]) + 1
        return 0


@dataclass(frozen=True, eq=False)
class Side:
    """A data set that has been counted and sampled."""

    dataset: Dataset
    units: Mapping[int, Split]
    """Its splits as they are handed to tasks, each by the number of the first."""
    backend: Backend
    keys: Keys
    selection: Selection
    drawn: Drawn
    split_rows: Sequence[int]
    rejected: int
    notes: tuple[str, ...]
    sampled_from: int | None = None
    """If its rows are a sample of the user's data: of how many. Their positions then say nothing about its files."""
    heads_only: bool = False
    """Whether its sample is of the `head_rows` only."""

    @classmethod
    def draw(
        cls,
        dataset: Dataset,
        backend: Backend,
        keys: Keys,
        selection: Selection,
        capacity: int | None = None,
        allow_heads: bool = False,
        units: Mapping[int, Split] | None = None,
    ) -> "Side":
        """Count and sample a data set, in one pass at most."""
        units = units or dict(enumerate(dataset.splits))
        sizes = [split.rows for split in dataset.splits if split.rows is not None]
        total = sum(sizes) if len(sizes) == len(dataset.splits) else None
        in_heads = sum(min(rows, head_rows(index, len(sizes))) for index, rows in enumerate(sizes))
        heads_pay = total is not None and total >= max(_FEWEST_ROWS_FOR_HEADS, 3 * in_heads) and in_heads >= _HEAD_ROWS
        heads_only = allow_heads and heads_pay
        if heads_only:
            task = _SamplingTask(keys, selection, capacity, in_heads, head_splits=len(sizes))
        else:
            task = _SamplingTask(keys, selection, capacity, total, head_splits=None)
        found = _fold(units, backend, f"Sampling the {keys.side} data", task)
        notes: tuple[str, ...] = ()
        if found.first_rejection:
            count = f"Set aside {counted(found.rejected, 'malformed line')} of the {keys.side} data."
            notes = (Phrase(f"{count} The first: {found.first_rejection.detail}", count),)
        drawn, rows = found.sample.drawn, found.split_rows
        return cls(dataset, units, backend, keys, selection, drawn, rows, found.rejected, notes, heads_only=heads_only)

    def evenly_sampled(self, layout: Layout) -> "Side":
        """With a sample of all its rows, if its heads are few and its rows are in some order. Those would mislead."""
        if not self.heads_only or len(np.unique(self.drawn.origins[:, 0])) >= _HEAD_SPLITS // 2:
            return self
        halves = np.array_split(self.data_order, 2)
        earlier, later = (layout.encode(take(self.sample, half)).counts.bins for half in halves)
        kernels = np.array([encoder.kernel() for encoder in layout.encoders])
        if mmd(kernels, earlier, later, noise=8).max() < _ORDERED_MMD:
            return self
        return self.resampled()

    def resampled(self) -> "Side":
        return Side.draw(self.dataset, self.backend, self.keys, self.selection, units=self.units)

    def with_sample(self, sample: Sample) -> "Side":
        """In place of a head sample, take the uniform sample that a later pass has drawn."""
        return replace(self, drawn=sample.drawn, heads_only=False) if self.heads_only else self

    def sample_of(self, splits: Ints) -> Drawn:
        """Read some of its splits again for a sample of their own."""
        dataset = replace(self.dataset, splits=[self.dataset.splits[index] for index in splits])
        drawn = Side.draw(dataset, self.backend, self.keys, self.selection).drawn
        return replace(drawn, origins=np.column_stack([splits[drawn.origins[:, 0]], drawn.origins[:, 1]]))

    def timed(self, options: FitOptions) -> "Side":
        """As if it had been opened with the time column of `options`, which may be a key of its folders."""
        name, sample, units = options.time_column or "", self.sample, self.units
        if name in sample.column_names:
            values, sample = column(sample, name), sample.drop_columns(name)
        else:  # The copies of its files lack that key.
            values = self.sampled_key(name)
            units = {i: replace(unit, copy=None) if isinstance(unit, Bundle) else unit for i, unit in units.items()}
        drawn = replace(self.drawn, rows=sample.append_column(name, as_times(values, name, options)))
        return replace(self, units=units, drawn=drawn, selection=replace(self.selection, time=name))

    @functools.cached_property
    def folder_keys(self) -> list[HiveKeys]:
        """For each split, the ``key=value`` folders that it lies in, below the one that the user has named."""
        above = set(hive_keys([*self.dataset.name.split("/"), ""]))
        each = (hive_keys(split.path.split("/")) for split in self.dataset.splits)
        return [tuple(pair for pair in keys if pair not in above) for keys in each]

    def sampled_key(self, name: str) -> pa.Array:
        """The value of one of the `folder_keys` for each sampled row."""
        values = from_strings(dict(keys).get(name) for keys in self.folder_keys)
        return values.take(from_numpy(np.ascontiguousarray(self.drawn.origins[:, 0])))

    @property
    def unreadable(self) -> int:
        """How many lines were set aside, in proportion if its rows are a sample."""
        return round(self.rejected * self.rows / self.sampled_from) if self.sampled_from else self.rejected

    @property
    def sample(self) -> pa.Table:
        return self.drawn.rows

    def summary(self, counted: Summary) -> Summary:
        """What the scan has `counted`, with this sample."""
        return counted.with_sample(self.sample, self.drawn.origins)

    @property
    def data_order(self) -> Ints:
        """The indices that put the sampled rows in the order that they have in the data."""
        splits, positions = self.drawn.origins.T
        return np.lexsort((positions, splits))

    @property
    def rows(self) -> int:
        return sum(self.split_rows)

    def fold(self, description: str, task: Callable[[int, Split], T]) -> T:
        """Run another pass, and add up its results."""
        return _fold(self.units, self.backend, description, task)

    def headings(self, selection: Selection) -> list[str]:
        """Those of the first split. A worker reads them, since it alone may reach the data."""

        def first(index: int, split: Split) -> list[str]:
            return next((list(chunk.batch.schema.names) for chunk in split.read(selection)), [])

        return self.backend.fold(self.dataset.splits[:1], first, operator.add, lambda done: None)


@contextlib.contextmanager
def open_side(
    data: Any,
    role: str,
    backend: Backend,
    options: FitOptions,
    filter: str | None,
    layout: Layout | None = None,
    *,
    allow_heads: bool = False,
) -> Iterator[Side]:
    """Open and sample `data`. With ``options.sample``, that one pass is all, and its sample stands for the data."""
    keys, selection = Keys(options.seed, role), select(options, layout)
    with open_dataset(data, options, filter, selection) as dataset, contextlib.ExitStack() as stack:
        scratch = None if options.sample else functools.partial(scratch_folder, stack)
        units = bundled(dataset.splits, options, scratch)
        if isinstance(backend, ThreadBackend):  # Workers without a split of their own help with the others.
            selection = replace(selection, threads=min(max(backend.workers // len(units), 1), _MOST_THREADS_A_SPLIT))
        side = Side.draw(dataset, backend, keys, selection, options.sample, allow_heads and not options.sample, units)
        if role == REFERENCE and side.rows:
            notes = check_ignored(options, dataset.name, side.sample.column_names, side.headings)
            side = replace(side, notes=side.notes + notes)
        if options.sample:
            sampled = stack.enter_context(open_dataset(take(side.sample, side.data_order), options))
            side = _standing_for(side, replace(sampled, name=dataset.name))
        yield side


def _standing_for(whole: Side, sampled: Dataset) -> Side:
    """A side whose rows are those that were `sampled` of the `whole`."""
    side, notes = Side.draw(sampled, whole.backend, whole.keys, whole.selection), whole.notes
    if side.rows < whole.rows:
        note = f"Only a uniform sample of the {side.keys.side} data was tested: {side.rows:,} of {whole.rows:,} rows."
        notes += (harmless(note),)
    return replace(side, rejected=whole.rejected, notes=notes, sampled_from=whole.rows)


def file_numbers(dataset: Dataset) -> Ints:
    """The number of each split's file."""
    return np.cumsum([0, *(first.path != second.path for first, second in itertools.pairwise(dataset.splits))])


def _fold(units: Mapping[int, Split], backend: Backend, description: str, task: Callable[[int, Split], T]) -> T:
    with reporter.get()(description, len(units)) as advance:
        numbered = functools.partial(_numbered, task, list(units))
        total: T = backend.fold(list(units.values()), numbered, operator.add, advance)
    return total


def _numbered(task: Callable[[int, Split], T], numbers: Sequence[int], index: int, unit: Split) -> T:
    return task(numbers[index], unit)
