"""The MMD of two arrays, block by block or pair by pair."""

import math

import numpy as np

from driftwatch.arrays import Array, Floats
from driftwatch.native.jit.compiler import compiled, f4, f8, helper, i8, reads, writes
from driftwatch.native.jit.simd import LANES
from driftwatch.native.jit.tile import (
    GAUSSIAN,
    LAPLACIAN,
    MATERN32,
    PANEL,
    STEP,
    aligned,
    by_differences,
    by_products,
    kernel_sums,
    panel_norms,
)
from driftwatch.native.jit.vectors import transpose

_SAFE_NORM = 64.0
"""Beyond this |x|²/2, the product form would be off by more than 1e-5 in the exponent."""
_LN2 = math.log(2)


@helper
def _round_up(number: int, multiple: int) -> int:
    return (number + multiple - 1) // multiple * multiple


@compiled(*[(reads(real, 2), reads(real, 2), i8, i8, f8, writes(f8, 2)) for real in (f4, f8)])
def block_statistics(x: Array, y: Array, size: int, kernel: int, scale: float, out: Floats) -> None:
    """Write out[block, level]: the unbiased MMD² between consecutive blocks of `size` rows of `x` and of `y`.

    A block that holds a NaN or an infinity gets NaN at its first level.
    """
    width, levels = x.shape[1], out.shape[1]
    side, stride = _round_up(size, PANEL), _round_up(width, LANES)
    points = aligned(2 * side * stride).reshape(2 * side, stride)
    panel, values, sums = aligned(stride * PANEL), aligned(2 * side * PANEL), aligned(levels * PANEL)
    norms, weights = aligned(2 * side), aligned(2 * side)
    within, across = 1 / (size * (size - 1)), -2 / size**2
    factor = x.dtype.type(scale)
    for block in range(len(out)):
        # Measuring from one of the block's own rows, in the input's precision, makes any offset harmless.
        origin = block * size
        for row in range(size):
            for column in range(width):
                points[row, column] = (x[origin + row, column] - x[origin, column]) * factor
            for column in range(width):
                points[side + row, column] = (y[origin + row, column] - x[origin, column]) * factor
        for level in range(levels):
            out[block, level] = -2 * size * within  # The diagonal, which the sums below include.
        farthest = 0.0
        for first in range(0, 2 * side, PANEL):
            for column in range(0, stride, LANES):
                for half in (0, LANES):
                    transpose(points, (first + half) * stride + column, stride, panel, column * PANEL + half, PANEL)
            panel_norms(panel, width, norms, first)
            start = 0 if first < side else side
            rows = min(PANEL, start + size - first)
            for row in range(rows):
                farthest = max(farthest, -norms[first + row])
                if not math.isfinite(norms[first + row]):
                    out[block, 0] = math.nan
            # By symmetry a panel meets only the points up to itself, and the earlier ones count twice.
            if first == side:
                for j in range(size):
                    weights[j] = across
            for j in range(max(start, first - PANEL), first):
                weights[j] = 2 * within
            for j in range(PANEL):
                weights[first + j] = within if j < rows else 0
            count = _round_up(first + rows, STEP)
            if kernel == LAPLACIAN or farthest > _SAFE_NORM:
                by_differences(panel, width, points, count, kernel == LAPLACIAN, values)
            else:
                by_products(panel, norms[first:], points, norms, width, count, values)
            kernel_sums(values, weights, count, kernel, levels, sums)
            for level in range(levels):
                total = 0.0
                for row in range(rows):
                    total += sums[level * PANEL + row]
                out[block, level] += total


@helper
def _kernel_at(apart: float, kernel: int) -> float:
    if kernel == GAUSSIAN:
        return math.exp(-0.5 * _LN2 * apart * apart)
    u = apart * _LN2
    return math.exp(-u) * (1 if kernel == LAPLACIAN else 1 + u if kernel == MATERN32 else 1 + u + u * u / 3)


@compiled(*[(reads(real, 2), reads(real, 2), i8, f8, writes(f8, 2)) for real in (f4, f8)], reorder_sums=True)
def linear_statistics(x: Array, y: Array, kernel: int, scale: float, out: Floats) -> None:
    """Write out[i, level] = k(x, x') + k(y, y') - k(x, y') - k(x', y), for rows 2i and 2i + 1 of each side."""
    for i in range(len(out)):
        xx = yy = xy = yx = 0.0
        for column in range(x.shape[1]):
            x0, x1 = np.float64(x[2 * i, column]), np.float64(x[2 * i + 1, column])
            y0, y1 = np.float64(y[2 * i, column]), np.float64(y[2 * i + 1, column])
            if kernel == LAPLACIAN:
                xx, yy, xy, yx = xx + abs(x0 - x1), yy + abs(y0 - y1), xy + abs(x0 - y1), yx + abs(x1 - y0)
            else:
                xx, yy, xy, yx = xx + (x0 - x1) ** 2, yy + (y0 - y1) ** 2, xy + (x0 - y1) ** 2, yx + (x1 - y0) ** 2
        if kernel != LAPLACIAN:
            xx, yy, xy, yx = math.sqrt(xx), math.sqrt(yy), math.sqrt(xy), math.sqrt(yx)
        for level in range(out.shape[1]):
            stretch = scale * (1 << level)
            within = _kernel_at(xx * stretch, kernel) + _kernel_at(yy * stretch, kernel)
            out[i, level] = within - _kernel_at(xy * stretch, kernel) - _kernel_at(yx * stretch, kernel)
        if not math.isfinite(xx + yy):
            out[i, 0] = math.nan
