"""Measuring the joint test on a scanned data set, with the estimator that suits the two sides' sizes."""

import pyarrow as pa

from driftwatch.checks.bank import Bank
from driftwatch.checks.joint import FEWEST_ROWS_FOR_BLOCKS, JointMeasurement
from driftwatch.detect.detector import Detector
from driftwatch.encode.layout import Counts, Encoded, Layout
from driftwatch.engine.pooled import PooledBlocks
from driftwatch.engine.scan import Scan
from driftwatch.engine.side import Side
from driftwatch.native.bins import VALUE_BINS
from driftwatch.options import FitOptions

_TIED_SHARE = 3 / VALUE_BINS
"""Only ties put so many of the reference's rows in one bin."""


def pool_blocks(
    layout: Layout, bank: Bank, sample: pa.Table, rows: int, current: Side, options: FitOptions
) -> PooledBlocks | None:
    """Pooled blocks for a reference of which `rows` can be read. None if the samples hold all rows, or too few."""
    if rows <= sample.num_rows and current.rows <= current.sample.num_rows:
        return None
    sampled = min(sample.num_rows, current.sample.num_rows)
    fewer, more = sorted([rows, current.rows])
    if (plan := PooledBlocks.plan(sampled, fewer, more, layout.axes[-1].stop, options)) is None:
        return None
    before, now = (layout.encode(table.slice(0, plan[0] * plan[1])) for table in (sample, current.sample))
    return PooledBlocks.of(bank, before.points(), now.points(), *plan, tied=_has_tied_numbers(layout, before.counts))


def _has_tied_numbers(layout: Layout, counts: Counts) -> bool:
    """Categories do not count: their coordinates never move by a little."""
    binned = [index for index in layout.tested if layout.encoders[index].kind != "categorical"]
    return bool(counts.bins[binned, :VALUE_BINS].max(initial=0) > _TIED_SHARE * counts.rows)


def measure_joint(
    detector: Detector, current: Encoded, found: Scan, pooled: PooledBlocks | None, reference: Scan | None = None
) -> JointMeasurement:
    """From what a scan `found`, or else from its `current` sample. Without a scan, the reference's sample stands in."""
    joint, options = detector.joint, detector.options
    if pooled:
        spare = detector.reference.whole.sample.slice(pooled.anchor_rows)
        witness = reference.witness if reference else pooled.score_shuffled(detector.layout.encode(spare))[0]
        if (stats := pooled.stats(witness, found.witness)) is not None:
            return JointMeasurement(stats, options.method, pooled.size)
    points = current.points()
    is_free = not {"method", "block_size"} & options.model_fields_set and detector.null == "sampling"
    if is_free and min(len(points), len(joint.pool)) < FEWEST_ROWS_FOR_BLOCKS:
        return joint.by_permutation(points)
    blocks = joint.largest_blocks(len(points)) if is_free else joint.blocks_for(len(points))
    stats = joint.against_pool(points, max(len(points), len(joint.pool)), 0, blocks)
    return JointMeasurement(stats, options.method, blocks.size)
