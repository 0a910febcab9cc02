"""Charts that stretch to any width.

matplotlib draws the marks, and nothing else. Labels are HTML and colours are CSS, so text keeps its size on a phone,
users' text never meets matplotlib's fonts or mathematics, and a user's matplotlib style has no say.
"""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple
from xml.etree import ElementTree

import numpy as np
from markupsafe import Markup

from driftwatch.arrays import Array, Floats

if TYPE_CHECKING:
    from matplotlib.artist import Artist

_SIDE = 1000
_SVG = "{http://www.w3.org/2000/svg}"
_ROLE = "mark-"


class Tick(NamedTuple):
    """A label, at a place from 0 to 1 along its axis."""

    at: float
    text: str


@dataclass(frozen=True)
class Chart:
    svg: Markup
    x: Sequence[Tick] = ()
    y: Sequence[Tick] = ()


class Canvas:
    """The unit square. Each mark has a role, which becomes its CSS class."""

    def __init__(self) -> None:
        from matplotlib.figure import Figure

        # Not pyplot: it is global, and would show the figure in a notebook.
        self._figure = Figure(figsize=(_SIDE / 72, _SIDE / 72), frameon=False)

    def line(self, role: str, x: Floats | Sequence[float], y: Floats | Sequence[float]) -> None:
        """NaN leaves a gap."""
        from matplotlib.lines import Line2D

        self._add(role, Line2D(x, y, linestyle="-", marker=""))

    def area(self, role: str, x: Floats, y: Floats, base: float = 0) -> None:
        from matplotlib.patches import Polygon

        self._add(role, Polygon([(x[0], base), *zip(x, y, strict=True), (x[-1], base)]))

    def steps(self, role: str, edges: Floats, heights: Floats) -> None:
        from matplotlib.patches import StepPatch

        self._add(role, StepPatch(heights, edges))

    def cells(self, role: str, x: Floats, y: Floats, filled: Array) -> None:
        """Fill the cells of a grid with the edges `x` and `y`. Neighbours in a row become one box, to save bytes."""
        from matplotlib.patches import PathPatch
        from matplotlib.path import Path

        changes = np.diff(np.pad(filled.astype(np.int8), ((0, 0), (1, 1))))
        (rows, starts), (_, ends) = np.nonzero(changes > 0), np.nonzero(changes < 0)
        if len(rows):
            corners = [(x[starts], y[rows]), (x[ends], y[rows]), (x[ends], y[rows + 1]), (x[starts], y[rows + 1])]
            self._add(role, PathPatch(Path.make_compound_path_from_polys(np.transpose(corners, (2, 0, 1)))))

    def shades(self, role: str, x: Floats, y: Floats, levels: Array) -> None:
        """A heat map, whose cells of level N > 0 have the classes `role` and shadeN."""
        for level in np.unique(levels[levels > 0]):
            self.cells(f"{role} shade{level}", x, y, levels == level)

    def chart(self, x: Sequence[Tick] = (), y: Sequence[Tick] = ()) -> Chart:
        """Only the paths are kept: matplotlib's own style sheet and ids would act on the page around them."""
        from matplotlib.backends.backend_svg import FigureCanvasSVG

        document = io.StringIO()
        FigureCanvasSVG(self._figure).print_svg(document)  # type: ignore[no-untyped-call]
        paths = [
            Markup('<path class="{}" d="{}"/>').format(role.removeprefix(_ROLE), _shortened(path.get("d", "")))
            for group in ElementTree.fromstring(document.getvalue()).iter(f"{_SVG}g")
            if (role := group.get("id", "")).startswith(_ROLE)
            for path in group.iter(f"{_SVG}path")
        ]
        svg = Markup('<svg viewBox="0 0 {0} {0}" preserveAspectRatio="none" aria-hidden="true">{1}</svg>')
        return Chart(svg.format(_SIDE, Markup().join(paths)), x, y)

    def _add(self, role: str, mark: "Artist") -> None:
        mark.set(gid=_ROLE + role, zorder=1, clip_on=False, path_effects=[])
        mark.set_sketch_params(None)
        self._figure.add_artist(mark)


def _shortened(path: str) -> str:
    """
    >>> _shortened("M 0 12.3456 L 1.5 7 z")
    'M0 12.3L1.5 7z'
    """
    return re.sub(r"\s*([A-Za-z])\s*", r"\1", re.sub(r"(\.\d)\d+", r"\1", path))
