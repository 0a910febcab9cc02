"""Permutation nulls: every shuffle of two samples' labels in one matrix product, and shuffles of paired rows."""

from collections.abc import Sequence

import numpy as np

from driftwatch.arrays import Array, Flags, Floats
from driftwatch.errors import DataError, OptionError
from driftwatch.stats.gram import Gram
from driftwatch.stats.inputs import check_count

_DRAW_BYTES = 2**31


def permutation_p_values(
    grams: Sequence[Array], m: int, permutations: int, rng: np.random.Generator
) -> tuple[Floats, float]:
    """The unbiased MMD² under each Gram matrix of the pooled rows, and one exact p-value for them all.

    The first `m` rows are one sample. With one matrix this is the plain permutation test.

    >>> rows = np.arange(20.0)
    >>> grams = [np.exp(-np.subtract.outer(rows, rows) ** 2 / width) for width in (2, 50)]
    >>> mmd2, p_value = permutation_p_values(grams, 10, 999, np.random.default_rng(0))
    >>> mmd2.round(3), p_value
    (array([0.276, 1.001]), 0.002)
    """
    shapes = {gram.shape for gram in grams}
    if len(shapes) != 1 or shapes != {(len(grams[0]),) * 2}:
        raise DataError(f"expected square Gram matrices of one size, not shapes {sorted(shapes)}")
    if not all(np.isfinite(gram).all() for gram in grams):
        raise DataError("a Gram matrix has NaN or an infinite value")
    labels = shuffled_labels(m, len(grams[0]) - m, permutations, rng)
    statistics = np.array([shuffled_mmd2(Gram.stored(gram), labels) for gram in grams])
    return statistics[:, 0].copy(), aggregate_p_value(statistics)


def shuffled_labels(m: int, n: int, permutations: int, rng: np.random.Generator) -> Flags:
    """Which of the pooled rows are in the smaller sample: first as observed, then after each shuffle."""
    if min(m, n) < 2:
        raise DataError(f"too few rows: the samples have {m} and {n}, and each needs at least 2")
    check_draws(permutations, bytes_each=m + n)
    first = np.arange(m + n) < m
    labels = np.tile(first if m <= n else ~first, (permutations + 1, 1))
    rng.permuted(labels[1:], axis=1, out=labels[1:])
    return labels


def shuffled_mmd2(gram: Gram, labels: Flags) -> Floats:
    """The unbiased MMD² under each row of `labels`."""
    m = int(labels[0].sum())
    n = gram.size - m
    # The rows of a U-centred matrix sum to zero, so the sum within one sample fixes the other two sums.
    weight = 1 / (m * (m - 1)) + 1 / (n * (n - 1)) + 2 / (m * n)
    return _restore_ties(weight * gram.u_centred().forms(labels), gram.resolution)


def shuffled_products(fixed: Floats, moved: Floats, permutations: int, rng: np.random.Generator) -> Floats:
    """The sum of the elementwise product of two matrices: first as they are, then after each shuffle of `moved`."""
    check_draws(permutations, bytes_each=8)
    sums = np.empty(permutations + 1)
    sums[0] = np.vdot(fixed, moved)
    for draw in range(1, permutations + 1):
        order = rng.permutation(len(moved))
        sums[draw] = np.vdot(fixed, moved.take(order, axis=0).take(order, axis=1))
    return _restore_ties(sums, 1e-12 * float(np.linalg.norm(fixed) * np.linalg.norm(moved)))


def resampled_p_value(statistics: Floats) -> float:
    """The share of `statistics` that reach the first, the observed one. It counts itself, so this is never 0."""
    return float(np.mean(statistics >= statistics[0]))


def aggregate_p_value(statistics: Floats) -> float:
    """One p-value from a row of statistics for each kernel, with the observed ones in the first column.

    Each labelling is scored by its best rank under any kernel, and that score is permutation-tested.
    """
    ranks = np.min([len(row) - np.searchsorted(np.sort(row), row) for row in statistics], axis=0)
    # Each kernel ranks some labelling first. Without a tie-break the least p-value would grow with their number.
    sizes = np.sqrt(np.mean(statistics**2, axis=1, keepdims=True))
    height = np.max(statistics / np.where(sizes > 0, sizes, 1), axis=0)
    return float(np.mean((ranks < ranks[0]) | ((ranks == ranks[0]) & (height >= height[0]))))


def check_draws(draws: int, bytes_each: int) -> None:
    check_count("the number of resamples", draws)
    if (needed := int(draws) * bytes_each) > _DRAW_BYTES:
        raise OptionError(
            f"{draws:,} resamples of these rows take {needed / 2**30:.1f} GiB; "
            f"ask for at most {_DRAW_BYTES // bytes_each:,}"
        )


def _restore_ties(statistics: Floats, resolution: float) -> Floats:
    """Make values that differ only by rounding equal. Discrete data has many, and they must count as ties."""
    order = np.argsort(statistics)
    ascending = statistics[order]
    # Equal values form a tight cluster. The limit on its width keeps a dense run of unequal ones from chaining up.
    starts = np.diff(ascending, prepend=-np.inf) > resolution
    lowest = ascending[starts][np.cumsum(starts) - 1]
    restored = np.empty_like(statistics)
    restored[order] = np.where(ascending - lowest <= resolution, lowest, ascending)
    return restored
