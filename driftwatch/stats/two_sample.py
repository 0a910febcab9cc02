"""Tests of whether two samples have one distribution: by their MMD, and Hotelling's classical baseline."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from driftwatch.errors import DataError, OptionError
from driftwatch.stats.gram import Gram
from driftwatch.stats.inputs import Seed, check_choice, check_positive, generator, standardised, two_samples
from driftwatch.stats.kernel_selection import LEAST_TRAINING_ROWS, KernelMixture, kernel_bank, select_kernel
from driftwatch.stats.kernels import Bandwidth, Kernel, KernelLike, resolve_kernel
from driftwatch.stats.nulls import NULLS, Problem
from driftwatch.stats.outcomes import MMDResult, SignificanceResult
from driftwatch.stats.permutation import aggregate_p_value, shuffled_labels, shuffled_mmd2

_LEAST_PIVOT = 1e-6  # A column with less of its spread unexplained by the others is a combination of them.


def mmd_test(
    x: ArrayLike,
    y: ArrayLike,
    null: str = "permutation",
    alpha: float = 0.05,
    *,
    kernel: KernelLike = "gaussian",
    bandwidth: Bandwidth = "median",
    resamples: int = 999,
    correlation_length: float | None = None,
    kernel_bound: float | None = None,
    seed: Seed = 0,
) -> MMDResult:
    """Test whether `x` and `y` have one distribution, by their maximum mean discrepancy [1]_.

    A small p-value says that they differ; the statistic, an estimate of MMD², says by how much.

    Parameters
    ----------
    x, y, kernel
        As in `mmd2`.
    null
        * ``"permutation"``: exact at any size.
        * ``"pearson"``: a curve through the permutation null's first three moments. It needs no resamples.
        * ``"gamma"``: a curve through two moments of the biased statistic [2]_. The cheapest.
        * ``"spectrum"``: the large-sample law, from the Gram matrix's eigenvalues [2]_.
        * ``"mcdiarmid"`` (biased statistic), ``"hoeffding"``: bounds for any distribution, very conservative.
        * ``"wild"``: the wild bootstrap [3]_ of the biased statistic, for two stationary series of equal length.
          All the others need independent rows.

        ``"pearson"`` and ``"spectrum"`` hold the Gram matrix, and refuse more than 8,192 rows in all.
    alpha
        The level of `threshold` and `reject`.
    bandwidth
        A number; ``"median"``; or ``"select"``, to run `select_kernel` on a random half of the rows and test the rest.
    resamples
        Draws for the permutation, spectrum and wild nulls. The p-value is at least 1/(1 + resamples).
    correlation_length
        For the wild bootstrap: a number of rows well above the series' memory and well below their length.
        By default, the square root of the length.
    kernel_bound
        For the two bounds with a kernel function: a κ with 0 ≤ k ≤ κ everywhere.
    seed
        Fixes all randomness.

    References
    ----------
    .. [1] Gretton et al., "A Kernel Two-Sample Test", JMLR 13, 2012.
    .. [2] Gretton et al., "A Fast, Consistent Kernel Two-Sample Test", NeurIPS 2009.
    .. [3] Chwialkowski, Sejdinovic and Gretton, "A Wild Bootstrap for Degenerate Kernel Tests", NeurIPS 2014.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 100, 3))
    >>> mmd_test(x, y).reject
    False
    >>> mmd_test(x, 2 * y).p_value
    0.001
    """
    check_choice("null", null, NULLS)
    check_positive("alpha", alpha, below=1)
    for name, value in (("correlation_length", correlation_length), ("kernel_bound", kernel_bound)):
        if value is not None:
            check_positive(name, value)
    rng = generator(seed)
    if isinstance(bandwidth, str) and bandwidth == "select":
        if null == "wild" or not isinstance(kernel, str):
            raise OptionError("bandwidth='select' needs a named kernel, and independent rows to split at random")
        x, y = two_samples(x, y, at_least=2 * LEAST_TRAINING_ROWS)
        (train_x, x), (train_y, y) = (np.array_split(rng.permutation(side), 2) for side in (x, y))
        bandwidth = select_kernel(train_x, train_y, kernel=kernel, seed=rng).bandwidth
    x, y = two_samples(x, y, at_least=3 if null == "pearson" else 2)
    pooled = np.concatenate([x, y])
    function = resolve_kernel(kernel, bandwidth, pooled)
    if isinstance(function, Kernel) or isinstance(kernel, KernelMixture):
        kernel_bound = 1.0
    statistic, law = NULLS[null](
        Problem(Gram.of(function, pooled), len(x), rng, resamples, kernel_bound, correlation_length)
    )
    threshold = law.threshold(alpha)
    return MMDResult(
        statistic=statistic,
        p_value=law.tail(statistic),
        null=null,
        rows=(len(x), len(y)),
        alpha=alpha,
        threshold=threshold,
        reject=statistic > threshold,
        bandwidth=float(function.bandwidth) if isinstance(function, Kernel) else None,
    )


def aggregated_mmd_test(
    x: ArrayLike,
    y: ArrayLike,
    bandwidths: ArrayLike | None = None,
    *,
    kernel: str = "gaussian",
    resamples: int = 999,
    seed: Seed = 0,
) -> SignificanceResult:
    """One exact permutation test over a bank of bandwidths, for when the scale of the difference is unknown.

    Like MMDAgg [1]_ it sets no rows aside to choose a kernel. The p-value is that of the best rank under any
    bandwidth, and the statistic is the largest unbiased MMD². The default bank is that of `select_kernel`.

    References
    ----------
    .. [1] Schrab et al., "MMD Aggregated Two-Sample Test", JMLR 24, 2023.

    Examples
    --------
    Rounding is too fine a change for the median heuristic.

    >>> x, y = np.random.default_rng(0).normal(scale=5, size=(2, 300))
    >>> mmd_test(x, y.round()).reject, aggregated_mmd_test(x, y.round()).p_value
    (False, 0.001)
    """
    x, y = two_samples(x, y, at_least=2)
    pooled = np.concatenate([x, y])
    bank = kernel_bank(kernel, bandwidths, pooled)
    labels = shuffled_labels(len(x), len(y), resamples, generator(seed))
    statistics = np.array([shuffled_mmd2(Gram.of(member, pooled), labels) for member in bank])
    return SignificanceResult(
        float(statistics[:, 0].max()), aggregate_p_value(statistics), "permutation", (len(x), len(y))
    )


def hotelling_test(x: ArrayLike, y: ArrayLike) -> SignificanceResult:
    """Test whether `x` and `y` have the same mean [1]_. It is blind to every other difference.

    The statistic is T², the squared Mahalanobis distance between the means times mn/(m + n). Its F null is exact for
    Gaussian rows with equal covariances. It needs more rows than columns, and no column that the others determine.

    References
    ----------
    .. [1] Hotelling, "The Generalization of Student's Ratio", Annals of Mathematical Statistics 2, 1931.

    Examples
    --------
    >>> result = hotelling_test([1, 2, 3], [4, 5, 6])
    >>> round(result.statistic, 6), round(result.p_value, 4)
    (13.5, 0.0213)
    """
    from scipy.linalg import solve_triangular

    x, y = two_samples(x, y, at_least=2)
    (m, columns), n = x.shape, len(y)
    freedom = m + n - columns - 1
    if freedom < 1:
        raise DataError(f"too few rows for Hotelling's test: {columns} columns need {columns + 2} in all, not {m + n}")
    x, y = np.split(standardised(np.concatenate([x, y])), [m])
    residuals = np.concatenate([x - x.mean(axis=0), y - y.mean(axis=0)])
    try:
        root = np.linalg.cholesky(residuals.T @ residuals / (m + n - 2))
    except np.linalg.LinAlgError:
        root = None
    if root is None or root.diagonal().min() < _LEAST_PIVOT:
        raise DataError("the pooled covariance is singular; drop columns that are constant or that others determine")
    gap = solve_triangular(root, x.mean(axis=0) - y.mean(axis=0), lower=True)
    statistic = m * n / (m + n) * float(gap @ gap)
    p_value = special.fdtrc(columns, freedom, statistic * freedom / (columns * (m + n - 2)))
    return SignificanceResult(statistic, float(p_value), "f", (m, n))
