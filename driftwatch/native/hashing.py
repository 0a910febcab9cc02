"""Hashes of row positions, strings and keys, straight from Arrow's buffers. Stored references depend on them."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from driftwatch.arrays import Array, Codes, Floats, Hashes, Ints
from driftwatch.native.tiers import compiled_once_hot

Bits = TypeVar("Bits", np.uint64, Hashes)

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
FNV_START, FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_LONG_STRING = 256


def mix(bits: Bits) -> Bits:
    """The finaliser of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compiled_once_hot
def random_keys(stream: np.uint64, start: int, count: int) -> Floats:
    """Uniform numbers in [0, 1) for positions from `start` on, which depend on `stream` and the position alone."""
    return (mix(stream + np.arange(start, start + count, dtype=np.uint64) * GOLDEN) >> np.uint64(11)) * 2.0**-53


@compiled_once_hot
def hash_strings(offsets: NDArray[np.int32], data: Codes) -> Hashes:
    """A 64-bit hash of each string, never 0."""
    lengths = np.diff(offsets)
    if lengths.max(initial=0) > _LONG_STRING:  # NumPy takes a step for each byte of the longest.
        from driftwatch.native.jit import hashing

        return hashing.hash_strings(offsets, data)
    hashes = np.full(len(lengths), FNV_START)
    for at in range(lengths.max(initial=0)):
        longer = np.flatnonzero(lengths > at)
        hashes[longer] = (hashes[longer] ^ data[offsets[longer] + at]) * FNV_PRIME
    return mix(hashes) | np.uint64(1)


@compiled_once_hot
def absorb(bits: Array, hashes: Hashes) -> None:
    """Make each of the `hashes` depend on one more value, given as 32 or 64 `bits`."""
    hashes += bits
    hashes *= GOLDEN
    hashes ^= hashes >> np.uint64(29)


def hash_table(hashes: Hashes) -> Hashes:
    """An open-addressed table of distinct hashes. Its size is a power of two, and 0 marks a gap."""
    table, step = np.zeros(4 << len(hashes).bit_length(), np.uint64), 0
    while len(hashes):
        places = (_homes(hashes) + step) % len(table)
        free = table[places] == 0
        table[places[free]] = hashes[free]
        hashes, step = hashes[table[places] != hashes], step + 1
    return table


@compiled_once_hot
def probe(hashes: Hashes, table: Hashes) -> Ints:
    """Where each hash stands in a `hash_table`, or -1."""
    places = _homes(hashes) % len(table)
    while (taken := (table[places] != 0) & (table[places] != hashes)).any():
        places = (places + taken) % len(table)
    return np.where(table[places] != 0, places, -1)


def _homes(hashes: Hashes) -> Ints:
    return (hashes >> np.uint64(32)).astype(np.int64)
