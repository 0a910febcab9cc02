"""The sampled rows that a result keeps for its pictures: some of all rows, and those that a sentence tells of."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Flags
from driftwatch.arrow.buffers import constant
from driftwatch.encode.buffers import column, present, take
from driftwatch.encode.categorical import hash_texts, value_hashes
from driftwatch.encode.layout import Layout
from driftwatch.results import Result, Samples
from driftwatch.sources.plain import concat

PICTURED_ROWS = 4096
_TELLS_OF = "\0tells of"
"""In the rows of a slice, a window or a partition, this names the one column that they have values for."""


def with_own_rows(result: Result, layout: Layout, name: str, before: pa.Table, now: pa.Table) -> Result:
    """`result`, in which one column is pictured by these rows."""
    if result._samples is None:
        return result

    def joined(kept: pa.Table, rows: pa.Table) -> pa.Table:
        own = layout.tested_table(rows, [name]).append_column(_TELLS_OF, constant(name, rows.num_rows))
        return concat([take(kept, np.flatnonzero(~_telling_of(kept, name))), own])

    samples = result._samples
    return replace(result, _samples=Samples(joined(samples.reference, before), joined(samples.current, now)))


def own_rows(samples: Samples, name: str) -> Samples | None:
    """The rows that a column's sentence tells of, unless those are all rows."""
    sides = samples.reference, samples.current
    if not _telling_of(samples.current, name).any():
        return None
    return Samples(*(take(rows.select([name]), np.flatnonzero(_telling_of(rows, name))) for rows in sides))


def all_rows(samples: Samples) -> Samples:
    sides = samples.reference, samples.current
    if _TELLS_OF not in samples.current.column_names:
        return samples
    return Samples(*(take(rows, np.flatnonzero(~present(column(rows, _TELLS_OF)))) for rows in sides))


def _telling_of(rows: pa.Table, name: str) -> Flags:
    return np.asarray(value_hashes(column(rows, _TELLS_OF)) == hash_texts(name)[0])
