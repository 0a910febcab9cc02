"""A bounded, mergeable sample: the rows with the smallest keys. With random keys it is uniform."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Array, Floats, Ints
from driftwatch.encode.buffers import Rows, take
from driftwatch.sources.base import Chunk
from driftwatch.sources.plain import concat

MOST_ROWS, FEWEST_ROWS = 32_768, 4096
_CELLS = 2**22
_LOOSE_PIECES = 64
_VARIABLE_SIZE = {kind.id for kind in (pa.string(), pa.list_(pa.float32()), pa.list_(pa.float32(), 1))}


def row_cells(rows: Rows) -> int:
    """Roughly how many numbers' worth of memory a row takes."""
    cells = rows.num_columns
    for values in rows.columns:
        if values.type.id in _VARIABLE_SIZE:
            cells += values.nbytes // ((16 if values.type == pa.string() else 8) * max(rows.num_rows, 1))
    return max(cells, 1)


def capacity_for(rows: Rows) -> int:
    """How many rows like these a sample holds: enough to resolve an MMD of 0.02, and fewer if they are wide."""
    return int(np.clip(2 ** int(math.log2(_CELLS / row_cells(rows))), FEWEST_ROWS, MOST_ROWS))


def window_capacity(rows: Rows, windows: int) -> int:
    """How many rows like these are kept of each of so many windows."""
    return int(np.clip(2 ** int(math.log2(2 * _CELLS / row_cells(rows) / max(windows, 1))), 256, 8192))


def kept_capacity(rows: Rows, windows: int) -> int:
    """The same for a monitor, which keeps them for as long as it runs."""
    return max(window_capacity(rows, windows) // 2, 256)


def key_ceiling(capacity: int, total: int) -> float:
    """A bound that `capacity` of `total` random keys are all but sure to fall under, so others need not be copied."""
    return (capacity + 8 * math.sqrt(capacity) + 32) / max(total, 1)


@dataclass(frozen=True)
class Drawn:
    """Rows with their keys, and their origins as (split, position in the file)."""

    rows: Rows
    keys: Floats
    origins: Ints

    def take(self, indices: Ints) -> "Drawn":
        return Drawn(take(self.rows, indices), self.keys[indices], self.origins[indices])


@dataclass(frozen=True)
class Sample:
    """The `capacity` rows with the smallest keys so far. Pieces pile up, and are cut down only now and then."""

    capacity: int
    ceiling: float = math.inf
    pieces: tuple[Drawn, ...] = ()

    @classmethod
    def of(cls, rows: Rows, total: int, origins: Ints | None = None) -> "Sample":
        """The sample that `rows` are, in random order, of `total` rows. Each gets the key that its rank suggests."""
        keys = np.arange(1, rows.num_rows + 1) / (total + 1)
        drawn = Drawn(rows, keys, np.zeros((len(keys), 2), np.int64) if origins is None else origins)
        sample = cls(len(keys) if len(keys) < total else max(len(keys), MOST_ROWS), pieces=(drawn,))
        vars(sample)["drawn"] = drawn  # They are in order already, so no copy is needed.
        return sample

    def offered(self, chunk: Chunk, keys: Array, split: int, among: Ints | None = None) -> "Sample":
        """This sample after it has seen the rows of `chunk`, or those `among` some indices."""
        chosen = np.flatnonzero(keys <= self.ceiling) if among is None else among[keys[among] <= self.ceiling]
        if len(chosen) > self.capacity:
            chosen = chosen[np.argpartition(keys[chosen], self.capacity - 1)[: self.capacity]]
        if not len(chosen) and self.pieces:
            return self
        origins = np.column_stack([chunk.splits_of(split)[chosen], chunk.positions_of(chosen)])
        return self + Sample(self.capacity, self.ceiling, (Drawn(take(chunk.batch, chosen), keys[chosen], origins),))

    def __add__(self, other: "Sample") -> "Sample":
        capacity, pieces = min(self.capacity, other.capacity), self.pieces + other.pieces
        merged = Sample(capacity, min(self.ceiling, other.ceiling), pieces)
        if len(pieces) <= _LOOSE_PIECES and sum(len(piece.keys) for piece in pieces) <= 1.5 * capacity:
            return merged
        kept = merged.drawn
        ceiling = float(kept.keys[-1]) if len(kept.keys) == capacity else merged.ceiling
        return Sample(capacity, ceiling, (kept,))

    @functools.cached_property
    def drawn(self) -> Drawn:
        """The sample as one table, by rising key. Any leading part of a uniform sample is uniform too."""
        if not self.pieces:
            return Drawn(pa.table({}), np.zeros(0), np.zeros((0, 2), np.int64))
        keys = np.concatenate([piece.keys for piece in self.pieces])
        origins = np.concatenate([piece.origins for piece in self.pieces])
        pile = Drawn(concat([piece.rows for piece in self.pieces]), keys, origins)
        return pile.take(np.argsort(keys, kind="stable")[: self.capacity])
