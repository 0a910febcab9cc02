"""The summary: what is kept of a window, a partition, a segment or a whole data set. Its size is bounded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pyarrow as pa

from driftwatch.encode.buffers import Rows
from driftwatch.encode.layout import Counts, Layout
from driftwatch.encode.sample import Sample
from driftwatch.encode.sketch import Sketch
from driftwatch.encode.spans import Span

Key = TypeVar("Key")
Value = TypeVar("Value", bound=Any)


def merged(first: Mapping[Key, Value], second: Mapping[Key, Value]) -> dict[Key, Value]:
    """Both mappings in one, with the values of a shared key added."""
    return {**first, **{key: first[key] + value if key in first else value for key, value in second.items()}}


@dataclass(frozen=True, eq=False)
class Summary:
    """Exact counts and a uniform sample of some rows, and where they lie. Summaries of disjoint rows add up."""

    rows: int
    """The true number. The counts cover as many, except in a rolling reference, which counts samples of its windows."""
    counts: Counts
    segments: Mapping[str, Counts]
    reservoir: Sample = field(default_factory=lambda: Sample(0))
    span: Span = field(default_factory=Span)
    sketches: Mapping[str, Sketch] = field(default_factory=dict)
    """Of how often rows and keys repeat."""

    @classmethod
    def of(
        cls,
        layout: Layout,
        rows: Rows,
        own: bool = False,
        counts: Counts | None = None,
        sketches: Mapping[str, Sketch] | None = None,
    ) -> "Summary":
        """Count `rows`, and sample none. `own` rows are the reference's. Their `counts` or `sketches` may be known."""
        segments = {value: layout.encode(part, own).counts for value, part in layout.split(rows)}
        if sketches is None:
            indices = layout.segment_indices(rows)
            sketches = {name: Sketch.of(hashes, indices) for name, hashes in layout.row_keys.hashes(rows)}
        return cls(rows.num_rows, counts or layout.encode(rows, own).counts, segments, sketches=sketches)

    @classmethod
    def empty(cls, layout: Layout) -> "Summary":
        return cls.of(layout, pa.table({}))

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(
            self.rows + other.rows,
            self.counts + other.counts,
            merged(self.segments, other.segments),
            self.reservoir + other.reservoir,
            self.span + other.span,
            merged(self.sketches, other.sketches),
        )

    @property
    def sample(self) -> pa.Table:
        """The sampled rows, in random order."""
        return self.reservoir.drawn.rows

    def by_segment(self, layout: Layout) -> dict[str, "Summary"]:
        samples, none = dict(layout.split(self.sample)), self.sample.slice(0, 0)

        def part(value: str, counts: Counts) -> Summary:
            rows, index = round(counts.rows * self.rows / max(self.counts.rows, 1)), layout.segment_names.index(value)
            sketches = {name: sketch.of_segment(index) for name, sketch in self.sketches.items()}
            return Summary(rows, counts, {}, Sample.of(samples.get(value, none), rows), self.span, sketches)

        return {value: part(value, counts) for value, counts in self.segments.items()}
