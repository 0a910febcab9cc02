"""The passes of a comparison over both sides, and the shortcut that makes one pass of two.

Bins and anchors must be chosen before any row is counted, and they come from a sample. Where a head sample, of the
first rows of some splits, is as good as one from a whole pass, that pass is saved. The counting pass draws the true
uniform sample on its way, and is repeated with it if the head sample turns out to have been misleading.
"""

from dataclasses import dataclass

import numpy as np

from driftwatch.checks.bank import Bank
from driftwatch.checks.joint import Joint
from driftwatch.detect.reference import Reference
from driftwatch.encode.buffers import take
from driftwatch.encode.layout import Counts, Layout
from driftwatch.engine.fit import assemble, learn_layout, plan_windows
from driftwatch.engine.measure import pool_blocks
from driftwatch.engine.pooled import PooledBlocks
from driftwatch.engine.scan import Scan, scan
from driftwatch.engine.side import Side
from driftwatch.options import FitOptions

_TOLERANCE = 0.02
"""The MMD by which a head sample may differ from all rows."""
_EXPECTED_IN_BIN = 12
"""A head sample has missed something if it has no row in a bin where it should have this many."""


@dataclass(frozen=True, eq=False)
class Passes:
    """What reading both sides gave. A reference that was fitted beforehand has no scan."""

    reference: Reference
    reference_scan: Scan | None
    current: Side
    current_scan: Scan
    bank: Bank
    pooled: PooledBlocks | None


def read_both(source: Reference | Side, current: Side, layout: Layout, options: FitOptions, windowed: bool) -> Passes:
    """Count every row of `current`, and of the reference if `source` is data. `layout` was learned from `source`."""
    if isinstance(source, Side) and source.heads_only and _looks_ordered(layout, source):
        source = source.resampled()
        layout = learn_layout(source, options)
    if current.heads_only and _looks_ordered(layout, current):
        current = current.resampled()

    sample = source.sample if isinstance(source, Side) else source.whole.sample
    bank = Bank.learn(layout.encode(sample.slice(0, Bank.ROWS)).points(), options)
    readable_rows = source.rows if isinstance(source, Side) else sample.num_rows
    pooled = pool_blocks(layout, bank, sample, readable_rows, current, options)
    before = None
    if isinstance(source, Side):
        windows = plan_windows(source, layout, options) if windowed else None
        before = scan(source, layout, options, windows=windows, pooled=pooled, partitions=current.dataset.partitioned)
        misled = _was_misled(layout, bank, source, before, options)
        source = source.with_sample(before.summary.reservoir)
        if misled:
            return read_both(source, current, learn_layout(source, options), options, windowed)

    found = scan(current, layout, options, pooled=pooled, partitions=True)
    misled = _was_misled(layout, bank, current, found, options)
    current = current.with_sample(found.summary.reservoir)
    if misled:
        return read_both(source, current, layout, options, windowed)
    if isinstance(source, Side):
        assert before is not None
        source = assemble(source, layout, before, options)
    return Passes(source, before, current, found, bank, pooled)


def _looks_ordered(layout: Layout, side: Side) -> bool:
    """Whether the head sample's earlier rows differ from its later ones. Then it would surely mislead."""
    origins = side.drawn.origins
    halves = np.array_split(np.lexsort((origins[:, 1], origins[:, 0])), 2)
    return _differ(layout, *(layout.encode(take(side.sample, half)).counts for half in halves))


def _was_misled(layout: Layout, bank: Bank, side: Side, found: Scan, options: FitOptions) -> bool:
    if not side.heads_only:
        return False
    head, whole = layout.encode(side.sample), found.summary.counts
    overlooked = (head.counts.bins == 0) & (whole.bins * (head.counts.rows / whole.rows) >= _EXPECTED_IN_BIN)
    new_columns = found.summary.sample.num_columns > side.sample.num_columns
    if new_columns or overlooked.any() or _differ(layout, head.counts, whole):
        return True
    joint = Joint(bank, head.points(), FitOptions(seed=options.seed))
    points = layout.encode(found.summary.sample).points()
    estimate = joint.estimate(joint.against_pool(points, len(points), draw=0))
    return estimate is not None and estimate.z > 4 and estimate.mmd2 > _TOLERANCE**2


def _differ(layout: Layout, first: Counts, second: Counts) -> bool:
    """Whether some column's MMD is past the tolerance, and past what sampling noise gives."""
    gaps, noise = first.bins / first.rows - second.bins / second.rows, 1 / first.rows + 1 / second.rows
    distances = (gap @ encoder.kernel() @ gap for encoder, gap in zip(layout.encoders, gaps, strict=True))
    return bool(max(distances) > _TOLERANCE**2 + 8 * noise)
