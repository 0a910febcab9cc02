"""What identifies a row, for telling whether rows repeat."""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Hashes
from driftwatch.encode.buffers import Rows, column, present, storage
from driftwatch.encode.encoder import Encoder
from driftwatch.encode.sketch import key_hashes
from driftwatch.options import FitOptions
from driftwatch.sources.headings import Finder

ROWS, TIMED_ROWS = "rows", "timed rows"
_INSPECTED_ROWS, _MOST_COLUMNS, _MOST_IDENTIFIERS = 2048, 8, 2
_ENOUGH_BITS = 44
"""Rows that agree in columns with so many combinations are taken to agree in all, which saves hashing the rest."""


@dataclass(frozen=True)
class RowKeys:
    """Whole rows are known by their most varied `columns`, with and without their `clock`."""

    columns: tuple[str, ...] = ()
    clock: str | None = None
    keys: tuple[tuple[str, ...], ...] = ()
    """The user's key, or else the columns that look like one."""

    @classmethod
    def learn(cls, sample: pa.Table, encoders: Sequence[Encoder], options: FitOptions) -> "RowKeys":
        if options.key:
            names = sample.column_names
            return cls(keys=(tuple(names[i] for i in sorted(Finder(names).find_all(options.key))),))
        sample = sample.slice(0, _INSPECTED_ROWS)
        scalars = [encoder for encoder in encoders if storage(column(sample, encoder.name).type) != "list"]
        distinct = {e.name: len(np.unique(key_hashes(sample, [e.name], exact=True))) for e in scalars}
        chosen: list[str] = []
        for name in sorted(distinct, key=lambda name: -distinct[name])[:_MOST_COLUMNS]:
            if sum(math.log2(distinct[name]) for name in chosen) < _ENOUGH_BITS:
                chosen.append(name)
        identifiers = [
            (encoder.name,)
            for encoder in scalars
            if encoder.kind is None
            and storage((values := column(sample, encoder.name)).type) != "time"
            and distinct[encoder.name] > 0.95 * max(present(values).sum(), sample.num_rows / 2)
        ]
        clock = options.time_column if options.window.unit == "seconds" else None
        return cls(tuple(chosen), clock, tuple(identifiers[:_MOST_IDENTIFIERS]))

    def within(self, names: Container[str]) -> "RowKeys":
        """Those keys that need no columns but these."""
        keys = tuple(key for key in self.keys if all(name in names or name == self.clock for name in key))
        return replace(self, columns=self.columns if all(name in names for name in self.columns) else (), keys=keys)

    def hashes(self, rows: Rows) -> Iterator[tuple[str, Hashes]]:
        """Each row's hash under each key whose columns the rows have, by the name of its sketch."""
        there = set(rows.schema.names)
        if self.columns and there.issuperset(self.columns):
            yield ROWS, (hashes := key_hashes(rows, self.columns, exact=False))
            if self.clock and self.clock in there:
                yield TIMED_ROWS, key_hashes(rows, [self.clock], exact=True, start=hashes)
        for key in self.keys:
            if there.issuperset(key):
                yield sketch_name(key), key_hashes(rows, key, exact=True)


def sketch_name(key: Sequence[str]) -> str:
    return "key " + ", ".join(key)
