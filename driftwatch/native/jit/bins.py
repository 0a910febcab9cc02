"""The compiled forms of `driftwatch.native.bins`."""

import numpy as np

from driftwatch.arrays import Array, Codes, Ints, Singles
from driftwatch.native.bins import BINS, CLIP, INVALID, LARGEST, MISSING
from driftwatch.native.jit.compiler import compiled, f4, f8, i4, i8, reads, u1, writes
from driftwatch.native.jit.integers import count_below, find_group, store_bytes, to_integers
from driftwatch.native.jit.simd import LANES
from driftwatch.native.jit.tile import aligned
from driftwatch.native.jit.vectors import (
    absolute,
    if_greater,
    if_nan,
    lane_sum,
    load,
    load_standardised,
    prefetch,
    splat,
    store,
)

_PIECE = 512


@compiled(*[(reads(real), f8, f8, f8, reads(f4, 2), writes(u1), writes(f4)) for real in (f4, f8)])
def bin_numbers(
    values: Array, centre: float, scale: float, missing_at: float, table: Singles, bins: Codes, coordinates: Singles
) -> None:
    inverse, low, high = 1 / scale, splat(-CLIP), splat(CLIP)
    standardised, found, rest = aligned(_PIECE), aligned(_PIECE), np.zeros(LANES)
    # As one loop, these steps would form a chain too long for the processor to overlap.
    for start in range(0, len(values), _PIECE):
        size = min(_PIECE, len(values) - start)
        whole = size // LANES * LANES
        for at in range(0, whole, LANES):
            store(standardised, at, load_standardised(values, start + at, centre, inverse))
        if whole < size:
            for lane in range(size - whole):
                rest[lane] = values[start + whole + lane]
            store(standardised, whole, load_standardised(rest, 0, centre, inverse))
        magnitude = splat(0.0)
        for at in range(0, size, LANES):
            z = load(standardised, at)
            store(found, at, find_group(table, z))
            clipped = if_greater(z, low, z, low)
            store(coordinates, start + at, if_greater(high, clipped, clipped, high))
            magnitude = magnitude + absolute(z)
        for at in range(0, size, LANES):
            prefetch(values, start + _PIECE + at)
            prefetch(coordinates, start + _PIECE + at)
            store(found, at, count_below(table, load(standardised, at), load(found, at)))
        if not lane_sum(magnitude) < LARGEST:
            invalid, missing = to_integers(splat(float(INVALID))), to_integers(splat(float(MISSING)))
            for at in range(0, size, LANES):
                z = load(standardised, at)
                store(found, at, if_nan(z, missing, if_greater(absolute(z), splat(LARGEST), invalid, load(found, at))))
                store(coordinates, start + at, if_nan(z, splat(missing_at), load(coordinates, start + at)))
        for at in range(0, size, LANES):
            store_bytes(bins, start + at, load(found, at))


@compiled((reads(u1, 2), i8, writes(i8, 2)))
def count_bins(bins: Codes, rows: int, counts: Ints) -> None:
    # For many rows, counting pairs of rows in a two-way table halves the number of increments.
    half = rows // 2 if rows > 2 * BINS**2 else 0
    pairs, tally = np.empty(half, np.uint16), np.empty(BINS * BINS if half else 0, np.uint32)
    for column in range(len(bins)):
        line, total = bins[column], counts[column]
        for bin_index in line[2 * half : rows]:
            total[bin_index] += 1
        if not half:
            continue
        tally[:], later = 0, line[half:]
        for row in range(half):
            pairs[row] = line[row] * BINS + later[row]
        for row in range(half):
            tally[pairs[row]] += 1
        for first in range(BINS):
            seconds, with_first = tally[first * BINS :], 0
            for second in range(BINS):
                total[second] += seconds[second]
                with_first += seconds[second]
            total[first] += with_first


@compiled((reads(u1, 2), i8, reads(u1, 2), reads(i8, 2), writes(i4, 3)))
def count_pairs(bins: Codes, rows: int, groups: Codes, pairs: Ints, tables: Array) -> None:
    for pair in range(len(pairs)):
        first, second = bins[pairs[pair, 0]], bins[pairs[pair, 1]]
        table, group_of = tables[pair], groups[pairs[pair, 1]]
        for row in range(rows):
            table[first[row], group_of[second[row]]] += 1


@compiled((reads(u1), reads(f4, 2), writes(f4, 2)))
def place_bins(bins: Codes, places: Singles, coordinates: Singles) -> None:
    for axis in range(len(places)):
        place, line = places[axis], coordinates[axis]
        for row in range(len(bins)):
            line[row] = place[bins[row]]
