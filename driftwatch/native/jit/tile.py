"""The tile: weighted kernel sums between a *panel* of rows and a list of points.

A panel holds PANEL rows column by column, so that two vectors span one coordinate of all of them. Each step takes
those two vectors against four broadcast points, in eight accumulators that stay in registers.

Coordinates arrive multiplied by `coordinate_scale`, so that every kernel is a function of a power of two. A bank of
`levels` bandwidths halves the bandwidth from each level to the next.
"""

import math
import operator
from collections.abc import Callable

import numpy as np

from driftwatch.arrays import Singles
from driftwatch.native.jit.compiler import helper
from driftwatch.native.jit.simd import LANES, Vector
from driftwatch.native.jit.vectors import absolute, exp2, fma, if_greater, load, load_one, splat, sqrt, store

GAUSSIAN, LAPLACIAN, MATERN32, MATERN52 = range(4)
PANEL = 2 * LANES
STEP = 4
"""The number of points must be a multiple of this; padding has weight 0."""

_LN2 = math.log(2)


def coordinate_scale(kernel: int, bandwidth: float) -> float:
    """What coordinates are multiplied by before they enter the tile."""
    return (1 / math.sqrt(_LN2), 1 / _LN2, math.sqrt(3) / _LN2, math.sqrt(5) / _LN2)[kernel] / bandwidth


@helper
def aligned(size: int) -> Singles:
    """Zeros that start on a cache line, so that no vector straddles two."""
    memory = np.zeros(size + 16, np.float32)
    skip = (64 - np.int64(memory.ctypes.data) % 64) % 64 // 4
    return memory[skip : skip + size]


@helper
def panel_norms(panel: Singles, width: int, norms: Singles, offset: int) -> None:
    """Write -|x|²/2 for the panel's rows."""
    low = high = splat(0.0)
    for column in range(width):
        a, b = load(panel, column * PANEL), load(panel, column * PANEL + LANES)
        low, high = fma(a, a, low), fma(b, b, high)
    store(norms, offset, low * splat(-0.5))
    store(norms, offset + LANES, high * splat(-0.5))


def product_tile(add: Callable[..., Vector], multiply_add: Callable[..., Vector]) -> Callable[..., None]:
    """A routine that writes the row's norm + the point's norm + x·y, for every row and point."""

    @helper
    def tile(
        panel: Singles, norms: Singles, points: Singles, point_norms: Singles, width: int, count: int, out: Singles
    ) -> None:
        stride, low, high = points.shape[1], load(norms, 0), load(norms, LANES)
        for j in range(0, count, STEP):
            p = load_one(point_norms, j)
            a0, b0 = add(low, p), add(high, p)
            p = load_one(point_norms, j + 1)
            a1, b1 = add(low, p), add(high, p)
            p = load_one(point_norms, j + 2)
            a2, b2 = add(low, p), add(high, p)
            p = load_one(point_norms, j + 3)
            a3, b3 = add(low, p), add(high, p)
            for column in range(width):
                a, b, at = load(panel, column * PANEL), load(panel, column * PANEL + LANES), j * stride + column
                p = load_one(points, at)
                a0, b0 = multiply_add(a, p, a0), multiply_add(b, p, b0)
                p = load_one(points, at + stride)
                a1, b1 = multiply_add(a, p, a1), multiply_add(b, p, b1)
                p = load_one(points, at + 2 * stride)
                a2, b2 = multiply_add(a, p, a2), multiply_add(b, p, b2)
                p = load_one(points, at + 3 * stride)
                a3, b3 = multiply_add(a, p, a3), multiply_add(b, p, b3)
            for step, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                store(out, (j + step) * PANEL, a)
                store(out, (j + step) * PANEL + LANES, b)

    return tile


by_products = product_tile(operator.add, fma)
"""Writes -r²/2 as x·y - |x|²/2 - |y|²/2: half the work of differences, but it loses digits far from the origin."""


@helper
def _add_gap(total: Vector, gap: Vector, city_block: bool) -> Vector:
    return total + absolute(gap) if city_block else fma(gap, gap, total)


@helper
def by_differences(panel: Singles, width: int, points: Singles, count: int, city_block: bool, out: Singles) -> None:
    """Write the city-block distance, or else -r²/2 without cancellation."""
    stride = points.shape[1]
    factor = splat(1.0 if city_block else -0.5)
    for j in range(0, count, 2):
        a0 = b0 = a1 = b1 = splat(0.0)
        for column in range(width):
            a, b = load(panel, column * PANEL), load(panel, column * PANEL + LANES)
            p, q = load_one(points, j * stride + column), load_one(points, (j + 1) * stride + column)
            a0, b0 = _add_gap(a0, a - p, city_block), _add_gap(b0, b - p, city_block)
            a1, b1 = _add_gap(a1, a - q, city_block), _add_gap(b1, b - q, city_block)
        store(out, j * PANEL, a0 * factor)
        store(out, j * PANEL + LANES, b0 * factor)
        store(out, j * PANEL + 2 * LANES, a1 * factor)
        store(out, j * PANEL + 3 * LANES, b1 * factor)


@helper
def _fourth_power(a: Vector) -> Vector:
    return (a * a) * (a * a)


@helper
def _narrower(kernel_values: Vector) -> Vector:
    """A Gaussian kernel at half the bandwidth is its fourth power. The floor keeps that far from a denormal."""
    floor = splat(2.0**-20)
    return _fourth_power(if_greater(kernel_values, floor, kernel_values, floor))


def gaussian_sums_by(gaussian: Callable[..., Vector]) -> Callable[..., None]:
    """`kernel_sums` for the kernel gaussian(value, setting), whose fourth power must be no denormal."""

    @helper
    def gaussian_sums(
        values: Singles, setting: float, weights: Singles, count: int, levels: int, sums: Singles
    ) -> None:
        low = high = next_low = next_high = splat(0.0)
        for j in range(0, count, 2):
            at, u, v = j * PANEL, load_one(weights, j), load_one(weights, j + 1)
            a, b = gaussian(load(values, at), setting), gaussian(load(values, at + LANES), setting)
            c, d = gaussian(load(values, at + PANEL), setting), gaussian(load(values, at + PANEL + LANES), setting)
            low, high = fma(c, v, fma(a, u, low)), fma(d, v, fma(b, u, high))
            if levels > 1:  # The second level is nearly free while the values are in registers.
                a, b, c, d = _fourth_power(a), _fourth_power(b), _fourth_power(c), _fourth_power(d)
                next_low, next_high = fma(c, v, fma(a, u, next_low)), fma(d, v, fma(b, u, next_high))
            if levels > 2:
                for step, value in enumerate((a, b, c, d)):
                    store(values, at + step * LANES, value)
        store(sums, 0, low)
        store(sums, LANES, high)
        for level in range(1, levels):
            for j in range(count if level > 1 else 0):
                a, b = _narrower(load(values, j * PANEL)), _narrower(load(values, j * PANEL + LANES))
                next_low, next_high = fma(a, load_one(weights, j), next_low), fma(b, load_one(weights, j), next_high)
                store(values, j * PANEL, a)
                store(values, j * PANEL + LANES, b)
            store(sums, level * PANEL, next_low)
            store(sums, level * PANEL + LANES, next_high)
            next_low = next_high = splat(0.0)

    return gaussian_sums


_gaussian_sums = gaussian_sums_by(helper(lambda power, floor: exp2(power, splat(floor))))


@helper
def exponential_sums(values: Singles, weights: Singles, count: int, kernel: int, levels: int, sums: Singles) -> None:
    """The Laplacian and Matérn kernels: a polynomial in the distance, times its exponential."""
    zero, one, far = splat(0.0), splat(1.0), splat(60.0)
    if kernel != LAPLACIAN:
        for at in range(0, count * PANEL, LANES):
            squared = load(values, at) * splat(-2.0)
            store(values, at, sqrt(if_greater(squared, zero, squared, zero)))
    linear = splat(0.0 if kernel == LAPLACIAN else _LN2)
    quadratic = splat(_LN2**2 / 3 if kernel == MATERN52 else 0.0)
    for level in range(levels):
        for half in (0, LANES):
            total, stretch = zero, splat(float(1 << level))
            for j in range(count):
                u = load(values, j * PANEL + half) * stretch
                u = if_greater(far, u, u, far)
                total = fma(
                    fma(fma(quadratic, u, linear), u, one) * exp2(zero - u, zero - far), load_one(weights, j), total
                )
            store(sums, level * PANEL + half, total)


@helper
def kernel_sums(values: Singles, weights: Singles, count: int, kernel: int, levels: int, sums: Singles) -> None:
    """Write sums[level, row] = Σ_j weights[j] k(row, point j), using up the `values` that a `by_*` routine wrote."""
    if kernel == GAUSSIAN:
        _gaussian_sums(values, -25.0, weights, count, levels, sums)
    else:
        exponential_sums(values, weights, count, kernel, levels, sums)
