"""Quadratic-time estimates of the distance between two samples, computed in tiles."""

import numpy as np
from numpy.typing import ArrayLike

from driftwatch.arrays import Floats
from driftwatch.errors import DataError
from driftwatch.stats.gram import TILE, Gram, span
from driftwatch.stats.inputs import as_rows, two_samples
from driftwatch.stats.kernels import Bandwidth, KernelFunction, KernelLike, distance_kernel, resolve_kernel


def mmd2(
    x: ArrayLike, y: ArrayLike, kernel: KernelLike = "gaussian", bandwidth: Bandwidth = "median", unbiased: bool = True
) -> float:
    """Estimate the squared maximum mean discrepancy [1]_, which is 0 only between equal distributions.

    Time is quadratic in the rows and memory is linear.

    Parameters
    ----------
    x, y
        Samples of shapes (m, d) and (n, d). A vector is one column. Columns are not rescaled.
    kernel
        ``"gaussian"``, ``"laplacian"``, ``"matern32"``, ``"matern52"``, ``"distance"``, or a symmetric, positive
        definite function from two arrays of rows to their Gram matrix.
    bandwidth
        A number, or ``"median"`` for the median distance between the pooled rows.
    unbiased
        The unbiased estimate can be negative. The biased one cannot, but is too large by about 1/m + 1/n.

    References
    ----------
    .. [1] Gretton et al., "A Kernel Two-Sample Test", JMLR 13, 2012.

    Examples
    --------
    >>> round(mmd2([0, 1, 2], [4, 5, 6], bandwidth=1.0), 4)
    0.8637
    """
    x, y = two_samples(x, y, at_least=2 if unbiased else 1)
    pooled = np.concatenate([x, y])
    gram = Gram.of(resolve_kernel(kernel, bandwidth, pooled), pooled)
    return unbiased_mmd2(gram, len(x)) if unbiased else biased_mmd2(gram, len(x))


def energy_distance(x: ArrayLike, y: ArrayLike) -> float:
    """2 E‖x - y‖ - E‖x - x'‖ - E‖y - y'‖ over all pairs of rows, in the units of the data.

    It is twice the biased MMD² under the distance kernel [1]_, so ``mmd_test(x, y, kernel="distance")`` tests it.
    `scipy.stats.energy_distance` is its square root, for one column.

    References
    ----------
    .. [1] Sejdinovic et al., "Equivalence of Distance-Based and RKHS-Based Statistics in Hypothesis Testing",
       Annals of Statistics 41, 2013.

    Examples
    --------
    >>> round(energy_distance([0, 2], [5]), 6)
    7.0
    """
    return 2 * mmd2(x, y, kernel="distance", unbiased=False)


def witness(
    x: ArrayLike, y: ArrayLike, at: ArrayLike, kernel: KernelLike = "gaussian", bandwidth: Bandwidth = "median"
) -> Floats:
    """Where two samples differ: mean k(t, x) - mean k(t, y) for each row t of `at` [1]_.

    It is positive where `x` has more mass. Divide by the root of the biased `mmd2` for the function of unit norm.
    The other arguments are those of `mmd2`.

    References
    ----------
    .. [1] Gretton et al., "A Kernel Two-Sample Test", JMLR 13, 2012.

    Examples
    --------
    >>> witness([0.0], [2.0], at=[0, 1, 2], bandwidth=1.0).round(3)
    array([ 0.865,  0.   , -0.865])
    """
    x, y = two_samples(x, y, at_least=1)
    at = as_rows("at", at)
    if at.shape[1] != x.shape[1]:
        raise DataError(f"at has {at.shape[1]} columns and the samples have {x.shape[1]}; give one row for each point")
    function = resolve_kernel(kernel, bandwidth, np.concatenate([x, y]))
    if kernel == "distance":
        function = distance_kernel  # Unlike the MMD, the witness depends on the origin.
    return _mean_embedding(function, x, at) - _mean_embedding(function, y, at)


def biased_mmd2(gram: Gram, m: int) -> float:
    """From the Gram matrix of pooled rows, of which the first `m` are one sample."""
    n = gram.size - m
    weights = np.repeat([1 / m, -1 / n], [m, n])
    return max(float(weights @ gram.times(weights)), 0.0)


def unbiased_mmd2(gram: Gram, m: int) -> float:
    """From the Gram matrix of pooled rows, of which the first `m` are one sample."""
    n = gram.size - m
    sides = np.repeat(np.eye(2), [m, n], axis=0)
    sums = sides.T @ gram.times(sides) - np.diag(gram.diagonal @ sides)
    return float(sums[0, 0] / (m * (m - 1)) + sums[1, 1] / (n * (n - 1)) - 2 * sums[0, 1] / (m * n))


def _mean_embedding(kernel: KernelFunction, rows: Floats, at: Floats) -> Floats:
    sums = np.zeros(len(at))
    for i in range(0, len(at), TILE):
        for j in range(0, len(rows), TILE):
            sums[span(i)] += kernel(at[span(i)], rows[span(j)]).sum(axis=1)
    return sums / len(rows)
