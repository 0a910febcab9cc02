"""The summary: what is kept of a window, a partition or a whole data set. Its size is bounded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa

from driftwatch.encode.buffers import Rows
from driftwatch.encode.layout import Counts, Layout

Key = TypeVar("Key")
Value = TypeVar("Value", bound=Any)


def merged(first: Mapping[Key, Value], second: Mapping[Key, Value]) -> dict[Key, Value]:
    """Both mappings in one, with the values of a shared key added."""
    return {**first, **{key: first[key] + value if key in first else value for key, value in second.items()}}


@dataclass(frozen=True, eq=False)
class Totals:
    """The counts of all rows, and of each segment's. They add up."""

    counts: Counts
    segments: Mapping[str, Counts]

    @classmethod
    def of(cls, layout: Layout, rows: Rows, own: bool, counts: Counts | None = None) -> "Totals":
        """Count `rows`, for which `counts` may be known already. `own` rows are the reference's."""
        segments = {value: layout.encode(part, own).counts for value, part in layout.split(rows)}
        return cls(counts or layout.encode(rows, own).counts, segments)

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.counts + other.counts, merged(self.segments, other.segments))


@dataclass(frozen=True, eq=False)
class Summary:
    """Exact totals, and a uniform sample in random order."""

    totals: Totals
    sample: pa.Table
    label: str = ""
    """What a user calls these rows, such as the start of their window."""

    @classmethod
    def empty(cls, layout: Layout) -> "Summary":
        return cls(Totals.of(layout, pa.table({}), own=False), pa.table({}))

    @property
    def rows(self) -> int:
        return self.totals.counts.rows

    def by_segment(self, layout: Layout) -> dict[str, "Summary"]:
        samples = dict(layout.split(self.sample))
        return {
            value: Summary(Totals(counts, {}), samples.get(value, self.sample.slice(0, 0)), self.label)
            for value, counts in self.totals.segments.items()
        }
