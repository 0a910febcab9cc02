"""The test on whole rows: the B-test or the linear-time test, with a skew-corrected Gaussian null."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from driftwatch.arrays import Floats, Ints, Singles
from driftwatch.checks.bank import Bank
from driftwatch.checks.base import UP, Basis, Change, Check, Observation, Statistic, measured
from driftwatch.options import CompareOptions, FitOptions
from driftwatch.phrases import Phrase, harmless
from driftwatch.results import JointResult
from driftwatch.stats.blocks import Blocks
from driftwatch.stats.moments import skewed_log_tail
from driftwatch.stats.permutation import permutation_p_values

_FEWEST_ROWS_FOR_BLOCKS = 128
_PERMUTED_ROWS = 256
_WEIGHT, _WEIGHT_A_COLUMN = 20, 12
_BLOCK_SIZE = 64
_WORK, _USUAL_WIDTH = 2**25, 32
"""Rows times block size that resolve an MMD of 0.02, at a cost that is fair for so many coordinates."""
_DENSE_ROWS, _DENSE_WORK = 2048, 2**17
_NARROWER_AT = math.log(0.01)
"""A narrower bandwidth is reported in place of the widest only if it is significant at this level."""


def affordable_size(rows: int, width: int) -> int:
    """The size of block that spends a fixed budget of kernel work on so many rows of so many coordinates."""
    return int(2 ** max(round(math.log2(_WORK / rows * min(_USUAL_WIDTH / width, 1))), 0))


def joint_stats(rows: float, statistics: Floats, variances: Floats, third_moments: Floats, reused: float = 0) -> Floats:
    """The sufficient statistics of statistics[block, level], given one block's null moments at each level.

    It holds the current rows, the blocks, and the rows drawn from the reused side; then for each level the sums of
    the statistics, of their squares, of their null variances and of their null third moments.
    """
    blocks = len(statistics)
    sums = statistics.sum(axis=0), np.square(statistics).sum(axis=0), blocks * variances, blocks * third_moments
    return np.concatenate([[rows, blocks, reused], *sums])[None]


@dataclass(frozen=True)
class Estimate:
    """The joint statistic at one bandwidth. `log_p` allows for all the bandwidths that were tried."""

    rows: int
    blocks: int
    bandwidth: float
    mmd2: float
    stderr: float
    z: float
    log_p: float


@dataclass(frozen=True, eq=False)
class JointTest:
    """The test's sufficient statistics, how they were got, and what they say if they have a block."""

    stats: Floats
    method: str
    block_size: int | None
    estimate: Estimate | None

    def result(self, drift: bool) -> JointResult:
        if (found := self.estimate) is None:
            return JointResult(self.method)
        low, effect, high = (math.sqrt(max(found.mmd2 + k * found.stderr, 0)) for k in (-1.96, 0, 1.96))
        return JointResult(
            method=self.method,
            block_size=self.block_size,
            blocks=found.blocks,
            rows=found.rows,
            bandwidth=found.bandwidth,
            mmd2=found.mmd2,
            stderr=found.stderr,
            z=found.z,
            p_value=max(math.exp(found.log_p), 1e-300),
            effect=effect,
            interval=(low, high),
            drift=drift,
        )

    @property
    def widest(self) -> Floats:
        """The statistics of the first bandwidth alone, in which form they add up with those of any other bank."""
        return np.concatenate([self.stats[0, :3], self.stats[0, 3:].reshape(4, -1)[:, 0]])[None]


class Joint(Check):
    """The MMD between whole rows. It cannot say which column to hold on to, so what it finds is only a shift."""

    needs_whole_rows = True
    rows: "WholeRows"

    def __init__(self, basis: Basis) -> None:
        self.statistics = []
        if basis.segment is None:
            head = basis.layout.encode(basis.whole.summary.sample.slice(0, Bank.ROWS))
            self._bank = Bank.learn(head.points(), basis.options)
            whole_rows = Statistic("MMD of whole rows", (), "mmd", UP, relative=True, of_rows=True)
            self.statistics = [replace(whole_rows, weight=_weight(basis))]

    def follow(self, basis: Basis) -> None:
        self.rows = WholeRows(self._bank, basis.whole.encoded.points(), basis.options)

    def test(self, observation: Observation) -> JointTest:
        return observation.joint or observation.once(self._test, "")

    def measure(self, observation: Observation) -> Floats:
        if (found := self.test(observation).estimate) is None:
            return measured(0, 0)
        return measured(math.sqrt(max(found.mmd2, 0)), found.rows, found.stderr, -found.log_p)

    def describe(self, change: Change) -> Phrase:
        return harmless("whole rows changed")

    def _test(self, observation: Observation, _: str) -> JointTest:
        return self.rows.test_window(observation.encoded.points(), observation.draw)


def _weight(basis: Basis) -> float:
    """Without windows to add it up, only this test sees a faint change in many columns. So it keeps up with them."""
    has_windows = not isinstance(basis.options, CompareOptions) or basis.options.time_column
    return _WEIGHT if has_windows else max(_WEIGHT, _WEIGHT_A_COLUMN * len(basis.layout.tested))


class WholeRows:
    """Shuffled observed rows meet blocks drawn from the reference's sample, which is reused as often as needed."""

    def __init__(self, bank: Bank, pool: Singles, options: FitOptions) -> None:
        self.bank, self.pool, self._options = bank, pool, options

    def with_bank(self, bank: Bank) -> "WholeRows":
        return WholeRows(bank, self.pool, self._options)

    def test_window(self, points: Singles, draw: int) -> JointTest:
        """At a cost that grows with the observed rows alone."""
        blocks = self._blocks_for(len(points))
        return self.test_of(self.against_pool(points, len(points), draw, blocks), blocks.size)

    def test_once(self, points: Singles) -> JointTest:
        """For a single verdict, which can spend far more on each row than a monitor can."""
        fewer, more = sorted([len(points), len(self.pool)])
        blocks = self._blocks_for(len(points))
        if self._options.method == "block" and self._options.block_size is None:
            if fewer < _FEWEST_ROWS_FOR_BLOCKS:
                return self._by_permutation(points)
            size = _DENSE_WORK // more if more <= _DENSE_ROWS else affordable_size(more, self.pool.shape[1])
            count = math.ceil(more / min(max(size, _BLOCK_SIZE), fewer // 4))
            blocks = Blocks(more // count, dense=more <= _DENSE_ROWS)
        return self.test_of(self.against_pool(points, more, 0, blocks), blocks.size)

    def test_of(self, stats: Floats, block_size: int) -> JointTest:
        return JointTest(stats, self._options.method, block_size, self.estimate(stats))

    def _blocks_for(self, rows: int) -> Blocks:
        if self._options.method == "linear":
            return Blocks(2, linear=True)
        fewer = min(rows, len(self.pool))
        return Blocks(max(2, min(self._options.block_size or min(_BLOCK_SIZE, fewer // 4), fewer)))

    def against_pool(self, points: Singles, rows: int, draw: int, blocks: Blocks | None = None) -> Floats:
        """The statistics of as many blocks as `rows` rows fill, going round a side again if it has fewer."""
        blocks, rng = blocks or self._blocks_for(len(points)), np.random.default_rng([self._options.seed, draw])
        count = rows // blocks.size if len(points) >= blocks.size else 0
        x, y = (side.take(_deal(len(side), count, blocks.size, rng), axis=0) for side in (self.pool, points))
        statistics = blocks.statistics(x, y, self.bank.kernel, len(self.bank))
        variances, thirds = np.array([blocks.null_moments(constants) for constants in self.bank.constants]).T
        if rows > len(points):  # It is the observed side that is reused, which the statistics have no place for.
            variances = variances + count * self._reuse(len(points), len(y))[0]
        return joint_stats(min(len(y), len(points)), statistics, variances, thirds, reused=len(x))

    def _by_permutation(self, points: Singles) -> JointTest:
        """For too few rows for blocks: the quadratic statistic, and its exact p-value."""
        x, y = self.pool[:_PERMUTED_ROWS], points[:_PERMUTED_ROWS]
        shuffles = int(min(80 / self._options.alpha, 20_000))
        rng = np.random.default_rng(self._options.seed)
        mmd2, p_value = permutation_p_values(self.bank.grams(np.concatenate([x, y])), len(x), shuffles, rng)
        moments = [(c.variance(len(x), len(y)), c.third_moment(len(x), len(y))) for c in self.bank.constants]
        stats = joint_stats(len(y), mmd2[None], *np.array(moments).T)
        estimate = self.estimate(stats)
        return JointTest(stats, "permutation", None, estimate and replace(estimate, log_p=math.log(p_value)))

    def estimate(self, stats: Floats) -> Estimate | None:
        """What the statistics say, or None if they have no block."""
        rows, blocks, reused = stats[0, :3]
        if not blocks:
            return None
        sums, squares, variances, thirds = stats[0, 3:].reshape(4, -1)
        shared_variance, shared_third = (moment[: len(sums)] for moment in self._reuse(len(self.pool), reused))
        mmd2, null_variance = sums / blocks, variances / blocks**2 + shared_variance
        z = mmd2 / np.sqrt(null_variance)
        log_p = skewed_log_tail(z, (thirds / blocks**3 + shared_third) / null_variance**1.5)
        best = int(np.argmin(log_p))
        overall = _log_any(float(log_p[best]), len(log_p))
        level = best if overall < _NARROWER_AT else 0

        # Away from the null, the error of a reused sample is of first order too, and no block averages it away.
        first_order = 4 * max(mmd2[level], 0) * math.sqrt(shared_variance[level] / 2)
        spread = (squares[level] - sums[level] * mmd2[level]) / (blocks * (blocks - 1)) if blocks > 1 else 0
        stderr = math.sqrt(max(spread + shared_variance[level] + first_order, null_variance[level]))
        bandwidth = self.bank.bandwidth(level)
        return Estimate(int(rows), int(blocks), bandwidth, float(mmd2[level]), stderr, float(z[level]), overall)

    def _reuse(self, pool: int, drawn: float) -> tuple[Floats, Floats]:
        """The variance and third moment that all blocks share when more rows are `drawn` than a `pool` holds."""
        overlap = max(0, 1 - pool / max(drawn, 1))
        c2, c3 = np.array([(constants.c2, constants.c3) for constants in self.bank.constants]).T
        return overlap * 2 * c2 / (pool * (pool - 1)), overlap**2 * 8 * c3 / pool**3


def studentised_variances(statistics: Floats) -> Floats:
    """Null variances for statistics[block, level] from their own spread, widened so that z has the tail of t."""
    blocks, variances = len(statistics), np.maximum(statistics.var(axis=0, ddof=1), 1e-16)
    t = np.clip(np.abs(statistics.mean(axis=0)) * np.sqrt(blocks / variances), 0.1, 6)
    return np.asarray(variances * np.square(t / special.ndtri(special.stdtr(blocks - 1, -t))))


def _deal(rows: int, blocks: int, size: int, rng: np.random.Generator) -> Ints:
    """Row numbers for `blocks` blocks. No row comes again before all have come, nor twice in one block."""
    each = max(rows // size, 1) * size
    rounds = [rng.choice(rows, min(each, left), replace=False) for left in range(blocks * size, 0, -each)]
    return np.concatenate([np.zeros(0, np.int64), *rounds])


def _log_any(log_p: float, tries: int) -> float:
    """Šidák's correction, in logarithms."""
    return log_p + math.log(tries) if log_p < -30 else math.log(1 - (-math.expm1(log_p)) ** tries)
