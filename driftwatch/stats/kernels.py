"""The kernels, and how the `kernel=` and `bandwidth=` that a caller gives become a function of two arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from driftwatch.arrays import Array, Floats
from driftwatch.errors import OptionError
from driftwatch.stats.inputs import check_choice

KERNELS = ("gaussian", "laplacian", "matern32", "matern52")
"""The bounded kernels, in the order of their codes in the compiled tile. Each has k(z, z) = 1."""

_MEDIAN_ROWS = 512

KernelFunction = Callable[[Floats, Floats], Floats]
"""Takes arrays of shapes (m, d) and (n, d) and gives their (m, n) Gram matrix."""

KernelLike = str | KernelFunction
Bandwidth = float | str


def squared_distances(x: Array, y: Array) -> Floats:
    """Squared Euclidean distances between the rows of `x` and of `y`, by one matrix product."""
    centre = y.mean(axis=0, dtype=np.float64)
    x, y = x - centre, y - centre
    norms = np.einsum("ij,ij->i", x, x)[:, None] + np.einsum("ij,ij->i", y, y)
    squared: Floats = norms - 2 * (x @ y.T)
    # What is left between equal rows is rounding error, which a square root would magnify.
    squared[squared < 1e-13 * norms] = 0
    return squared


def distances(name: str, x: Array, y: Array) -> Floats:
    """The distances that the kernel `name` is a function of: city-block for the Laplacian, else Euclidean."""
    if name == "laplacian":
        from scipy.spatial.distance import cdist

        return np.asarray(cdist(x, y, "cityblock"))
    return np.sqrt(squared_distances(x, y))


def median_bandwidth(rows: Array, name: str = "gaussian") -> float:
    """The median heuristic: the median of the non-zero distances between rows, or 1 if all rows are equal.

    Of many rows it takes a few hundred, evenly spaced.

    >>> round(median_bandwidth(np.array([[0.0], [0.0], [1.0], [4.0]])), 6)
    3.0
    """
    if len(rows) > _MEDIAN_ROWS:
        rows = rows[np.linspace(0, len(rows) - 1, _MEDIAN_ROWS).astype(np.int64)]
    apart = distances(name, rows, rows)
    apart = apart[apart > 0]
    return float(np.median(apart)) if apart.size else 1.0


@dataclass(frozen=True)
class Kernel:
    """A bounded kernel with its bandwidth σ. With r the Euclidean distance and u = r/σ:

    * ``gaussian``: exp(-u²/2)
    * ``laplacian``: exp(-‖x - y‖₁/σ)
    * ``matern32``: (1 + √3u) exp(-√3u)
    * ``matern52``: (1 + √5u + 5u²/3) exp(-√5u)

    >>> Kernel("laplacian", 2.0)(np.array([[0.0, 0.0]]), np.array([[1.0, 1.0]])).round(4)
    array([[0.3679]])
    """

    name: str = "gaussian"
    bandwidth: float = 1.0

    def __post_init__(self) -> None:
        check_choice("kernel", self.name, KERNELS)
        if not isinstance(self.bandwidth, int | float | np.number) or not 0 < self.bandwidth < np.inf:
            raise OptionError(f"the bandwidth must be a positive number, not {self.bandwidth!r}")

    def __call__(self, x: Array, y: Array) -> Floats:
        """The Gram matrix between the rows of `x` and of `y`."""
        return self.of_distances(distances(self.name, x, y))

    def of_distances(self, apart: Array) -> Floats:
        """The kernel's values at the given `distances`, which several bandwidths can share."""
        u = apart / self.bandwidth
        if self.name == "gaussian":
            return np.asarray(np.exp(-0.5 * u * u))
        if self.name == "laplacian":
            return np.asarray(np.exp(-u))
        u *= 3**0.5 if self.name == "matern32" else 5**0.5
        return np.asarray((1 + u if self.name == "matern32" else 1 + u + u * u / 3) * np.exp(-u))


def distance_kernel(x: Floats, y: Floats, origin: Floats | float = 0.0) -> Floats:
    """(‖x‖ + ‖y‖ - ‖x - y‖)/2, whose MMD² is half the energy distance whatever the origin."""
    norms = np.linalg.norm(x - origin, axis=1)[:, None] + np.linalg.norm(y - origin, axis=1)
    return np.asarray((norms - np.sqrt(squared_distances(x, y))) / 2)


def resolve_kernel(kernel: KernelLike, bandwidth: Bandwidth, rows: Floats) -> KernelFunction:
    """The kernel that a name or a function stands for. The median heuristic looks at `rows`."""
    median = isinstance(bandwidth, str) and bandwidth == "median"
    if not callable(kernel):
        check_choice("kernel", kernel, (*KERNELS, "distance"))
        if kernel != "distance":
            if isinstance(bandwidth, str) and not median:
                raise OptionError(f"the bandwidth must be a positive number or 'median', not {bandwidth!r}")
            return Kernel(kernel, median_bandwidth(rows, kernel) if isinstance(bandwidth, str) else bandwidth)
    if not median:
        raise OptionError(f"bandwidth={bandwidth!r} has no meaning for the distance kernel or a kernel function")
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel):
        return partial(_checked, kernel)
    # An origin among the rows keeps a large offset, such as a timestamp's, from drowning the distances.
    return partial(distance_kernel, origin=rows.mean(axis=0))


def _checked(kernel: KernelFunction, x: Floats, y: Floats) -> Floats:
    gram = np.asarray(kernel(x, y), dtype=np.float64)
    if gram.shape != (len(x), len(y)):
        raise OptionError(f"the kernel returned shape {gram.shape}; expected the Gram matrix, {(len(x), len(y))}")
    if not np.isfinite(gram).all():
        raise OptionError("the kernel returned NaN or an infinite value")
    return gram
