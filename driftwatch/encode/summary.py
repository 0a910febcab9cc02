"""The summary: what is kept of a window, a partition, a segment or a whole data set. Its size is bounded."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa

from driftwatch.arrays import Ints
from driftwatch.encode.buffers import Rows, merged
from driftwatch.encode.layout import Counts, Layout, groups
from driftwatch.encode.outcomes import NO_OUTCOMES, Outcomes
from driftwatch.encode.sample import Sample
from driftwatch.encode.sketch import Sketch
from driftwatch.encode.spans import Span
from driftwatch.encode.windows import rows_at
from driftwatch.options import FitOptions


@dataclass(frozen=True, eq=False)
class Summary:
    """Exact counts and a uniform sample of some rows, and where they lie. Summaries of disjoint rows add up."""

    rows: int
    counts: Counts
    segments: Mapping[str, Counts]
    reservoir: Sample = field(default_factory=lambda: Sample(0))
    span: Span = field(default_factory=Span)
    sketches: Mapping[str, Sketch] = field(default_factory=dict)
    """Of how often rows and keys repeat."""
    outcomes: Outcomes = NO_OUTCOMES
    set_aside: int = 0
    """The lines among its rows that could not be read, and the rows without a time."""
    checksum: int = 0
    """Of its rows in any order, where a table is watched for changes."""

    @classmethod
    def empty(cls, layout: Layout) -> "Summary":
        return cls(0, layout.no_counts, {})

    def __add__(self, other: "Summary") -> "Summary":
        if self.rows and other.rows:
            outcomes = self.outcomes + other.outcomes
        else:  # An empty summary has no source that could differ.
            outcomes = self.outcomes if self.rows else other.outcomes
        return Summary(
            self.rows + other.rows,
            self.counts + other.counts,
            merged(self.segments, other.segments),
            self.reservoir + other.reservoir,
            self.span + other.span,
            merged(self.sketches, other.sketches),
            outcomes,
            self.set_aside + other.set_aside,
            (self.checksum + other.checksum) % 2**64,
        )

    @property
    def sample(self) -> pa.Table:
        """The sampled rows, in random order."""
        return self.reservoir.drawn.rows

    def with_sample(self, sample: pa.Table, origins: Ints | None = None) -> "Summary":
        """`sample` is in random order."""
        return replace(self, reservoir=Sample.of(sample, self.rows, origins))

    def recounted(self, layout: Layout, own: bool = False) -> "Summary":
        """The same in the bins of `layout`, which may have been learned anew, perhaps from these `own` rows."""
        if self.counts.digests == layout.digests:
            return self
        samples, none = dict(layout.split(self.sample)), self.sample.slice(0, 0)
        segments = {value: layout.recounted(of, samples.get(value, none), own) for value, of in self.segments.items()}
        return replace(self, counts=layout.recounted(self.counts, self.sample, own), segments=segments)

    def by_segment(self, layout: Layout) -> dict[str, "Summary"]:
        samples, none = dict(layout.split(self.sample)), self.sample.slice(0, 0)

        def part(value: str, counts: Counts) -> Summary:
            rows, index = round(counts.rows * self.rows / max(self.counts.rows, 1)), layout.segment_names.index(value)
            sketches = {name: sketch.of_segment(index) for name, sketch in self.sketches.items()}
            return Summary(rows, counts, {}, Sample.of(samples.get(value, none), rows), self.span, sketches)

        return {value: part(value, counts) for value, counts in self.segments.items()}


class Summariser:
    """A batch of rows, encoded once, from which any part can be summarised. `own` rows are the reference's."""

    def __init__(self, layout: Layout, options: FitOptions, rows: Rows, own: bool = False) -> None:
        self._layout, self._options, self._rows = layout, options, rows
        self.encoded = layout.encode(rows, own)
        self._segments = layout.segment_indices(rows)
        self._hashes = dict(layout.row_keys.hashes(rows))

    @functools.cached_property
    def whole(self) -> Summary:
        """It has no sample."""
        return self._summary(None)

    def part(self, indices: Ints) -> Summary:
        """The same for the rows at rising `indices`."""
        return self.whole if len(indices) == self._rows.num_rows else self._summary(indices)

    def _summary(self, indices: Ints | None) -> Summary:
        layout, rows = self._layout, self._rows
        places: Ints | slice = slice(rows.num_rows) if indices is None else indices
        segments, which = {}, None
        if self._segments is not None:
            which = self._segments[places]
            for segment, members in groups(which):
                segments[layout.segment_names[segment]] = self._counts(members if indices is None else indices[members])
        sketches = {name: layout.row_keys.sketch(name, hashes[places], which) for name, hashes in self._hashes.items()}
        counts = self.encoded.counts if indices is None else self._counts(indices)
        outcomes = NO_OUTCOMES
        if self._options.label is not None:
            part = rows if indices is None else rows_at(rows, indices)
            outcomes = Outcomes.of(layout, self._options, part, self.encoded.bins[:, places])
        return Summary(counts.rows, counts, segments, sketches=sketches, outcomes=outcomes)

    def _counts(self, indices: Ints) -> Counts:
        is_run = indices[-1] - indices[0] == len(indices) - 1
        counts = self.encoded.counts_of(slice(indices[0], indices[-1] + 1) if is_run else indices)
        if not self._layout.with_features:
            return counts
        # Features are too large to keep for each row.
        contents = replace(self._layout, encoders=tuple(self._layout.encoders[i] for i in self._layout.with_features))
        return replace(counts, features=contents.encode(rows_at(self._rows, indices)).counts.features)
