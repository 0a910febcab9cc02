"""Columns that were renamed or swapped, found by matching attributes."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from driftwatch.checks.base import Observation
from driftwatch.checks.histograms import mmd
from driftwatch.encode.buffers import column
from driftwatch.encode.layout import Layout
from driftwatch.native.bins import BINS, MISSING
from driftwatch.stats.matching import assign

_MOST_COLUMNS = 24
_ROWS, _FEWEST_VALUES = 4096, 20
_ALIKE = 0.15
"""A match must have a smaller MMD than this, and under a third of what the column's own name has."""


def find_renames(
    reference: Observation, sample: pa.Table, changed: Sequence[str], new: Sequence[str]
) -> dict[str, str]:
    """For each `changed` column of the reference, the other changed or `new` column that now looks like it."""
    layout = reference.layout
    olds = [layout.names.index(name) for name in changed[:_MOST_COLUMNS]]
    olds = [index for index in olds if layout.encoders[index].kind]
    news = [name for name in (*changed[:_MOST_COLUMNS], *new[:_MOST_COLUMNS]) if name in sample.column_names]
    if not olds or len({*news, *(layout.names[index] for index in olds)}) < 2 or not news:
        return {}
    sample = sample.slice(0, _ROWS)
    costs = np.array([[_distance(reference, index, column(sample, name)) for name in news] for index in olds])
    if costs.min() >= _ALIKE:  # The usual case, in which the solver need not even be imported.
        return {}
    found = {}
    for index, match, row in zip(olds, assign(costs), costs, strict=True):
        name = layout.names[index]
        own = row[news.index(name)] if name in news else np.inf
        if match >= 0 and news[match] != name and row[match] < min(_ALIKE, own / 3):
            found[name] = news[match]
    return found


def _distance(reference: Observation, index: int, values: pa.Array) -> float:
    """The MMD between a column of the reference and some values, in that column's bins and features."""
    encoder = reference.layout.encoders[index]
    counts = Layout((encoder,)).encode(pa.record_batch([values], names=[encoder.name])).counts
    before = reference.summary.counts
    # Only rows with a value are compared, or any two sparse columns would look alike.
    old, new = (np.where(np.arange(BINS) == MISSING, 0, bins) for bins in (before.bins[index], counts.bins[0]))
    m, n = old.sum(), new.sum()
    if min(m, n) < _FEWEST_VALUES:
        return 2.0
    squared = mmd(encoder.kernel(), old, new) ** 2 + (n / counts.rows - m / before.bins[index].sum()) ** 2
    # Hashed bins make any two sets of rare categories look alike.
    squared += max(counts.unseen[0] / n - before.unseen[index] / m, 0) ** 2
    if len(counts.features):  # And sizes alone make any two embeddings look alike.
        usual = before.features[reference.layout.with_features.index(index)] / m
        squared += np.square(counts.features[0] / n - usual).sum() - (1 - usual @ usual) * (1 / n + 1 / m)
    return float(np.sqrt(max(squared, 0)))
