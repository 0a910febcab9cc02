"""What identifies a row, for telling whether rows repeat."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Hashes, Ints
from driftwatch.encode.buffers import Rows, column, present, storage
from driftwatch.encode.encoder import Encoder
from driftwatch.encode.sketch import SIZE, Sketch, key_hashes
from driftwatch.options import FitOptions
from driftwatch.sources.headings import Finder

ROWS, TIMED_ROWS = "rows", "timed rows"
_INSPECTED_ROWS, _MOST_COLUMNS, _MOST_IDENTIFIERS = 2048, 8, 2
_ENOUGH_BITS = 44
"""Rows that agree in columns with so many combinations are taken to agree in all, which saves hashing the rest."""
_DECLARED_KEYS = 2**21
"""Up to so many values of a declared key are all kept while their window is open, so that one repeat shows."""


@dataclass(frozen=True)
class RowKeys:
    """A row's content is known by its most varied `columns`, and the row itself by those and its `marks`."""

    columns: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    """Its time and identifiers, which are new when the same content is loaded again."""
    keys: tuple[tuple[str, ...], ...] = ()
    """The user's key, or else the columns that look like one."""
    declared: tuple[str, ...] = ()
    """The user's key."""

    @classmethod
    def learn(cls, sample: pa.Table, encoders: Sequence[Encoder], options: FitOptions) -> "RowKeys":
        sample = sample.slice(0, _INSPECTED_ROWS)
        scalars = [encoder for encoder in encoders if storage(column(sample, encoder.name).type) != "list"]
        distinct = {e.name: len(np.unique(key_hashes(sample, [e.name], exact=True))) for e in scalars}
        declared = tuple(sample.column_names[i] for i in sorted(Finder(sample.column_names).find_all(options.key)))
        marks = [encoder.name for encoder in scalars if encoder.kind is None or encoder.name in declared]
        content = _most_varied({name: count for name, count in distinct.items() if name not in marks})
        if declared:
            return cls(content, keys=(declared,), declared=declared)

        identifiers = [
            (name,)
            for name in marks
            if storage((values := column(sample, name)).type) != "time"
            and distinct[name] > 0.95 * max(present(values).sum(), sample.num_rows / 2)
        ]
        clock = (options.time_column,) if options.time_column and options.window.unit == "seconds" else ()
        marked = (*clock, *_most_varied({name: distinct[name] for name in marks}))
        return cls(content, marked, tuple(identifiers[:_MOST_IDENTIFIERS]))

    def without(self, names: set[str]) -> "RowKeys":
        """Those keys that need none of these columns."""
        keys = tuple(key for key in self.keys if names.isdisjoint(key))
        columns = self.columns if names.isdisjoint([*self.columns, *self.marks]) else ()
        return replace(self, columns=columns, keys=keys, declared=self.declared if self.declared in keys else ())

    def hashes(self, rows: Rows) -> Iterator[tuple[str, Hashes]]:
        """Each row's hash under each key whose columns the rows have, by the name of its sketch."""
        there = set(rows.schema.names)
        if self.columns and there.issuperset(self.columns):
            yield ROWS, (hashes := key_hashes(rows, self.columns, exact=False))
            if self.marks and there.issuperset(self.marks):
                yield TIMED_ROWS, key_hashes(rows, self.marks, exact=True, start=hashes)
        for key in self.keys:
            if there.issuperset(key):
                yield sketch_name(key), key_hashes(rows, key, exact=True)

    def sketch(self, name: str, hashes: Hashes, segments: Ints | None) -> Sketch:
        return Sketch.of(hashes, segments, _DECLARED_KEYS if name == sketch_name(self.declared) else SIZE)

    def sketches(self, rows: Rows, segments: Ints | None) -> dict[str, Sketch]:
        return {name: self.sketch(name, hashes, segments) for name, hashes in self.hashes(rows)}


def _most_varied(distinct: Mapping[str, int]) -> tuple[str, ...]:
    chosen: list[str] = []
    for name in sorted(distinct, key=lambda name: -distinct[name])[:_MOST_COLUMNS]:
        if sum(math.log2(distinct[name]) for name in chosen) < _ENOUGH_BITS:
            chosen.append(name)
    return tuple(chosen)


def sketch_name(key: Sequence[str]) -> str:
    return "key " + ", ".join(key)
