"""The summary: what is kept of a window, a partition, a segment or a whole data set. Its size is bounded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pyarrow as pa

from driftwatch.encode.buffers import Rows
from driftwatch.encode.layout import Counts, Layout
from driftwatch.encode.sample import Sample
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

    @classmethod
    def of(cls, layout: Layout, rows: Rows, own: bool = False, counts: Counts | None = None) -> "Summary":
        """Count `rows`, whose `counts` may be known already, and sample none. `own` rows are the reference's."""
        segments = {value: layout.encode(part, own).counts for value, part in layout.split(rows)}
        return cls(rows.num_rows, counts or layout.encode(rows, own).counts, segments)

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
        )

    @property
    def sample(self) -> pa.Table:
        """The sampled rows, in random order."""
        return self.reservoir.drawn.rows

    def by_segment(self, layout: Layout) -> dict[str, "Summary"]:
        samples, none = dict(layout.split(self.sample)), self.sample.slice(0, 0)
        return {
            value: Summary(counts.rows, counts, {}, Sample.of(samples.get(value, none), counts.rows), self.span)
            for value, counts in self.segments.items()
        }
