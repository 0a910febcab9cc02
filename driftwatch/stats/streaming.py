"""MMD estimators for streams of raw arrays: linear time, bounded memory, mergeable."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from driftwatch.arrays import Array, Floats
from driftwatch.errors import DataError, OptionError
from driftwatch.phrases import counted
from driftwatch.stats.blocks import Blocks, Moments
from driftwatch.stats.inputs import as_matrix, check_count
from driftwatch.stats.kernels import Kernel
from driftwatch.stats.moments import NullConstants, skewed_log_tail

_POOL_ROWS = 256
"""The null's constants come from about this many rows, spread over the stream."""
_TRUSTED_BLOCKS = 1000
"""At this many blocks, their own variance weighs as much as the one estimated from the pooled rows."""
_ROUNDING_VARIANCE = 1e-11
"""That of float32, below which no estimate is more precise."""


@dataclass(frozen=True)
class StreamingResult:
    """An estimate of MMD², and a test of whether it is above zero.

    Attributes
    ----------
    mmd2
        The mean of the blocks' statistics. It is unbiased, so it can be negative.
    stderr
        Its standard error, from the spread of the blocks: ``mmd2 ± 1.96 * stderr`` is a 95% interval.
    z, p_value
        The estimate in standard deviations of its null, and the Gaussian tail beyond it, corrected for skew.
    blocks
        How many blocks were complete.
    """

    mmd2: float
    stderr: float
    z: float
    p_value: float
    blocks: int


class _StreamingMMD:
    def __init__(self, kernel: Kernel, blocks: Blocks) -> None:
        self._kernel, self._blocks = kernel, blocks
        self._moments = Moments()
        self._waiting: tuple[Array, Array] | None = None
        self._pool: list[Floats] = []
        self._pool_stride = 1

    def __repr__(self) -> str:
        size = "" if self._blocks.linear else f" of {self._blocks.size:,} rows"
        estimate = f", mmd2 {self._moments.mean:.3g}" if self._moments.count else ""
        kernel = f"{self._kernel.name} kernel of bandwidth {self._kernel.bandwidth:g}"
        return f"<{type(self).__name__}: {kernel}, {counted(self._moments.count, 'block')}{size}{estimate}>"

    def update(self, x: ArrayLike, y: ArrayLike) -> None:
        """Take a chunk of rows from each stream. Their lengths may differ; left-over rows wait for the next call.

        A chunk with a NaN or an infinity raises a `DataError` and changes nothing.
        """
        a, b = as_matrix("x", x), as_matrix("y", y)
        if widths := {side.shape[1] for side in (a, b, *(self._waiting or ()))} - {a.shape[1]}:
            raise DataError(f"all rows must have one width, but some have {a.shape[1]} columns and some {min(widths)}")
        if self._waiting:
            a, b = (
                np.concatenate([old, new]) if len(old) else new for old, new in zip(self._waiting, (a, b), strict=True)
            )
        a, b = (np.ascontiguousarray(side, np.result_type(a, b)) for side in (a, b))
        statistics = self._blocks.statistics(a, b, self._kernel)[:, 0]
        used = len(statistics) * self._blocks.size
        # The compiled loop marks a block that is not finite, which spares a pass over clean input.
        if not np.isfinite(statistics).all() or not (np.isfinite(a[used:]).all() and np.isfinite(b[used:]).all()):
            raise DataError(
                "the rows hold a NaN, an infinity or a number too large for this bandwidth; dw.compare takes them"
            )
        self._grow_pool(a, b, len(statistics))
        self._moments += Moments.of(statistics)
        self._waiting = a[used:].copy(), b[used:].copy()

    def merge(self, other: Self) -> None:
        """Add the finished blocks of `other`, which must have the same settings and have seen other rows."""
        if (self._kernel, self._blocks) != (other._kernel, other._blocks):
            raise OptionError("only estimators of one kind, kernel, bandwidth and block size can be merged")
        if self._waiting and other._waiting and self._waiting[0].shape[1] != other._waiting[0].shape[1]:
            raise DataError("only estimators that have seen rows of one width can be merged")
        stride = max(self._pool_stride, other._pool_stride)
        self._pool = self._pool[:: stride // self._pool_stride] + other._pool[:: stride // other._pool_stride]
        self._pool_stride = stride
        self._moments += other._moments
        if other._waiting and not self._waiting:
            self._waiting = other._waiting[0][:0], other._waiting[1][:0]
        self._grow_pool(np.empty(0), np.empty(0), 0)  # With no new blocks, it only thins the pool.

    def result(self) -> StreamingResult:
        """The estimate and test so far. Decide once: a p-value that is looked at again and again loses its level."""
        count = self._moments.count
        if not count:
            raise DataError(f"no block is complete yet: that takes {self._blocks.size} rows from each stream")
        pool = np.concatenate(self._pool)
        variance, third = self._blocks.null_moments(NullConstants.estimate(self._kernel(pool, pool)))
        skew = third / variance**1.5 / math.sqrt(count) if variance > 0 else 0.0
        observed = self._moments.variance if count > 1 else variance
        # Few blocks give a poor variance, and a small pool can miss the rare close pairs of a narrow kernel.
        variance += (observed - variance) * count / (count + _TRUSTED_BLOCKS)
        z = self._moments.mean / math.sqrt(max(variance / count, _ROUNDING_VARIANCE))
        p_value = math.exp(skewed_log_tail(z, skew))
        return StreamingResult(self._moments.mean, math.sqrt(observed / count), z, p_value, count)

    def _grow_pool(self, x: Array, y: Array, blocks: int) -> None:
        """Keep the first rows of every k-th block, and raise k as the stream grows."""
        size = self._blocks.size
        rows = min(size, _POOL_ROWS // 4)
        while len(self._pool) + blocks // self._pool_stride > 1.5 * _POOL_ROWS / (2 * rows):
            self._pool, self._pool_stride = self._pool[::2], 2 * self._pool_stride
        for block in range(-self._moments.count % self._pool_stride, blocks, self._pool_stride):
            start = block * size
            self._pool.append(np.concatenate([x[start : start + rows], y[start : start + rows]], dtype=np.float64))


class BlockMMD(_StreamingMMD):
    """The B-test of Zaremba, Gretton and Blaschko (NeurIPS 2013): the mean of the unbiased MMD² of disjoint blocks.

    It costs O(nB) for n rows and blocks of B. Rows must arrive in random order; for sorted data use `compare`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> test = BlockMMD(bandwidth=1.0, block_size=64)
    >>> for _ in range(10):
    ...     test.update(rng.normal(size=(1000, 2)), rng.normal(0.2, size=(1000, 2)))
    >>> test.result().blocks, test.result().p_value < 1e-6
    (156, True)
    """

    def __init__(self, bandwidth: float, block_size: int = 64, kernel: str = "gaussian") -> None:
        check_count("block_size", block_size, at_least=2)
        super().__init__(Kernel(kernel, bandwidth), Blocks(int(block_size)))


class LinearMMD(_StreamingMMD):
    """The linear-time test of Gretton et al. (JMLR 13, 2012): four kernel values for every two rows a side.

    It costs O(n), and needs about B times the rows of a `BlockMMD` for the same power.
    """

    def __init__(self, bandwidth: float, kernel: str = "gaussian") -> None:
        super().__init__(Kernel(kernel, bandwidth), Blocks(2, linear=True))
