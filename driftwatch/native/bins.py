"""Numbers to bins, and bins to histograms."""

import numpy as np

from driftwatch.arrays import Array, Codes, Ints, Singles
from driftwatch.native.tiers import compiled_once_hot

VALUE_BINS = 64
"""A column's ordinary values fall into this many bins. Two more follow them."""
INVALID, MISSING = VALUE_BINS, VALUE_BINS + 1
BINS = VALUE_BINS + 2

CLIP = 4.0
"""Coordinates stop at this many robust standard deviations, so that no outlier sways the joint test."""
LARGEST = 3e38
RUN = 32
"""Rows that are scored against one block of anchors together: whole panels at any vector width."""


def search_table(edges: Singles) -> Singles:
    """Up to 63 ascending edges, laid out for `bin_numbers`: table[i, g] is edge i of group g, in 8 groups of 8."""
    padded = np.full(VALUE_BINS, np.inf, np.float32)
    padded[: len(edges)] = edges
    return np.ascontiguousarray(padded.reshape(8, 8).T)


@compiled_once_hot
def bin_numbers(
    values: Array, centre: float, scale: float, missing_at: float, table: Singles, bins: Codes, coordinates: Singles
) -> None:
    """Standardise `values` in double precision, then write each one's bin and its clipped coordinate.

    A value's bin is the number of edges below it. What single precision cannot hold is INVALID. NaN is MISSING, with
    the coordinate `missing_at`. Both outputs must have room for the length rounded up to whole vectors.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        z = ((values.astype(np.float64) - centre) * (1 / scale)).astype(np.float32)
    missing, below = np.isnan(z), np.searchsorted(table.T.ravel(), z)
    bins[: len(z)] = np.where(missing, MISSING, np.where(np.abs(z) > LARGEST, INVALID, below))
    coordinates[: len(z)] = np.where(missing, missing_at, np.clip(z, -CLIP, CLIP))


@compiled_once_hot
def count_bins(bins: Codes, rows: int, counts: Ints) -> None:
    """Add the first `rows` of bins[column, row] to counts[column, bin]."""
    for line, total in zip(bins, counts, strict=True):
        total += np.bincount(line[:rows], minlength=BINS)


@compiled_once_hot
def count_pairs(bins: Codes, rows: int, groups: Codes, pairs: Ints, tables: Array) -> None:
    """For each pair of columns, add the rows to tables[pair, the first's bin, groups[second, the second's bin]]."""
    for (first, second), table in zip(pairs, tables, strict=True):
        cells = bins[first, :rows].astype(np.int64) * table.shape[1] + groups[second, bins[second, :rows]]
        table += np.bincount(cells, minlength=table.size).reshape(table.shape)


@compiled_once_hot
def place_bins(bins: Codes, places: Singles, coordinates: Singles) -> None:
    """Write coordinates[axis, row] = places[axis, bins[row]]."""
    coordinates[:, : len(bins)] = places[:, bins]
