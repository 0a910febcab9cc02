"""Exact squared distances between a panel of rows and a list of points, after rounding both to a grid.

Coordinates lie within ±CLIP, so they fit small integers, and a processor multiplies two *shorts* or four *bytes* in the
time of one float. A grid is given by its steps to the unit. The integers are stored in float32 arrays, bit for bit.
"""

import math

import numpy as np

from driftwatch.arrays import Singles
from driftwatch.native.bins import CLIP
from driftwatch.native.jit.compiler import helper
from driftwatch.native.jit.integers import (
    add_integers,
    add_pair_products,
    add_pairs,
    byte_products,
    pack_pairs,
    to_integers,
)
from driftwatch.native.jit.simd import LANES, Vector
from driftwatch.native.jit.tile import PANEL, STEP, product_tile
from driftwatch.native.jit.vectors import fma, load, load_one, rounded, splat, store

_QUADS_AT_ONCE = 8
"""The products of so many times four coordinates are added up as pairs of int16, before they are widened."""


def _padded(points: Singles, multiple: int) -> Singles:
    return np.pad(points, ((0, 0), (0, 0), (0, -points.shape[2] % multiple)))


def short_grid(width: int) -> float:
    """The finest grid on which the longest squared distance fits an int32, and twice a coordinate an int16."""
    return float(2 ** math.floor(math.log2(min(math.sqrt((2**31 - 1) / width), 2**15 - 1) / (2 * CLIP))))


def byte_grid(points: Singles) -> float:
    """The finest grid on which no row can overflow an int16 against points[block, point, coordinate]."""
    terms = _padded(points, 4 * _QUADS_AT_ONCE).reshape(-1, 4 * _QUADS_AT_ONCE)
    shares_an_int16 = np.tile(np.eye(2, dtype=np.float32).repeat(2, axis=0), (_QUADS_AT_ONCE, 1))
    positive = np.maximum(terms, 0) @ shares_an_int16
    reach = float(np.maximum(positive, positive - terms @ shares_an_int16).max())
    # A row's bytes run from 0 to 2 CLIP grid, and rounding adds up to half a step to each of a point's terms.
    return next(float(grid) for grid in range(31, 0, -1) if 2 * CLIP * grid * (grid * reach + _QUADS_AT_ONCE) < 2**15)


def points_as_shorts(points: Singles, grid: float) -> tuple[Singles, Singles]:
    """The points and their norms, for `by_shorts`."""
    steps = np.rint(_padded(points, 2) * np.float32(grid)).astype(np.int16)
    return (-2 * steps).view(np.float32), np.einsum("bpc,bpc->bp", steps, steps, dtype=np.int32).view(np.float32)


def points_as_bytes(points: Singles, grid: float) -> tuple[Singles, Singles]:
    """The points and their norms, for `by_bytes`. The norms undo the offset that keeps a row's bytes positive."""
    steps = np.rint(_padded(points, 4) * np.float32(grid)).astype(np.int8)
    norms = np.einsum("bpc,bpc->bp", steps, steps, dtype=np.int32)
    norms += 2 * int(CLIP * grid) * steps.sum(axis=2, dtype=np.int32)
    quads = steps.view(np.float32)
    side_by_side = quads.reshape(len(quads), -1, STEP, quads.shape[2]).swapaxes(
        2, 3
    )  # Laid out in the order in which the loop reads them.
    return np.ascontiguousarray(side_by_side).reshape(quads.shape), norms.view(np.float32)


@helper
def _steps(columns: Singles, column: int, row: int, grid: float) -> Vector:
    inside = column < len(columns)
    return rounded(load(columns, column * columns.shape[1] + row) * splat(grid)) if inside else splat(0.0)


@helper
def _shorts(columns: Singles, column: int, row: int, grid: float) -> Vector:
    return pack_pairs(_steps(columns, column, row, grid), _steps(columns, column + 1, row, grid))


@helper
def panel_of_shorts(columns: Singles, first: int, grid: float, panel: Singles, norms: Singles) -> None:
    """Round and pack columns[coordinate, row] from row `first` on."""
    low = high = splat(0.0)
    for column in range(0, len(columns), 2):
        a, b = _shorts(columns, column, first, grid), _shorts(columns, column, first + LANES, grid)
        store(panel, column // 2 * PANEL, a)
        store(panel, column // 2 * PANEL + LANES, b)
        low, high = add_pair_products(a, a, low), add_pair_products(b, b, high)
    store(norms, 0, low)
    store(norms, LANES, high)


@helper
def _bytes(columns: Singles, column: int, row: int, grid: float) -> tuple[Vector, Vector]:
    """Four coordinates, moved up by CLIP to be positive, and the sum of their squares."""
    a, b = _steps(columns, column, row, grid), _steps(columns, column + 1, row, grid)
    c, d = _steps(columns, column + 2, row, grid), _steps(columns, column + 3, row, grid)
    next_byte, offsets = splat(256.0), splat(257 * CLIP * grid)
    quad = pack_pairs(fma(b, next_byte, a + offsets), fma(d, next_byte, c + offsets))
    return quad, to_integers(fma(a, a, fma(b, b, fma(c, c, d * d))))


@helper
def panel_of_bytes(columns: Singles, first: int, grid: float, panel: Singles, norms: Singles) -> None:
    """Round and pack columns[coordinate, row] from row `first` on."""
    low = high = splat(0.0)
    for quad in range((len(columns) + 3) // 4):
        a, a_norm = _bytes(columns, 4 * quad, first, grid)
        b, b_norm = _bytes(columns, 4 * quad, first + LANES, grid)
        store(panel, quad * PANEL, a)
        store(panel, quad * PANEL + LANES, b)
        low, high = add_integers(low, a_norm), add_integers(high, b_norm)
    store(norms, 0, low)
    store(norms, LANES, high)


by_shorts = product_tile(add_integers, add_pair_products)
"""Writes r² in steps, as |x|² + |y|² + x·(-2y)."""


@helper
def _quad_products(panel: Singles, quad: int, points: Singles, at: int) -> tuple[Vector, ...]:
    a, b = load(panel, quad * PANEL), load(panel, quad * PANEL + LANES)
    p, q, r, s = load_one(points, at), load_one(points, at + 1), load_one(points, at + 2), load_one(points, at + 3)
    return (
        byte_products(a, p), byte_products(b, p), byte_products(a, q), byte_products(b, q),
        byte_products(a, r), byte_products(b, r), byte_products(a, s), byte_products(b, s),
    )  # fmt: skip


@helper
def _add_quads(
    panel: Singles, norms: Singles, points: Singles, point_norms: Singles, start: int, stop: int, out: Singles
) -> None:
    """Add -2 x·y over some quads of coordinates to `out`, or to the norms if these are the first."""
    count, quads = points.shape
    low, high, minus_two = load(norms, 0), load(norms, LANES), pack_pairs(splat(-2.0), splat(-2.0))
    for j in range(0, count, STEP):
        a0, b0, a1, b1, a2, b2, a3, b3 = _quad_products(panel, start, points, j * quads + start * STEP)
        for quad in range(start + 1, stop):
            more = _quad_products(panel, quad, points, j * quads + quad * STEP)
            a0, b0 = add_pairs(a0, more[0]), add_pairs(b0, more[1])
            a1, b1 = add_pairs(a1, more[2]), add_pairs(b1, more[3])
            a2, b2 = add_pairs(a2, more[4]), add_pairs(b2, more[5])
            a3, b3 = add_pairs(a3, more[6]), add_pairs(b3, more[7])
        for step, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
            at, norm = (j + step) * PANEL, load_one(point_norms, j + step)
            a_so_far = load(out, at) if start > 0 else add_integers(low, norm)
            b_so_far = load(out, at + LANES) if start > 0 else add_integers(high, norm)
            store(out, at, add_pair_products(a, minus_two, a_so_far))
            store(out, at + LANES, add_pair_products(b, minus_two, b_so_far))


@helper
def by_bytes(panel: Singles, norms: Singles, points: Singles, point_norms: Singles, out: Singles) -> None:
    """Write r² in steps, as |x|² + |y|² - 2 x·y."""
    quads = points.shape[1]
    # The first call stands outside the loop, so that the compiler can drop its branches.
    _add_quads(panel, norms, points, point_norms, 0, min(_QUADS_AT_ONCE, quads), out)
    for start in range(_QUADS_AT_ONCE, quads, _QUADS_AT_ONCE):
        _add_quads(panel, norms, points, point_norms, start, min(start + _QUADS_AT_ONCE, quads), out)
