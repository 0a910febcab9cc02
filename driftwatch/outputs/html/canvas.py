"""Charts that stretch to any width: the marks are SVG paths, the labels HTML and the colours CSS.

Text thus keeps its size on a phone, and a theme can change every colour.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from driftwatch.arrays import Array, Floats

Places = Floats | Sequence[float]
"""Each from 0 to 1: from left to right, or from bottom to top."""


class Tick(NamedTuple):
    """A label, at a place from 0 to 1 along its axis."""

    at: float
    text: str


class Step(NamedTuple):
    """The part of a chart that stands for the window with the index `window`."""

    left: float
    right: float
    window: int
    text: str


@dataclass(frozen=True)
class Chart:
    """`marks` are SVG paths on a square of 1000 by 1000. The role of each is its CSS class."""

    marks: Sequence[Markup]
    x: Sequence[Tick] = ()
    y: Sequence[Tick] = ()
    steps: Sequence[Step] = ()


def line(role: str, x: Places, y: Places) -> Markup:
    """
    >>> print(line("rule", [0, 1], [0.25, 0.25]))
    <path class="rule" d="M0 750 1000 750"/>
    """
    return _path(role, [_through(x, y)])


def area(role: str, x: Places, y: Places, base: float = 0) -> Markup:
    return line(role, [x[0], *x, x[-1]], [base, *y, base])


def steps(role: str, edges: Floats, heights: Floats) -> Markup:
    """The outline of a histogram."""
    return area(role, edges.repeat(2)[1:-1], heights.repeat(2))


def boxes(role: str, left: Places, right: Places, bottom: Places, top: Places) -> Markup:
    sides = zip(left, right, bottom, top, strict=True)
    return _path(role, [_through([x0, x1, x1, x0], [y0, y0, y1, y1]) + "z" for x0, x1, y0, y1 in sides])


def cells(role: str, x: Floats, y: Floats, filled: Array) -> Markup:
    """Fill the cells of a grid with the edges `x` and `y`. Neighbours in a row become one box, to save bytes."""
    changes = np.diff(np.pad(filled.astype(np.int8), ((0, 0), (1, 1))))
    (rows, starts), (_, ends) = np.nonzero(changes > 0), np.nonzero(changes < 0)
    return boxes(role, x[starts], x[ends], y[rows], y[rows + 1])


def shades(role: str, x: Floats, y: Floats, levels: Array) -> list[Markup]:
    """A heat map, whose cells of level N > 0 have the classes `role` and shadeN."""
    return [cells(f"{role} shade{level}", x, y, levels == level) for level in np.unique(levels[levels > 0])]


def _through(xs: Places, ys: Places) -> str:
    return "M" + " ".join(f"{round(1000 * x, 1):g} {round(1000 * (1 - y), 1):g}" for x, y in zip(xs, ys, strict=True))


def _path(role: str, outlines: list[str]) -> Markup:
    return Markup('<path class="{}" d="{}"/>').format(role, "".join(outlines)) if outlines else Markup()
