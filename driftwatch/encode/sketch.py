"""How often keys repeat, in bounded memory: a bottom-k sketch of their hashes, with exact counts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Array, Hashes, Ints
from driftwatch.arrow.buffers import not_null, raw_values
from driftwatch.encode.buffers import Rows, column, numbers, storage
from driftwatch.encode.categorical import value_hashes
from driftwatch.native.hashing import GOLDEN, absorb

SIZE = 1024
_ALL = np.iinfo(np.uint64).max


@dataclass(frozen=True, eq=False)
class Sketch:
    """The keys with the smallest hashes. They are a uniform sample of the distinct keys, each with all its copies."""

    rows: int
    hashes: Hashes
    """Rising."""
    copies: Ints
    segments: Array
    """The segment in which each key was first met."""
    size: int = SIZE
    """The most keys that it holds."""

    @classmethod
    def of(cls, hashes: Hashes, segments: Ints | None = None, size: int = SIZE) -> "Sketch":
        # Hashes are uniform, so unless many repeat, only the smallest few need sorting.
        for bound in min(2 * size * int(_ALL) // max(len(hashes), 1), int(_ALL)), int(_ALL):
            chosen = slice(None) if bound == _ALL else np.flatnonzero(hashes <= np.uint64(bound))
            ordered = np.sort(hashes[chosen])
            starts = np.flatnonzero(np.append(len(ordered) > 0, ordered[1:] != ordered[:-1]))
            if len(starts) >= size or bound == _ALL:
                break
        distinct, copies = ordered[starts[:size]], np.diff(starts, append=len(ordered))[:size].copy()
        where = np.zeros(len(distinct), np.int16)
        if segments is not None:
            where[:] = segments[chosen][np.unique(hashes[chosen], return_index=True)[1][:size]]
        return cls(len(hashes), distinct, copies, where, size)

    def __add__(self, other: "Sketch") -> "Sketch":
        hashes = np.append(self.hashes, other.hashes)
        distinct, first, which = np.unique(hashes, return_index=True, return_inverse=True)
        copies = np.bincount(which, np.append(self.copies, other.copies), len(distinct)).astype(np.int64)
        segments = np.append(self.segments, other.segments)[first]
        return Sketch(self.rows + other.rows, distinct, copies, segments).cut(min(self.size, other.size))

    def cut(self, size: int) -> "Sketch":
        """The sketch that a smaller one would have been."""
        return Sketch(
            self.rows, self.hashes[:size].copy(), self.copies[:size].copy(), self.segments[:size].copy(), size
        )

    def of_segment(self, index: int) -> "Sketch":
        own = self.segments == index
        rows = round(self.rows * self.copies[own].sum() / max(self.copies.sum(), 1))
        return Sketch(rows, self.hashes[own], self.copies[own], self.segments[own], self.size)

    def found_in(self, other: "Sketch") -> tuple[int, int]:
        """Of the keys that both sketches would hold if they had them: how many this has, and how many both have."""
        is_whole = other.copies.sum() >= other.rows
        comparable = self.hashes[self.hashes <= (_ALL if is_whole else other.hashes.max(initial=0))]
        return len(comparable), int(np.isin(comparable, other.hashes, assume_unique=True).sum())


def key_hashes(rows: Rows, names: Sequence[str], exact: bool, start: Hashes | None = None) -> Hashes:
    """A hash of each row's values in some columns, going on from the hashes of others.

    Unless they are `exact`, numbers count in single precision, so that how they are stored changes nothing.
    """
    hashes = np.zeros(rows.num_rows, np.uint64) if start is None else start.copy()
    for name in names:
        absorb(_bits(column(rows, name), exact), hashes)
    hashes *= GOLDEN
    return hashes


def _bits(array: pa.Array, exact: bool) -> Array:
    if storage(array.type) not in ("number", "time"):
        return value_hashes(array)
    if exact and not pa.types.is_floating(array.type):
        return np.where(not_null(array), raw_values(array, np.int64), -1).view(np.uint64)
    with np.errstate(over="ignore"):
        values = numbers(array).astype(np.float64 if exact else np.float32, copy=False)
    return values.view(np.uint64 if exact else np.uint32)
