"""Pooled blocks: a B-test for data of any size and in any order.

The two samples are cut into J blocks of *anchors*. Every other row goes to a random block j, in runs, and adds its
witness value f_j(z) = mean k(z, reference anchors) - mean k(z, current anchors) to that block's sum for its side. The
mean of f_j over reference rows less its mean over current rows is unbiased for MMD², and has a symmetric null.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Flags, Floats, Ints, Singles
from driftwatch.checks.bank import Bank
from driftwatch.checks.joint import JointTest, WholeRows, affordable_size, joint_stats, studentised_variances
from driftwatch.encode.layout import Encoded, Layout
from driftwatch.native.bins import RUN, VALUE_BINS
from driftwatch.native.hashing import random_keys
from driftwatch.options import FitOptions
from driftwatch.stats.blocks import tile_arguments

if TYPE_CHECKING:
    from driftwatch.native.jit.witness import Anchors

_FEWEST_BLOCKS = 32
_RUNS_PER_BLOCK = 6
"""From each side, on average, so that hardly any block is left without one."""
_MOST_ANCHORS = 16_384
_SMALLEST_SIZE, _LARGEST_SIZE = 4, 64
_TIED_SHARE = 3 / VALUE_BINS
"""Only ties put so many of the reference's rows in one bin."""


@dataclass(frozen=True, eq=False)
class PooledBlocks:
    bank: Bank
    blocks: int
    size: int
    anchors: "Anchors"

    @classmethod
    def between(
        cls, layout: Layout, bank: Bank | None, before: pa.Table, m: int, now: pa.Table, n: int, options: FitOptions
    ) -> "PooledBlocks | None":
        """For sides of `m` and `n` rows that can be read, from their samples. None if those hold all, or too few.

        Without a `bank`, one is learned from the reference's sample.
        """
        if m <= before.num_rows and n <= now.num_rows:
            return None
        plan = _plan(min(before.num_rows, now.num_rows), min(m, n), max(m, n), layout.axes[-1].stop, options)
        if plan is None:
            return None
        if bank is None:
            bank = Bank.learn(layout.encode(before.slice(0, Bank.ROWS)).points(), options)
        from driftwatch.native.jit.witness import Anchors

        blocks, size = plan
        old, new = (layout.encode(table.slice(0, blocks * size)) for table in (before, now))
        points = np.concatenate([side.points().reshape(blocks, size, -1) for side in (old, new)], axis=1)
        weights = np.repeat([1 / size, -1 / size], size)
        # Tied numbers cross a step of a grid all at once, which would magnify a tiny shift. So they get a fine one.
        # Categories do not count: their coordinates never move by a little.
        binned = [index for index in layout.tested if layout.encoders[index].kind != "categorical"]
        tied = old.counts.bins[binned, :VALUE_BINS].max(initial=0) > _TIED_SHARE * old.counts.rows
        finest_detail = 0.0 if tied else bank.bandwidth(len(bank) - 1)
        return cls(bank, blocks, size, Anchors.of(points, weights, *tile_arguments(bank.kernel), finest_detail))

    @property
    def anchor_rows(self) -> int:
        """How many leading rows of each sample are anchors. They must not be counted again."""
        return self.blocks * self.size

    def no_totals(self) -> Floats:
        """For each block: a count of rows, and their sum of witness values at each bandwidth."""
        return np.zeros((self.blocks, 1 + len(self.bank)))

    def deal(self, stream: np.uint64, first_row: int, rows: int) -> Ints:
        """A random block for each run. Going round would give a sorted table's last rows less weight than its first."""
        return (random_keys(stream, first_row, _runs_in(rows)) * self.blocks).astype(np.int64)

    def score(self, encoded: Encoded, counted: Flags, blocks: Ints, totals: Floats) -> Singles:
        """Add the `counted` rows to the `totals` of their runs' `blocks`, and return every row's witness value."""
        from driftwatch.native.jit.witness import witness_sums

        witness, padded = np.empty(len(blocks) * RUN, np.float32), np.zeros(len(blocks) * RUN, np.uint8)
        padded[: len(counted)] = counted
        witness_sums(encoded.coordinates, padded, blocks, totals, witness, *self.anchors)
        return witness[: len(counted)]

    def score_spare(self, layout: Layout, sample: pa.Table) -> Floats:
        """The totals of a side of which only the `sample` is at hand: those of its rows that are no anchors."""
        encoded, totals = layout.encode(sample.slice(self.anchor_rows)), self.no_totals()
        rows = encoded.counts.rows
        blocks = np.arange(_runs_in(rows)) % self.blocks  # A sample is in random order already.
        self.score(encoded, np.ones(rows, np.bool_), blocks, totals)
        return totals

    def test(self, whole_rows: WholeRows, reference: Floats, current: Floats) -> JointTest | None:
        """From the totals of the two sides; None if too few blocks met both."""
        filled = (reference[:, 0] > 0) & (current[:, 0] > 0)
        if filled.sum() < 3:
            return None
        before, now = reference[filled], current[filled]
        statistics = before[:, 1:] / before[:, :1] - now[:, 1:] / now[:, :1]
        # Blocks count by how many rows they got. Rescaled like this, their plain mean and spread are the weighted ones.
        weights = 1 / (1 / before[:, :1] + 1 / now[:, :1])
        mean = (weights * statistics).sum(axis=0) / weights.sum()
        statistics = mean + (statistics - mean) * weights / weights.mean()
        rows = now[:, 0].sum() + len(now) * self.size
        stats = joint_stats(rows, statistics, studentised_variances(statistics), np.zeros(len(self.bank)))
        return whole_rows.with_bank(self.bank).test_of(stats, self.size)


def _plan(sampled: int, fewer: int, more: int, width: int, options: FitOptions) -> tuple[int, int] | None:
    """The number and size of blocks for sides of `fewer` and `more` rows, of which each has `sampled` in hand."""
    anchors = min(_MOST_ANCHORS, sampled, fewer // 2)
    affordable = max(affordable_size(more, width), _SMALLEST_SIZE)
    size = options.block_size or min(affordable, _LARGEST_SIZE, anchors // _FEWEST_BLOCKS)
    size = 1 if options.method == "linear" else max(size, 1)
    blocks = min(anchors // size, fewer // (_RUNS_PER_BLOCK * RUN))
    return (blocks, size) if blocks >= (4 if options.block_size else _FEWEST_BLOCKS) else None


def _runs_in(rows: int) -> int:
    return -(-rows // RUN)
