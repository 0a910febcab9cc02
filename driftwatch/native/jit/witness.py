"""Witness values of rows against blocks of anchors: the loop that every row of a large data set goes through.

It makes two approximations. Rows are rounded to a grid that is fine beside the bandwidth, and the Gaussian is replaced
by a polynomial that stays within 0.0005 of it. Both sides are treated alike, so neither can bias the test's null.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwatch.arrays import Codes, Floats, Ints, Singles
from driftwatch.native.bins import RUN
from driftwatch.native.jit import grids
from driftwatch.native.jit.compiler import compiled, f4, f8, helper, i8, reads, u1, writes
from driftwatch.native.jit.grids import by_bytes, by_shorts, panel_of_bytes, panel_of_shorts
from driftwatch.native.jit.integers import load_bytes, to_floats
from driftwatch.native.jit.simd import LANES, Vector
from driftwatch.native.jit.tile import (
    GAUSSIAN,
    LAPLACIAN,
    PANEL,
    STEP,
    aligned,
    by_differences,
    exponential_sums,
    gaussian_sums_by,
)
from driftwatch.native.jit.vectors import fma, if_greater, lane_sum, load, prefetch, splat, store

FLOATS, SHORTS, BYTES = range(3)
_FEWEST_STEPS = 24
"""How many steps a byte grid must have within the finest distance that matters."""
_CURVATURE = 0.472
_CACHE_LINE = 16
"""Counted in float32 elements."""


class Anchors(NamedTuple):
    """Blocks of weighted points, as `witness_sums` takes them."""

    points: Singles
    norms: Singles
    weights: Singles
    kernel: int
    scale: float
    packing: int
    grid: float

    @classmethod
    def of(cls, points: Singles, weights: Floats, kernel: int, scale: float, detail: float) -> "Anchors":
        """From points[block, point, axis], the tile's kernel arguments, and the finest distance that matters."""
        width, padding = points.shape[2], -len(weights) % STEP
        points, padded = np.pad(points, ((0, 0), (0, padding), (0, 0))), np.pad(weights, (0, padding)).astype("f4")
        if kernel == LAPLACIAN:
            return cls(points * np.float32(scale), np.zeros(points.shape[:2], "f4"), padded, kernel, scale, FLOATS, 1)
        # Rounding adds a twelfth of a step squared to each coordinate's variance. At 2√width steps, kernels lose 2%.
        if detail and (grid := grids.byte_grid(points)) * detail >= max(_FEWEST_STEPS, 2 * math.sqrt(width)):
            return cls(*grids.points_as_bytes(points, grid), padded, kernel, scale, BYTES, grid)
        grid = grids.short_grid(width)
        return cls(*grids.points_as_shorts(points, grid), padded, kernel, scale, SHORTS, grid)


@helper
def _rough_gaussian(squared_steps: Vector, rate: float) -> Vector:
    """exp(-16 v) for v = rate × squared_steps, as (1 - v + 0.472 v²)^16. It is held at that curve's minimum, 6e-6."""
    squared, far = to_floats(squared_steps), splat(0.5 / _CURVATURE / rate)
    squared = if_greater(far, squared, squared, far)
    root = fma(fma(splat(_CURVATURE * rate * rate), squared, splat(-rate)), squared, splat(1.0))
    for _ in range(4):
        root = root * root
    return root


_gaussian_sums = gaussian_sums_by(_rough_gaussian)


@helper
def _prefetch_next_run(columns: Singles, first: int, blocks: Ints, points: Singles, point_norms: Singles) -> None:
    """Prefetch the next run. The hardware cannot follow so many columns, or guess that run's random block."""
    for column in range(len(columns)):
        prefetch(columns, column * columns.shape[1] + first + 2 * RUN)
    following, count = blocks[min(first // RUN + 1, len(blocks) - 1)], points.shape[1]
    size = count * points.shape[2]
    share = size * PANEL // RUN
    for at in range(0, share, _CACHE_LINE):
        prefetch(points, following * size + first % RUN // PANEL * share + at)
    for at in range(0, count, _CACHE_LINE):
        prefetch(point_norms, following * count + at)


_ROWS = reads(f4, 2), reads(u1), reads(i8), writes(f8, 2), writes(f4)


@compiled((*_ROWS, reads(f4, 3), reads(f4, 2), reads(f4), i8, f8, i8, f8))
def witness_sums(
    columns: Singles,
    counted: Codes,
    blocks: Ints,
    totals: Floats,
    witness: Singles,
    points: Singles,
    point_norms: Singles,
    weights: Singles,
    kernel: int,
    scale: float,
    packing: int,
    grid: float,
) -> None:
    """Score each run of columns[coordinate, row] against its block, `blocks[run]`, of the `Anchors` that come last.

    All rows' arrays are padded to whole runs. Each row's Σ_j weights[j] k(row, point j) goes to `witness` for the first
    level, and is added to totals[block, 1 + level] if the row is `counted`; totals[block, 0] counts those rows.
    """
    width, stride, count, levels = columns.shape[0], columns.shape[1], len(weights), totals.shape[1] - 1
    panel, values = aligned(width * PANEL), aligned(count * PANEL)
    norms, sums = aligned(PANEL), aligned(levels * PANEL)
    power_per_step = 0.5 * (scale / grid) ** 2
    rate = min(max(power_per_step * math.log(2) / 16, 1e-18), 2.0)  # The limits only prevent overflow.
    for first in range(0, len(blocks) * RUN, PANEL):
        block = blocks[first // RUN]
        _prefetch_next_run(columns, first, blocks, points, point_norms)
        if packing == BYTES:
            panel_of_bytes(columns, first, grid, panel, norms)
            by_bytes(panel, norms, points[block], point_norms[block], values)
        elif packing == SHORTS:
            panel_of_shorts(columns, first, grid, panel, norms)
            by_shorts(panel, norms, points[block], point_norms[block], points.shape[2], count, values)
        else:
            for column in range(width):
                for half in (0, LANES):
                    store(panel, column * PANEL + half, load(columns, column * stride + first + half) * splat(scale))
            by_differences(panel, width, points[block], count, packing == FLOATS, values)

        if kernel == GAUSSIAN:
            _gaussian_sums(values, rate, weights, count, levels, sums)
        else:
            for at in range(0, count * PANEL if packing != FLOATS else 0, LANES):
                store(values, at, to_floats(load(values, at)) * splat(-power_per_step))
            exponential_sums(values, weights, count, kernel, levels, sums)

        store(witness, first, load(sums, 0))
        store(witness, first + LANES, load(sums, LANES))
        low, high = to_floats(load_bytes(counted, first)), to_floats(load_bytes(counted, first + LANES))
        totals[block, 0] += lane_sum(low + high)
        for level in range(levels):
            at = level * PANEL
            totals[block, 1 + level] += lane_sum(fma(low, load(sums, at), high * load(sums, at + LANES)))
